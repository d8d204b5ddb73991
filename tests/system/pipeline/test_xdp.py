# SPDX-License-Identifier: BSD-2-Clause
"""A pipeline in a real driver's XDP hook."""

import errno
import socket

from lab import BUILD, wait_for

ONCE = BUILD / "tests/system/pipeline/once"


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
        wait_for(lambda: f"dropping {first.getsockname()[1]}" in once.stderr)
        first.sendto(b"ruled out", ("10.0.0.1", 7000))
        second.sendto(b"another flow", ("10.0.0.1", 7000))
        assert server.recv(99) == b"another flow"
        wait_for(lambda: "rx_queue_0_xdp_drops: 1\n" in host.run("ethtool", "-S", "eth0").stdout)

        assert once.stop() == 0
        assert "xdp" not in host.run("ip", "link", "show", "eth0").stdout
        first.sendto(b"free again", ("10.0.0.1", 7000))
        assert server.recv(99) == b"free again"
