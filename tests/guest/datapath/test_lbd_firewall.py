# SPDX-License-Identifier: BSD-2-Clause
"""lbd's way through the firewall where netfilter comes as modules."""

import os

from lbd_rig import VIP, VIP6, Lbd, UdpEcho, ask_udp, connect_udp, endpoint, leftovers, service

from lab import Site, wait_for

BAN = """table inet wall { chain input {
    type filter hook input priority 0
    udp sport 4000 drop
}; }"""


def test_a_ban_holds_on_a_host_that_is_no_router(lab):
    site = Site(lab, backends=1)
    site.router.sysctl({"net.ipv4.ip_forward": 0, "net.ipv6.conf.all.forwarding": 0})
    site.router.sysctl({"net.ipv6.conf.lo.forwarding": 1})
    site.router.run("nft", "-f", "-", input=BAN)
    lbd = Lbd(site.router).start(
        service("four", endpoint(VIP, 53), [endpoint(site.addresses[0], 5353)], protocol="udp"),
        service("six", endpoint(VIP6, 53), [endpoint(site.addresses6[0], 5353)], protocol="udp"),
    )
    with UdpEcho(site.backends):
        for vip in (VIP, VIP6):
            for size in (10, 4000):
                assert ask_udp(connect_udp(site.client, vip), os.urandom(size)) == "backend1"
            connect_udp(site.client, vip, source=("", 4000)).send(b"?")
            site.client.run("ping", "-c1", "-W60", vip)
    wait_for(lambda: lbd.drops() == {"firewall": 2})
    assert lbd.status()["flows_total"] == 4
    assert lbd.process.stop() == 0
    assert leftovers(site.router) == []
