# SPDX-License-Identifier: BSD-2-Clause
"""examples/firewall.c on a host, with a real client and server on each side."""

import select
import socket

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

from lab import BUILD, Nginx, hooks, wait_for

FIREWALL = BUILD / "examples/firewall"


@pytest.fixture
def hosts(lab):
    inside, outside = lab.host("inside"), lab.host("outside")
    lab.link(
        inside.port("eth0", "10.0.0.1/24", "fd00::1/64"),
        outside.port("eth0", "10.0.0.2/24", "fd00::2/64"),
    )
    return inside, outside


def fetch(host, url):
    return host.run("curl", "-sSg", "--noproxy", "*", url).stdout


def deliver(send, receiver):
    """Sends until one arrives: the firewall drops new flows while a busy machine holds it up."""
    wait_for(lambda: send() and select.select([receiver], [], [], 0.2)[0])
    return receiver.recvfrom(99)


def test_only_replies_and_open_ports_get_in(hosts):
    inside, outside = hosts
    Nginx(inside, port=80)
    Nginx(outside, port=81)
    firewall = inside.daemon(FIREWALL, "eth0", 80, 7001)
    assert (
        fetch(inside, "http://10.0.0.2:81/") == fetch(inside, "http://[fd00::2]:81/") == "outside\n"
    )
    assert fetch(outside, "http://10.0.0.1/") == fetch(outside, "http://[fd00::1]/") == "inside\n"

    closed, opened = (inside.socket(kind=socket.SOCK_DGRAM) for _ in range(2))
    with closed, opened, outside.socket(kind=socket.SOCK_DGRAM) as stranger:
        closed.bind(("10.0.0.1", 7000))
        opened.bind(("10.0.0.1", 7001))
        stranger.sendto(b"unasked", ("10.0.0.1", 7000))
        _, address = deliver(lambda: stranger.sendto(b"welcome", ("10.0.0.1", 7001)), opened)
        closed.sendto(b"question", address)
        assert stranger.recv(99) == b"question"
        first, _ = deliver(lambda: stranger.sendto(b"answer", ("10.0.0.1", 7000)), closed)
        assert first == b"answer"

    assert inside.run(FIREWALL, "eth0", check=False).returncode == 1
    assert firewall.stop() == 0
    assert "clsact" not in inside.run("tc", "qdisc").stdout
    assert not inside.call(hooks.all_at_tcx)


def test_stacked_priority_tags_do_not_hide_a_packet(hosts):
    inside, outside = hosts
    inside.daemon(FIREWALL, "eth0", 7001)
    closed, opened = (inside.socket(kind=socket.SOCK_DGRAM) for _ in range(2))
    with closed, opened, outside.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        closed.bind(("10.0.0.1", 7000))
        opened.bind(("10.0.0.1", 7001))
        wire.bind(("eth0", 0))
        link = Ether(src=outside.mac("eth0"), dst=inside.mac("eth0"))

        def send(port, tags):
            frame = bytes(link / IP(src="10.0.0.2", dst="10.0.0.1") / UDP(dport=port) / b"hello")
            return wire.send(frame[:12] + b"\x81\0\0\0" * tags + frame[12:])

        for tags in range(7):
            send(7000, tags)
        deliver(lambda: send(7001, 1), opened)
        closed.setblocking(False)
        with pytest.raises(BlockingIOError):
            closed.recv(99)


def test_a_dead_firewall_keeps_its_flows_and_admits_no_more(hosts):
    inside, outside = hosts
    firewall = inside.daemon(FIREWALL, "eth0", 7000)
    known, new = (outside.socket(kind=socket.SOCK_DGRAM) for _ in range(2))
    with known, new, inside.socket(kind=socket.SOCK_DGRAM) as server:
        server.bind(("10.0.0.1", 7000))
        deliver(lambda: known.sendto(b"before", ("10.0.0.1", 7000)), server)
        firewall.kill()
        new.sendto(b"new", ("10.0.0.1", 7000))
        known.sendto(b"after", ("10.0.0.1", 7000))
        while (message := server.recv(99)) == b"before":
            pass
        assert message == b"after"


def test_removed_filters_come_back(hosts):
    inside, _ = hosts
    inside.daemon(FIREWALL, "eth0")
    inside.run("tc", "qdisc", "delete", "dev", "eth0", "clsact")
    wait_for(
        lambda: "vnf_ingress" in inside.run("tc", "filter", "show", "dev", "eth0", "ingress").stdout
    )
    wait_for(lambda: inside.call(hooks.running, "eth0"))
    inside.call(hooks.remove, "eth0", "ingress", "vnf_ingress")
    wait_for(lambda: inside.call(hooks.running, "eth0"))
