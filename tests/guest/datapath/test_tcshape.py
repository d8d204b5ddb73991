# SPDX-License-Identifier: BSD-2-Clause
"""tcshape with VLAN and WireGuard devices, fragments and many peers."""

import time

import pytest
from shaping import PEER, SHAPER, Datagrams, Gateway, allowance_bytes, entry

from lab import Lab, run

# Emulation is slow: it takes a low limit for a sender to overload it.
KBIT = 200


@pytest.fixture(scope="module")
def gateway():
    with Lab() as lab:
        yield Gateway(lab)


def check_both_ways(gateway, own, peers):
    for sender, receiver, address in (
        (gateway.peer, gateway.host, own),
        (gateway.host, gateway.peer, peers),
    ):
        flow = Datagrams(sender, receiver, address)
        start = time.monotonic()
        flow.send(100, 5000)
        assert 3 <= flow.drain() <= allowance_bytes(KBIT, start) / 5000
    limited = gateway.peers()[1]
    assert limited["ingress"]["drops"] > 0 and limited["egress"]["drops"] > 0


def test_a_vlan_peer_on_its_device_and_on_the_trunk(gateway):
    for host, number in ((gateway.host, 1), (gateway.peer, 2)):
        host.ip("link add link eth0 name vlan7 type vlan id 7", "link set vlan7 up")
        host.address("vlan7", f"10.7.0.{number}/24")
    for more, interface in (({}, "vlan7"), ({"Interface": "eth0"}, "eth0")):
        gateway.apply(entry(1, "10.7.0.2", KBIT, **more))
        assert gateway.limits() == {1: (interface, KBIT, KBIT)}
        check_both_ways(gateway, "10.7.0.1", "10.7.0.2")


def test_a_wireguard_peer(gateway):
    keys = [run("wg", "genkey").stdout for _ in range(2)]
    for end, (host, remote) in enumerate(((gateway.host, PEER[4]), (gateway.peer, SHAPER[4]))):
        host.ip("link add wg0 type wireguard", "link set wg0 up")
        host.address("wg0", f"10.8.0.{end + 1}/24", f"fd00:8::{end + 1}/64")
        other = run("wg", "pubkey", input=keys[1 - end]).stdout.strip()
        own = ["listen-port", 51820, "private-key", host.write("key", keys[end])]
        host.run(
            "wg",
            "set",
            "wg0",
            *own,
            "peer",
            other,
            "endpoint",
            f"{remote}:51820",
            "allowed-ips",
            "0.0.0.0/0,::/0",
        )
    gateway.apply(entry(1, ["10.8.0.2", "fd00:8::2"], KBIT))
    assert gateway.limits() == {1: ("wg0", KBIT, KBIT)}
    check_both_ways(gateway, "10.8.0.1", "10.8.0.2")
    check_both_ways(gateway, "fd00:8::1", "fd00:8::2")


def test_a_peer_among_many_and_reset(gateway):
    crowd = [entry(n, f"10.0.{n // 256}.{n % 256}", "50mbit") for n in range(10, 600)]
    gateway.host.route("10.0.0.0/16", PEER[4])
    gateway.tcshape("reset")
    gateway.apply(*crowd, entry(1, PEER[4], KBIT))
    check_both_ways(gateway, SHAPER[4], PEER[4])
    assert gateway.tcshape("apply", gateway.file).stdout == "no changes\n"
    gateway.tcshape("reset")
    assert "htb" not in gateway.tc("qdisc show") and "clsact" not in gateway.tc("qdisc show")
