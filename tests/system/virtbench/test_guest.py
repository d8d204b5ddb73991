# SPDX-License-Identifier: BSD-2-Clause
"""virtbench against a real libvirtd and a Linux guest.

guest 10.8.0.2 -- virbr0 10.8.0.1  hypervisor  10.9.0.1 -- 10.9.0.2 remote
"""

import contextlib
import hashlib
import json
import os
import platform
import signal
import time
from xml.etree import ElementTree

import pytest
from virtbench_page import Page

from lab import Lab, program, run, wait_for
from lab.libvirt import HOST_ADDRESS, Libvirtd

LEASE = "urn:vnfkit:virtbench"
REMOTE = "10.9.0.2"
ONCE = ("--seconds", 1, "--repeats", 1, "--timeout", 120)
SHORT = ("--seconds", 1, "--repeats", 2, "--timeout", 120)
ENDLESS = ("--seconds", 1, "--repeats", 100, "--timeout", 120)
CPUS = sorted(os.sched_getaffinity(0))[:2]
TWO_CPUS = ("--cpus", ",".join(map(str, CPUS)))

needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="a matrix needs two CPUs")


@pytest.fixture(scope="module")
def libvirtd():
    with Lab() as lab, Libvirtd(lab.host("hypervisor", forward=True)) as made:
        remote = lab.host("remote")
        lab.link(made.host.port("eth0", "10.9.0.1/24"), remote.port("eth0", f"{REMOTE}/24"))
        remote.gateway("10.9.0.1")
        for port in (5201, 5202):
            remote.spawn("iperf3", "--server", "--port", port)
        wait_for(lambda: remote.listening(5201) and remote.listening(5202))
        yield made


@pytest.fixture(scope="module")
def guest(libvirtd):
    return libvirtd.linux("web", vcpus=2, spare_vcpus=1, extra="<iothreads>1</iothreads>")


@pytest.fixture
def pinned(guest):
    """Gives the guest a pinning of its owner's, and returns that."""
    first, last = CPUS[0], CPUS[-1]
    guest.virsh("vcpupin", 0, last)
    guest.virsh("vcpupin", 1, f"{first},{last}")
    guest.virsh("emulatorpin", f"{first},{last}")
    guest.virsh("iothreadpin", 1, last)
    return guest.pinning()


def virtbench(domain, *arguments, status=0):
    result = domain.libvirtd.host.run(program("virtbench"), *arguments, check=False, timeout=900)
    assert result.returncode == status, result.stderr
    return result


def start(domain, *arguments):
    return domain.libvirtd.host.spawn(program("virtbench"), *arguments)


def start_matrix(guest, *arguments, samples=0):
    """Returns a matrix that has at least that many samples."""
    process = start(guest, "matrix", "web", *ENDLESS, *TWO_CPUS, *arguments)
    process.wait_log("round 1 of", count=samples + 1, deadline=300)
    return process


def wait_until_idle(guest):
    """A sender that virtbench has abandoned ends by itself."""
    wait_for(lambda: "iperf3" not in guest.execute("cat /proc/*/comm; true").stdout)


def crash_on_the_first_cpu(guest, process):
    def frozen_there():
        process.signal(signal.SIGSTOP)
        if guest.pinning()["0"] == str(CPUS[0]) and "<previous" not in guest.metadata(LEASE):
            return True
        process.signal(signal.SIGCONT)
        return False

    wait_for(frozen_there, deadline=300)
    process.kill()


@contextlib.contextmanager
def replaced(guest, tool, script):
    guest.execute(
        f"cat >/tmp/{tool} <<'END'\n#!/bin/sh\n{script}\nEND\n"
        f"/bin/chmod +x /tmp/{tool} && /bin/mount -o bind /tmp/{tool} /usr/bin/{tool}"
    )
    try:
        yield
    finally:
        guest.execute(f"/bin/umount -l /usr/bin/{tool}")


def sysbench_that(action):
    return f'case $1 in --version) echo "sysbench 1";; *) {action};; esac'


def test_run_measures_every_probe_and_only_reads_the_disk(guest, pinned, tmp_path):
    digest = hashlib.sha256(guest.disk.read_bytes()).digest()
    written = guest.virsh("domblkstat", "vda").split("wr_bytes")[1].split()[0]
    files = ("--output", tmp_path / "r.json", "--html", tmp_path / "r.html")
    result = virtbench(guest, "run", "web", *ONCE, "--remote", REMOTE, *files)

    report = json.loads((tmp_path / "r.json").read_text())
    assert [row["id"] for row in report["results"]] == [
        *("integer", "float", "memory", "stream", "disk-cached", "disk-buffered"),
        *(f"net-{to}{both}" for to in ("localhost", "host", "remote") for both in ("", "-both")),
    ]
    for row in report["results"]:
        assert len(row["host"]["samples"]) == len(row["guest"]["samples"]) == 1
        ratio = row["ratio"]
        assert ratio["value"] == pytest.approx(row["guest"]["value"] / row["host"]["value"])
        assert ratio["low"] is ratio["high"] is None
        assert row["title"] in result.stdout
    assert report["complete"] and report["emulated"]
    assert platform.release() in report["host"]["kernel"] and report["host"]["cpu"]
    assert guest.execute("uname -r").stdout.strip() in report["guest"]["kernel"]
    assert report["guest"]["accelerator"] == "tcg"
    assert report["guest"]["qemu"] in run("qemu-system-x86_64", "--version").stdout

    page = Page(tmp_path / "r.html")
    assert len(page.styles("span", "guest")) == 2 * len(report["results"])
    for text in (result.stdout, page.text):
        assert "measured emulation (QEMU's TCG), not KVM" in text
    assert " left, round 1 of 1" in result.stderr

    assert hashlib.sha256(guest.disk.read_bytes()).digest() == digest
    assert guest.virsh("domblkstat", "vda").split("wr_bytes")[1].split()[0] == written
    assert guest.pinning() == pinned and not guest.metadata(LEASE)


def test_ssh_reaches_the_guest_and_keeps_a_path_as_text(guest):
    disk = "/tmp/it's a:b $(reboot)"
    guest.execute('ln -s /dev/vda "/tmp/it\'s a:b \\$(reboot)"')
    ssh = ("--ssh", guest.address, "--ssh-config", guest.ssh_config)
    only = ("--only", "disk-buffered", "--guest-disk", disk)
    report = json.loads(virtbench(guest, "run", "web", *SHORT, *ssh, *only, "--json").stdout)
    assert (report["guest"]["transport"], report["guest"]["disk"]) == ("ssh", disk)
    (row,) = report["results"]
    assert len(row["guest"]["samples"]) == 2
    assert row["ratio"]["low"] <= row["ratio"]["value"] <= row["ratio"]["high"]


def test_ssh_to_another_machine_is_refused(libvirtd, guest):
    other = libvirtd.idle("other")
    ssh = ("--ssh", guest.address, "--ssh-config", guest.ssh_config, "--only", "integer")
    assert "is not the guest other" in virtbench(guest, "run", "other", *ssh, status=1).stderr
    assert "no channel for the QEMU guest" in virtbench(guest, "run", "other", status=1).stderr
    assert not other.metadata(LEASE)
    other.virsh("destroy")


@needs_two_cpus
def test_matrix_tries_each_layout_and_its_commands_work(guest, pinned, tmp_path):
    files = ("--output", tmp_path / "m.json", "--html", tmp_path / "m.html")
    process = start(guest, "matrix", "web", *SHORT, *TWO_CPUS, *files)
    seen = set()

    def watch():
        threads = guest.affinities()
        seen.add((frozenset(threads["CPU 0/TCG"]), frozenset(os.sched_getaffinity(guest.pid))))
        return not process.running

    wait_for(watch, deadline=900)
    assert process.wait() == 0, process.stderr
    assert guest.pinning() == pinned and not guest.metadata(LEASE)
    a, b = (frozenset({cpu}) for cpu in CPUS)
    assert {(a, a), (b, b), (b, a), (a | b, a | b)} <= seen

    report = json.loads((tmp_path / "m.json").read_text())
    rows = {row["id"]: row for row in report["results"]}
    cells = {f"host{host}-guest{cpu}" for host in CPUS for cpu in CPUS}
    assert rows.keys() == cells | {"unpinned", "as-found", "emulator-mixed", "emulator-apart"}
    best = rows[report["best"]["id"]]
    assert best["score"]["value"] == max(row["score"]["value"] for row in rows.values())
    assert report["emulator_apart"]["verdict"] in ("better", "worse", "noise")
    assert "apart from the emulator and vhost threads" in process.stdout
    assert len(Page(tmp_path / "m.html").styles("td")) == len(cells) + 1

    commands = "\n".join(report["best"]["commands"])
    assert process.stdout.endswith(commands + "\n")
    assert "3 vCPUs" not in commands
    run("sh", "-ec", commands)
    if best["id"] != "as-found":
        assert guest.pinning()["emulator"] == best["layout"]["advised_emulator"]
        assert guest.pinning()["0"] == guest.pinning()["1"] == best["layout"]["advised_vcpus"]


@needs_two_cpus
def test_ctrl_c_restores_the_pinning_and_keeps_the_results(guest, pinned):
    before = guest.affinities()["CPU 0/TCG"], os.sched_getaffinity(guest.pid)
    process = start_matrix(guest, "--json", samples=1)
    process.wait_until(lambda: guest.pinning() != pinned, "another pinning")
    assert process.stop(signal.SIGINT, deadline=300) == 1
    assert guest.pinning() == pinned and not guest.metadata(LEASE)
    assert (guest.affinities()["CPU 0/TCG"], os.sched_getaffinity(guest.pid)) == before
    report = json.loads(process.stdout)
    assert not report["complete"] and "SIGINT" in report["error"]
    assert report["results"][0]["guest"]["samples"] and report["best"] is None
    wait_until_idle(guest)


@needs_two_cpus
def test_pins_made_with_taskset_are_a_layout_and_come_back(guest):
    for thread in (("vcpupin", 0), ("vcpupin", 1), ("emulatorpin",), ("iothreadpin", 1)):
        guest.virsh(*thread, TWO_CPUS[1])
    run("taskset", "--all-tasks", "--cpu-list", "--pid", CPUS[1], guest.pid)
    listed = guest.pinning()

    process = start_matrix(guest, "--json", samples=1)
    assert process.stop(signal.SIGTERM, deadline=300) == 1
    assert guest.pinning() == listed
    assert set().union(*guest.affinities().values()) == {CPUS[1]}
    assert "as-found" in [row["id"] for row in json.loads(process.stdout)["results"]]
    run("taskset", "--all-tasks", "--cpu-list", "--pid", TWO_CPUS[1], guest.pid)
    wait_until_idle(guest)


@needs_two_cpus
def test_the_next_run_restores_after_a_crash(guest, pinned, tmp_path):
    crash_on_the_first_cpu(guest, start_matrix(guest, "--output", tmp_path / "m.json", samples=1))
    wait_until_idle(guest)
    assert guest.pinning() != pinned
    assert json.loads((tmp_path / "m.json").read_text())["results"][0]["host"]["samples"]
    assert not guest.libvirtd.host.listening(5301)

    result = virtbench(guest, "run", "web", "--only", "disk", "--guest-disk", "/none", status=1)
    assert "restored" in result.stderr and "cannot read 32 MiB from /none" in result.stderr
    assert guest.pinning() == pinned and not guest.metadata(LEASE)


@needs_two_cpus
def test_restore_keeps_what_the_owner_pinned_after_the_crash(guest, pinned):
    crash_on_the_first_cpu(guest, start_matrix(guest))
    guest.virsh("vcpupin", 0, f"{CPUS[0]},{CPUS[1]}")
    theirs = guest.pinning()["0"]
    assert "someone else" in virtbench(guest, "restore", "web").stderr
    assert guest.pinning() == pinned | {"0": theirs}
    assert "nothing to restore" in virtbench(guest, "restore", "web").stderr
    wait_until_idle(guest)


@needs_two_cpus
def test_the_pinning_is_restored_across_a_restart_of_libvirtd(libvirtd, guest, pinned):
    process = start_matrix(guest)
    process.wait_until(lambda: guest.pinning() != pinned, "another pinning")
    process.signal(signal.SIGSTOP)
    libvirtd.stop()
    libvirtd.start()
    process.signal(signal.SIGCONT)
    assert process.wait(300) == 1
    assert guest.pinning() == pinned and not guest.metadata(LEASE)
    wait_for(guest.answers)


def test_a_run_holds_a_lease_that_expires_and_keeps_others_out(guest):
    process = start(guest, "run", "web", *ENDLESS, "--only", "integer")
    process.wait_log("round 1 of", deadline=300)

    def expiry():
        return int(ElementTree.fromstring(guest.metadata(LEASE)).get("expires"))

    first = expiry()
    assert time.time() < first <= time.time() + 600
    for command in ("run", "restore"):
        assert f"process {process.pid}" in virtbench(guest, command, "web", status=1).stderr
    wait_for(lambda: expiry() > first, deadline=300)
    assert process.stop(signal.SIGTERM, deadline=300) == 1
    assert not guest.metadata(LEASE)


def test_missing_tools_are_named_before_anything_runs(guest):
    with replaced(guest, "fio", "exit 127"), replaced(guest, "iperf3", "exit 127"):
        result = virtbench(guest, "run", "web", *SHORT, status=1)
    assert "on the guest, apt-get install fio iperf3\n" in result.stderr
    assert "round" not in result.stderr and not result.stdout


def test_a_remote_without_servers_is_found_before_anything_runs(guest):
    only = ("--only", "net-remote-both", "--remote", f"{REMOTE}:5202")
    result = virtbench(guest, "run", "web", *SHORT, *only, status=1)
    assert "iperf3 -s -p 5203" in result.stderr and "round" not in result.stderr


def test_a_port_in_use_is_found_before_anything_runs(guest):
    with guest.libvirtd.host.socket() as taken:
        taken.bind((HOST_ADDRESS, 6000))
        taken.listen()
        result = virtbench(guest, "run", "web", *SHORT, "--only=net-host", "--port=6000", status=1)
    assert "Address already in use" in result.stderr and "round" not in result.stderr


def test_what_the_guest_prints_stays_text(guest, tmp_path):
    markup = "<script>alert(1)</script>&\"'"
    uname = "printf '<script>alert(1)</script>&\"\\047\\033[2J\\377\\302\\233\\n'"
    files = ("--output", tmp_path / "r.json", "--html", tmp_path / "r.html")
    sysbench = sysbench_that("echo 'events per second: 5'")
    with replaced(guest, "uname", uname), replaced(guest, "sysbench", sysbench):
        result = virtbench(guest, "run", "web", *ONCE, "--only=integer", *files)
    kernel = json.loads((tmp_path / "r.json").read_text())["guest"]["kernel"]
    assert kernel == markup + "?[2J???"
    assert kernel in result.stdout and kernel in Page(tmp_path / "r.html").text


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("echo 'events per second: inf'", "sysbench on the guest: it printed no rate"),
        ("printf 'oh \\033[2J no' >&2; exit 3", "sysbench on the guest: oh ?[2J no"),
    ],
)
def test_a_probe_that_prints_nonsense_is_an_error(guest, action, message):
    with replaced(guest, "sysbench", sysbench_that(action)):
        result = virtbench(guest, "run", "web", *SHORT, "--only", "integer", status=1)
    assert message in result.stderr


def test_a_guest_that_falls_silent_keeps_the_results_so_far(guest):
    once = "[ -e /tmp/ran ] && exec sleep 300; touch /tmp/ran; echo 'events per second: 5'"
    with replaced(guest, "sysbench", sysbench_that(once)):
        # On a busy machine, a short timeout can run out before the first sample.
        for timeout in (4, 12, 36, 120):
            guest.execute("/bin/rm -f /tmp/ran")
            arguments = ("--only=integer", "--seconds=1", "--timeout", timeout)
            result = virtbench(guest, "run", "web", *arguments, status=1)
            if result.stdout:
                break
    assert "the guest web went silent" in result.stderr
    assert "Incomplete" in result.stdout and "5.00 events/s" in result.stdout


def test_missing_stopped_and_paused_guests(libvirtd):
    idle = libvirtd.idle("database", start=False)
    assert 'did you mean "database"' in virtbench(idle, "run", "databse", status=1).stderr
    assert "database is not running" in virtbench(idle, "matrix", "database", status=1).stderr
    idle.virsh("start", "--paused")
    assert "database is paused" in virtbench(idle, "run", "database", status=1).stderr
    assert not idle.metadata(LEASE)


@needs_two_cpus
def test_last_of_all_a_guest_that_stops_keeps_the_results_so_far(guest, tmp_path):
    process = start_matrix(guest, "--html", tmp_path / "m.html", samples=1)
    guest.virsh("destroy")
    assert process.wait(300) == 1
    assert process.stderr.count("error") == 1 and "the guest web has stopped" in process.stderr
    assert "Incomplete" in process.stdout and "Incomplete" in Page(tmp_path / "m.html").text
