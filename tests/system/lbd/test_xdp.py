# SPDX-License-Identifier: BSD-2-Clause
"""`hook = xdp` with jumbo frames, and with a driver that cannot send what XDP gives it."""

import os
import re

import pytest
from lbd_rig import Lbd, ask, ask_udp, connect, connect_udp, prepare_for_xdp, service

KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
HAS_XDP_FEATURES = KERNEL >= (6, 3)


def xdp_counter(host, device, name):
    stats = host.run("ethtool", "-S", device).stdout
    return sum(map(int, re.findall(rf"rx_queue_\d+_{name}: (\d+)", stats)))


def set_mtu(site, mtu):
    ends = [(host, "eth0") for host in (site.client, *site.backends)]
    ends += [(site.router, "front"), (site.router, "back")]
    ends += [(site.switch.host, device) for device in site.switch.devices]
    for host, device in ends:
        host.ip(f"link set {device} mtu {mtu}")


@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_jumbo_frames_pass_whole_and_meet_the_mtu(site, echoes, ip, forward):
    prepare_for_xdp(site)
    set_mtu(site, 9000)
    dns = service("dns", ip.dns, ip.backends(5353), protocol="udp", forward=forward)
    lbd = Lbd(site.router, hook="xdp").start(dns)
    with connect_udp(site.client, ip.vip) as client:
        for _ in range(20):
            ask_udp(client, os.urandom(8800))
        assert lbd.service()["bytes_in"] == 20 * (8808 + (20 if ip.number == 4 else 40))
        for device in ("front", "back"):
            redirected = xdp_counter(site.router, device, "xdp_redirect")
            assert redirected > 0 if HAS_XDP_FEATURES else redirected == 0
            assert xdp_counter(site.router, device, "drops") == 0

    site.router.ip("link set back mtu 5000")
    with connect_udp(site.client, ip.vip) as client:
        # A next hop is remembered for a moment, so the first may still be lost.
        client.settimeout(0.1)

        def is_refused():
            try:
                ask_udp(client, bytes(8800))
            except OSError:
                return lbd.drops().get("too_big")
            return False

        lbd.process.wait_until(is_refused, "a packet that is too big")
        assert "mtu 5000" in site.client.run("ip", "route", "get", ip.vip).stdout


@pytest.mark.skipif(not HAS_XDP_FEATURES, reason="before Linux 6.3 a veth does not tell this")
@pytest.mark.parametrize("one_armed", [False, True])
def test_tc_forwards_to_a_veth_whose_peer_takes_no_xdp_frames(site, servers, v4, one_armed):
    site.offload(False)
    client = site.backends[2] if one_armed else site.client
    lbd = Lbd(site.router, hook="xdp").start(service("web", v4.web, v4.backends()[:1]))
    with connect(client) as connection:
        assert {ask(connection) for _ in range(20)} == {"backend1"}
        for device in ("front", "back"):
            for counter in ("drops", "xdp_redirect", "xdp_tx", "xdp_tx_errors"):
                assert xdp_counter(site.router, device, counter) == 0

        def xdp_forwards():
            assert ask(connection) == "backend1"
            return xdp_counter(site.router, "back", "xdp_tx" if one_armed else "xdp_redirect")

        prepare_for_xdp(site)
        lbd.process.wait_until(xdp_forwards, "XDP to take over")


def test_tc_forwards_what_has_a_pending_checksum(site, echoes, ip):
    prepare_for_xdp(site)
    site.client.offload("eth0", True)
    Lbd(site.router, hook="xdp").start(service("dns", ip.dns, ip.backends(5353), protocol="udp"))
    with connect_udp(site.client, ip.vip) as client:
        for _ in range(20):
            ask_udp(client, os.urandom(100))
