# SPDX-License-Identifier: BSD-2-Clause
"""Interfaces and libvirtd that come and go, output that nobody takes, and clients that stall."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import struct
from pathlib import Path

import pytest
from lbd_rig import ask, connect, filters, get
from subjects import METRICS, Dpid, descriptors
from two_nodes import cpus_of, is_unpinned

from lab import program, run, wait_for


def redirected(redirections):
    return ("sh", "-c", f'exec "$@" {redirections}', "sh")


def fill(descriptor):
    with contextlib.suppress(OSError):
        while True:
            os.write(descriptor, b"\n" * 4096)


class Pipe:
    """A named pipe that is full, and whose reader does not read."""

    def __init__(self, folder):
        self.path = folder / "pipe"
        os.mkfifo(self.path)
        self._end = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)
        self._text = b""
        fill(self._end)

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self._text += os.read(self._end, 65536)
        return self._text.decode()

    def close(self):
        if self._end is not None:
            os.close(self._end)
        self._end = None


class Disk:
    """A file on a file system that is full."""

    def __init__(self, folder):
        self.folder = folder / "disk"
        self.folder.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=1m", "small", self.folder)
        self.path = self.folder / "output"
        self.path.touch()
        self.fill()

    def fill(self):
        with (self.folder / "filler").open("ab") as filler:
            fill(filler.fileno())

    def read(self):
        (self.folder / "filler").unlink(missing_ok=True)
        return self.path.read_text()

    def close(self):
        run("umount", "--lazy", self.folder)


@pytest.fixture
def pipe(tmp_path):
    with contextlib.closing(Pipe(tmp_path)) as made:
        yield made


@pytest.fixture
def disk(tmp_path):
    with contextlib.closing(Disk(tmp_path)) as made:
        yield made


@pytest.fixture(params=["pipe", "disk"])
def blocked(request):
    return request.getfixturevalue(request.param)


def reload_and_stop_unheard(subject):
    subject.hold_traffic()
    subject.reload(1)
    subject.wait_in_force(1)
    subject.assert_traffic_flows()
    # dpid's summary is its result, so losing that is a failure.
    subject.stop(status=int(isinstance(subject, Dpid)))


def test_output_that_is_stuck(subject, blocked):
    subject.start(0, redirected(f">>{blocked.path} 2>&1"))
    reload_and_stop_unheard(subject)


def test_output_whose_reader_has_gone(subject, pipe):
    pipe.read()
    subject.start(0, redirected(f">{pipe.path} 2>&1"))
    pipe.close()
    reload_and_stop_unheard(subject)


def test_no_standard_descriptors(subject):
    subject.start(0, redirected("<&- >&- 2>&-"))
    for number in range(3):
        assert os.readlink(f"/proc/{subject.process.pid}/fd/{number}") == "/dev/null"
    reload_and_stop_unheard(subject)


def test_the_log_resumes_and_says_what_it_lost(lbd, blocked):
    lbd.start(0, redirected(f"2>>{blocked.path}"))
    lbd.lbd.write("[" + "x" * 100 + "]\n")
    for _ in range(40):
        assert lbd.lbd.run("reload", check=False).returncode == 1
    blocked.read()
    lbd.configure(0)
    lbd.lbd.run("reload")
    log = blocked.read()
    lost = int(re.search(r"warning: (\d+) messages were lost", log)[1])
    assert lost > 0 and lost + log.count("unknown section") == 40
    assert log.endswith("lbd: reloaded\n")


def test_dpid_enforces_on_and_counts_the_records_that_it_loses(dpid, blocked):
    dpid.command += ("--json",)
    dpid.start(0, redirected(f">>{blocked.path}"))
    for _ in range(50):
        get(dpid.client, "10.2.0.11", 8080)
    wait_for(lambda: dpid.status()["lost_records"])
    dpid.process.wait_log("records were lost")
    dpid.reload(1)
    dpid.wait_in_force(1)

    wait_for(lambda: "src_ip" in blocked.read())
    dpid.process.signal(signal.SIGTERM)
    wait_for(lambda: blocked.read() and not dpid.process.running)
    records = [json.loads(line) for line in blocked.read().splitlines() if line]
    flows, lost = re.search(
        r"total: (\d+) flows.* (\d+) records lost", dpid.process.stderr
    ).groups()
    assert len(records) + int(lost) == int(flows)
    dpid.assert_all_undone()


def test_tcshape_set_on_a_full_disk_changes_nothing(tcshape, disk):
    tcshape.configure(0)
    disk.read()
    text = tcshape.file.read_text()
    disk.path.write_text(text)
    disk.fill()
    tcshape.host.run(program("tcshape"), "apply", disk.path)
    refused = tcshape.host.run(program("tcshape"), "set", disk.path, 1, 70, check=False)
    assert refused.returncode == 1 and "No space left" in refused.stderr
    assert disk.read() == text and os.listdir(disk.folder) == [disk.path.name]
    assert tcshape.limits()[1] == (50000, 50000)


def test_a_command_whose_log_has_no_reader_finishes_its_work(vnuioad):
    other = vnuioad.hv.busy("other")
    vnuioad.start(0)
    wait_for(lambda: cpus_of(other) == {1})
    vnuioad.crash()
    unheard = ("bash", "-c", 'exec 2> >(:); wait $!; exec "$@"', "bash")
    vnuioad.host.run(*unheard, *vnuioad.command, "restore")
    vnuioad.assert_all_undone()
    assert is_unpinned(other)


def test_stalled_clients_take_bounded_room_and_shut_nobody_out(subject):
    subject.start(0)
    subject.hold_traffic()
    before = descriptors(subject.process)
    with contextlib.ExitStack() as clients:
        for number in range(200):
            scraper = clients.enter_context(subject.host.socket())
            scraper.connect(METRICS)
            scraper.sendall((b"", b"GET /met", b"GET /metrics HTTP/1.1\r\n\r\n")[number % 3])
            caller = clients.enter_context(socket.socket(socket.AF_UNIX))
            caller.connect(str(subject.control))
            caller.sendall(b'{"command": '[: number % 12])
        subject.wait_in_force(0)
        assert descriptors(subject.process) < before + 180
        assert subject.status()
        subject.reload(1)
        subject.wait_in_force(1)
        subject.assert_traffic_flows()
        subject.stop()


def test_a_scraper_that_only_asks_is_not_read_without_end(lbd):
    lbd.start(0)
    with lbd.host.socket() as scraper, pytest.raises(OSError):
        scraper.connect(METRICS)
        scraper.settimeout(2)
        for _ in range(64):
            scraper.sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * 40000)
    lbd.wait_in_force(0)


def test_the_interface_is_made_anew(subject):
    subject.start(0)
    subject.hold_traffic()
    for _ in range(2):
        subject.remake_interface()
        subject.wait_in_force(0)
        subject.assert_traffic_flows()
    subject.stop()


def test_the_interface_is_made_anew_while_the_daemon_is_dead(subject):
    subject.start(0)
    subject.crash()
    subject.remake_interface()
    subject.start(0)
    subject.stop()


def spoil(host, *devices):
    """Yields after each of the ways in which someone can spoil a device."""
    for command in ("ip link del {}", "ip link set {} down", "tc qdisc del dev {} clsact"):
        for device in devices:
            host.run(*command.format(device).split())
        yield


def wait_tap_repairs(process, count):
    wait_for(lambda: process.stderr.count("the tap; it is back") >= count, what=f"repair {count}")


def answers(host):
    with contextlib.suppress(OSError):
        return get(host) == "backend1"


def watches_tap(process):
    """Whether one of its epoll sets holds the tap."""
    known = {}
    for path in Path(f"/proc/{process.pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            known[path.name] = path.read_text()
    (tap,) = (number for number, text in known.items() if "iff:\tvnf0" in text)
    return any(re.search(f"tfd: +{tap} ", text) for text in known.values())


def test_lbd_puts_its_devices_in_order(lbd_hybrid):
    lbd = lbd_hybrid

    def scheduled_by_user():
        before = lbd.status()["scheduled"]["user"]
        return answers(lbd.client) and lbd.status()["scheduled"]["user"] > before

    lbd.start(0)
    for count, _ in enumerate(spoil(lbd.host, "vnf0", "vnflb"), 1):
        wait_tap_repairs(lbd.process, count)
        wait_for(lambda: answers(lbd.host), what="the tun device")
        wait_for(scheduled_by_user)
    wait_for(lambda: watches_tap(lbd.process))
    lbd.stop()


@contextlib.contextmanager
def out_of_descriptors(process):
    limits = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    yield
    resource.prlimit(process.pid, resource.RLIMIT_NOFILE, limits)


SIDE = ("link add side index 77 up type ifb", "address add 10.4.0.1/24 dev side")


def start_lingering(lbd):
    """Returns a connection to a removed backend. While it lasts, lbd leaves no interface."""
    lbd.host.ip(*SIDE)
    lbd.start(0)
    last = connect(lbd.client)
    assert ask(last) == "backend1"
    lbd.reload(1)
    lbd.wait_in_force(1)
    return last


def test_lbd_forgets_a_deleted_interface_even_while_it_lingers(lbd):
    with start_lingering(lbd):
        lbd.host.ip("link del side")
        wait_for(lambda: "side" not in lbd.status()["interfaces"])
        lbd.host.ip(*SIDE)
        wait_for(lambda: "side" in lbd.status()["interfaces"] and filters(lbd.host, "side"))
        assert "someone removed" not in lbd.process.stderr


@pytest.mark.slow
def test_lbd_goes_on_trying_to_leave_an_interface(lbd):
    last = start_lingering(lbd)
    lbd.host.ip("address flush dev side")
    wait_for(lambda: "side" not in lbd.status()["interfaces"])
    with out_of_descriptors(lbd.process):
        last.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        last.close()
        lbd.process.wait_log("cannot detach from side: Too many open files", deadline=120)
        assert filters(lbd.host, "side")
    wait_for(lambda: not filters(lbd.host, "side") and not lbd.status()["fault"])


def test_lbd_goes_on_trying_to_make_its_devices(lbd):
    lbd.start(0)
    lbd.hold_traffic()
    with out_of_descriptors(lbd.process):
        lbd.host.ip("link del vnf0", "link del vnflb")
        lbd.process.wait_log("error: ")
        lbd.assert_traffic_flows()
        lbd.host.ip("link add vnflb type ifb")
    lbd.process.wait_log("the tap; it is back")
    lbd.host.ip("link set vnflb up")
    wait_for(lambda: "cannot make the tun device vnflb" in (lbd.status()["fault"] or ""))
    lbd.host.ip("link del vnflb")
    wait_for(lambda: answers(lbd.host) and not lbd.status()["fault"])
    lbd.stop()


def test_dpid_puts_its_tap_in_order(dpid):
    def held_and_returned():
        shown = dpid.host.json("ip", "-s", "-json", "link", "show", "vnf0")[0]
        return shown["stats64"]["rx"]["packets"]

    def holds_again():
        before = held_and_returned()
        assert get(dpid.client, "10.2.0.12", 8080) == "backend2"
        return held_and_returned() > before

    dpid.start(0)
    for count, _ in enumerate(spoil(dpid.host, "vnf0"), 1):
        wait_tap_repairs(dpid.process, count)
        wait_for(holds_again)
    dpid.wait_in_force(0)
    dpid.stop()


@pytest.mark.parametrize("name", ["dpid", "lbd_hybrid"])
def test_no_packet_is_held_for_a_tap_that_cannot_be_put_in_order(request, name):
    subject = request.getfixturevalue(name)
    subject.start(0)

    def block_the_filter():
        """The daemon may put its clsact back between the two commands."""
        commands = "qdisc del dev vnf0 clsact\nqdisc add dev vnf0 ingress\n"
        return subject.host.run("tc", "-batch", "-", input=commands, check=False).returncode == 0

    wait_for(block_the_filter)
    subject.process.wait_log("cannot put the tap in order.*legacy ingress qdisc")
    subject.hold_traffic()
    subject.assert_traffic_flows()
    repairs = subject.process.stderr.count("the tap; it is back")
    subject.tc("qdisc del dev vnf0 ingress")
    wait_tap_repairs(subject.process, repairs + 1)
    subject.wait_in_force(0)
    subject.stop()


def test_a_tap_that_was_moved_away_is_not_mistaken_for_its_namesake(dpid):
    dpid.start(0)
    dpid.host.ip(f"link set vnf0 netns {dpid.client.name}", "link add vnf0 type ifb")
    dpid.process.wait_log("cannot put the tap in order")
    dpid.client.ip("link del vnf0")
    wait_tap_repairs(dpid.process, 1)
    assert "dev vnf0" not in dpid.tc("qdisc show")
    dpid.host.ip("link del vnf0")
    dpid.stop()


def test_tcshapes_ifb_is_deleted(tcshape):
    tcshape.start(0)
    (ifb,) = re.findall(r"tcs-\d+", tcshape.host.ip("link show type ifb"))[:1]
    tcshape.host.ip(f"link del {ifb}")
    tcshape.wait_in_force(0)
    tcshape.assert_traffic_flows()
    tcshape.stop()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_libvirtd_restarts_and_a_reload_comes_meanwhile(vnuioad, how):
    vnuioad.start(0)
    vnuioad.hv.libvirtd.stop(how)
    try:
        vnuioad.reload(1)
        vnuioad.process.wait_log("reloaded")
        vnuioad.assert_traffic_flows()
    finally:
        vnuioad.hv.libvirtd.start()
    vnuioad.wait_in_force(1)
    vnuioad.reload(0)
    vnuioad.wait_in_force(0)
    vnuioad.stop()
