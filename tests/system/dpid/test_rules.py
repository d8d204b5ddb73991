# SPDX-License-Identifier: BSD-2-Clause
"""Rules, as the traffic meets them."""

import signal
import socket

import pytest
from dpid_kit import DPID, Dpid, connect, count, curl, only, serve_dns, serve_ssh, ssh_command, tc

from lab import wait_for

REQUEST = b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n"


def test_a_dropped_protocol_fails_while_others_work(web):
    serve_ssh(web.server)
    dpid = Dpid(
        web.router, "front, back", "[rule no-ssh]\nprotocol = SSH\naction = drop\n", "--events"
    )

    ssh = web.client.spawn(*ssh_command("10.2.0.11"))
    dpid.wait_record(event="verdict", protocol="SSH", rule="no-ssh", action="drop")
    wait_for(lambda: dpid.ask("status")["dropped_packets"] >= 2 or not ssh.running)
    assert ssh.running
    curl(web.client, "http://10.2.0.11/big", "-o", "/dev/null")
    assert only(dpid.stop(), dst_port=80)["rule"] is None


def test_not_even_the_first_packet_of_a_dropped_flow_gets_through(web):
    serve_dns(web.server)
    rules = (
        "[rule friend]\nhost = ok*.bad.test\naction = pass\n"
        "[rule bad]\nhost = *.bad.test\naction = drop\n"
    )
    dpid = Dpid(web.router, "front", rules, "--events")
    arrived = count(web.server, "input", "udp dport 53")
    requests = count(web.server, "input", "tcp dport 80 tcp flags & psh == psh")

    bad, friend = "www0.bad.test", "ok0.bad.test"
    for name in (bad, friend):
        web.client.spawn("dig", "+tries=1", "+timeout=60", "@10.2.0.11", name)
    with connect(web, bad.upper().encode()), connect(web, b"good.test") as good:
        assert good.recv(999).startswith(b"HTTP/1.1 200")
        for port in (53, 80):
            dpid.wait_record(event="verdict", dst_port=port, host=bad, action="drop")
        dpid.wait_record(event="verdict", dst_port=53, host=friend, action="pass")
        assert (wait_for(arrived), requests()) == (1, 1)
    records = dpid.stop()
    only(records, dst_port=53, host="ok0.bad.test", action="pass")
    only(records, dst_port=53, host="www0.bad.test", action="drop")


def test_without_holding_a_port_rule_drops_even_the_first_packet(web):
    dpid = Dpid(
        web.router, "front", "hold = no\n[rule p]\nport = 7000\nsrc = 10.1.0.0/24\naction = drop\n"
    )
    assert "vnf" not in web.router.ip("link show")
    with web.client.socket(kind=socket.SOCK_DGRAM) as client:
        client.sendto(b"x", ("10.2.0.11", 7000))
        wait_for(lambda: dpid.ask("status")["dropped_packets"])
    only(dpid.stop(), dst_port=7000, rule="p", packets=1, leaked_packets=0)


def test_a_mark_keeps_other_bits_and_acts_both_ways_through_nat(web):
    web.router.run(
        "nft",
        "-f",
        "-",
        input="""
        table netdev early { chain c { type filter hook egress device front priority 0;
            meta mark set meta mark | 0x10000; }; }
        table ip nat { chain c { type nat hook postrouting priority 0; oif back masquerade; }; }
    """,
    )
    rules = "[rule m]\nhost = marked.test\naction = mark 0x200/0xf00\n"
    dpid = Dpid(web.router, "front, back", rules, "--events")
    up = count(web.router, "prerouting", "iif front meta mark 0x200")
    down = count(web.router, "prerouting", "iif back meta mark 0x200")
    tc(web.router, "qdisc add dev front root handle 1: htb")
    tc(web.router, "class add dev front parent 1: classid 1:5 htb rate 10gbit")
    by_mark = "filter add dev front parent 1: u32 match mark 0x10200 0xffffffff flowid 1:5"
    tc(web.router, by_mark)
    with connect(web, b"plain.test") as client:
        client.recv(999)
        dpid.wait_record(event="verdict", host="plain.test")
    assert (up(), down()) == (0, 0)
    with connect(web, b"marked.test") as client:
        client.recv(999)
        dpid.wait_record(event="verdict", host="marked.test")
        for _ in range(5):
            client.sendall(REQUEST % b"marked.test")
            client.recv(999)
    assert min(up(), down()) >= 5
    sent = web.router.run("tc", "-s", "class", "show", "dev", "front").stdout
    assert int(sent.split("bytes ")[1].split()[0]) >= 5


@pytest.mark.parametrize(("family", "address"), [("ip", "10.2.0.11"), ("ip6", "fd00:2::11")])
def test_dscp_is_set_both_ways(web, family, address):
    dpid = Dpid(
        web.router, "front, back", "[rule d]\ncategory = Web\naction = dscp 46\n", "--events"
    )
    counters = [count(host, "input", f"{family} dscp 46") for host in (web.client, web.server)]
    with connect(web, b"a.test", address) as client:
        client.recv(999)
        dpid.wait_record(event="verdict", rule="d")
        for _ in range(5):
            client.sendall(REQUEST % b"a.test")
            assert client.recv(999).startswith(b"HTTP/1.1 200")
    assert min(counter() for counter in counters) >= 5


def test_a_reload_reaches_existing_flows_and_a_bad_one_changes_nothing(web):
    dpid = Dpid(web.router, "front", "", "--events")
    with connect(web, b"a.test") as client:
        client.recv(999)
        dpid.wait_record(event="verdict", host="a.test")
        dpid.configure("front", "[rule a]\nhost = a.test\naction = drop\n")
        dpid.process.signal(signal.SIGHUP)
        wait_for(lambda: dpid.ask("status")["rules"] == 1)

        for interfaces, settings, message in (
            ("front", "[rule a]\nprotocol = SHH\naction = drop\n", 'did you mean "SSH"'),
            ("front", "max_flows = 5\n", "takes a restart"),
            ("back, missing", "", "cannot watch missing"),
        ):
            dpid.configure(interfaces, settings)
            result = web.router.run(DPID, "reload", "--control", dpid.socket, check=False)
            assert (result.returncode, message in result.stderr) == (1, True)
        assert "clsact" not in web.router.run("tc", "qdisc", "show", "dev", "back").stdout
        client.sendall(REQUEST % b"a.test")
        wait_for(lambda: dpid.ask("status")["dropped_packets"])

        dpid.configure("front, back", "")
        dpid.config.chmod(0o600)
        web.router.run(DPID, "reload", "-c", dpid.config)
        assert client.recv(999).startswith(b"HTTP/1.1 200")
    assert dpid.ask("status")["interfaces"] == ["front", "back"]
