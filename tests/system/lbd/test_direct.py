# SPDX-License-Identifier: BSD-2-Clause
"""Direct return: checks that take the clients' path, and balancers that are servers too."""

import pytest
from lbd_rig import VIP, Lbd, get, service, spread

from lab import Nginx, wait_for

QUICK = {"forward": "dsr", "check_interval": "20ms", "check_fall": 1, "check_rise": 1}
NO_ARP = {"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2}


def give_address(host, address):
    host.sysctl(NO_ARP)
    host.address("lo", f"{address}/{128 if ':' in address else 32}")


def wait_states(lbd, *states):
    def reached():
        found = [(b["state"], b["effective_weight"] > 0) for b in lbd.backends()]
        return found == [(state, state == "up") for state in states]

    wait_for(reached, what=f"the backends to be {states}")


@pytest.mark.parametrize(
    "check", [{}, {"check": "http /", "check_port": 8080}], ids=["tcp", "port"]
)
def test_a_backend_without_the_service_address_is_down(site, ip, check):
    """The balancer holds the address too. The second backend routes what is not its own."""
    site.backends[1].sysctl({"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1})
    site.router.sysctl({"net.ipv4.conf.all.rp_filter": 1})
    if not check:
        classify = "-t mangle -A POSTROUTING -p tcp -j CLASSIFY --set-class 1:10"
        site.router.run(f"ip{'6' * (ip.number == 6)}tables-nft", *classify.split())
    give_address(site.router, ip.vip)
    give_address(site.backends[0], ip.vip)
    for backend in site.backends[:2]:
        Nginx(backend, port=80, extra="listen 8080; listen [::]:8080;")
    web = service("web", ip.web, ip.addresses[:2], check_timeout="300ms", **QUICK, **check)
    lbd = Lbd(site.router, **({"interfaces": "front"} if check else {})).start(web)
    wait_states(lbd, "up", "down")
    assert f"does it have {ip.vip}?" in lbd.backends()[1]["health"]["error"]

    give_address(site.backends[1], ip.vip)
    wait_states(lbd, "up", "up")
    for backend in site.backends[:2]:
        backend.ip("address flush dev lo scope global")
    wait_states(lbd, "down", "down")
    assert "does it have" in lbd.run("status", "--check", check=False).stderr


def test_a_udp_service_needs_no_check_to_miss_the_address(site, v4):
    """The third backend shows nothing either way, so it serves."""
    for backend in site.backends[::2]:
        give_address(backend, VIP)
    wall = "table ip t { chain c { type filter hook input priority 0; tcp dport 53 drop; }; }"
    site.backends[2].run("nft", "-f", "-", input=wall)
    dns = service("dns", v4.dns, v4.addresses, protocol="udp", check_timeout="300ms", **QUICK)
    lbd = Lbd(site.router).start(dns)
    wait_states(lbd, "up", "down", "up")


@pytest.mark.parametrize("held", [False, True], ids=["routed", "held"])
def test_the_host_reaches_its_own_service(site, ip, held):
    site.router.sysctl({"net.ipv4.conf.all.rp_filter": 1})
    for host in (site.backends[0], site.router)[: 1 + held]:
        give_address(host, ip.vip)
    Nginx(site.backends[0], port=80)
    Lbd(site.router).start(service("web", ip.web, ip.addresses[:1], forward="dsr"))
    assert get(site.router, ip.vip) == "backend1"


@pytest.mark.parametrize(("scheduler", "hook"), [("maglev", "tc"), ("wrr", "xdp")])
def test_two_balancers_that_are_also_the_servers(site, ip, scheduler, hook):
    pair = site.backends[:2]
    if hook == "xdp":
        site.offload(False)
        for device in site.switch.devices:
            site.switch.host.run("ethtool", "-K", device, "gro", "on")
    for host in pair:
        give_address(host, ip.vip)
        Nginx(host, port=80)
    web = service("web", ip.web, ip.addresses[:2], forward="dsr", scheduler=scheduler)
    balancers = [Lbd(host, hook=hook).start(web) for host in pair]
    for master, address in zip(balancers, ip.addresses, strict=False):
        site.router.ip(f"route replace {ip.vip} via {address}")
        served = spread(site.client, 30, ip.vip)
        counted = [backend["flows_total"] for backend in master.backends()]
        assert [served["backend1"], served["backend2"]] == counted
        assert min(counted) > 0
    assert [each.status()["flows_total"] for each in balancers] == [30, 30]


def test_a_balancer_finds_its_peers_server_down_although_the_peer_could_relay(site, v4):
    pair = site.backends[:2]
    for host in pair:
        give_address(host, VIP)
    servers = [Nginx(host, port=80) for host in pair]
    web = service("web", v4.web, v4.addresses[:2], check_timeout="1m", **QUICK)
    first, _ = (Lbd(host).start(web) for host in pair)
    servers[1].stop()
    wait_states(first, "up", "down")
    assert first.backends()[1]["health"]["error"] == "connect: Connection refused"
