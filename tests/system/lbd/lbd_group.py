# SPDX-License-Identifier: BSD-2-Clause
"""Balancers that share their flows over a segment of their own.

client ---- router ---- switch ---- eth0 lb1 eth1 ---- sync switch
                          |  +----- eth0 lb2 eth1 ------+
                          +-------- backend1, backend2, backend3
"""

from lbd_rig import Lbd, endpoint

from lab import Nginx, Site, wait_for

DIRECT, DIRECT6 = "10.9.9.10", "fd00:9::10"


class Group:
    def __init__(self, lab, balancers=2, backends=3, **settings):
        self.lab = lab
        self.site = Site(lab, backends)
        self.client = self.site.client
        self.sync_switch = lab.switch()
        self.servers = [Nginx(backend) for backend in self.site.backends]
        self.balancers = [self._add(n, settings) for n in range(1, balancers + 1)]
        for backend in self.site.backends:
            backend.address("lo", f"{DIRECT}/32", f"{DIRECT6}/128")
            backend.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})

    def _add(self, number, settings):
        host = self.lab.host(f"lb{number}", forward=True)
        lbd = Lbd(host, **{"interfaces": "eth0", "sync": "eth1", **settings})
        lbd.addresses = f"10.2.0.{number + 1}", f"fd00:2::{number + 1}"
        lbd.switch_port = self.site.switch.plug(
            host.port("eth0", f"{lbd.addresses[0]}/24", f"{lbd.addresses[1]}/64")
        )
        lbd.sync_port = self.sync_switch.plug(host.port("eth1", f"10.3.0.{number}/24"))
        host.gateway("10.2.0.1", "fd00:2::1")
        host.sysctl({f"net.ipv4.conf.{name}.send_redirects": 0 for name in ("all", "eth0")})
        return lbd

    def backends(self, port=8080, version=4):
        addresses = self.site.addresses if version == 4 else self.site.addresses6
        return [endpoint(address, port) for address in addresses]

    def steer(self, lbd):
        """Sends the services' traffic, and the replies that are not direct, through a balancer."""
        self.site.router.route("10.9.9.0/24", lbd.addresses[0])
        self.site.router.route("fd00:9::/64", lbd.addresses[1])
        for backend in self.site.backends:
            backend.gateway(*lbd.addresses)

    def plug(self, lbd, data=None, sync=None):
        """Connects or cuts each of a balancer's two cables, with no change of carrier."""
        for switch, port, on in (
            (self.site.switch, lbd.switch_port, data),
            (self.sync_switch, lbd.sync_port, sync),
        ):
            if on is not None:
                switch.host.ip(f"link set {port} {'master br0' if on else 'nomaster'}")


def wait_serving(*balancers):
    for lbd in balancers:
        wait_for(
            lambda lbd=lbd: all(s["available"] for s in lbd.status()["services"]),
            what=f"{lbd.host.name} to serve",
        )


def wait_in_step(*balancers):
    for lbd in balancers:
        wait_for(
            lambda lbd=lbd: lbd.status()["sync"]["peers_in_step"] == len(balancers) - 1,
            what=f"{lbd.host.name} to be in step",
        )
    wait_serving(*balancers)


def ties(lbd, *words):
    """All that must be the same in two balancers' tables."""
    keys = ("protocol", "client", "listen", "source", "backend", "forward", "state")
    return sorted(tuple(flow[key] for key in keys) for flow in lbd.flows(*words))


def wait_same_flows(first, second):
    wait_for(lambda: ties(first) == ties(second), what="both to have the same flows")
