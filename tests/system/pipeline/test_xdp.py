# SPDX-License-Identifier: BSD-2-Clause
"""A pipeline in a real driver's XDP hook."""

import errno
import socket

import pytest

from lab import BUILD, hooks, wait_for

ONCE = BUILD / "tests/system/pipeline/once"
IP_MTU_DISCOVER, IP_PMTUDISC_DONT = 10, 0


def test_misses_go_up_and_rules_act_in_the_driver(lab):
    host, peer = lab.host("host"), lab.host("peer")
    lab.link(host.port("eth0", "10.0.0.1/24"), peer.port("eth0", "10.0.0.2/24"))
    host.daemon(ONCE, "eth0", 1).kill()
    once = host.daemon(ONCE, "eth0", 7000)
    assert f"error {errno.EBUSY}" in host.run(ONCE, "eth0", 7000, check=False).stderr

    server = host.socket(kind=socket.SOCK_DGRAM)
    first, second = (peer.socket(kind=socket.SOCK_DGRAM) for _ in range(2))
    with server, first, second:
        server.bind(("10.0.0.1", 7000))
        first.sendto(b"missed", ("10.0.0.1", 7000))
        assert server.recv(99) == b"missed"
        wait_for(lambda: f"ruled {first.getsockname()[1]}" in once.stderr)
        first.sendto(b"ruled out", ("10.0.0.1", 7000))
        second.sendto(b"another flow", ("10.0.0.1", 7000))
        assert server.recv(99) == b"another flow"
        wait_for(lambda: "rx_queue_0_xdp_drops: 1\n" in host.run("ethtool", "-S", "eth0").stdout)

        assert once.stop() == 0
        assert "xdp" not in host.run("ip", "link", "show", "eth0").stdout
        first.sendto(b"free again", ("10.0.0.1", 7000))
        assert server.recv(99) == b"free again"


@pytest.mark.parametrize("peer_takes_frames", [True, False])
@pytest.mark.parametrize("size", [100, 8000])
def test_redirect_arrives_whatever_the_driver_can_do(lab, peer_takes_frames, size):
    """A veth sends a redirected frame only while its peer has GRO or an XDP program."""
    client, host, server = map(lab.host, ("client", "host", "server"))
    lab.link(client.port("eth0", "10.0.0.2/24"), host.port("in", "10.0.0.1/24"), mtu=9000)
    lab.link(host.port("out"), server.port("eth0", "10.0.0.1/24"), mtu=9000)
    client.offload("eth0", False)
    server.run("ethtool", "--offload", "eth0", "gro", "on" if peer_takes_frames else "off")
    once = host.daemon(ONCE, "in", 7000, "out")
    sender, receiver = (end.socket(kind=socket.SOCK_DGRAM) for end in (client, server))
    with sender, receiver:
        receiver.bind(("10.0.0.1", 7000))
        sender.sendto(b"missed", ("10.0.0.1", 7000))
        once.wait_log("ruled")
        sender.sendto(b"x" * size, ("10.0.0.1", 7000))
        assert receiver.recv(9999) == b"x" * size
    # Older kernels cannot be asked what a driver can do, so there tc does all of it.
    if host.call(hooks.has_tcx):
        redirects = f"rx_queue_0_xdp_redirect: {int(peer_takes_frames)}\n"
        wait_for(lambda: redirects in host.run("ethtool", "-S", "in").stdout)


def test_a_pending_checksum_survives_a_redirect(lab):
    client, host, server = map(lab.host, ("client", "host", "server"))
    lab.link(client.port("eth0", "10.0.0.2/24"), host.port("in", "10.0.0.1/24"))
    lab.link(host.port("out"), server.port("eth0", "10.0.0.1/24"))
    server.run("ethtool", "--offload", "eth0", "gro", "on")
    once = host.daemon(ONCE, "in", 7000, "out")
    sender, receiver = (end.socket(kind=socket.SOCK_DGRAM) for end in (client, server))
    with sender, receiver:
        receiver.bind(("10.0.0.1", 7000))
        sender.sendto(b"missed", ("10.0.0.1", 7000))
        once.wait_log("ruled")
        sender.sendto(b"pending", ("10.0.0.1", 7000))
        assert receiver.recv(99) == b"pending"


@pytest.mark.parametrize("hook", ["xdp", "egress"])
def test_a_redirect_has_the_sender_fragment_for_a_narrow_link(lab, hook):
    client, host, server = map(lab.host, ("client", "host", "server"))
    lab.link(client.port("eth0", "10.0.0.2/24"), host.port("in", "10.0.0.1/24"))
    redirector = host if hook == "xdp" else client
    lab.link(redirector.port("out"), server.port("eth0", "10.0.0.1/24"), mtu=1300)
    arguments = ("in", 7000, "out") if hook == "xdp" else ("eth0", 7000, "out", "egress")
    once = redirector.daemon(ONCE, *arguments)
    sender, receiver = (end.socket(kind=socket.SOCK_DGRAM) for end in (client, server))
    with sender, receiver:
        receiver.bind(("10.0.0.1", 7000))
        sender.setsockopt(socket.IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DONT)
        sender.sendto(b"missed", ("10.0.0.1", 7000))
        once.wait_log("ruled")
        sender.sendto(b"x" * 1400, ("10.0.0.1", 7000))
        wait_for(lambda: "mtu 1300" in client.ip("route get 10.0.0.1"))
        sender.sendto(b"y" * 1400, ("10.0.0.1", 7000))
        assert receiver.recv(9999) == b"y" * 1400
