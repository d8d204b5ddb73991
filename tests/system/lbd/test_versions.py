# SPDX-License-Identifier: BSD-2-Clause
"""IPv6 clients with IPv4 backends, and the reverse."""

import os
import socket

import pytest
import test_packets
from lbd_rig import VIP, VIP6, Lbd, UdpEcho, ask_udp, connect_udp, counter, endpoint, service
from lbd_ways import TcpEcho, assert_echoes, balancer, call, greeted, nft, ways

from lab import wait_for

chain = test_packets.chain

SO_NO_CHECK = 11
CHECKSUM_ERRORS = ("TcpInCsumErrors", "UdpInCsumErrors", "Udp6InCsumErrors")


def crossed(four, six, **keys):
    """Each address serves TCP and UDP from the backends of the other version."""
    keys = {"protocol": "tcp, udp", "forward": "fullnat", **keys}
    return (
        service("to4", endpoint(VIP6, 80), [endpoint(each, 7000) for each in four], **keys),
        service("to6", endpoint(VIP, 80), [endpoint(each, 7000) for each in six], **keys),
    )


def is_echoed(client, payload):
    """A datagram that is too big for its path is lost, and its sender then knows better."""
    client.settimeout(0.2)
    try:
        client.send(payload)
        while not client.recv(65535).endswith(payload):
            pass
    except OSError:
        return False
    return True


@ways("tc", "xdp-firewall")
def test_streams_and_datagrams_of_any_size_cross(site, way):
    lbd = balancer(site, way)
    with TcpEcho(site.backends, 7000), UdpEcho(site.backends, 7000):
        lbd.start(*crossed(site.addresses, site.addresses6))
        assert call(site.client, VIP6, 80).peer == "10.2.0.1"
        assert call(site.client, VIP, 80).peer == "fd00:2::1"
        for vip in (VIP6, VIP):
            for host in (site.client, site.router):
                assert_echoes(greeted(host, vip, 80), 2_000_000)
                client = connect_udp(host, vip, 80)
                for size in (0, 1, 1200):
                    assert ask_udp(client, os.urandom(size))
            client = connect_udp(site.client, vip, 80)
            for size in (1440, 1452, 1472, 3000, 20001):
                wait_for(lambda c=client, s=size: is_echoed(c, os.urandom(s)), what=f"{size} bytes")

        # IPv6 demands the checksum that IPv4 may leave out.
        client = connect_udp(site.client, VIP, 80)
        client.setsockopt(socket.SOL_SOCKET, SO_NO_CHECK, 1)
        assert ask_udp(client, os.urandom(1001))
    for host in (site.client, *site.backends):
        assert not any(counter(host, name) for name in CHECKSUM_ERRORS)
    assert set(lbd.drops()) <= {"too_big"}


def test_offloaded_streams_are_cut_up_rightly_on_their_way_out(site):
    for device in ("front", "back"):
        site.router.run("ethtool", "-K", device, "tx", "off")
    for host in (site.client, *site.backends):
        host.run("ethtool", "-K", "eth0", "rx", "off")
    with TcpEcho(site.backends, 7000), UdpEcho(site.backends, 7000):
        lbd = Lbd(site.router).start(*crossed(site.addresses[:1], site.addresses6[:1]))
        for vip in (VIP6, VIP):
            assert_echoes(greeted(site.client, vip, 80), 2_000_000)
            assert ask_udp(connect_udp(site.client, vip, 80), os.urandom(1001))
    for host in (site.client, site.backends[0]):
        assert not any(counter(host, name) for name in CHECKSUM_ERRORS)
    assert set(lbd.drops()) <= {"too_big"}


def test_both_ends_learn_of_a_narrow_hop_on_the_other_side(chain):
    client, near, lb, far, server = chain
    hops = [
        (far, 4, "dev right", "dev right"),
        (near, 1, "dev left", "dev left"),
        (lb, 4, "via 10.3.0.2", "via fd00:3::2"),
        (lb, 1, "via 10.2.0.1", "via fd00:2::1"),
    ]
    with TcpEcho([server], 7000), UdpEcho([server], 7000):
        Lbd(lb).start(*crossed(["10.4.0.2"], ["fd00:4::2"]))
        for host in chain[1:]:
            host.offload("left", False)
        for host in chain[:-1]:
            host.offload("right", False)
        for mtu, (host, link, *way) in zip((1440, 1400, 1360, 1320), hops, strict=True):
            for prefix, via in zip((f"10.{link}.0.0/24", f"fd00:{link}::/64"), way, strict=True):
                host.ip(f"route del {prefix}", f"route add {prefix} {via} mtu lock {mtu}")
            for vip, source in ((VIP6, "10.3.0.1"), (VIP, "fd00:3::1")):
                for end in (client, server):
                    end.run("ip", "-4", "route", "flush", "cache")
                    end.run("ip", "-6", "route", "flush", "cache")
                assert_echoes(greeted(client, vip, 80), 100_000)
                sender, peer = (client, vip) if link == 4 else (server, source)
                learnt = sender.json("ip", "-json", "route", "get", peer)[0]["metrics"][0]["mtu"]
                assert mtu - 28 <= learnt <= mtu + 20
                datagrams = connect_udp(client, vip, 80)
                wait_for(lambda c=datagrams: is_echoed(c, os.urandom(5000)), what="a long datagram")


@ways("tc-firewall")
def test_a_flow_leaves_a_dead_backend_for_one_of_either_version(site, way):
    _, silent, alive = site.backends
    nft(
        silent,
        "table inet dead { chain in { type filter hook input priority 0; tcp dport 7000 drop; }; }",
    )
    keys = {"protocol": "tcp, udp", "forward": "fullnat", "check": "none"}
    four, six = site.addresses, site.addresses6
    pools = {
        (VIP6, 80): [four[0], six[2]],
        (VIP6, 81): [six[0], four[2]],
        (VIP, 80): [six[0], four[2]],
        (VIP, 81): [four[0], six[2]],
        (VIP6, 82): [four[1], six[2]],
    }
    lbd = balancer(site, way).start(
        *(
            service(f"s{n}", endpoint(*target), [endpoint(each, 7000) for each in pool], **keys)
            for n, (target, pool) in enumerate(pools.items())
        )
    )
    with TcpEcho([alive], 7000), UdpEcho([alive], 7000):
        for n, target in enumerate(pools):
            assert {call(site.client, *target).name for _ in range(2)} == {alive.name}
            assert lbd.backends(n)[0]["retries"]
        for target in list(pools)[:4]:
            for _ in range(2):
                assert ask_udp(connect_udp(site.client, *target)) == alive.name

    # With no backend left, the client is told.
    for vip in (VIP6, VIP):
        with pytest.raises(ConnectionRefusedError):
            call(site.client, vip, 80)
        client = connect_udp(site.client, vip, 80)
        with pytest.raises(ConnectionRefusedError):
            ask_udp(client)


@ways("tc", "xdp-firewall")
def test_a_backend_on_the_balancer_and_sources_of_both_versions(site, way):
    lbd = balancer(site, way)
    with TcpEcho([site.router, *site.backends], 7000), UdpEcho([site.router], 7000):
        lbd.start(
            *crossed(["10.2.0.1"], ["fd00:2::1"]),
            service(
                "both",
                f"{VIP}:81, [{VIP6}]:81",
                [endpoint(site.addresses[0], 7000), endpoint(site.addresses6[1], 7000)],
                forward="fullnat",
                source="10.8.0.1, fd00:8::1",
            ),
        )
        for vip in (VIP6, VIP):
            for host in (site.client, site.router):
                assert_echoes(greeted(host, vip, 80), 500_000)
                assert ask_udp(connect_udp(host, vip, 80), os.urandom(1400)) == "router"
            assert {call(site.client, vip, 81).peer for _ in range(2)} == {"10.8.0.1", "fd00:8::1"}

        connection = greeted(site.client, VIP6, 81)
        lbd.run("kill", "both", "--client", "fd00:1::2")
        with pytest.raises(ConnectionResetError):
            connection.recv(1)
