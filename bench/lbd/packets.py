# SPDX-License-Identifier: BSD-2-Clause
"""The CPU time that a balancer spends on a 64-byte packet of a known flow.

Sender, balancer and sink take turns on one CPU. A lane whose sink sits where the balancer would
gives the cost of the two ends, which is taken off the others' in each round.
"""

import re
import select
import socket
import struct
import time
from contextlib import ExitStack

from bed import BACKEND_PORT, CPU, Bed, Lane, Options
from contenders import CONTENDERS
from profiler import profile

from common import Goal, at_least, goals, interleave, median, pinned, ratio, table
from lab import Host, Lab, LabError, program, run

# The state of the first number of flows overflows the CPU's nearest caches; of the second, not.
FLOW_COUNTS = (4096, 64)
BATCH = 64
BATCHES_PER_TURN = 500
UDP_SEGMENT = 103
FIRST_PORT = 20000
PAYLOAD = bytes(18)
ENDS = "the ends alone"
# The least gain over nftables.
GAINS = {"lbd": 1.5, "lbd, XDP": 3}


def checksum(data: bytes) -> bytes:
    total = int.from_bytes(data, "big") % 0xFFFF
    return (0xFFFF - total).to_bytes(2, "big")


def datagram(lane: Lane, source_port: int) -> bytes:
    addresses = socket.inet_aton(lane.client_address) + socket.inet_aton(lane.service)
    length = 8 + len(PAYLOAD)
    ip = struct.pack("!BxHxxHBB", 0x45, 20 + length, 0x4000, 64, socket.IPPROTO_UDP)
    udp = struct.pack("!HHH", source_port, lane.port, length)
    pseudo = addresses + struct.pack("!HH", socket.IPPROTO_UDP, length)
    return (
        ip + checksum(ip + addresses) + addresses + udp + checksum(pseudo + udp + PAYLOAD) + PAYLOAD
    )


def prepare_links(lane: Lane) -> None:
    """A veth takes XDP's frames only with GRO on, and XDP cannot finish an offloaded checksum."""
    ends = [(host, lane.device) for host in (lane.bed.client, *lane.bed.backends)]
    for host, device in [*ends, *((lane.balancer, device) for device in lane.devices)]:
        host.offload(device, False)
        host.run("ethtool", "--offload", device, "gro", "on")


def open_flows(lane: Lane, flows: int) -> None:
    """Has each flow answered once, so that the balancer takes it as established."""
    with ExitStack() as stack:
        servers = [
            stack.enter_context(backend.socket(kind=socket.SOCK_DGRAM))
            for backend in lane.bed.backends
        ]
        for server in servers:
            server.bind(("", BACKEND_PORT))
        for port in range(FIRST_PORT, FIRST_PORT + flows):
            with lane.bed.client.socket(kind=socket.SOCK_DGRAM) as client:
                client.bind((lane.client_address, port))
                client.sendto(PAYLOAD, (lane.service, lane.port))
                ready, _, _ = select.select(servers, [], [], 10)
                if not ready:
                    raise LabError(f"no backend got a datagram for {lane.service}")
                ready[0].sendto(*ready[0].recvfrom(100))
                client.recv(100)


def open_source(lane: Lane, flows: int) -> socket.socket:
    """A socket, each of whose writes sends a batch of frames down the lane.

    The kernel cuts a write into packets, and an XDP program overwrites each with the next flow's.
    """
    client = lane.bed.client
    macs = lane.balancer.mac("front") + client.mac(lane.device)
    ethernet = bytes.fromhex(macs.replace(":", "") + "0800")
    frames = lane.balancer.folder / "frames"
    frames.write_bytes(b"".join(ethernet + datagram(lane, FIRST_PORT + n) for n in range(flows)))

    inlet, outlet = f"{lane.device}-in", f"{lane.device}-out"
    client.ip(
        f"link add {inlet} type veth peer name {outlet}",
        f"link set {inlet} arp off addrgenmode none",
        f"link set {inlet} up",
        f"link set {outlet} up",
    )
    client.run(program("frames"), "source", outlet, lane.device, frames)
    source = client.socket(kind=socket.SOCK_DGRAM)
    source.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, inlet.encode())
    source.setsockopt(socket.SOL_UDP, UDP_SEGMENT, len(PAYLOAD))
    source.connect((lane.service, lane.port))
    source.settimeout(None)
    return source


class Stream:
    """Calling it sends a burst down a lane, and gives the nanoseconds for each packet."""

    def __init__(self, lane: Lane, sinks: list[tuple[Host, str]], flows: int) -> None:
        self._lane = lane
        self._sinks = sinks
        self._arrived = 0
        for host, device in sinks:
            host.run(program("frames"), "sink", device, BACKEND_PORT)
        self._source = open_source(lane, flows)

    def _dropped_by_sinks(self) -> int:
        counters = "".join(host.call(run, "ethtool", "-S", dev).stdout for host, dev in self._sinks)
        return sum(map(int, re.findall(r"rx_queue_\d+_xdp_drops: (\d+)", counters)))

    def __call__(self) -> float:
        batch = PAYLOAD * BATCH
        with pinned(CPU):
            start = time.perf_counter_ns()
            for _ in range(BATCHES_PER_TURN):
                self._source.send(batch)
            elapsed = time.perf_counter_ns() - start
        before, self._arrived = self._arrived, self._dropped_by_sinks()
        sent, arrived = BATCHES_PER_TURN * BATCH, self._arrived - before
        if arrived < 0.9 * sent:
            raise LabError(f"{arrived:,} of {sent:,} packets came through {self._lane.service}")
        return elapsed / arrived


def compare(bed: Bed, options: Options, flows: int) -> list[Goal]:
    bare = bed.lane(prepare_links)
    bare.port = BACKEND_PORT
    streams = {ENDS: Stream(bare, [(bare.balancer, "front")], flows)}
    for name in options.only or ["nftables", "lbd", "fullnat", "xdp"]:
        lane = bed.lane(prepare_links)
        with pinned(CPU):
            CONTENDERS[name].set_up(lane)
        open_flows(lane, flows)
        title = CONTENDERS[name].title
        streams[title] = Stream(lane, [(host, lane.device) for host in bed.backends], flows)
    if options.profile:
        for title, stream in streams.items():
            profile(title, bed.client, stream)

    totals = interleave(streams, options.rounds(40))
    ends = totals.pop(ENDS)
    costs = {n: [a - b for a, b in zip(t, ends, strict=True)] for n, t in totals.items()}
    peer = next(iter(costs))
    rows = [
        [
            title,
            median(cost).text(),
            f"{1e3 / median(cost).value:.2f}",
            ratio(costs[peer], cost).text(".2f", "×"),
            ratio(totals[peer], totals[title]).text(".2f", "×"),
        ]
        for title, cost in costs.items()
    ]
    header = [f"{flows:,} flows", "ns a packet (95% interval)", "million a second", f"over {peer}"]
    print(table([*header, "with the ends' cost left in"], rows))
    print(f"Sender and sink alone: {median(ends).text()} ns a packet.\n")
    return [
        at_least(
            f"packets of {flows:,} flows over {peer}: {title}",
            least,
            ratio(costs[peer], costs[title]),
        )
        for title, least in GAINS.items()
        if options.usual
    ]


def measure(lab: Lab, options: Options) -> None:
    bed = Bed(lab)
    if judged := [goal for flows in FLOW_COUNTS for goal in compare(bed, options, flows)]:
        print(goals(*judged))
