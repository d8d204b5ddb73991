# SPDX-License-Identifier: BSD-2-Clause
"""dpid as a daemon: privileges, limits, failures, and those who read from it."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest
from dpid_kit import DPID, LINK, Dpid, curl, freeze, ipv4, only, query, send, strangers, tc

from lab import hooks, run, wait_for
from lab.captures import mirror


def qdiscs(host):
    """A program at tcx, which needs no clsact, counts as one."""
    at_tcx = host.call(hooks.all_at_tcx)
    return host.run("tc", "qdisc", "show").stdout + "".join(f"clsact {each}" for each in at_tcx)


def keeper_of(dpid):
    return int(run("pgrep", "-P", dpid.process.pid).stdout)


def test_no_thread_keeps_a_privilege_and_yet_nothing_is_left(web):
    before = qdiscs(web.router), web.router.ip("link show")
    dpid = Dpid(web.router, "front, back", "hold = yes\n")
    threads = [path.read_text() for path in Path(f"/proc/{dpid.process.pid}/task").glob("*/status")]
    assert len(threads) == 3
    for status in threads:
        assert re.search(r"Uid:(\t[1-9]\d*){4}", status)
        assert re.search(r"CapPrm:\t0+\n", status)
        assert "NoNewPrivs:\t1" in status
    assert dpid.socket.stat().st_mode & 0o777 == 0o600
    os.killpg(dpid.process.pid, signal.SIGTERM)
    assert dpid.process.wait() == 0
    assert (qdiscs(web.router), web.router.ip("link show")) == before
    assert not dpid.socket.exists()


def test_after_sigkill_traffic_passes_and_a_new_dpid_takes_over(web):
    dpid = Dpid(web.router, "front", "hold = yes\n")
    os.kill(keeper_of(dpid), signal.SIGSTOP)
    dpid.process.kill()
    wait_for(lambda: "vnf" not in web.router.ip("link show"))
    assert "clsact" in qdiscs(web.router)
    curl(web.client, "http://10.2.0.11/")

    dpid = Dpid(web.router, "front")
    curl(web.client, "http://10.2.0.11/", "-H", "Host: later.test")
    only(dpid.stop(), protocol="HTTP", host="later.test")
    assert "clsact" not in qdiscs(web.router)


def test_it_fails_when_its_keeper_dies(lab):
    dpid = Dpid(lab.host("host"), "lo")
    os.kill(keeper_of(dpid), signal.SIGKILL)
    assert dpid.process.wait() == 1
    assert "dpid-keeper has died" in dpid.process.stderr


def test_an_interface_is_shared_with_others_but_not_with_a_second_dpid(web):
    router = web.router
    tc(router, "qdisc add dev front clsact")
    tc(router, "filter add dev front ingress prio 7 u32 match ip dport 9 0xffff")
    dpid = Dpid(router, "front")
    second = router.run(DPID, "-i", "front", check=False)
    assert (second.returncode, "another dpid" in second.stderr) == (1, True)
    router.call(hooks.remove, "front", "egress", "vnf_egress")
    dpid.process.wait_log("attached to front again")
    dpid.stop()
    assert "u32" in tc(router, "filter show dev front ingress")

    tc(router, "qdisc add dev back ingress")
    refused = router.run(DPID, "-i", "lo,back", check=False)
    assert (refused.returncode, "legacy ingress qdisc" in refused.stderr) == (1, True)
    assert "clsact" not in tc(router, "qdisc show dev lo")

    tc(router, "qdisc del dev back ingress")
    tc(router, "qdisc add dev back root handle ffff: htb")
    refused = router.run(DPID, "-i", "back", check=False)
    assert (refused.returncode, "handle ffff:" in refused.stderr) == (1, True)


def test_refusing_a_second_dpid_does_not_wear_out(lab):
    """Each refusal leaves connections in the backlog of the socket that claims the interface."""
    host = lab.host("host")
    Dpid(host, "lo")
    assert "another dpid" in host.run(DPID, "-i", "lo", check=False).stderr

    def backlog():
        (claim,) = (line for line in host.run("ss", "-Hlx").stdout.splitlines() if "@vnf" in line)
        return int(claim.split()[2])

    wait_for(lambda: backlog() == 0)


def test_without_privileges_it_names_the_cure(lab):
    result = lab.host("host").run("setpriv", "--bounding-set=-all", DPID, "-i", "lo", check=False)
    assert (result.returncode, "run as root" in result.stderr) == (1, True)


def test_a_frozen_daemon_stalls_nothing_and_each_lost_copy_is_counted(web):
    dpid = Dpid(web.router, "front", "buffer_mib = 1\n", "--no-bypass")
    freeze(dpid)
    curl(web.client, "http://10.2.0.11/big", "-o", "/dev/null")
    dpid.process.signal(signal.SIGCONT)
    record = dpid.wait_record(dst_port=80)
    assert record["dst_bytes"] > 3_000_000
    lost = dpid.ask("status")["lost_copies"]
    assert 0 < record["packets"] - record["inspected_packets"] <= lost


def test_flows_whose_copies_were_all_lost_are_still_reported(lab):
    sender, watcher = mirror(lab)
    dpid = Dpid(watcher, "eth0", "buffer_mib = 1\n")
    freeze(dpid)
    send(sender, strangers(10000))
    dpid.process.signal(signal.SIGCONT)
    status = dpid.ask("status")
    records = dpid.stop()
    assert len(records) == sum(r["packets"] for r in records) == status["packets"]
    assert sum(r["inspected_packets"] == 0 for r in records) == status["lost_copies"] > 0


def test_at_the_flow_limit_traffic_passes_and_is_counted(web):
    dpid = Dpid(web.router, "front, back", "max_flows = 100\nudp_timeout = 1h\n")
    with web.client.socket(kind=socket.SOCK_DGRAM) as client:
        for port in range(10000, 10300):
            client.sendto(b"x", ("10.1.0.1", port))
    curl(web.client, "http://10.2.0.11/")
    wait_for(lambda: dpid.ask("status")["active_flows"] == 100)
    assert dpid.ask("status")["overflow_packets"] > 200
    dpid.process.wait_log("raise max_flows")
    assert len(dpid.stop()) == 100


def test_top_and_metrics(web):
    dpid = Dpid(web.router, "front", "metrics = 127.0.0.1:9100\n")
    curl(web.client, "http://10.2.0.11/big", "-o", "/dev/null", "-H", "Host: www.google.com")
    total = dpid.wait_record(dst_port=80)["bytes"]
    top = dpid.ask("top")
    only(top["protocols"], name="HTTP.Google", flows=1, bytes=total, active_flows=0)
    only(top["hosts"], name="10.2.0.11", bytes=total)
    only(top["names"], name="www.google.com", bytes=total)

    with web.client.socket(kind=socket.SOCK_DGRAM) as client:

        def is_fastest():
            client.sendto(bytes(1400), ("10.1.0.1", 7000))
            first = dpid.ask("top", "-n", 1)["protocols"][0]
            return first["bits_per_second"] and first["name"] != "HTTP.Google"

        wait_for(is_fastest)
    assert "workers: 2" in web.router.run(DPID, "status", "-c", dpid.config).stdout

    text = curl(web.router, "http://127.0.0.1:9100/metrics").stdout
    run("promtool", "check", "metrics", input=text)
    assert f'vnfkit_dpid_protocol_bytes_total{{protocol="HTTP.Google"}} {total}\n' in text


def test_a_reader_that_goes_away_stops_the_daemon(lab):
    sender, watcher = mirror(lab)
    shell = watcher.daemon("bash", "-c", f"set -o pipefail; {DPID} -i eth0 --json --events | true")
    answered = [LINK / ipv4() / query(sport=7)] * 30
    send(sender, answered)
    assert shell.wait() == 1
    assert "cannot write to standard output" in shell.stderr
    assert "clsact" not in qdiscs(watcher)


class Collector:
    def __init__(self, host):
        self.folder = host.folder / "flows"
        self.folder.mkdir()
        self.host = host
        self.process = host.spawn("nfcapd", "-w", self.folder, "-b", "127.0.0.1", "-p", 4739)
        wait_for(lambda: host.listening(4739, "udp"))

    def rows(self):
        """Source, destination, its port, packets and bytes."""
        wait_for(lambda: self.host.run("ss", "-Hlun", "sport = :4739").stdout.split()[1] == "0")
        self.process.stop()
        text = run("nfdump", "-R", self.folder, "-qN6", "-o", "fmt:%sa %da %dp %pkt %byt").stdout
        return [(a, b, *map(float, rest)) for a, b, *rest in map(str.split, text.splitlines())]


def test_ipfix_reaches_nfcapd_also_while_a_flow_lasts(web):
    collector = Collector(web.router)
    dpid = Dpid(web.router, "front", "ipfix = 127.0.0.1\nipfix_interval = 1s\n")
    curl(web.client, "http://[fd00:2::11]/")
    with web.client.socket() as client:
        client.connect(("10.2.0.11", 80))

        def exported_enough():
            client.sendall(b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
            client.recv(999)
            return dpid.ask("status")["ipfix_records"] >= 12

        wait_for(exported_enough)
    records = dpid.stop()
    rows = collector.rows()
    for record in (r for r in records if r["dst_port"] == 80):
        for end, other in (("src", "dst"), ("dst", "src")):
            ours = (record[f"{end}_ip"], record[f"{other}_ip"], record[f"{other}_port"])
            parts = [row[3:] for row in rows if row[:3] == ours]
            assert [sum(column) for column in zip(*parts, strict=True)] == [
                record[f"{end}_packets"],
                record[f"{end}_bytes"] - 14 * record[f"{end}_packets"],
            ]
    assert sum(row[:3] == ("10.1.0.2", "10.2.0.11", 80) for row in rows) > 1


@pytest.mark.parametrize("listening", [True, False])
def test_ipfix_from_a_file(lab, capture, listening):
    host = lab.host("host")
    collector = listening and Collector(host)
    result = host.run(DPID, "-r", capture(strangers(500)), "--ipfix", "127.0.0.1:4739")
    assert ("cannot send IPFIX" in result.stderr) != listening
    assert not collector or len(set(collector.rows())) == 500
