# SPDX-License-Identifier: BSD-2-Clause
"""What limits do to real traffic."""

import json
import select
import socket
import struct
import threading
import time
from pathlib import Path

import pytest
from shaping import INNER, OTHER_PEER, PEER, SHAPER, Datagrams, allowance_bytes, entry, family_of

from lab import BUILD, wait_for

WAYS = ["ingress", "egress", "forwarded ingress", "forwarded egress"]
MARKER, MARKED_PORT = "tests/system/tcshape/marker_bpf/marker.bpf.o", 7000


def counters(gateway, way, as_id=1):
    return gateway.peers()[as_id][way.split()[-1]]


def fragments_received(host, version):
    name = "IpReasmReqds" if version == 4 else "Ip6ReasmReqds"
    return host.json("nstat", "-asjz", name)["kernel"][name]


@pytest.mark.parametrize("version", [4, 6])
def test_a_peer_is_limited_every_way_and_others_are_not(gateway, version):
    gateway.apply(entry(1, PEER[version]))
    for way in WAYS:
        assert Datagrams(*gateway.ends(way, version)).is_held_to(500), way
        assert Datagrams(*gateway.ends(way, 10 - version)).is_free(), way


@pytest.mark.parametrize("version", [4, 6])
@pytest.mark.parametrize("way", ["ingress", "egress", "forwarded egress"])
def test_overload_with_large_datagrams_wastes_no_fragment(gateway, way, version):
    gateway.apply(entry(1, PEER[version], 1000))
    sender, receiver, address = gateway.ends(way, version)
    flow = Datagrams(sender, receiver, address)
    start = time.monotonic()
    flow.offer(kbit=8000, size=10_000, count=60)
    arrived = flow.drain()
    # Each datagram has 7 fragments. At least 0.6 s passed, which has room for 7 datagrams.
    assert 7 <= arrived <= allowance_bytes(1000, start) / 10_000
    assert fragments_received(receiver, version) == 7 * arrived
    assert counters(gateway, way)["drops"] > 0


@pytest.mark.parametrize("way", ["ingress", "egress"])
def test_a_30_kb_burst_is_paced_and_not_dropped(gateway, way):
    gateway.apply(entry(1, PEER[4], 500))
    flow = Datagrams(*gateway.ends(way))
    start = time.monotonic()
    flow.send(30)
    assert flow.drain() == 30
    assert allowance_bytes(500, start) >= 30 * 1042


@pytest.mark.parametrize("way", ["ingress", "egress"])
def test_the_queue_of_a_saturated_class_holds_50_ms_at_most(gateway, way):
    gateway.apply(entry(1, PEER[4], 2000))
    flow = Datagrams(*gateway.ends(way))
    start = time.monotonic()
    flow.send(300, 1472)
    # Whatever the class could not send while we did was in its queue.
    sent_meanwhile = allowance_bytes(2000, start)
    assert 5 * 1514 <= flow.drain() * 1514 <= sent_meanwhile + 2000 * 125 * 0.05


def transfer(sender, receiver, address, size):
    with receiver.socket(family_of(address)) as server, sender.socket(family_of(address)) as client:
        server.bind((address, 0))
        server.listen()
        client.connect(server.getsockname())
        writer = threading.Thread(target=client.sendall, args=(bytes(size),))
        writer.start()
        with server.accept()[0] as connection:
            connection.settimeout(60)
            while size:
                size -= len(connection.recv(1 << 20) or pytest.fail("the stream ended early"))
        writer.join()


@pytest.mark.parametrize("way", ["ingress", "egress"])
def test_tcp_at_900_mbit_loses_nothing_in_the_wheel(gateway, way):
    """The benchmark shows that it reaches the rate."""
    gateway.apply(entry(1, PEER[4], "900mbit"))
    start = time.monotonic()
    transfer(*gateway.ends(way), 50_000_000)
    assert allowance_bytes(900_000, start) + 70_000 >= 50_000_000
    assert counters(gateway, way)["bytes"] > 50_000_000
    assert "(dropped 0," in gateway.tc("-s qdisc show dev tcs-1001")


def test_the_ingress_rate_holds_with_gro(gateway):
    gateway.peer.run("ethtool", "--offload", "eth0", "tso", "off", "gso", "off")
    gateway.host.run("ethtool", "--offload", "eth0", "gro", "on")
    gateway.host.run("sh", "-c", "echo 200000 >/sys/class/net/eth0/gro_flush_timeout")
    gateway.apply(entry(1, PEER[4], "20mbit"))
    start = time.monotonic()
    transfer(*gateway.ends("ingress"), 2_000_000)
    assert allowance_bytes(20_000, start) + 70_000 >= 2_000_000 * 1514 / 1448
    counted = counters(gateway, "ingress")
    assert counted["bytes"] >= 2_000_000 * 1514 / 1448
    # Only a GSO packet goes round by this device, and what follows one.
    split = gateway.host.json("ip", "-json", "-s", "link", "show", "tcr-1001")[0]
    assert split["stats64"]["tx"]["packets"] > 0, "GRO merged nothing"


def test_each_direction_has_its_own_rate_and_a_list_shares_one(gateway):
    gateway.apply(
        entry(1, ["10.1.0.0/24", PEER[6]], None, Ingress=300), entry(2, OTHER_PEER, "10gbit")
    )
    assert gateway.limits()[1] == ("eth0", 300, None)
    for version in (4, 6):
        assert Datagrams(*gateway.ends("ingress", version)).is_held_to(300)
        assert Datagrams(*gateway.ends("egress", version)).is_free()
    assert Datagrams(*gateway.ends("ingress"), source=OTHER_PEER).is_free()


def test_a_default_rate_limits_unlisted_traffic_on_shaped_interfaces(gateway):
    gateway.apply(
        entry(1, OTHER_PEER), entry(2, PEER[4], 9000, IsUserAS=False), flags=["--default-rate", 400]
    )
    assert Datagrams(*gateway.ends("ingress")).is_held_to(400)
    assert Datagrams(*gateway.ends("egress", 6)).is_held_to(400)
    assert Datagrams(gateway.host, gateway.inner, INNER[4]).is_free()
    (unlisted,) = gateway.show()["unlisted"]
    assert unlisted["ingress"]["drops"] > 0 and unlisted["egress"]["rate_kbit"] == 400


@pytest.mark.parametrize("version", [4, 6])
def test_neighbours_are_resolved_through_a_saturated_class(gateway, version):
    gateway.apply(entry(1, ["0.0.0.0/0", "::/0"], 1), flags=["--dev", "eth0"])
    family = family_of(PEER[version])
    for sender, address in ((gateway.peer, SHAPER[version]), (gateway.host, PEER[version])):
        # At 1 kbit/s, this leaves the class full for minutes.
        with sender.socket(family, socket.SOCK_DGRAM) as flood:
            for _ in range(3):
                flood.sendto(bytes(30_000), (address, 9))
    for way in ("ingress", "egress"):
        wait_for(lambda way=way: counters(gateway, way)["drops"], what="a full class")
    for host, address in ((gateway.host, PEER[version]), (gateway.peer, SHAPER[version])):
        host.ip("neigh flush dev eth0")
        with host.socket(family, socket.SOCK_DGRAM) as probe:
            probe.sendto(b"x", (address, 9))
        wait_for(lambda h=host, a=address: "REACHABLE" in h.ip(f"neigh show {a}"), what="an answer")


def test_changing_one_peer_costs_the_others_no_packet_and_no_counter(gateway):
    steady = entry(1, PEER[4], "10gbit")
    crowd = [entry(n, f"10.64.{n // 256}.{n % 256}") for n in range(10, 700)]
    gateway.host.route("10.64.0.0/16", PEER[4])
    gateway.apply(steady, entry(2, OTHER_PEER))
    flows = [Datagrams(*gateway.ends(way)) for way in ("ingress", "egress")]
    stop, sent = threading.Event(), 0

    def keep_sending():
        nonlocal sent
        while not stop.wait(0.001) and sent < 20_000:
            for flow in flows:
                flow.send(1, 100)
            sent += 1

    sender = threading.Thread(target=keep_sending)
    sender.start()
    try:
        wait_for(lambda: sent > 20)
        gateway.apply(steady, entry(2, OTHER_PEER, 900))
        gateway.apply(*crowd, steady)  # outgrows the maps, so that the programs are replaced
        gateway.apply(entry(3, OTHER_PEER), steady)
    finally:
        stop.set()
        sender.join()
    for way, flow in zip(("ingress", "egress"), flows, strict=True):
        assert flow.drain() == sent
        assert counters(gateway, way)["packets"] >= sent


def test_a_peer_among_many_is_limited(gateway):
    gateway.host.route("10.0.0.0/16", PEER[4])
    crowd = [entry(n, f"10.0.{n // 256}.{n % 256}") for n in range(10, 1200)]
    gateway.apply(*crowd, entry(1, PEER[4]), entry(2, OTHER_PEER, "10gbit"))
    for way in WAYS:
        assert Datagrams(*gateway.ends(way)).is_held_to(500), way
        assert counters(gateway, way)["packets"] > 0
    assert Datagrams(gateway.host, gateway.peer, OTHER_PEER).is_free()
    assert gateway.tcshape("apply", gateway.file).stdout == "no changes\n"


def test_a_class_does_not_follow_a_packet_to_another_interface(gateway):
    # Both peers have the first class of their interface.
    gateway.apply(entry(1, PEER[6], "10gbit"), entry(2, "10.2.0.77", 8))
    assert Datagrams(*gateway.ends("forwarded ingress", 6)).is_free()
    assert counters(gateway, "egress", 2)["packets"] == 0


def test_a_limit_behind_masquerade_holds_inside_and_is_warned_of_outside(gateway):
    gateway.host.run(
        "nft",
        "-f",
        "-",
        input="""
        add table ip nat
        add chain ip nat out { type nat hook postrouting priority 100; }
        add rule ip nat out oifname back masquerade
    """,
    )
    assert "masquerade" not in gateway.apply(entry(1, PEER[4])).stderr
    outward = Datagrams(*gateway.ends("forwarded ingress"))
    assert outward.is_held_to(500)

    outward.source.send(b"hello...")
    outward.sink.settimeout(60)
    outward.sink.connect(outward.sink.recvfrom(100)[1])
    assert outward.sink.getpeername()[0] == "10.2.0.1"
    outward.source, outward.sink = outward.sink, outward.source
    assert outward.is_held_to(500)

    warning = gateway.apply(entry(1, PEER[4], Interface="back")).stderr
    assert "the route to 10.1.0.2 leaves by eth0, not back" in warning
    assert outward.is_free()


@pytest.fixture
def tunnel(gateway):
    """tun0 at both ends, joined as OpenVPN would join them."""
    ends, stop = [], threading.Event()
    for number, host in enumerate((gateway.host, gateway.peer), 1):
        ends.append(host.tun("tun0", f"10.8.0.{number}/24", f"fd00:8::{number}/64"))
        host.ip("link set tun0 txqueuelen 4000")

    def relay():
        while not stop.is_set():
            for end in select.select(ends, [], [], 0.05)[0]:
                ends[end is ends[0]].write(end.read(2000))

    thread = threading.Thread(target=relay)
    thread.start()
    yield
    stop.set()
    thread.join()
    for end in ends:
        end.close()


@pytest.mark.skipif(not Path("/dev/net/tun").exists(), reason="this machine has no /dev/net/tun")
@pytest.mark.usefixtures("tunnel")
def test_a_peer_on_a_tun_device(gateway):
    gateway.apply(entry(1, ["10.8.0.2", "fd00:8::2"]))
    assert gateway.limits() == {1: ("tun0", 500, 500)}
    for prefix in ("10.8.0.", "fd00:8::"):
        assert Datagrams(gateway.peer, gateway.host, prefix + "1").is_held_to(500)
        assert Datagrams(gateway.host, gateway.peer, prefix + "2").is_held_to(500)


def test_the_hosts_own_tunnel_packets_wait_like_any_other(gateway):
    """The kernel refuses to move their tail, which the wheel does to one of this size."""
    for host, far, own in ((gateway.host, PEER[4], 1), (gateway.peer, SHAPER[4], 2)):
        host.ip(f"link add vx type vxlan id 7 remote {far} dstport 4789", "link set vx up")
        host.address("vx", f"10.7.0.{own}/24")
    gateway.apply(entry(1, PEER[4]))
    flow = Datagrams(gateway.host, gateway.peer, "10.7.0.2")
    before = counters(gateway, "egress")["drops"]
    flow.send(20, 400)
    assert flow.drain() >= 20 - (counters(gateway, "egress")["drops"] - before) > 0


def test_show_tells_of_a_damaged_device(gateway):
    gateway.apply(entry(1, PEER[4]))
    (link,) = gateway.host.json("ip", "-json", "link", "show", "eth0")
    gateway.host.ip(f"link delete tcw-{link['ifindex']}")
    assert "is damaged" in gateway.tcshape("show", "--interval", 0).stderr


def test_a_peer_in_a_vlan_is_limited_on_the_trunk(gateway):
    gateway.apply(entry(1, "10.7.0.2", Interface="eth0"))
    for host, way, ends in (
        (gateway.peer, "ingress", "10.7.0.2 10.7.0.1"),
        (gateway.host, "egress", "10.7.0.1 10.7.0.2"),
    ):
        addresses = b"".join(map(socket.inet_aton, ends.split()))
        packet = struct.pack("!BBHIBBH", 0x45, 0, 1000, 0, 64, 253, 0) + addresses + bytes(980)
        with host.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
            raw.bind(("eth0", 0))
            for tags in ("81000007", "88a8000581000007"):
                raw.send(bytes.fromhex(f"020000000001020000000002{tags}0800") + packet)
        wait_for(
            lambda way=way: counters(gateway, way)["packets"] == 2, what=f"both frames at {way}"
        )


def test_a_mark_limits_its_packets_both_ways_but_lifts_no_peers_limit(gateway):
    marked = {"AS_ID": "video", "Bandwidth": 400, "Mark": "5/0xff"}
    gateway.apply(marked, entry(1, PEER[4], "10gbit"))
    assert gateway.peers()["video"]["marks"] == [5]
    # Where dpid would be: before tcshape's filters.
    for hook in ("ingress", "egress"):
        gateway.tc(f"filter add dev eth0 {hook} prio 1 bpf da obj {BUILD}/{MARKER} sec tc")
    for way in ("ingress", "forwarded egress"):
        assert Datagrams(*gateway.ends(way), port=MARKED_PORT).is_held_to(400)
        assert Datagrams(*gateway.ends(way)).is_free()

    gateway.apply({**marked, "Bandwidth": "10gbit"}, entry(1, PEER[4], 300))
    assert Datagrams(*gateway.ends("forwarded ingress"), port=MARKED_PORT).is_held_to(300)


def test_show_measures_the_current_rate(gateway):
    gateway.apply(entry(1, PEER[4], 2000))
    flow, stop = Datagrams(*gateway.ends("ingress")), threading.Event()

    def flood():
        while not stop.wait(0.002):
            flow.send(2)

    def current():
        return json.loads(gateway.tcshape("show", "--json").stdout)["peers"][0]["ingress"][
            "current_kbit"
        ]

    sender = threading.Thread(target=flood)
    sender.start()
    try:
        wait_for(lambda: 1500 < current() < 2200, what="a rate near the limit")
    finally:
        stop.set()
        sender.join()
    heading, row = gateway.tcshape("show", "--interval", 0).stdout.splitlines()
    assert heading.split()[:4] == ["AS_ID", "INTERFACE", "IN", "LIMIT"]
    assert row.split()[:4] == ["1", "eth0", "2", "Mbit/s"] and row.endswith(PEER[4])
