# SPDX-License-Identifier: BSD-2-Clause
"""dpid on a router, a host, a tun device and loopback, with real clients."""

import re
import socket
import time

import pytest
from dpid_kit import (
    DPID,
    Dpid,
    curl,
    ipv4,
    only,
    query,
    read,
    serve_dns,
    serve_ssh,
    serve_tls,
    ssh_command,
)

from lab import Nginx, wait_for


def wire_totals(host):
    stats = host.json("ip", "-j", "-s", "link", "show", "eth0")[0]["stats64"]
    return stats["rx"]["bytes"] + stats["tx"]["bytes"]


def test_real_clients_are_named_live_and_from_tcpdump(web):
    for serve in (serve_tls, serve_ssh, serve_dns):
        serve(web.server)
    path = web.router.folder / "any.pcap"
    # By default, the buffer of this mode holds only eight packets.
    flags = "-Z root -Ui any --immediate-mode --snapshot-length 8192 --buffer-size 8192"
    tcpdump = web.client.spawn("tcpdump", *flags.split(), "-w", path)
    tcpdump.wait_log("listening")
    dpid = Dpid(web.router, "front, back")

    curl(web.client, "http://[fd00:2::11]/", "-H", "Host: www.google.com")
    hello = "s_client -connect 10.2.0.11:443 -servername www.netflix.com -tls1_2"
    web.client.run("openssl", *hello.split())
    assert "Permission denied" in web.client.run(*ssh_command("10.2.0.11"), check=False).stderr
    web.client.run("dig", "+timeout=60", "@10.2.0.11", "example.org")

    live = dpid.stop()
    wait_for(lambda: path.read_bytes().count(b"\x07example\x03org") == 2, what="query and answer")
    tcpdump.stop()
    for records in (live, read(path)):
        only(records, src_ip="fd00:1::2", protocol="HTTP.Google", host="www.google.com")
        tls = only(records, dst_port=443, protocol="TLS.NetFlix", tls_version="TLSv1.2")
        assert re.fullmatch("[0-9a-f]{64}", tls["ja3"] + tls["ja3s"])
        assert "Self-signed Certificate" in tls["risks"]
        only(records, dst_port=22, protocol="SSH", confidence="DPI", category="RemoteAccess")
        dns = only(records, dst_port=53, protocol="DNS", host="example.org", packets=2)
        assert abs(dns["first_seen"] - time.time()) < 3600


@pytest.mark.parametrize("flags", [(), ("--no-bypass",)])
def test_a_forwarded_flow_counts_once_and_in_full(web, flags):
    dpid = Dpid(web.router, "front, back", "", *flags)
    before = wire_totals(web.client)
    curl(web.client, "http://10.2.0.11/big", "-o", "/dev/null")
    record = dpid.wait_record(dst_port=80, end_reason="closed")
    # The wire also carried a little ARP and MLD.
    assert 0 <= wire_totals(web.client) - before - record["bytes"] < 1000
    assert record["dst_bytes"] / record["dst_packets"] > 1514, "no offloaded packets were met"
    assert (record["src_ip"], record["interface"]) == ("10.1.0.2", "front")
    if flags:
        assert record["inspected_packets"] == record["packets"]
    else:
        assert record["inspected_packets"] <= 32 < record["packets"]
    only(dpid.stop(), dst_port=80)


def test_copies_stop_at_the_verdict(web):
    dpid = Dpid(web.router, "front", "", "--events")
    with web.client.socket() as client:
        client.connect(("10.2.0.11", 80))
        client.sendall(b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
        client.recv(999)
        dpid.wait_record(event="verdict", host="a.test", end_reason=None)
        for _ in range(30):
            client.sendall(b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n")
            client.recv(999)
    record = only(dpid.stop(), dst_port=80)
    assert record["inspected_packets"] < 10
    assert record["packets"] > 60


@pytest.mark.parametrize(
    ("hook", "rule", "address"),
    [
        ("postrouting", "oif back masquerade random", "10.2.0.11"),
        ("prerouting", "ip daddr 10.9.9.9 dnat to 10.2.0.11", "10.9.9.9"),
    ],
    ids=["masquerade", "service"],
)
def test_a_translated_flow_counts_once_as_its_client_sees_it(web, hook, rule, address):
    chain = f"chain nat {{ type nat hook {hook} priority 0; {rule}; }}"
    web.router.run("nft", "-f", "-", input=f"table ip nat {{ {chain}; }}\n")
    dpid = Dpid(web.router, "front, back")
    curl(web.client, f"http://{address}/big", "-o", "/dev/null")
    record = only(dpid.stop(), ip_proto=6)
    assert (record["src_ip"], record["dst_ip"], record["protocol"]) == ("10.1.0.2", address, "HTTP")
    assert 3_000_000 < record["dst_bytes"] < 4_500_000


def test_loopback_needs_no_config_and_counts_once(lab):
    host = lab.host("host")
    Nginx(host, port=80)
    dpid = host.daemon(DPID, "-i", "lo")
    curl(host, "http://127.0.0.1/", "-H", "Host: www.google.com")
    wait_for(lambda: "www.google.com" in host.run(DPID, "top").stdout)
    closing = ("ss", "-Htn", "state", "connected", "exclude", "time-wait")
    wait_for(lambda: not host.run(*closing).stdout, what="the server to close too")
    assert dpid.stop() == 0
    sent = host.json("ip", "-j", "-s", "link", "show", "lo")[0]["stats64"]["tx"]["packets"]
    assert re.search(rf"^HTTP.Google +1 +{sent} ", dpid.stdout, re.MULTILINE)


def test_a_tun_device_is_followed_when_it_is_made_anew(lab):
    host = lab.host("host")
    with host.tun("tun0") as tun:
        dpid = Dpid(host, "tun0")
        tun.write(bytes(ipv4() / query("one.test", 1)))
    with host.tun("tun0") as tun:
        dpid.process.wait_log("attached to tun0 again")
        tun.write(bytes(ipv4() / query("two.test", 2)))
        records = dpid.stop()
    assert {r["host"] for r in records if r["protocol"] == "DNS"} == {"one.test", "two.test"}


def test_a_tunnel_and_its_flows_each_count(web):
    for host, number, peer in ((web.client, 1, "10.1.0.1"), (web.router, 2, "10.1.0.2")):
        host.ip(
            f"link add vx type vxlan id 1 dstport 4789 remote {peer}",
            f"address add 10.5.0.{number}/24 dev vx",
            "link set vx up",
        )
    Nginx(web.router, port=80)
    dpid = Dpid(web.router, "front, vx", "hold = yes\n")
    curl(web.client, "http://10.5.0.2/")
    records = dpid.stop()
    only(records, src_ip="10.5.0.1", protocol="HTTP")
    assert {r["src_ip"] for r in records if r["dst_port"] == 4789} == {"10.1.0.1", "10.1.0.2"}


def test_an_idle_flow_expires_in_the_kernel_too(web):
    dpid = Dpid(web.router, "front", "udp_timeout = 1s\n")
    with web.client.socket(kind=socket.SOCK_DGRAM) as client:
        client.sendto(b"one", ("10.2.0.11", 7000))
        dpid.wait_record(dst_port=7000, end_reason="idle")
        client.sendto(b"two", ("10.2.0.11", 7000))
    assert [r["packets"] for r in dpid.stop() if r["dst_port"] == 7000] == [1, 1]
