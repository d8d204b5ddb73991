# SPDX-License-Identifier: BSD-2-Clause
"""The demo of tcshape: a peer sends 2 Mbit/s of 10,000-byte datagrams into a limit."""

import contextlib
import json
import socket
import threading
import time
from collections.abc import Iterator

from lab import Host, Lab

SIZE = 10_000
OFFERED_KBIT = 2000
SECONDS = 2.5
PLAIN_HTB = """\
qdisc add dev eth0 ingress
filter add dev eth0 ingress protocol ip u32 match u32 0 0 action mirred egress redirect dev ifb0
qdisc add dev ifb0 root handle 1: htb default 1
class add dev ifb0 parent 1: classid 1:1 htb rate 500kbit
"""


class Flood:
    def __init__(self, peer: Host, gateway: Host) -> None:
        self.sink = gateway.socket(kind=socket.SOCK_DGRAM)
        self.sink.bind(("10.1.0.1", 0))
        self.sink.settimeout(0.1)
        self.source = peer.socket(kind=socket.SOCK_DGRAM)
        self.source.connect(self.sink.getsockname())
        self.stop = threading.Event()

    def send(self) -> None:
        while not self.stop.wait(SIZE * 8 / (OFFERED_KBIT * 1000)):
            self.source.send(bytes(SIZE))

    def arrivals(self, seconds: float) -> list[float]:
        times, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            with contextlib.suppress(TimeoutError):
                self.sink.recv(SIZE)
                times.append(time.monotonic())
        return times

    def report(self, label: str) -> None:
        self.arrivals(1)  # the queue fills
        times = self.arrivals(SECONDS)
        each_second = (len(times) - 1) / (times[-1] - times[0]) if times[1:] else 0
        print(f"{label}: {each_second * SIZE * 8 / 1000:.0f} kbit/s arrive\n", flush=True)


@contextlib.contextmanager
def flood(peer: Host, gateway: Host) -> Iterator[Flood]:
    made = Flood(peer, gateway)
    sender = threading.Thread(target=made.send)
    sender.start()
    try:
        yield made
    finally:
        made.stop.set()
        sender.join()


def shell(host: Host, command: str) -> None:
    with contextlib.chdir(host.folder):
        result = host.run(*command.split())
    print(f"$ {command}\n{result.stderr}{result.stdout}", flush=True)


def main() -> None:
    with Lab() as lab:
        peer, gateway = lab.host("peer"), lab.host("gateway")
        lab.link(peer.port("eth0", "10.1.0.2/24"), gateway.port("eth0", "10.1.0.1/24"))
        print(f"A peer sends {OFFERED_KBIT} kbit/s of {SIZE:,}-byte UDP datagrams.\n")

        gateway.ip("link add ifb0 type ifb", "link set ifb0 up")
        gateway.run("tc", "-batch", "-", input=PLAIN_HTB)
        with flood(peer, gateway) as traffic:
            traffic.report("Through plain HTB at 500 kbit/s")
        gateway.run("tc", "qdisc", "del", "dev", "eth0", "ingress")
        gateway.ip("link del ifb0")

        entry = {"AS_ID": 1, "IsUserAS": True, "Bandwidth": 500, "IP-Address": "10.1.0.2"}
        gateway.write("link_info.json", json.dumps({"1": entry}) + "\n")
        shell(gateway, "cat link_info.json")
        shell(gateway, "tcshape apply link_info.json")
        with flood(peer, gateway) as traffic:
            traffic.report("Through tcshape at 500 kbit/s")
            shell(gateway, "tcshape set link_info.json 1 1mbit")
            traffic.report("At 1 Mbit/s")
            shell(gateway, "tcshape show")
        shell(gateway, "tcshape reset")


if __name__ == "__main__":
    main()
