# SPDX-License-Identifier: BSD-2-Clause
"""The balancers of the packet benchmarks. Each spreads a wire's service over its backends."""

import contextlib
import socket
import struct
from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path

import ebpf
from bed import BACKEND_PORT, CPU, SERVICE_PORT
from wire import BACKENDS, CLIENTS, DEVICES, Address, Family, Wire

from common import pinned
from lab import Lab, LabError, program

MILLION = 1_000_000
# Room for a million flows, and for new ones beside them.
MAX_FLOWS = 2**20

NFTABLES = """\
table {ip} balancer {{
    chain prerouting {{
        type nat hook prerouting priority dstnat
        {ip} daddr {service} tcp dport {port} \
            dnat to numgen inc mod {count} map {{ {backends} }} : {backend_port}
    }}
}}
"""


class Forwarder:
    """A balancer in a namespace of its own."""

    # The flows that it can hold.
    room = MAX_FLOWS

    def __init__(self, lab: Lab, family: Family, tunnel: bool = False) -> None:
        self.host = lab.host(f"{type(self).__name__.lower()}{len(lab.hosts)}", forward=True)
        self.wire = Wire(lab, self.host, family, tunnel)

    @contextlib.contextmanager
    def verified(self) -> Iterator[None]:
        """Raises LabError unless the packets sent meanwhile took the way that is measured."""
        yield


class Stateless(Forwarder):
    def __init__(self, lab: Lab, family: Family, tunnel: bool = False) -> None:
        super().__init__(lab, family, tunnel)
        source = ip_address(family.on_link(CLIENTS, 1))
        addresses = (family.service, family.first_backend, source)
        settings = self._hop(CLIENTS) + self._hop(self.wire.to_backends)
        settings += b"".join(address.packed.rjust(16, b"\0") for address in addresses)
        settings += ebpf.u32(BACKENDS) + struct.pack("!HH", SERVICE_PORT, BACKEND_PORT)
        settings += struct.pack("HH", family.ipv6, tunnel)
        forward = ebpf.Object.built("stateless", settings).program("forward_frame")
        for device in DEVICES:
            forward.attach(self.host, device)

    def _hop(self, device: str) -> bytes:
        own, router = self.wire.macs[device]
        return ebpf.u32(self.host.call(socket.if_nametoindex, device)) + router + own


class Nftables(Forwarder):
    def __init__(self, lab: Lab, family: Family) -> None:
        super().__init__(lab, family)
        rules = NFTABLES.format(
            ip="ip6" if family.ipv6 else "ip",
            service=family.service,
            port=SERVICE_PORT,
            count=BACKENDS,
            backends=", ".join(f"{n} : {a}" for n, a in enumerate(family.each_backend)),
            backend_port=BACKEND_PORT,
        )
        self.host.run("nft", "-f", "-", input=rules)
        # A setting of the whole machine, which the benchmark leaves alone.
        self.room = int(Path("/proc/sys/net/netfilter/nf_conntrack_max").read_text())


class Lbd(Forwarder):
    """The daemon shares the measured CPU. No server is there to answer its checks."""

    def __init__(
        self, lab: Lab, family: Family, hook: str, tunnel: bool = False, path: str = ""
    ) -> None:
        super().__init__(lab, family, tunnel)
        self._hook = hook
        self._program = path or program("lbd")
        forward, port = ("dsr", SERVICE_PORT) if tunnel else ("nat", BACKEND_PORT)
        text = f"[lbd]\ncontrol = {self.host.folder}/lbd.sock\n"
        text += f"hook = {hook}\nmax_flows = {MAX_FLOWS}\n"
        text += f"[service web]\nlisten = {family.endpoint(family.service, SERVICE_PORT)}\n"
        text += f"forward = {forward}\ncheck = none\n"
        text += "".join(f"backend = {family.endpoint(a, port)}\n" for a in family.each_backend)
        self._config = self.host.write("lb.conf", text)
        with pinned(CPU):
            self.host.daemon(self._program, "-c", self._config)

    @contextlib.contextmanager
    def verified(self) -> Iterator[None]:
        before = self.wire.xdp_counts()
        yield
        sent, seen = (now - then for now, then in zip(self.wire.xdp_counts(), before, strict=True))
        # A batch a second goes by tc, to keep its next hop's neighbour entry fresh.
        if self._hook == "xdp" and sent < 0.99 * seen:
            raise LabError(f"lbd forwarded only {sent / seen:.1%} of the packets at XDP")
        status = self.host.json(self._program, "status", "--json", "-c", self._config)
        counts = status["established"], status["flows_total"]
        if counts != (self.wire.flows, self.wire.syns):
            raise LabError(f"lbd has {counts} flows, not {self.wire.flows, self.wire.syns}")


class Katran(Forwarder):
    """Fills the maps of Katran's balancer.bpf.o as its library does for one service."""

    RING = 65537
    # As many as lbd's table has places. It is also the default's share of one core in four.
    LRU_ENTRIES = 2 * MAX_FLOWS
    # In `stats`, after the services: packets and LRU misses; new flows in this second.
    LRU_COUNTERS, NEW_FLOW_RATE = 0, 2

    def __init__(self, lab: Lab, family: Family, path: Path) -> None:
        super().__init__(lab, family, tunnel=True)
        katran = ebpf.Object(path)
        services, ring, model = map(katran.map, ("vip_map", "ch_rings", "fallback_cache"))
        self._stats, self._first_counter = katran.map("stats"), services.entries

        def padded(address: Address) -> bytes:
            return address.packed.ljust(16, b"\0")

        key = padded(family.service) + struct.pack("!HBx", SERVICE_PORT, socket.IPPROTO_TCP)
        services.set(key, bytes(8))
        for number, address in enumerate(family.each_backend, 1):
            real = padded(address) + struct.pack("B3x", family.ipv6)
            katran.map("reals").set(ebpf.u32(number), real)
        for place in range(self.RING):
            ring.set(ebpf.u32(place), ebpf.u32(1 + place % BACKENDS))
        katran.map("ctl_array").set(ebpf.u32(0), self.wire.macs[CLIENTS][1].ljust(8, b"\0"))
        lru = ebpf.Map.create(ebpf.LRU_HASH, model.key_bytes, model.value_bytes, self.LRU_ENTRIES)
        katran.map("lru_mapping").set(ebpf.u32(CPU), ebpf.u32(lru.descriptor))
        katran.program("balancer_ingress").attach(self.host, CLIENTS)
        self.wire.before_syns = self._forget_rate

    def _forget_rate(self) -> None:
        """Past 125,000 new flows in a second, Katran would forward them and record none."""
        self._stats.set_each(self._counter(self.NEW_FLOW_RATE), [bytes(16)] * ebpf.CPUS)

    def _counter(self, number: int) -> bytes:
        return ebpf.u32(self._first_counter + number)

    @contextlib.contextmanager
    def verified(self) -> Iterator[None]:
        yield
        each = self._stats.get_each(self._counter(self.LRU_COUNTERS))
        misses = sum(struct.unpack("QQ", counters)[1] for counters in each) - self.wire.syns
        if misses:
            raise LabError(f"{misses:,} packets of known flows missed Katran's LRU")
