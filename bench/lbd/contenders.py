# SPDX-License-Identifier: BSD-2-Clause
"""The balancers. Each spreads a lane's service, TCP and UDP, evenly over its three backends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bed import BACKEND_PORT, Lane

from lab import LabError, program, run, wait_for

HAPROXY = """\
global
    nbthread 1
    maxconn 1000
    tune.pipesize 524288
defaults
    mode tcp
    timeout connect 10s
    timeout client 1m
    timeout server 1m
listen web
    bind {service}:{port}
    balance roundrobin
{options}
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

FLOWTABLE = """\
table ip balancer {{
    flowtable known {{
        hook ingress priority filter
        devices = {{ {devices} }}
    }}
    chain forward {{
        type filter hook forward priority filter
        meta l4proto {{ tcp, udp }} flow add @known
    }}
}}
"""
PROBES = 20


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


def flowtable(lane: Lane) -> None:
    """For the test guest. Checks that a connection's later packets skip the forwarding path."""
    nftables(lane)
    lane.balancer.run("nft", "-f", "-", input=FLOWTABLE.format(devices=", ".join(lane.devices)))
    lane.bed.client.run("curl", "--silent", "--fail", *[lane.url] * PROBES)
    counters = lane.balancer.json("nstat", "-asjz", "IpForwDatagrams")["kernel"]
    if counters["IpForwDatagrams"] >= PROBES:
        raise LabError(f"the flowtable took no flow: {counters}")


def haproxy(lane: Lane, options: str = "") -> None:
    servers = "\n".join(f"    server {a} {a}:{BACKEND_PORT}" for a in lane.backends)
    config = HAPROXY.format(service=lane.service, port=lane.port, options=options, servers=servers)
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


def with_standby(lane: Lane) -> Lbd:
    """A master, and a standby that hears only its announcements."""
    standby = lane.bed.host("standby", forward=True)
    lane.bed.lab.link(
        lane.balancer.port("sync", "10.3.0.1/24"), standby.port("sync", "10.3.0.2/24")
    )
    standby.gateway("10.3.0.1")
    text = f"[lbd]\nsync = sync\ncontrol = {standby.folder}/lbd.sock\n"
    text += f"[service tcp]\nlisten = {lane.service}:{lane.port}\ncheck = none\n"
    text += "".join(f"backend = {address}:{BACKEND_PORT}\n" for address in lane.backends)
    standby.daemon(program("lbd"), "-c", standby.write("lb.conf", text))
    master = Lbd(lane, settings="sync = sync")
    wait_for(lambda: bool(master.status()["sync"]["peers_in_step"]), what="the standby")
    return master


@dataclass(frozen=True)
class Contender:
    title: str
    set_up: Callable[[Lane], Lbd | None]


CONTENDERS = {
    "routing": Contender("plain routing", routing),
    "nftables": Contender("nftables DNAT", nftables),
    "haproxy": Contender("HAProxy", haproxy),
    "splicing": Contender("HAProxy, splicing", partial(haproxy, options="option splice-response")),
    "flowtable": Contender("nftables flowtable", flowtable),
    "ipvs": Contender("IPVS", ipvs),
    "lbd": Contender("lbd", Lbd),
    "hybrid": Contender("lbd, hybrid", partial(Lbd, settings="datapath = hybrid")),
    "fullnat": Contender("lbd, full NAT", partial(Lbd, service="forward = fullnat")),
    "sync": Contender("lbd with sync", with_standby),
    "xdp": Contender("lbd, XDP", partial(Lbd, settings="hook = xdp")),
    "control": Contender("plain routing again", routing),
}
