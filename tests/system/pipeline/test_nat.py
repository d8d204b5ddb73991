# SPDX-License-Identifier: BSD-2-Clause
"""The guide's NAT of two rules, and the examples, built as a user would from the installed files.

client ---- lan [router] wan ---- core ---- server
"""

import itertools
import random
import re
import select
import shutil
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from scapy.layers.inet import IP, UDP, fragment
from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, fragment6
from scapy.layers.l2 import Ether

from lab import BUILD, ROOT, hooks, run, wait_for

GATEWAY = BUILD / "tests/system/pipeline/gateway"
DATA = random.Random(1).randbytes(300_000)
UNCHECKED, PENDING = 1, 2


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    for component in ("libvnf", "libvnf-dev"):
        run("cmake", "--install", BUILD, "--prefix", folder, "--component", component)

    def build(name):
        source = folder / name
        if not source.exists():
            shutil.copytree(ROOT / "examples" / name, source)
            options = ["-G", "Ninja", f"-DCMAKE_PREFIX_PATH={folder}"]
            run("cmake", "-S", source, "-B", source / "build", *options, timeout=300)
            run("cmake", "--build", source / "build", timeout=300)
        return source / "build" / name

    return build


@pytest.fixture(params=[socket.AF_INET, socket.AF_INET6], ids=["ipv4", "ipv6"])
def net(request, lab):
    ipv4 = request.param == socket.AF_INET
    at = ("10.{}.0.{}" if ipv4 else "fd00:{}::{}").format
    hosts = [
        lab.host(name, name in ("router", "core"))
        for name in ("client", "router", "core", "server")
    ]
    client, router, core, server = hosts
    length = "/24" if ipv4 else "/64"
    lab.link(client.port("eth0", at(1, 2) + length), router.port("lan", at(1, 1) + length))
    lab.link(router.port("wan", at(2, 1) + length), core.port("in", at(2, 2) + length))
    lab.link(core.port("out", at(3, 1) + length), server.port("eth0", at(3, 2) + length))
    for host, gateway in zip(hosts, [(1, 1), (2, 2), (2, 1), (3, 1)], strict=True):
        host.gateway(at(*gateway))
    return SimpleNamespace(family=request.param, ipv4=ipv4, at=at, **{h.name: h for h in hosts})


def start_gateway(net, **env):
    prefix = "::ffff:" if net.ipv4 else ""
    addresses = prefix + net.at(9, 9), prefix + net.at(3, 2)
    return net.router.daemon(GATEWAY, *addresses, "lan", "wan", env=env)


@pytest.fixture(params=["two rules", "snat"])
def nat(request, net, example):
    """Adds the address that the client asks for, and the one that the server sees."""
    if request.param == "snat":
        net.router.daemon(example("snat"), "lan", "wan", net.at(2, 1))
        net.service, net.seen = net.at(3, 2), net.at(2, 1)
    else:
        start_gateway(net)
        net.service, net.seen = net.at(9, 9), net.at(1, 2)
    return net


def udp_ends(net, port=7000):
    client, server = (h.socket(net.family, socket.SOCK_DGRAM) for h in (net.client, net.server))
    server.bind(("", port))
    return client, server


def deliver(send, receiver):
    """Sends until one arrives: a listener that a busy machine holds up refuses new flows."""
    wait_for(lambda: send() and select.select([receiver], [], [], 0.5)[0])
    return receiver.recvfrom(9999)


def transfer(sender, receiver, data):
    with ThreadPoolExecutor() as pool, receiver.makefile("rb") as stream:
        pool.submit(sender.sendall, data)
        return stream.read(len(data))


@pytest.mark.parametrize("narrow", ["router lan", "router wan", "core out"])
def test_tcp_learns_a_narrow_path(nat, narrow):
    host, device = narrow.split()
    getattr(nat, host).ip(f"link set {device} mtu 1300")
    with nat.server.socket(nat.family) as listener, nat.client.socket(nat.family) as client:
        listener.bind(("", 7000))
        listener.listen()
        client.connect((nat.service, 7000))
        server, source = listener.accept()
        with server:
            assert source[0] == nat.seen
            sender, receiver = (server, client) if device == "lan" else (client, server)
            assert transfer(sender, receiver, DATA) == DATA
            assert sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) < 1300


def test_fragments_and_errors_follow_their_flow(nat):
    client, server = udp_ends(nat)
    with client, server:
        client.connect((nat.service, 7000))
        data, source = deliver(lambda: client.send(DATA[:5000]), server)
        assert (data, source[0]) == (DATA[:5000], nat.seen)
        server.sendto(DATA[:6000], source)
        assert client.recv(9999) == DATA[:6000]
        server.close()
        client.send(b"anybody there?")
        with pytest.raises(ConnectionRefusedError):
            client.recv(99)


def test_a_client_may_use_its_port_again(net):
    start_gateway(net, AT_EGRESS="1")
    with net.server.socket(net.family) as listener:
        listener.bind(("", 7000))
        listener.listen()
        for _ in range(2):
            with net.client.socket(net.family) as client:
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                client.bind(("", 5000))
                client.connect((net.at(9, 9), 7000))
                server, _ = listener.accept()
            with server, pytest.raises(ConnectionResetError):
                server.recv(1)


def test_the_routers_own_errors_are_translated_at_egress(net):
    start_gateway(net, AT_EGRESS="1")
    client, server = udp_ends(net)
    with client, server:
        client.connect((net.at(9, 9), 7000))
        deliver(lambda: client.send(b"first"), server)
        net.router.ip(f"route add prohibit {net.at(3, 2)}")
        client.send(b"second")
        with pytest.raises(OSError, match="No route to host|Permission denied"):
            client.recv(99)


def test_fragments_may_overtake_their_first(nat):
    ends = {"src": nat.at(1, 2), "dst": nat.service}
    link, udp = Ether(dst=nat.router.mac("lan")), UDP(dport=7000) / DATA[:3000]
    ids = iter(range(1, 65536))

    def send():
        if nat.ipv4:
            pieces = fragment(IP(id=next(ids), **ends) / udp, 1200)
        else:
            pieces = fragment6(IPv6(**ends) / IPv6ExtHdrFragment(id=next(ids)) / udp, 1280)
        return [wire.send(frame) for frame in [bytes(link / piece) for piece in reversed(pieces)]]

    client, server = udp_ends(nat)
    with client, server, nat.client.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("eth0", 0))
        assert deliver(send, server)[0] == DATA[:3000]


@pytest.mark.parametrize("offload", [True, False])
def test_an_edited_packet_has_a_right_checksum(net, offload):
    net.client.offload("eth0", offload)
    # The router now finishes any pending checksum, and the server verifies each one.
    net.router.offload("wan", False)
    net.core.offload("in", False)
    net.core.offload("out", False)
    net.server.offload("eth0", False)
    gateway = start_gateway(net)
    target = (net.at(3, 2), 7001)
    client, server = udp_ends(net, 7001)
    with client, server:
        assert (
            deliver(lambda: client.sendto(b"an odd length", target), server)[0] == b"AN ODD LENGTH"
        )
    with net.server.socket(net.family) as listener, net.client.socket(net.family) as client:
        listener.bind(target)
        listener.listen()
        client.connect(target)
        with listener.accept()[0] as server:
            assert transfer(client, server, DATA) == DATA.upper()
    states = set(re.findall(r"checksum state (\d)", gateway.stderr))
    assert states == {str(PENDING if offload else UNCHECKED)}


def test_snat_keeps_clients_apart_and_leaks_nothing(net, example):
    net.client.address("eth0", net.at(1, 3))
    snat = net.router.daemon(example("snat"), "lan", "wan", net.at(2, 1))
    target = (net.at(3, 2), 7000)
    first, server = udp_ends(net)
    second, late = (net.client.socket(net.family, socket.SOCK_DGRAM) for _ in range(2))
    with first, second, late, server:
        first.bind((net.at(1, 2), 5000))
        second.bind((net.at(1, 3), 5000))
        for client, word in ((first, b"one"), (second, b"two")):
            client.sendto(word, target)
            server.sendto(*server.recvfrom(99))
        assert (first.recv(99), second.recv(99)) == (b"one", b"two")

        snat.kill()
        late.sendto(b"has no binding", target)
        first.sendto(b"has one", target)
        assert server.recv(99) == b"has one"
    assert net.router.daemon(example("snat"), "lan", "wan", net.at(2, 1)).stop() == 0
    assert not net.router.call(hooks.running, "wan", "egress")


def flood(net, limiter):
    def one_more():
        for _ in range(10):
            with net.client.socket(net.family, socket.SOCK_DGRAM) as client:
                client.sendto(b"flood", (net.at(3, 2), 7000))
        return "blocked sources: 1" in limiter.stderr

    wait_for(one_more)


def test_ratelimit_drops_one_source_at_one_port_in_the_kernel(net, example):
    limiter = net.server.daemon(example("ratelimit"), "eth0", 7000, 5, 3600)
    target = (net.at(3, 2), 7000)
    known, server = udp_ends(net)
    new, elsewhere = udp_ends(net, 7002)
    with known, server, new, elsewhere, net.core.socket(net.family, socket.SOCK_DGRAM) as other:
        new.bind(("", 5000))  # a port that the flood cannot have had
        deliver(lambda: known.sendto(b"first", target), server)
        flood(net, limiter)
        while select.select([server], [], [], 0)[0]:
            server.recv(99)
        for _ in range(5000):
            new.sendto(b"blocked", target)
        assert deliver(lambda: new.sendto(b"free", (target[0], 7002)), elsewhere)[0] == b"free"
        known.sendto(b"goes on", target)
        assert server.recv(99) == b"goes on"
        assert (
            deliver(lambda: other.sendto(b"another source", target), server)[0] == b"another source"
        )
    assert limiter.stop() == 0
    handed, dropped = map(int, re.findall(r"(\d+) packets came up.* (\d+)", limiter.stderr)[0])
    assert handed < 5000 <= dropped


def test_ratelimit_lifts_a_block(net, example):
    limiter = net.server.daemon(example("ratelimit"), "eth0", 7000, 5, 2)
    flood(net, limiter)
    limiter.wait_log("(?s)sources: 1.*sources: 0")
    client, server = udp_ends(net)
    with client, server:
        assert deliver(lambda: client.sendto(b"again", (net.at(3, 2), 7000)), server)[0] == b"again"


def test_ratelimit_outlasts_a_full_flow_table(lab, example):
    near, far = lab.host("near"), lab.host("far")
    lab.link(near.port("eth0", "10.0.0.1/24"), far.port("eth0", "10.0.0.2/24"))
    near.gateway("10.0.0.2")
    far.ip("route add local 10.8.0.0/13 dev lo")
    far.daemon(example("ratelimit"), "eth0", 7000, 1000000, 1)
    targets = ((socket.inet_ntoa(struct.pack("!I", n)), 7000) for n in itertools.count(0x0A080001))
    client, server = (host.socket(kind=socket.SOCK_DGRAM) for host in (near, far))
    with client, server:
        server.bind(("", 7000))
        arrived = 0
        while arrived < 66_000:
            deliver(lambda: [client.sendto(b"", next(targets)) for _ in range(100)], server)
            arrived += 1
            while select.select([server], [], [], 0)[0]:
                server.recv(1)
                arrived += 1
