# SPDX-License-Identifier: BSD-2-Clause
"""lbd with its defaults, and with tunnel and VLAN devices."""

import os

import pytest
from lbd_rig import (
    VIP,
    VIP6,
    Lbd,
    UdpEcho,
    ask,
    ask_udp,
    connect,
    connect_udp,
    endpoint,
    get,
    service,
    spread,
)

from lab import Nginx, Site, hooks


def test_connections_are_balanced_at_the_hook_that_this_kernel_has(lab):
    site = Site(lab, backends=2)
    for backend in site.backends:
        Nginx(backend)
    backends = [endpoint(address, 8080) for address in site.addresses]
    Lbd(site.router).start(service("web", f"{VIP}:80", backends))

    assert spread(site.client, 6) == {"backend1": 3, "backend2": 3}
    (hook,) = site.router.call(hooks.running, "front")
    assert hook.kind == ("clsact" if os.uname().release.startswith("6.1.") else "tcx")


@pytest.mark.parametrize("hook", ["tc", "xdp"])
def test_direct_return_through_tunnels(lab, hook):
    """backend1 is only the gateway to the server here."""
    site = Site(lab, backends=1)
    gateway, server = site.backends[0], lab.host("server")
    lab.link(
        gateway.port("far", "10.3.0.1/24", "fd00:3::1/64"),
        server.port("eth0", "10.3.0.2/24", "fd00:3::2/64"),
    )
    gateway.sysctl({"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1})
    site.router.ip("route add 10.3.0.0/24 via 10.2.0.11", "route add fd00:3::/64 via fd00:2::11")
    server.gateway("10.3.0.1", "fd00:3::1")
    server.ip(
        "link add four type ipip local 10.3.0.2",
        "link add six type ip6tnl mode ip6ip6 local fd00:3::2",
        "link set four up",
        "link set six up",
    )
    server.address("four", f"{VIP}/32")
    server.address("six", f"{VIP6}/128")
    if hook == "xdp":
        site.offload(False)
        for host, device in [
            (site.client, "eth0"),
            *((site.switch.host, d) for d in site.switch.devices),
        ]:
            host.run("ethtool", "-K", device, "gro", "on")
    Nginx(server, port=80, extra="location /up { dav_methods PUT; }")
    lbd = Lbd(site.router, hook=hook).start(
        service("four", f"{VIP}:80", ["10.3.0.2"], forward="dsr", check="none"),
        service(
            "six", f"[{VIP6}]:80", ["fd00:3::2"], forward="dsr", check="none", scheduler="maglev"
        ),
    )

    # Full-sized packets do not fit once wrapped, so the upload needs path MTU discovery.
    upload = site.client.folder / "upload"
    upload.write_bytes(os.urandom(100_000))
    for vip, client in ((VIP, "10.1.0.2"), (VIP6, "fd00:1::2")):
        assert get(site.client, vip, path="/peer") == client
        url = f"http://{endpoint(vip, 80)}/up"
        site.client.run("curl", "-sSfg", "-T", upload, url)
        site.client.run("curl", "-sSfg", "-o", upload.with_name("back"), url)
        assert upload.with_name("back").read_bytes() == upload.read_bytes()
    assert lbd.status()["packets_out"] == 0
    assert set(lbd.drops()) == {"too_big"}


def test_vlan_devices_and_a_restart_in_the_hybrid_datapath(lab):
    router, client, server = (
        lab.host("router", forward=True),
        lab.host("client"),
        lab.host("server"),
    )
    lab.switch(router.port("trunk", "10.0.0.1/24"), client.port("trunk"), server.port("trunk"))
    for host, vlan, end in [
        (router, 1, 1),
        (router, 2, 1),
        (router, 3, 1),
        (client, 1, 2),
        (client, 3, 2),
        (server, 2, 2),
    ]:
        name = f"v{vlan}"
        host.ip(
            f"link add link trunk name {name} type vlan id {vlan}",
            f"link set {name} up",
            f"address add 10.{vlan}.0.{end}/24 dev {name}",
        )
    client.gateway("10.1.0.1")
    server.gateway("10.2.0.1")
    router.address("lo", f"{VIP}/32")
    Nginx(server)
    Nginx(router, port=80)
    lbd = Lbd(router, datapath="hybrid", interfaces="trunk, v1, v2").start(
        service("web", f"{VIP}:80", ["10.2.0.2:8080"]),
        service("dns", f"{VIP}:53", ["10.2.0.2:5353"], protocol="udp", forward="fullnat"),
    )
    held = connect(client)
    assert ask(held) == get(router) == "server"
    with UdpEcho([server]):
        assert ask_udp(connect_udp(client), bytes(4000)) == "server"
    assert lbd.status()["scheduled"]["user"] > 0

    lbd.process.kill()
    lbd.start()
    assert ask(held) == "server"

    client.route(VIP, "10.3.0.1")
    assert get(client, source=("10.3.0.2", 0)) == "router"
