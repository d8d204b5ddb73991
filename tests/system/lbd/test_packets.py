# SPDX-License-Identifier: BSD-2-Clause
"""Awkward paths and packets: narrow links, fragments, options, reused ports and floods."""

import itertools
import os
import random
import signal
import socket
import struct
import threading
import time

import pytest
from lbd_rig import VIP, Lbd, UdpEcho, ask, ask_udp, connect, connect_udp, endpoint, get, service
from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import Dot1Q, Ether

from lab import wait_for

TRANSFER_BYTES = 300_000


@pytest.fixture
def chain(lab):
    """client - near - balancer - far - server, where link n has 10.n.0.0/24 and fd00:n::/64."""
    hosts = [lab.host(name, forward=True) for name in ("client", "near", "lb", "far", "server")]
    for n, (left, right) in enumerate(itertools.pairwise(hosts), 1):
        lab.link(
            left.port("right", f"10.{n}.0.1/24", f"fd00:{n}::1/64"),
            right.port("left", f"10.{n}.0.2/24", f"fd00:{n}::2/64"),
        )
        if n <= 2:
            left.gateway(f"10.{n}.0.2", f"fd00:{n}::2")
        else:
            right.gateway(f"10.{n}.0.1", f"fd00:{n}::1")
    hosts[2].ip(
        "route add 10.1.0.0/24 via 10.2.0.1",
        "route add fd00:1::/64 via fd00:2::1",
        "route add 10.4.0.0/24 via 10.3.0.2",
        "route add fd00:4::/64 via fd00:3::2",
    )
    return hosts


def narrow(hosts, whose):
    """Limits the routes to both ends to 1280 bytes, which no endpoint can learn but by ICMP."""
    _, near, balancer, far, _ = hosts
    for n, router, device, gateway in ((1, near, "left", "2:1"), (4, far, "right", "3:2")):
        link, end = gateway.split(":")
        for prefix, via in (
            (f"10.{n}.0.0/24", f"10.{link}.0.{end}"),
            (f"fd00:{n}::/64", f"fd00:{link}::{end}"),
        ):
            host, way = (balancer, f"via {via}") if whose == "own" else (router, f"dev {device}")
            host.ip(f"route del {prefix}", f"route add {prefix} {way} mtu lock 1280")


def echo_stream(listener):
    with listener.accept()[0] as connection:
        connection.settimeout(60)
        with connection.makefile("rb") as stream:
            connection.sendall(stream.read())


@pytest.mark.parametrize("version", [4, 6], ids=["v4", "v6"])
@pytest.mark.parametrize(
    ("forward", "hops", "offload"),
    [
        ("nat", "routers", False),
        ("fullnat", "routers", False),
        ("nat", "own", True),
        ("fullnat", "own", False),
    ],
)
def test_large_transfers_cross_a_narrow_hop_on_either_side(chain, version, forward, hops, offload):
    client, _, balancer, _, server = chain
    vip, address = (VIP, "10.4.0.2") if version == 4 else ("fd00:9::9", "fd00:4::2")
    narrow(chain, hops)
    for left, right in itertools.pairwise(chain):
        left.offload("right", offload and left is not balancer)
        right.offload("left", offload and right is not balancer)
    lbd = Lbd(balancer).start(
        service("stream", endpoint(vip, 80), [address], forward=forward, check="none"),
        service(
            "datagram",
            endpoint(vip, 53),
            [endpoint(address, 5353)],
            forward=forward,
            protocol="udp",
        ),
    )

    listener = server.socket(socket.AF_INET6)
    listener.bind(("::", 80))
    listener.listen()
    echo = threading.Thread(target=echo_stream, args=[listener])
    echo.start()
    content = os.urandom(TRANSFER_BYTES)
    with connect(client, vip) as connection, connection.makefile("rb") as stream:
        connection.sendall(content)
        connection.shutdown(socket.SHUT_WR)
        assert stream.read() == content
    echo.join()
    for host, peer in (
        (client, vip),
        (server, lbd.flows("--all")[0]["source"].rpartition(":")[0].strip("[]")),
    ):
        assert "mtu 1280" in host.run("ip", "route", "get", peer).stdout
    with UdpEcho([server]):
        assert ask_udp(connect_udp(client, vip), os.urandom(5000)) == "server"


def client_without_df(site, lbd, v4):
    """Starts lbd with a narrow link to its backend."""
    site.router.ip("route change 10.2.0.0/24 dev back mtu lock 1000")
    site.router.offload("back", False)
    lbd.start(service("dns", v4.dns, v4.backends(5353)[:1], protocol="udp"))
    client = connect_udp(site.client)
    ip_mtu_discover, never = 10, 0
    client.setsockopt(socket.IPPROTO_IP, ip_mtu_discover, never)
    return client


@pytest.mark.parametrize("size", [1400, 5000])
def test_ipv4_without_df_is_split_for_a_narrow_link(site, lbd, echoes, v4, size):
    client = client_without_df(site, lbd, v4)
    assert ask_udp(client, os.urandom(size)) == "backend1"
    assert lbd.backends()[0]["packets_in"] > size // 1000
    assert lbd.drops() == {}


def test_what_only_lbd_can_split_waits_while_it_is_stopped(site, echoes, v4):
    lbd = Lbd(site.router)
    client = client_without_df(site, lbd, v4)
    lbd.process.signal(signal.SIGSTOP)
    os.waitid(os.P_PID, lbd.process.pid, os.WSTOPPED)
    client.send(b"a" * 1400)
    long_behind = time.monotonic() + 0.1
    wait_for(lambda: time.monotonic() > long_behind)
    client.send(b"b" * 1400)
    lbd.process.signal(signal.SIGCONT)
    assert lbd.drops() == {}
    assert {client.recv(9999)[-1:] for _ in range(2)} == {b"a", b"b"}


def send_frames(site, packets, **ethernet):
    header = Ether(**{"src": site.client.mac("eth0"), "dst": site.router.mac("front"), **ethernet})
    # Built beforehand, since lbd keeps an early fragment for only half a second.
    frames = [bytes(header / packet) for packet in packets]
    with site.client.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind(("eth0", 0))
        for frame in frames:
            raw.send(frame)


def datagram(ip, port, payload, **fields):
    header = (IP if ip.number == 4 else IPv6)(src=ip.client, dst=ip.vip, **fields)
    return header / UDP(sport=port, dport=53) / payload


@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_fragments_in_any_order(site, any_lbd, echoes, ip, forward):
    any_lbd.start(service("dns", ip.dns, ip.backends(5353), protocol="udp", forward=forward))
    for number, order in enumerate([(0, 1, 2), (2, 1, 0), (1, 0, 2)]):
        client = connect_udp(site.client, ip.vip)
        payload = os.urandom(3000)
        whole = datagram(ip, client.getsockname()[1], payload)
        if ip.number == 4:
            whole.id = number + 1
            pieces = fragment(whole, 1200)
        else:
            pieces = fragment6(
                IPv6(src=ip.client, dst=ip.vip) / IPv6ExtHdrFragment(id=number) / whole[UDP], 1280
            )
        send_frames(site, [pieces[i] for i in order])
        assert client.recv(9000).partition(b" ")[2] == payload


def test_options_and_extension_headers(site, any_lbd, echoes, ip):
    any_lbd.start(service("dns", ip.dns, ip.backends(5353), protocol="udp"))
    client = connect_udp(site.client, ip.vip)
    packet = datagram(ip, client.getsockname()[1], b"hello")
    if ip.number == 4:
        packet.options = [IPOption_NOP()] * 8
    else:
        packet = IPv6(src=ip.client, dst=ip.vip) / IPv6ExtHdrDestOpt() / packet[UDP]
    send_frames(site, [packet])
    assert client.recv(100).endswith(b" hello")


def test_frames_for_another_mac_or_vlan_are_left_alone(site, any_lbd, echoes, v4):
    any_lbd.start(service("dns", v4.dns, v4.backends(5353), protocol="udp"))
    send_frames(site, [datagram(v4, 4000, b"x")], dst="02:00:00:00:00:01")
    send_frames(site, [Dot1Q(vlan=7) / datagram(v4, 4001, b"x")])
    ask_udp(connect_udp(site.client))
    assert any_lbd.status()["flows_total"] == 1


def test_an_expired_ttl_is_answered(site, any_lbd, echoes, ip):
    any_lbd.start(service("dns", ip.dns, ip.backends(5353), protocol="udp"))
    client = connect_udp(site.client, ip.vip)
    level, hops, receive_errors = (
        (socket.IPPROTO_IP, socket.IP_TTL, 11)
        if ip.number == 4
        else (socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, 25)
    )
    client.setsockopt(level, receive_errors, 1)
    client.setsockopt(level, hops, 2)
    ask_udp(client)
    client.setsockopt(level, hops, 1)
    with pytest.raises(OSError, match="No route to host"):
        ask_udp(client)
    assert any_lbd.drops() == {"ttl_exceeded": 1}


@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_a_backends_icmp_error_reaches_the_client(site, any_lbd, ip, forward):
    any_lbd.start(service("dns", ip.dns, ip.backends(5353), protocol="udp", forward=forward))
    with pytest.raises(ConnectionRefusedError):
        ask_udp(connect_udp(site.client, ip.vip))
    assert any_lbd.drops() == {}


def abort(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def test_a_reused_port_is_scheduled_afresh(site, any_lbd, servers, v4):
    any_lbd.start(service("web", v4.web, v4.backends()))

    def visit():
        connection = connect(site.client, source=("", 4000))
        name = ask(connection)
        abort(connection)
        return name

    names = [visit() for _ in range(3)]
    assert len(set(names)) == 3
    any_lbd.run("drain", "web", site.addresses[int(names[-1][-1]) - 1])
    assert names[-1] not in [visit() for _ in range(4)]
    assert any_lbd.status()["flows_total"] == 7
    assert any_lbd.drops() == {}


def flood(site, count):
    """SYNs from random sources, whose answers go to the client's host and are ignored there."""
    choose = random.Random(1)
    ethernet = bytes(Ether(src=site.client.mac("eth0"), dst=site.router.mac("front"), type=0x800))
    vip = socket.inet_aton(VIP)

    def checksum(data):
        total = int.from_bytes(data, "big") % 0xFFFF
        return (0xFFFF - total).to_bytes(2, "big")

    with site.client.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
        raw.bind(("eth0", 0))
        for _ in range(count):
            addresses = b"\x0a\x64" + choose.randbytes(2) + vip
            head = b"\x45\x00\x00\x28\x00\x00\x00\x00\x40\x06"
            tcp = struct.pack("!HHIIHH", choose.randrange(1024, 65536), 80, 1, 0, 0x5002, 1024)
            pseudo = addresses + b"\x00\x06\x00\x14"
            raw.send(
                ethernet
                + head
                + checksum(head + addresses)
                + addresses
                + tcp
                + checksum(pseudo + tcp)
                + b"\0\0"
            )
            yield


def test_a_syn_flood_loses_no_flow_and_leaks_no_reply(site, any_lbd, servers, v4):
    site.router.route("10.100.0.0/16", "10.1.0.2")
    site.client.run(
        "nft",
        "-f",
        "-",
        input="""
        table ip watch {
            chain in {
                type filter hook prerouting priority 0;
                ip saddr 10.2.0.0/24 ip daddr 10.100.0.0/16 counter
            }
        }""",
    )
    lbd = any_lbd.start(service("web", v4.web, v4.backends()), max_flows=2000)
    idle = [connect(site.client) for _ in range(200)]
    names = [ask(connection) for connection in idle]
    for sent, _ in enumerate(flood(site, 40_000)):
        if sent % 200 == 0:
            assert get(site.client).startswith("backend")
    assert [ask(connection) for connection in idle] == names
    # From a port that none of the idle flows can have.
    assert get(site.client, "10.2.0.11", 8080, source=("", 4000)) == "backend1"

    # Backends repeat their SYN-ACKs, by now for flows that have made room for others.
    wait_for(lambda: lbd.status()["orphaned_replies"] > 1000, what="replies to evicted flows")
    status = lbd.status()
    assert status["evicted"] > 20_000
    assert status["established"] == len(idle)
    assert status["flows"] <= 2 * 2000
    assert "counter packets 0 " in site.client.run("nft", "list", "ruleset").stdout


def test_a_full_table_refuses_new_flows_and_keeps_the_old(site, any_lbd, servers, v4):
    any_lbd.start(service("web", v4.web, v4.backends()), max_flows=300)
    sources = [f"10.1.0.{n}" for n in range(100, 130)]
    site.client.address("eth0", *(f"{source}/24" for source in sources))
    held = [(ask(c), c) for c in (connect(site.client, source=(s, 0)) for s in sources * 10)]
    with pytest.raises(ConnectionRefusedError):
        connect(site.client)
    assert any_lbd.drops() == {"table_full": 1}
    assert all(ask(connection) == name for name, connection in held)
    abort(held[0][1])
    any_lbd.wait_flows(299)
    assert get(site.client).startswith("backend")


def test_a_closed_flow_does_not_capture_a_direct_connection(site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()[:1]))
    abort(connect(site.client, source=("", 4000)))
    assert get(site.client, "10.2.0.11", 8080, source=("", 4000)) == "backend1"


def test_a_direct_call_from_a_live_flows_port_leaves_the_flow_whole(site, any_lbd, servers, v4):
    any_lbd.start(service("web", v4.web, v4.backends()[:1]))
    held = connect(site.client, source=("", 4000))
    assert ask(held) == "backend1"
    with site.client.socket() as direct:
        direct.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        direct.bind(("", 4000))
        direct.settimeout(0.5)
        with pytest.raises(TimeoutError):
            direct.connect(("10.2.0.11", 8080))
    assert ask(held) == "backend1"


def test_stray_acks_for_dsr_fill_no_table(site, servers, v4):
    direct = service(
        "direct", f"{VIP}:8080", v4.addresses, forward="dsr", scheduler="maglev", check="none"
    )
    lbd = Lbd(site.router).start(direct, service("web", v4.web, v4.backends()), max_flows=1)

    def stray(ports):
        before = lbd.status()["packets_in"]
        send_frames(
            site, [IP(src=v4.client, dst=VIP) / TCP(sport=p, dport=8080, flags="A") for p in ports]
        )
        wait_for(lambda: lbd.status()["packets_in"] >= before + len(ports))

    stray([*range(5000, 5030)] * 2)
    held = connect(site.client)
    assert ask(held).startswith("backend")
    stray(range(6000, 6030))
    assert lbd.drops() == {}
