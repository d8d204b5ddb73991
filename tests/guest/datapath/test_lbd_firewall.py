# SPDX-License-Identifier: BSD-2-Clause
"""lbd obeys its host where netfilter comes as modules, and with ESP and VRFs."""

import os

import pytest
from lbd_rig import (
    VIP,
    VIP6,
    Lbd,
    UdpEcho,
    ask_udp,
    connect,
    connect_udp,
    endpoint,
    family,
    leftovers,
    service,
)

from lab import Site, program, wait_for

BAN = """table inet wall { chain input {
    type filter hook input priority 0
    ct state invalid drop
    udp sport 4000 drop
}; }"""
KEY = "aead rfc4106(gcm(aes)) 0x" + "5a" * 20 + " 128"
CLIENT, FRONT = ("10.1.0.2", "fd00:1::2"), ("10.1.0.1", "fd00:1::1")
BACKEND, BACK = ("10.2.0.11", "fd00:2::11"), ("10.2.0.1", "fd00:2::1")


@pytest.fixture
def site(lab):
    """With a firewall, on a host that is no router."""
    made = Site(lab, backends=1)
    made.router.sysctl({"net.ipv4.ip_forward": 0, "net.ipv6.conf.all.forwarding": 0})
    made.router.run("nft", "-f", "-", input=BAN)
    with UdpEcho(made.backends):
        yield made


def services(vips, **keys):
    return [
        service(f"{protocol}{n}", endpoint(vip, port), [endpoint(BACKEND[n], 5353)], **keys)
        + f"protocol = {protocol}\ncheck = none\n"
        for n, vip in enumerate(vips)
        for protocol, port in (("tcp", 80), ("udp", 53))
    ]


def exchange(site, vip):
    """More than a packet's worth each way, over TCP and UDP."""
    with site.backends[0].socket(family(vip)) as server:
        server.bind(("", 5353))
        server.listen()
        with connect(site.client, vip) as client, server.accept()[0] as peer:
            for sender, receiver in ((peer, client), (client, peer)):
                sender.sendall(sent := os.urandom(10000))
                assert receiver.makefile("rb").read(len(sent)) == sent
            client.close()
            assert peer.recv(1) == b""
    with connect_udp(site.client, vip) as udp:
        udp.settimeout(2)
        for size in (10, 4000):
            wait_for(lambda size=size: is_echoed(udp, size))


def is_echoed(udp, size):
    """A datagram may be lost while its sender learns the MTU."""
    try:
        return ask_udp(udp, bytes(size)) == "backend1"
    except OSError:
        return False


def protect(hosts, ends, inner, mode, reqid):
    """ESP between two hosts, for what passes between the inner addresses."""
    for n, host in enumerate(hosts):
        for direction, a in (("out", n), ("in", 1 - n)):
            sa = f"src {ends[a]} dst {ends[1 - a]} proto esp spi {reqid * 256 + a}"
            sa += f" reqid {reqid} mode {mode}"
            host.ip(
                f"xfrm state add {sa} {KEY}",
                f"xfrm policy add src {inner[a]} dst {inner[1 - a]} dir {direction} tmpl {sa}",
            )


def test_a_ban_holds_on_a_host_that_is_no_router(site):
    lbd = Lbd(site.router).start(*services((VIP, VIP6)))
    for vip in (VIP, VIP6):
        for size in (10, 4000):
            assert ask_udp(connect_udp(site.client, vip), os.urandom(size)) == "backend1"
        connect_udp(site.client, vip, source=("", 4000)).send(b"?")
        site.client.run("ping", "-c1", "-W60", vip)
    wait_for(lambda: lbd.drops() == {"firewall": 2})
    assert lbd.status()["flows_total"] == 4
    assert lbd.process.stop() == 0
    assert leftovers(site.router) == []


@pytest.mark.parametrize("mode", ["tunnel", "transport"])
def test_esp_on_both_sides(site, mode):
    """The client and the backend drop what comes in clear, so an exchange proves ESP."""
    vips = (VIP, VIP6) if mode == "tunnel" else FRONT
    for n, vip in enumerate(vips):
        site.client.run("ping", "-c1", "-W60", FRONT[n])
        site.router.run("ping", "-c1", "-W60", BACKEND[n])
        protect((site.client, site.router), (CLIENT[n], FRONT[n]), (CLIENT[n], vip), mode, 1 + n)
        ends = (BACK[n], BACKEND[n])
        protect((site.router, site.backends[0]), ends, ends, mode, 3 + n)
    lbd = Lbd(site.router).start(*services(vips, forward="fullnat"))
    site.router.run("ping", "-c1", "-W60", BACKEND[0])
    for vip in vips:
        exchange(site, vip)
    saved = site.router.run("nft", "list", "ruleset").stdout
    site.router.run("nft", "--check", "-f", "-", input=f"flush ruleset\n{saved}")

    # Neither clear text nor an SA that the policy does not name will do.
    before = lbd.status()
    sa = f"src {CLIENT[0]} dst {FRONT[0]} proto esp spi 999 reqid 9 mode {mode}"
    for host in (site.client, site.router):
        host.ip(f"xfrm state add {sa} {KEY}")
    selector = f"src {CLIENT[0]} dst {vips[0]} dir out"
    for count, template in enumerate((f"tmpl {sa}", ""), 1):
        site.client.ip(f"xfrm policy update {selector} {template}")
        connect_udp(site.client, vips[0]).send(b"?")
        if mode == "tunnel" or not template:
            least = before["drops"]["firewall"] + (count if mode == "tunnel" else 1)
            wait_for(lambda least=least: lbd.drops().get("firewall", 0) >= least)
    assert lbd.status()["flows_total"] == before["flows_total"]


def test_in_a_vrf(site):
    router = site.router
    router.sysctl({"net.ipv6.conf.all.keep_addr_on_down": 1})
    router.ip("link add blue up type vrf table 10", "link set front master blue")
    router.ip("link set back master blue")
    wait_for(lambda: router.settled("front") and router.settled("back"))
    lbd = Lbd(router)
    lbd.write(*services((VIP, VIP6)), interfaces="front, back")
    assert "ip vrf exec blue lbd" in lbd.run(check=False).stderr
    in_vrf = 'mount -t cgroup2 none /sys/fs/cgroup; exec ip vrf exec blue "$@"'
    lbd.process = router.daemon(
        "unshare", "-m", "sh", "-c", in_vrf, "-", program("lbd"), "-c", lbd.path
    )
    for vip in (VIP, VIP6):
        exchange(site, vip)
        connect_udp(site.client, vip, source=("", 4000)).send(b"?")
    wait_for(lambda: lbd.drops() == {"firewall": 2})

    router.ip("rule add iif lo priority 2000 table 11")
    lbd.process.wait_log("slow way")
    for vip in (VIP, VIP6):
        exchange(site, vip)
    saved = router.run("nft", "list", "ruleset").stdout
    site.client.run("nft", "--check", "-f", "-", input=saved)  # where there is no VRF
    assert lbd.process.stop() == 0
    assert leftovers(router) == []
