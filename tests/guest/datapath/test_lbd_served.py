# SPDX-License-Identifier: BSD-2-Clause
"""lbd on tunnels, and with clsact filters that a qdisc takes with it."""

from lbd_rig import VIP, Lbd, ask, connect, get, service, spread

from lab import Nginx, Site, wait_for


def test_clients_behind_tunnels_that_come_later_and_a_deleted_qdisc(lab):
    site = Site(lab, backends=1)
    site.router.address("lo", f"{VIP}/32")
    Nginx(site.backends[0])
    lbd = Lbd(site.router).start(service("web", f"{VIP}:80", ["10.2.0.11:8080"], check="none"))
    for number, kind in enumerate(("gre", "ipip", "sit mode any")):
        for host, end in ((site.router, 1), (site.client, 2)):
            host.ip(
                f"link add way{number} type {kind} local 10.1.0.{end} remote 10.1.0.{3 - end}",
                f"address add 10.5.{number}.{end}/24 dev way{number}",
                f"link set way{number} up",
            )
        site.client.ip(f"route replace {VIP} dev way{number}")
        wait_for(lambda name=f"way{number}": name in lbd.status()["interfaces"])
        assert get(site.client, path="/peer") == f"10.5.{number}.2"

    with connect(site.client) as lasting:
        for device in ("way2", "back"):
            site.router.run("tc", "qdisc", "del", "dev", device, "clsact")
            assert ask(lasting) == "backend1"


def test_two_balancers_that_are_each_others_backends_across_a_router(lab):
    site = Site(lab, backends=1)
    far = lab.host("far")
    lab.link(far.port("eth0", "10.3.0.2/24"), site.router.port("side", "10.3.0.1/24"))
    far.gateway("10.3.0.1")
    pair = site.backends[0], far
    for host in pair:
        host.ip("link add wrapped type ipip external", "link set wrapped up")
        host.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})
        host.address("lo", f"{VIP}/32")
        Nginx(host, port=80)
    web = service("web", f"{VIP}:80", ["10.2.0.11", "10.3.0.2"], forward="dsr", check_rise=1)
    first, second = (Lbd(host).start(web) for host in pair)
    site.router.route(VIP, "10.2.0.11")
    wait_for(lambda: all(backend["effective_weight"] for backend in first.backends()))
    assert spread(site.client, 6) == {"backend1": 3, "far": 3}
    assert second.status()["flows_total"] == 0

    far.ip("link set wrapped down")
    wait_for(lambda: first.backends()[1]["state"] == "down")
