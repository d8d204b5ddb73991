# SPDX-License-Identifier: BSD-2-Clause
"""TCP packets of up to four million clients, sent through a balancer and checked behind it.

    100.64.0.0/10 -- outside [clients] ---- [clients] balancer
     10.20.0.0/24 --         [servers] ---- [servers]

`outside` has the clients' and the backends' addresses, and runs kernel/bpf/bench/traffic.bpf.c for
them. The balancer reaches both as through a router. Wrapped packets go back by the link that they
came by. The ends and the balancer take turns on one CPU, in batches of 64 frames.
"""

import ctypes
import math
import multiprocessing
import os
import re
import socket
import struct
import time
from collections.abc import Callable, Sequence
from ctypes import c_uint8, c_uint16, c_uint32, c_uint64
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from itertools import product

import ebpf
from bed import BACKEND_PORT, CPU, SERVICE_PORT

from common import pinned
from lab import Host, Lab, LabError, run

Address = IPv4Address | IPv6Address

CLIENTS, SERVERS = DEVICES = ("clients", "servers")
BACKENDS = 16
MOST_FLOWS = 1 << 22
LAPS = 2048
SYN, PUSH, ACK = 0x02, 0x08, 0x10
# As Linux sends them: MSS, SACK, time stamps and window scale.
SYN_OPTIONS = struct.pack("!BBH BB BBII B BBB", 2, 4, 1440, 4, 2, 8, 10, 1, 0, 1, 3, 3, 7)
PAYLOAD = bytes(6)
# Under the number of new flows that Katran records in a second.
OPENED_AT_ONCE = 100_000

BATCH = 64
UDP_SEGMENT = 103
PATIENCE_NS = 10**10
FORK_NS = 30_000_000
# From Linux 6.5 on, any thread takes a hand in the work that the kernel has left to ksoftirqd.
HELPING = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 5)


@dataclass(frozen=True)
class Family:
    title: str
    service: Address
    first_backend: Address
    clients: str
    backends: str
    link: str

    @property
    def ipv6(self) -> bool:
        return self.service.version == 6

    def on_link(self, device: str, host: int) -> str:
        """The balancer is host 1, and the router host 2."""
        return self.link.format(DEVICES.index(device) + 1, host)

    def endpoint(self, address: Address, port: int) -> str:
        return f"[{address}]:{port}" if self.ipv6 else f"{address}:{port}"

    @property
    def each_backend(self) -> list[Address]:
        return [self.first_backend + n for n in range(BACKENDS)]


IPV4 = Family(
    "IPv4", ip_address("10.9.0.9"), ip_address("10.20.0.1"), "100.64.0.0/10", "10.20.0.0/24",
    "10.3{}.0.{}",
)  # fmt: skip
IPV6 = Family(
    "IPv6", ip_address("fd00:9::9"), ip_address("fd00:20::1"), "fd00:64::/32", "fd00:20::/64",
    "fd00:3{}::{}",
)  # fmt: skip
FAMILIES = {"4": IPV4, "6": IPV6}


class Job(ctypes.Structure):
    """As in traffic.bpf.c."""

    _fields_ = (
        ("frame", c_uint8 * 96),
        *((name, c_uint32) for name in ("ifindex", "unsent", "first", "flows", "step")),
        *((name, c_uint32) for name in ("stride", "position", "lap")),
        *((name, c_uint32) for name in ("first_lap", "service", "first_backend", "backends")),
        *((name, c_uint16) for name in ("first_port", "ports", "backend_port")),
        ("sink_mac", c_uint8 * 6),
        *((name, c_uint8) for name in ("ipv6", "syn", "reply", "tunnel", "opening")),
        *((name, c_uint32) for name in ("right", "wrong")),
        ("finished_ns", c_uint64),
    )


def mac(host: Host, device: str) -> bytes:
    return bytes.fromhex(host.mac(device).replace(":", ""))


def packet(source: Address, destination: Address, source_port: int, flags: int) -> bytes:
    """From the Ethernet type on."""
    words, rest = (10, SYN_OPTIONS) if flags & SYN else (5, PAYLOAD)
    tcp = struct.pack("!H10xBBH4x", source_port, words << 4, flags, 0xFFFF) + rest
    if source.version == 6:
        ip = struct.pack("!HIHBB", 0x86DD, 6 << 28, len(tcp), socket.IPPROTO_TCP, 64)
    else:
        ip = struct.pack("!HBxH2xHBB2x", 0x800, 0x45, 20 + len(tcp), 0x4000, 64, socket.IPPROTO_TCP)
    return ip + source.packed + destination.packed + tcp


def scattering_step(flows: int) -> int:
    """A step that visits each of so many flows once, far from the one before."""
    return next(n for n in range(int(flows * 0.618) + 1, 2 * flows + 1) if math.gcd(n, flows) == 1)


class Wire:
    """The links of one balancer, and its flows. A packet that is lost or wrong raises LabError.

    The sending calls give the nanoseconds that passed for each packet.
    """

    def __init__(self, lab: Lab, balancer: Host, family: Family, tunnel: bool = False) -> None:
        self.balancer, self.family, self.tunnel = balancer, family, tunnel
        self.outside = lab.host(f"outside-{balancer.name}")
        self.ports = range(SERVICE_PORT, SERVICE_PORT + 1)
        self.to_backends = CLIENTS if tunnel else SERVERS
        self.before_syns: Callable[[], None] = lambda: None
        self.flows = 0
        self._unused = MOST_FLOWS
        self._first_lap = 0
        self._sent: dict[bool, int] = {}
        self.macs: dict[str, tuple[bytes, bytes]] = {}

        ends = ebpf.Object.built("traffic")
        self._jobs, self._sender = ends.map("jobs"), ends.program("send_frame")
        for device in DEVICES:
            self._join(lab, device)
            ends.program("check_frame").attach(self.outside, device)
        balancer.route(family.clients, via=family.on_link(CLIENTS, 2))
        balancer.route(family.backends, via=family.on_link(self.to_backends, 2))
        self.outside.ip(*(f"route add local {n} dev lo" for n in (family.clients, family.backends)))
        self._inlets = {CPU: self._open_inlet(CPU)}

    def _open_inlet(self, cpu: int) -> socket.socket:
        """A socket whose datagrams reach send_frame, and nothing else."""
        inlet, outlet = f"inlet{cpu}", f"outlet{cpu}"
        self.outside.ip(
            f"link add {inlet} type veth peer name {outlet}",
            *(f"link set {device} arp off addrgenmode none" for device in (inlet, outlet)),
            *(f"link set {device} up" for device in (inlet, outlet)),
            f"route add {self.family.service} dev {inlet} metric {cpu + 1}",
        )
        self._sender.attach(self.outside, outlet)
        domain = socket.AF_INET6 if self.family.ipv6 else socket.AF_INET
        source = self.outside.socket(domain, socket.SOCK_DGRAM)
        source.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, inlet.encode())
        source.connect((str(self.family.service), SERVICE_PORT))
        return source

    def _join(self, lab: Lab, device: str) -> None:
        """A veth takes XDP's frames only with GRO on, and XDP cannot finish a checksum."""
        hosts = self.balancer, self.outside
        near, far = (self.family.on_link(device, n) for n in (1, 2))
        length = 64 if self.family.ipv6 else 24
        lab.link(
            hosts[0].port(device, f"{near}/{length}"), hosts[1].port(device, f"{far}/{length}")
        )
        for host in hosts:
            host.offload(device, False)
            host.call(run, "ethtool", "--offload", device, "gro", "on")
        self.macs[device] = mac(hosts[0], device), mac(hosts[1], device)
        router = self.macs[device][1].hex(":")
        self.balancer.ip(f"neighbour replace {far} dev {device} lladdr {router} nud reachable")

    def add_queues(self, cpus: Sequence[int]) -> None:
        """Gives each CPU a queue of its own on every link."""
        self._inlets |= {cpu: self._open_inlet(cpu) for cpu in cpus if cpu != CPU}
        # Under XDP, no end may have more queues to send on than its peer has to receive on.
        for kind, host, device in product(("rx", "tx"), (self.balancer, self.outside), DEVICES):
            host.call(run, "ethtool", "--set-channels", device, kind, max(cpus) + 1)
        for device in DEVICES:
            for cpu in cpus:
                mask = f"{1 << cpu % 32:x}" + ",00000000" * (cpu // 32)
                path = f"/sys/class/net/{device}/queues/tx-{cpu}/xps_cpus"
                self.balancer.run("tee", path, input=mask)

    def _job(self, flags: int, reply: bool) -> tuple[Job, bytes]:
        family = self.family
        client = ip_network(family.clients).network_address
        if reply:
            device, sink = SERVERS, CLIENTS
            rest = packet(family.first_backend, client, BACKEND_PORT, flags)
        else:
            device, sink = CLIENTS, self.to_backends
            rest = packet(client, family.service, 0, flags)
        frame = b"".join(self.macs[device]) + rest
        job = Job(
            frame=tuple(frame),
            ifindex=self.outside.call(socket.if_nametoindex, device),
            step=1,
            first_lap=self._first_lap,
            service=int(family.service) & 0xFFFFFFFF,
            first_backend=int(family.first_backend) & 0xFFFFFFFF,
            backends=BACKENDS,
            first_port=self.ports[0],
            ports=len(self.ports),
            backend_port=BACKEND_PORT,
            sink_mac=tuple(self.macs[sink][1]),
            ipv6=family.ipv6,
            syn=bool(flags & SYN),
            reply=reply,
            tunnel=self.tunnel,
        )
        return job, frame

    def _read_jobs(self) -> list[Job]:
        return [Job.from_buffer_copy(value) for value in self._jobs.get_each(ebpf.u32(0))]

    def _drive(self, cpu: int, frame: bytes, count: int, start_ns: int = 0) -> int:
        """Starts a CPU's job, at once or at a time. Waits for its end, and returns its start."""
        inlet, size = self._inlets[cpu], len(frame) - (62 if self.family.ipv6 else 42)
        inlet.setsockopt(socket.SOL_UDP, UDP_SEGMENT, size)
        with pinned(cpu):
            start_ns = start_ns or time.monotonic_ns()
            while time.monotonic_ns() < start_ns:
                pass
            inlet.send(bytes(size * min(BATCH, count)))
            deadline = start_ns + PATIENCE_NS
            while self._read_jobs()[cpu].right < count and time.monotonic_ns() < deadline:
                if HELPING:  # Releasing the socket's lock runs the packets that wait.
                    inlet.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 0)
                else:
                    time.sleep(0.005)
        return start_ns

    def _drive_all(self, cpus: Sequence[int], frame: bytes, count: int) -> int:
        """In processes, since threads would wait for each other's hold on the interpreter."""
        if len(cpus) == 1:
            return self._drive(cpus[0], frame, count)
        start_ns = time.monotonic_ns() + FORK_NS
        fork = multiprocessing.get_context("fork").Process
        drivers = [fork(target=self._drive, args=(cpu, frame, count, start_ns)) for cpu in cpus]
        for driver in drivers:
            driver.start()
        for driver in drivers:
            driver.join()
        return start_ns

    def _run(self, job: Job, frame: bytes, flows: range, count: int, cpus: Sequence[int]) -> float:
        """Each CPU sends `count` packets, to its own share of the flows."""
        values = [bytes(job)] * ebpf.CPUS
        job.first, job.flows, job.unsent, job.stride = flows.start, len(flows), count, len(cpus)
        for cpu in cpus:
            values[cpu] = bytes(job)
            job.position += 1
        self._jobs.set_each(ebpf.u32(0), values)
        start = self._drive_all(cpus, frame, count)

        jobs, sent = self._read_jobs(), count * len(cpus)
        right, wrong = sum(job.right for job in jobs), sum(job.wrong for job in jobs)
        if right != sent or wrong:
            outcome = f"{right:,} of {sent:,} packets right, and {wrong:,} wrong"
            raise LabError(f"{self.balancer.name} forwarded {outcome}")
        return float(max(job.finished_ns for job in jobs) - start) / sent

    def grow(self, flows: int) -> None:
        """Opens flows until there are so many, in another order than send() takes them in."""
        handshake = [(SYN, False), *([] if self.tunnel else [(SYN | ACK, True)]), (ACK, False)]
        for first in range(self.flows, flows, OPENED_AT_ONCE):
            new = range(first, min(first + OPENED_AT_ONCE, flows))
            self.before_syns()
            for flags, reply in handshake:
                job, frame = self._job(flags, reply)
                job.step, job.first_lap, job.opening = scattering_step(len(new)), 0, flags == SYN
                self._run(job, frame, new, len(new), [CPU])
        self.flows = flows
        self._first_lap += LAPS if self._sent else 1
        self._sent.clear()

    def send(self, count: int, reply: bool = False, cpus: Sequence[int] = (CPU,)) -> float:
        """Each CPU sends so many packets of the open flows, one flow after the other."""
        job, frame = self._job(PUSH | ACK, reply)
        sent = self._sent.get(reply, 0)
        self._sent[reply] = sent + count * len(cpus)
        job.lap, job.position = divmod(sent, self.flows)
        return self._run(job, frame, range(self.flows), count, cpus)

    def send_syns(self, count: int, cpus: Sequence[int] = (CPU,)) -> float:
        """Each CPU sends so many SYNs, each from a client that has not been seen."""
        new = range(self._unused - count * len(cpus), self._unused)
        if new.start < self.flows:
            raise LabError("the clients have run out: ask for fewer rounds")
        self._unused = new.start
        self.before_syns()
        return self._run(*self._job(SYN, False), new, count, cpus)

    @property
    def syns(self) -> int:
        """Those that clients have sent."""
        return self.flows + MOST_FLOWS - self._unused

    def xdp_counts(self) -> tuple[int, int]:
        """The packets that the balancer's XDP programs have sent on, and all that they saw."""
        text = "".join(self.balancer.call(run, "ethtool", "-S", dev).stdout for dev in DEVICES)

        def total(counter: str) -> int:
            return sum(map(int, re.findall(rf"rx_queue_\d+_xdp_{counter}: (\d+)", text)))

        return total("tx") + total("redirect"), total("packets")
