# SPDX-License-Identifier: BSD-2-Clause
"""The listener and the injector, under a program that sends every packet through them."""

import os
import random
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from lab import BUILD, wait_for

UDP_SEGMENT = 103
FAMILIES = [(socket.AF_INET, "10.0.0.2"), (socket.AF_INET6, "fd00::2")]


class Bounce:
    def __init__(self, host, device="eth0", l3_offset=14):
        self.host = host
        self.process = host.daemon(BUILD / "tests/system/pipeline/bounce", device, l3_offset)
        program = re.search(r"program (\d+)", self.process.stderr)[1]
        maps = host.json("bpftool", "-j", "prog", "show", "id", program)["map_ids"]
        self.bss = next(
            n for n in maps if "bss" in host.json("bpftool", "-j", "map", "show", "id", n)["name"]
        )

    def __getitem__(self, name):
        dump = self.host.json("bpftool", "-j", "map", "dump", "id", self.bss)
        return next(f[name] for f in dump[0]["formatted"]["value"][".bss"] if name in f)


@pytest.fixture
def pair(lab):
    a, b = lab.host("a"), lab.host("b")
    lab.link(
        a.port("eth0", "10.0.0.1/24", "fd00::1/64"), b.port("eth0", "10.0.0.2/24", "fd00::2/64")
    )
    return a, b


def udp_pair(pair, family=socket.AF_INET, address="10.0.0.2"):
    sender, receiver = (host.socket(family, socket.SOCK_DGRAM) for host in pair)
    receiver.bind((address, 7000))
    sender.connect((address, 7000))
    return sender, receiver


@pytest.mark.parametrize("offload", [True, False])
@pytest.mark.parametrize(("family", "address"), FAMILIES)
def test_tcp_stream_survives(pair, family, address, offload):
    a, b = pair
    a.offload("eth0", offload)
    bounce = Bounce(b)
    data = random.Random(1).randbytes(2_000_000)
    with b.socket(family) as server, a.socket(family) as client, ThreadPoolExecutor() as pool:
        server.bind((address, 7000))
        server.listen()
        client.connect((address, 7000))
        with server.accept()[0] as peer, peer.makefile("rb") as stream:

            def went_through_the_listener():
                pool.submit(client.sendall, data)
                assert stream.read(len(data)) == data
                return bounce["returned"] > 2 and bounce["largest"] > (1514 if offload else 1000)

            # All of the data can pass by a listener that is slow for a moment.
            wait_for(went_through_the_listener)
    assert (bounce["largest"] > 1514) == offload
    assert bounce["damaged"] == 0
    assert re.search(r"TcpInCsumErrors\s+0\s", b.run("nstat", "-asz").stdout)


@pytest.mark.parametrize(("family", "address"), FAMILIES)
def test_udp_segments_survive(pair, family, address):
    bounce = Bounce(pair[1])
    sender, receiver = udp_pair(pair, family, address)
    with sender, receiver:
        sender.setsockopt(socket.IPPROTO_UDP, UDP_SEGMENT, 1000)
        segments = [b"a" * 1000, b"b" * 1000, b"c"]

        def went_through_the_listener():
            before = bounce["returned"]
            sender.send(b"".join(segments))
            assert [receiver.recv(9999) for _ in segments] == segments
            return bounce["returned"] >= before + len(segments)

        # The kernel passes by a listener that is slow for a moment.
        wait_for(went_through_the_listener)


def test_bad_checksum_stays_bad_and_tags_stay_on(pair):
    a, b = pair
    # With no packet of IPv6's own waiting before it, the first is sure to be handed up.
    a.sysctl({"net.ipv6.conf.eth0.disable_ipv6": 1})
    bounce = Bounce(b)
    link, ip = Ether(dst=b.mac("eth0")), IP(src="10.0.0.1", dst="10.0.0.2")
    sender, receiver = udp_pair(pair)
    with sender, receiver, a.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("eth0", 0))
        wire.send(bytes(link / Dot1AD(vlan=7) / Dot1Q(vlan=8) / ip / UDP(dport=7000) / b"tag"))
        wire.send(bytes(link / ip / UDP(dport=7000, chksum=1) / b"bad"))
        wire.send(bytes(link / ip / UDP(dport=7000) / b"good"))
        assert receiver.recv(99) == b"good"
    wait_for(lambda: bounce["tagged"], what="the tagged frame to return")
    assert (bounce["tagged"], bounce["damaged"]) == (1, 0)


def test_checksum_that_a_device_verified_is_not_checked_again(pair):
    """A device that merges packets leaves a stale field. bounce.bpf.c plays that device."""
    a, b = pair
    a.sysctl({"net.ipv6.conf.eth0.disable_ipv6": 1})
    bounce = Bounce(b)
    ip = Ether(dst=b.mac("eth0")) / IP(src="10.0.0.1", dst="10.0.0.2", tos=0xFC)
    sender, receiver = udp_pair(pair)
    with sender, receiver, a.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind(("eth0", 0))
        wire.send(bytes(ip / UDP(dport=7000, chksum=1) / b"stale"))
        assert receiver.recv(99) == b"stale"
    assert (bounce["returned"], bounce["behind"]) == (1, 0)


def test_device_without_link_header(lab):
    host = lab.host("host")
    tun = host.tun("tun0", "10.0.0.2/24")
    bounce = Bounce(host, "tun0", 0)
    with host.socket(kind=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("10.0.0.2", 7000))
        tun.write(bytes(IP(src="10.0.0.1", dst="10.0.0.2") / UDP(dport=7000) / b"hello"))
        assert receiver.recv(99) == b"hello"
    assert (bounce["returned"], bounce["damaged"]) == (1, 0)
    tun.close()


def test_kernel_decides_once_the_listener_is_killed(pair):
    bounce = Bounce(pair[1])
    bounce.process.kill()
    sender, receiver = udp_pair(pair)
    with sender, receiver:
        sender.send(b"first")
        assert receiver.recv(99) == b"first"
    assert bounce["gone"] >= 1
    assert "vnf" not in pair[1].ip("link show")


def test_kernel_decides_while_the_listener_is_stopped(pair):
    bounce = Bounce(pair[1])
    bounce.process.signal(signal.SIGSTOP)
    os.waitid(os.P_PID, bounce.process.pid, os.WSTOPPED)
    sender, receiver = udp_pair(pair)
    with sender, receiver:
        sent = []
        wait_for(lambda: sent.append(sender.send(b"x")) or bounce["behind"])
        bounce.process.signal(signal.SIGCONT)
        assert [receiver.recv(9) for _ in sent] == [b"x"] * len(sent)
