# SPDX-License-Identifier: BSD-2-Clause
"""One iperf3 flow through a router, which runs only during its turns."""

import signal
import time
from pathlib import Path

from lab import Lab, wait_for

WARM_UP_S = 0.005
TURN_S = 0.015


class LongFlow:
    """Every packet is of wire size. Turns are short, since the machine's speed drifts."""

    def __init__(self, lab: Lab) -> None:
        number = len(lab.hosts)
        self.client, server = lab.host(f"client{number}"), lab.host(f"server{number}")
        self.router = lab.host(f"router{number}", forward=True)
        for net, host, device in ((1, self.client, "front"), (2, server, "back")):
            inner = self.router.port(device, f"10.{net}.0.1/24")
            lab.link(host.port("eth0", f"10.{net}.0.2/24"), inner)
            host.gateway(f"10.{net}.0.1")
            host.offload("eth0", False)
            self.router.offload(device, False)
        self._counters = Path(f"/proc/{server.spawn('iperf3', '-s').pid}/net/dev")
        wait_for(lambda: server.listening(5201))

    def start(self) -> None:
        self._sender = self.client.spawn("iperf3", "-c", "10.2.0.2", "-t", 900, "-i", 0)
        wait_for(lambda: self.received_bytes() > 10_000_000)
        self._pause()

    def received_bytes(self) -> int:
        return int(self._counters.read_text().partition("eth0:")[2].split()[0])

    def _pause(self) -> None:
        self._sender.signal(signal.SIGSTOP)
        before = -1
        while before != (before := self.received_bytes()):
            time.sleep(0.003)

    def turn(self) -> float:
        """In Gbit/s."""
        self._sender.signal(signal.SIGCONT)
        time.sleep(WARM_UP_S)
        before, start = self.received_bytes(), time.perf_counter_ns()
        time.sleep(TURN_S)
        rate = 8 * (self.received_bytes() - before) / (time.perf_counter_ns() - start)
        self._pause()
        return rate
