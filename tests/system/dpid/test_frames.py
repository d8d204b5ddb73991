# SPDX-License-Identifier: BSD-2-Clause
"""Awkward traffic must give the same flows from a file and from a mirror port."""

import re
import struct

import pytest
from dpid_kit import (
    DPID,
    LINK,
    Dpid,
    client_hello,
    conversation,
    get,
    ipv4,
    only,
    parse,
    query,
    send,
)
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import UDP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment
from scapy.layers.l2 import GRE, Dot1AD, Dot1Q
from scapy.layers.ppp import PPPoE
from scapy.layers.vxlan import VXLAN

from lab import run, wait_for
from lab.captures import mirror

IPV6 = IPv6(src="fd07::1", dst="fd07::2")
OUTER = ipv4(src="192.0.2.1", dst="192.0.2.2")


@pytest.fixture(params=["file", "live"])
def classify(request, capture):
    """Gives the records of these frames, and the line of totals."""

    def from_file(frames, *flags):
        result = run(DPID, "-r", capture(frames), "--json", *flags)
        return parse(result.stdout), result.stderr

    def live(frames, *flags):
        sender, watcher = mirror(request.getfixturevalue("lab"))
        dpid = Dpid(watcher, "eth0", "", *flags)
        send(sender, frames)
        wait_for(lambda: dpid.ask("status")["packets"] >= len(frames))
        return dpid.stop(), dpid.process.stderr

    return from_file if request.param == "file" else live


def test_link_layers_and_ip_in_ip_give_the_inner_flow(classify):
    carriers = [
        (LINK / Dot1Q(vlan=7) / ipv4(), 7),
        (LINK / Dot1AD(vlan=7) / Dot1Q(vlan=8) / ipv4(), 8),
        (LINK / Dot1AD(vlan=9) / ipv4(), 9),
        (LINK / MPLS(label=16, s=0) / MPLS(label=17) / IPV6, 0),
        (LINK / Dot1Q(vlan=5) / PPPoE() / b"\x00\x21" / ipv4(), 5),
        (LINK / OUTER / ipv4(), 0),
        (LINK / OUTER / IPV6, 0),
        (LINK / IPV6 / ipv4(), 0),
        (LINK / IPV6 / IPv6ExtHdrDestOpt(), 0),
    ]
    frames = [carrier / query(sport=1000 + n) for n, (carrier, _) in enumerate(carriers)]
    records, _ = classify(frames)
    assert len(records) == len(frames)
    for n, (_, vlan) in enumerate(carriers):
        record = only(records, src_port=1000 + n, protocol="DNS", host="www.example.org")
        assert record["src_ip"] in ("10.7.0.1", "fd07::1")
        assert (record["vlan"], record["bytes"]) == (vlan, len(frames[n]))


def test_vlans_can_be_ignored(classify):
    frames = [LINK / Dot1Q(vlan=vlan) / ipv4() / query() for vlan in (1, 2)]
    assert only(classify(frames, "--ignore-vlan")[0], vlan=0)["packets"] == 2


TUNNELS = [
    LINK / OUTER / GRE() / ipv4() / query(sport=1),
    LINK / OUTER / UDP(sport=999) / VXLAN(flags=8, vni=1) / LINK / ipv4() / query(sport=2),
    LINK
    / OUTER
    / UDP(sport=2152, dport=2152)
    / struct.pack("!BBHI", 0x30, 255, 61, 1)
    / (ipv4() / query(sport=3)),
]


def test_other_tunnels_count_by_the_outer_flow(classify):
    records, _ = classify(TUNNELS)
    assert [record["src_ip"] for record in records] == ["192.0.2.1"] * 3
    assert only(records, ip_proto=47)["protocol"] == "GRE"


def test_other_tunnels_open_on_request(classify):
    records, _ = classify(TUNNELS * 40, "--inner-tunnels")
    assert sorted((r["src_port"], r["protocol"], r["packets"]) for r in records) == [
        (port, "DNS", 40) for port in (1, 2, 3)
    ]


def test_fragments_count_in_the_totals_even_without_their_first(classify, request):
    whole = [LINK / part for part in fragment(ipv4(id=1) / query() / bytes(2500), 1000)]
    orphans = [LINK / part for part in fragment(ipv4(id=2) / query(sport=9) / bytes(2500), 1000)]
    frames = [*whole, *orphans[1:], LINK / IPV6 / IPv6ExtHdrFragment(offset=9, nh=17) / bytes(80)]
    records, totals = classify(frames)
    assert (
        only(records)["packets"] == {"file": 1, "live": 3}[request.node.callspec.params["classify"]]
    )
    assert f"1 flows, 6 packets, {sum(map(len, frames))} bytes" in totals
    assert re.search(r"\b5 later fragments", totals)


def test_ipv6_cannot_pass_for_an_ipv4_flow(classify):
    forged = IPv6(src="::ffff:10.7.0.1", dst="::ffff:10.7.0.2")
    records, totals = classify([LINK / ipv4() / query(), LINK / forged / query()])
    assert only(records)["packets"] == 1
    assert "1 malformed" in totals


def test_awkward_tcp(classify):
    hello = client_hello("split.example.org")
    giant = get("giant.example.org", "Content-Length: 65000\r\n").ljust(65535 - 40, b"x")
    records, _ = classify(
        conversation(443, hello[:40], hello[40:200], hello[200:], sport=1)
        + conversation(80, get("late.example.org"), sport=2, handshake=False)
        + conversation(80, giant, sport=3)
        + conversation(80, get("first.example.org"), sport=4, close=True)
        + conversation(80, get("second.example.org"), sport=4)
    )
    split = only(records, src_port=1, protocol="TLS", host="split.example.org")
    assert re.fullmatch("[0-9a-f]{32}", split["ja3"])
    only(records, src_port=2, protocol="HTTP", host="late.example.org", confidence="DPI")
    only(records, src_port=3, protocol="HTTP", host="giant.example.org", bytes=3 * 54 + 65549)
    only(records, src_port=4, host="first.example.org", packets=7, end_reason="closed")
    only(records, src_port=4, host="second.example.org", packets=4)


def test_no_expiry_keeps_one_record_for_a_key(classify):
    records, _ = classify(conversation(80, get(), close=True) * 2, "--no-expiry")
    assert only(records)["packets"] == 14
