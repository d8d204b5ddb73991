# SPDX-License-Identifier: BSD-2-Clause
"""Who gets what of a full class. One thread offers all flows in turn, so stalls hit all alike."""

import contextlib
import socket
import time

import pytest
from shaping import INNER, OTHER_PEER, PEER, Datagrams, allowance_bytes, entry

from lab import wait_for

SO_MARK, IP_RECVTOS, ECT, CE = 36, 13, 2, 3
THIRD_PEER = "10.1.0.4"


def flows_to(gateway, address, count=1):
    return [Datagrams(gateway.host, gateway.peer, address) for _ in range(count)]


def take(flow):
    """The bytes that have arrived."""
    total = 0
    flow.sink.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        while True:
            total += len(flow.sink.recv(2000))
    return total


def shares(*groups, size=1000):
    """Each group's part of what arrives once all flows have offered far too much for a while."""
    for _ in ("settle", "count"):
        for _ in range(400):
            time.sleep(0.003)
            for flow in (flow for group in groups for flow in group):
                flow.send(2, size)
        arrived = [sum(map(take, group)) for group in groups]
    return [count / sum(arrived) for count in arrived]


def near(*parts):
    return pytest.approx([part / sum(parts) for part in parts], rel=0.25)


@pytest.mark.parametrize("way", ["forwarded ingress", "forwarded egress"])
@pytest.mark.parametrize("flood_bytes", [20, 1400])
def test_a_quiet_flow_of_any_size_loses_nothing_beside_floods(gateway, way, flood_bytes):
    gateway.apply(entry(1, PEER[4], 2000))
    floods = [Datagrams(*gateway.ends(way)) for _ in range(2)]
    calls = {size: Datagrams(*gateway.ends(way)) for size in (172, 1100)}
    for _ in range(25):
        time.sleep(0.03)
        for flood in floods:
            flood.send(20_000 // (flood_bytes + 42), flood_bytes)
        for size, call in calls.items():
            call.send(1, size)
    assert [call.drain() for call in calls.values()] == [25, 25]
    assert gateway.peers()[1][way.split()[1]]["drops"] > 0


def test_a_flood_of_new_flows_has_one_share(gateway):
    gateway.apply(entry(1, PEER[4], 1000))
    (call,) = flows_to(gateway, PEER[4])
    flood, start = gateway.host.socket(kind=socket.SOCK_DGRAM), time.monotonic()
    call.send(20, 172)
    call.drain()
    for turn in range(40):
        time.sleep(0.02)
        for port in range(40):
            flood.sendto(bytes(500), (PEER[4], 2000 + 40 * turn + port))
        call.send(1, 172)
    assert call.drain() == 40
    counted = gateway.peers()[1]["egress"]
    assert counted["drops"] > 0 and counted["bytes"] <= allowance_bytes(1000, start) + 72 * 1024


def test_busy_flows_share_equally_whatever_they_offer(gateway):
    gateway.apply(entry(1, PEER[4], 1000))
    modest, greedy = flows_to(gateway, PEER[4], 2)
    assert shares([modest], [greedy] * 5) == near(1, 1)


def test_children_share_by_rate_at_every_level_and_idle_capacity_is_lent(gateway):
    gateway.peer.address("eth0", f"{THIRD_PEER}/24")
    gateway.apply(
        {"AS_ID": "uplink", "Bandwidth": 2400},
        {"AS_ID": "site", "Bandwidth": 4000, "Parent": "uplink"},
        {"AS_ID": "mast", "Bandwidth": 4000, "Parent": "site"},
        entry(1, PEER[4], 3000, Parent="mast"),
        entry(2, OTHER_PEER, 3000, Parent="mast"),
        entry(3, THIRD_PEER, 2000, Parent="uplink"),
        entry(4, "10.1.0.5", 9000, Parent="uplink", Minimum=2000),
    )
    many = flows_to(gateway, PEER[4], 6)
    one, other = flows_to(gateway, OTHER_PEER), flows_to(gateway, THIRD_PEER)
    start = time.monotonic()
    shares(many, one, other)
    assert shares(many, one, other) == near(1, 1, 1)
    admitted = gateway.peers()["uplink"]["egress"]["bytes"]
    # What is waiting has been counted. The lower bound is what the four runs surely had time for.
    assert 0.8 * 4.8 * 2400 * 125 < admitted < allowance_bytes(2400, start - 0.5)


def test_a_minimum_holds_while_the_parent_is_full(gateway):
    gateway.apply(
        {"AS_ID": "uplink", "Bandwidth": 1200},
        entry(1, PEER[4], 1000, Parent="uplink", Minimum=800),
        entry(2, OTHER_PEER, 4000, Parent="uplink"),
    )
    assert shares(flows_to(gateway, PEER[4]), flows_to(gateway, OTHER_PEER)) == near(2, 1)


def test_a_peers_own_limit_on_a_mark_binds_only_that_peer(gateway):
    gateway.apply(
        entry(1, PEER[4], "10gbit", Marks={"0x100/0xf00": 400}),
        entry(2, OTHER_PEER, "10gbit"),
    )
    marked, plain, others = *flows_to(gateway, PEER[4], 2), *flows_to(gateway, OTHER_PEER)
    for flow in (marked, others):
        flow.source.setsockopt(socket.SOL_SOCKET, SO_MARK, 0x1FF)
    assert marked.is_held_to(400) and plain.is_free() and others.is_free()
    (own,) = gateway.show()["peer_marks"]
    assert (own["as_id"], own["marks"], own["egress"]["rate_kbit"]) == (1, [0x100], 400)
    assert own["egress"]["drops"] > 0
    assert gateway.tcshape("apply", gateway.file).stdout == "no changes\n"


def test_overhead_is_inherited_and_slows_small_packets(gateway):
    gateway.apply(
        {"AS_ID": "dsl", "Bandwidth": "1gbit", "Overhead": 200}, entry(1, PEER[4], Parent="dsl")
    )
    (flow,) = flows_to(gateway, PEER[4])
    start = time.monotonic()
    flow.send(1000, 18)
    assert 100 < flow.drain() <= allowance_bytes(500, start) / 260


@pytest.mark.parametrize("version", [4, 6])
def test_a_lasting_queue_marks_what_has_ecn_before_it_drops(gateway, version):
    gateway.apply(entry(1, PEER[version], 500))
    flow = Datagrams(*gateway.ends("forwarded ingress", version))
    level, send, receive = {
        4: (socket.IPPROTO_IP, socket.IP_TOS, IP_RECVTOS),
        6: (socket.IPPROTO_IPV6, socket.IPV6_TCLASS, socket.IPV6_RECVTCLASS),
    }[version]
    flow.source.setsockopt(level, send, ECT)
    flow.sink.setsockopt(level, receive, 1)
    flow.sink.settimeout(60)
    # As a sender with a window does, it keeps a third of a second of packets in the queue.
    flow.send(20)
    for _ in range(2000):
        if flow.sink.recvmsg(2000, 64)[1][0][2][0] == CE:
            break
        flow.send(1)
    counted = gateway.peers()[1]["ingress"]
    assert counted["ecn_marks"] > 0 and counted["drops"] == 0


def test_packets_that_wait_keep_their_bytes(gateway):
    gateway.apply(entry(1, PEER[4], 500))
    flow = Datagrams(*gateway.ends("forwarded egress"))
    sent = [bytes([size % 251]) * size for size in range(100, 720, 9)]
    for data in sent:
        flow.source.send(data)
    flow.sink.settimeout(60)
    assert sorted((flow.sink.recv(2000) for _ in sent), key=len) == sent


@pytest.mark.parametrize("named", [None, "br0", "eth0"])
def test_traffic_through_a_bridge_is_limited(gateway, named):
    gateway.host.ip("address flush dev eth0", "address flush dev back", "link add br0 type bridge")
    gateway.host.ip("link set eth0 master br0", "link set back master br0", "link set br0 up")
    gateway.host.address("br0", "10.1.0.1/24")
    gateway.inner.address("eth0", "10.1.0.9/24")
    wait_for(
        lambda: gateway.peer.run("ping", "-c1", "-W1", "10.1.0.9", check=False).returncode == 0
    )
    assert "warning" not in gateway.apply(entry(1, PEER[4], Interface=named)).stderr
    assert Datagrams(gateway.inner, gateway.peer, PEER[4]).is_held_to(500)
    assert Datagrams(gateway.peer, gateway.inner, "10.1.0.9").is_held_to(500)
    assert Datagrams(gateway.inner, gateway.peer, OTHER_PEER).is_free()


def test_show_draws_the_tree(gateway):
    gateway.apply(
        entry(2, OTHER_PEER, Parent="site", Marks={"1": 100}),
        entry(10, PEER[4], Parent="site", Minimum=100),
        {"AS_ID": "site", "Bandwidth": 900, "Parent": "uplink"},
        entry("tower", PEER[6], Parent="uplink"),
        {"AS_ID": "uplink", "Bandwidth": "1gbit"},
        entry("z", INNER[4]),
        flags=["--max-rate", "1mbit", "--dev", "eth0"],
    )
    lines = gateway.tcshape("show", "--interval", 0).stdout.splitlines()[1:]
    assert [line.split("eth0")[0].rstrip() for line in lines] == [
        "uplink",
        "|- site",
        "|  |- 2",
        "|  |  `- 2/0x1",
        "|  `- 10",
        "`- tower",
        "z",
    ]
    peers = gateway.peers()
    assert (peers[10]["parent"], peers[10]["egress"]["minimum_kbit"]) == ("site", 100)
    assert (peers["uplink"]["parent"], peers["uplink"]["egress"]["rate_kbit"]) == (None, 10**6)
