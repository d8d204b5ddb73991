# SPDX-License-Identifier: BSD-2-Clause
"""The balancers. Each spreads a lane's service, TCP and UDP, evenly over its three backends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bed import BACKEND_PORT, Lane

from lab import program, run

HAPROXY = """\
global
    nbthread 1
    maxconn 1000
defaults
    mode tcp
    timeout connect 10s
    timeout client 1m
    timeout server 1m
listen web
    bind {service}:{port}
    balance roundrobin
{servers}
"""

NFTABLES = """\
table ip balancer {{
    chain prerouting {{
        type nat hook prerouting priority dstnat
        ip daddr {service} meta l4proto {{ tcp, udp }} th dport {port} \
            dnat to numgen inc mod 3 map {{ {backends} }} : {backend_port}
    }}
}}
"""


def routing(lane: Lane) -> None:
    """No balancer: every backend owns the service address, and a multipath route picks one."""
    lane.port = BACKEND_PORT
    for backend in lane.bed.backends:
        backend.address("lo", f"{lane.service}/32")
    # The route goes by the sender's flow hash, which has to stay the same.
    lane.bed.client.sysctl({"net.core.txrehash": 0})
    lane.balancer.sysctl({"net.ipv4.fib_multipath_hash_policy": 1})
    hops = " ".join(f"nexthop via {address}" for address in lane.backends)
    lane.balancer.ip(f"route add {lane.service} {hops}")


def nftables(lane: Lane) -> None:
    backends = ", ".join(f"{n} : {address}" for n, address in enumerate(lane.backends))
    rules = NFTABLES.format(
        service=lane.service, port=lane.port, backends=backends, backend_port=BACKEND_PORT
    )
    lane.balancer.run("nft", "-f", "-", input=rules)


def haproxy(lane: Lane) -> None:
    servers = "\n".join(f"    server {a} {a}:{BACKEND_PORT}" for a in lane.backends)
    config = HAPROXY.format(service=lane.service, port=lane.port, servers=servers)
    lane.balancer.address("lo", f"{lane.service}/32")
    process = lane.balancer.spawn("haproxy", "-f", lane.balancer.write("haproxy.cfg", config))
    process.wait_until(lambda: lane.balancer.listening(lane.port), "HAProxy to listen")


def ipvs(lane: Lane) -> None:
    """For the test guest: it loads modules."""
    run("modprobe", "--all", "ip_vs", "ip_vs_rr")
    service = f"-t {lane.service}:{lane.port}"
    servers = "".join(f"-a {service} -r {a}:{BACKEND_PORT} -m\n" for a in lane.backends)
    lane.balancer.address("lo", f"{lane.service}/32")
    lane.balancer.run("ipvsadm", "--restore", input=f"-A {service} -s rr\n{servers}")


class Lbd:
    """A running lbd. `settings` go in [lbd], `service` in both services, `more` at the end."""

    def __init__(self, lane: Lane, settings: str = "", service: str = "", more: str = "") -> None:
        self.lane = lane
        self._settings = settings
        self._service = service
        self.configure(more=more)
        self.start()

    def configure(self, weights: Sequence[int] = (1, 1, 1), more: str = "") -> None:
        """Writes the config file. A weight of 0 leaves the backend out of it."""
        lane = self.lane
        text = f"[lbd]\ninterfaces = {', '.join(lane.devices)}\n"
        text += f"control = {lane.balancer.folder}/lbd.sock\n{self._settings}\n"
        for protocol in ("tcp", "udp"):
            text += f"[service {protocol}]\nlisten = {lane.service}:{lane.port}\n"
            text += f"protocol = {protocol}\n{self._service}\n"
            for address, weight in zip(lane.backends, weights, strict=True):
                text += f"backend = {address}:{BACKEND_PORT} weight={weight}\n" if weight else ""
        self._config = lane.balancer.write("lb.conf", text + more)

    def start(self) -> None:
        self.process = self.lane.balancer.daemon(program("lbd"), "-c", self._config)

    def reload(self) -> None:
        self.lane.balancer.run(program("lbd"), "reload", "-c", self._config)

    def status(self) -> Any:
        return self.lane.balancer.json(program("lbd"), "status", "--json", "-c", self._config)


@dataclass(frozen=True)
class Contender:
    title: str
    set_up: Callable[[Lane], Lbd | None]


CONTENDERS = {
    "routing": Contender("plain routing", routing),
    "nftables": Contender("nftables DNAT", nftables),
    "haproxy": Contender("HAProxy", haproxy),
    "ipvs": Contender("IPVS", ipvs),
    "lbd": Contender("lbd", Lbd),
    "hybrid": Contender("lbd, hybrid", partial(Lbd, settings="datapath = hybrid")),
    "fullnat": Contender("lbd, full NAT", partial(Lbd, service="forward = fullnat")),
    "xdp": Contender("lbd, XDP", partial(Lbd, settings="hook = xdp")),
    "control": Contender("plain routing again", routing),
}
