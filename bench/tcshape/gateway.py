# SPDX-License-Identifier: BSD-2-Clause
"""Subscribers behind a gateway, servers 20 ms away, and the traffic between them.

homes eth0 ---- lan gateway wan ---- eth0 servers
"""

import json
import re
import socket
import statistics
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lab import Host, Lab, program, wait_for

SERVER = "10.2.0.2"
PATH_MS = 20
HOMES = 5
SO_TIMESTAMPNS = 35
# An Ethernet frame of 1,514 bytes carries 1,448 of a TCP stream with timestamps.
WIRE_PER_PAYLOAD = 1514 / 1448


def home(number: int) -> str:
    return f"10.1.0.{10 + number}"


def lengthen_path(host: Host) -> None:
    """Delays the TCP that the host sends. Calls are timed one way, so they are left alone."""
    host.spawn(program("tcshape_path"), "path", PATH_MS)
    wait_for(lambda: "path" in host.ip("link show"), what="the tun device")
    host.sysctl({"net.ipv4.ip_forward": 1, "net.ipv4.conf.all.accept_local": 1})
    host.sysctl({f"net.ipv4.conf.{name}.rp_filter": 0 for name in ("all", "path")})
    host.ip(
        "link set path up txqueuelen 10000",
        "route add default dev path table 9",
        "rule add iif lo ipproto tcp table 9",
    )


class Plan(NamedTuple):
    """In kbit/s. With a parent, all homes share that rate each way."""

    down: int
    up: int
    parent: int = 0


class Network:
    def __init__(self, lab: Lab) -> None:
        number = len(lab.hosts)
        self.gateway = lab.host(f"gateway{number}", forward=True)
        self.homes, self.servers = lab.host(f"homes{number}"), lab.host(f"servers{number}")
        addresses = (f"{home(n)}/24" for n in range(HOMES))
        lab.link(self.homes.port("eth0", *addresses), self.gateway.port("lan", "10.1.0.1/24"))
        lab.link(self.servers.port("eth0", f"{SERVER}/24"), self.gateway.port("wan", "10.2.0.1/24"))
        self.homes.gateway("10.1.0.1")
        self.servers.gateway("10.2.0.1")
        lengthen_path(self.servers)
        self.port = 5200

    def transfer(self, number: int, way: str, flows: int, control: str) -> None:
        """Runs until the lab ends."""
        port = self.port = self.port + 1
        server = self.servers.spawn("iperf3", "--server", "--interval", 0, "--port", port)
        server.wait_until(lambda: self.servers.listening(port), "iperf3 to listen")
        options = f"-c {SERVER} -p {port} -B {home(number)} -P {flows} -C {control} -t 900 -i 0"
        self.homes.spawn("iperf3", *options.split(), *["--reverse"] * (way == "down"))

    def received(self, way: str) -> tuple[float, dict[tuple[str, str], int]]:
        """The time, and the bytes that each connection has received, by home and port."""
        host = self.homes if way == "down" else self.servers
        shown = host.run("ss", "-tinHO", "state", "established").stdout
        pattern = r"(10\.1\.0\.\d+)\]?:(\d+).*? bytes_received:(\d+)"
        return time.monotonic(), {(a, p): int(n) for a, p, n in re.findall(pattern, shown)}

    def meter(self, way: str) -> Callable[[], dict[str, list[float]]]:
        """Its result gives each home's flows since now, in kbit/s on the wire."""
        start, before = self.received(way)

        def read() -> dict[str, list[float]]:
            end, after = self.received(way)
            rates: dict[str, list[float]] = {}
            for flow, count in after.items():
                kbit = (count - before.get(flow, 0)) * WIRE_PER_PAYLOAD / 125 / (end - start)
                if count > 1000:  # or it is iperf3's own connection
                    rates.setdefault(flow[0], []).append(kbit)
            return rates

        return read


class Call:
    """Packets at a steady pace, timed from the send to the receiver's kernel."""

    def __init__(self, network: Network, number: int, way: str, size: int, pps: int) -> None:
        ends = [(network.servers, SERVER), (network.homes, home(number))]
        self.source, self.sink = (
            self.bound(*end) for end in (ends if way == "down" else ends[::-1])
        )
        self.source.connect(self.sink.getsockname())
        self.size, self.pps, self.sent = size, pps, 0
        self.delays_ms: list[float] = []

    @staticmethod
    def bound(host: Host, address: str) -> socket.socket:
        end = host.socket(socket.AF_INET, socket.SOCK_DGRAM)
        end.bind((address, 0))
        end.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        end.setblocking(False)
        return end

    def send(self) -> None:
        self.source.send(struct.pack("d", time.time()).ljust(self.size))
        self.sent += 1

    def receive(self) -> None:
        while True:
            try:
                data, notes, _, _ = self.sink.recvmsg(8, 64)
            except BlockingIOError:
                return
            seconds, nanoseconds = struct.unpack("qq", notes[0][2])
            self.delays_ms.append(
                1000 * (seconds + nanoseconds / 1e9 - struct.unpack("d", data)[0])
            )

    def loss_percent(self) -> float:
        return 100 - 100 * len(self.delays_ms) / self.sent

    def delay_ms(self) -> float:
        """The 95th percentile."""
        return statistics.quantiles(self.delays_ms, n=20)[-1]


def talk(calls: Sequence[Call], seconds: float) -> None:
    """After a stall, a call goes on from there, rather than send what it missed at once."""
    end = time.monotonic() + seconds
    due = dict.fromkeys(calls, time.monotonic())
    while time.monotonic() < end:
        call = min(due, key=due.__getitem__)
        time.sleep(max(0, due[call] - time.monotonic()))
        call.send()
        due[call] = max(due[call], time.monotonic() - 0.002) + 1 / call.pps
        call.receive()
    time.sleep(0.5)
    for call in calls:
        call.receive()


def tcshape(network: Network, plan: Plan) -> None:
    entries: list[dict[str, Any]] = [
        {"AS_ID": n, "IP-Address": home(n), "Egress": plan.down, "Ingress": plan.up}
        for n in range(HOMES)
    ]
    if plan.parent:
        entries = [entry | {"Parent": "uplink"} for entry in entries]
        entries.append({"AS_ID": "uplink", "Bandwidth": plan.parent})
    file = network.gateway.write("link_info.json", json.dumps(dict(enumerate(entries))))
    network.gateway.run(program("tcshape"), "apply", file)


def htb_with(leaf: str) -> Callable[[Network, Plan], None]:
    """A class for each home, on the gateway's two ways out, as LibreQoS builds them."""

    def shape(network: Network, plan: Plan) -> None:
        lines = []
        for device, end, kbit in (("lan", "dst", plan.down), ("wan", "src", plan.up)):
            total = plan.parent or HOMES * kbit
            add = f"class add dev {device} parent"
            lines += [
                f"qdisc add dev {device} root handle 1: htb",
                f"{add} 1: classid 1:1 htb rate {total}kbit quantum 1514",
            ]
            for n in range(HOMES):
                rates = f"rate {min(total // HOMES, kbit)}kbit ceil {kbit}kbit quantum 1514"
                lines += [
                    f"{add} 1:1 classid 1:1{n} htb {rates}",
                    f"qdisc add dev {device} parent 1:1{n} {leaf}",
                    f"filter add dev {device} parent 1: protocol ip u32 "
                    f"match ip {end} {home(n)} flowid 1:1{n}",
                ]
        network.gateway.run("tc", "-batch", "-", input="\n".join(lines) + "\n")

    return shape


def cake(network: Network, plan: Plan) -> None:
    """CAKE's own shaper, which shares a link among hosts and then among each host's flows."""
    for device, mode, kbit in (("lan", "dsthost", plan.down), ("wan", "srchost", plan.up)):
        options = f"bandwidth {plan.parent or kbit}kbit besteffort dual-{mode} raw"
        network.gateway.run("tc", *f"qdisc add dev {device} root cake {options}".split())


def has_qdisc(kind: str) -> bool:
    with Lab() as lab:
        command = f"tc qdisc add dev lo root {kind}".split()
        return lab.host("probe").run(*command, check=False).returncode == 0


def contenders() -> dict[str, Callable[[Network, Plan], None]]:
    """With a plain FIFO only where the kernel has nothing better."""
    if has_qdisc("cake") and has_qdisc("fq_codel"):
        return {"tcshape": tcshape, "CAKE": cake, "HTB, fq_codel": htb_with("fq_codel")}
    return {"tcshape": tcshape, "HTB, FIFO": htb_with("pfifo limit 50")}
