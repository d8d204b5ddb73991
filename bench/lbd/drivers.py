# SPDX-License-Identifier: BSD-2-Clause
"""wrk and ab, in turns of a fraction of a second."""

import re
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from bed import CPU, LARGE_BYTES, Lane

from common import busy_seconds, pinned
from lab import LabError

CONNECTIONS = 48
# wrk looks for its order to stop this often.
WRK_TICK_S = 0.1
# With only this hook, wrk still makes and parses requests without Lua.
WRK_SCRIPT = """\
done = function(summary)
    local e = summary.errors
    print("result", summary.requests, summary.bytes, summary.duration,
          e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@dataclass(frozen=True)
class Workload:
    title: str
    tool: str
    keep_alive: bool
    large: bool = False


WORKLOADS = {
    "wrk-keep": Workload("wrk, keep-alive", "wrk", True),
    "wrk-new": Workload("wrk, new connections", "wrk", False),
    "ab-keep": Workload("ab, keep-alive", "ab", True),
    "ab-new": Workload("ab, new connections", "ab", False),
    "wrk-large": Workload("wrk, keep-alive, 1 MiB", "wrk", True, large=True),
}


@dataclass(frozen=True)
class Turn:
    requests: float
    seconds: float
    failures: int

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


class Wrk:
    """A wrk that runs until it is stopped."""

    def __init__(self, lane: Lane, keep_alive: bool, large: bool = False) -> None:
        self._large = large
        url = lane.url + "large" * large
        client = lane.bed.client
        script = client.write(f"{len(client.processes)}.lua", WRK_SCRIPT)
        header = [] if keep_alive else ["-H", "Connection: close"]
        self._process = client.spawn(
            "wrk", "-t1", f"-c{CONNECTIONS}", "-d10m", "-s", script, *header, url
        )

    def wait_started(self) -> None:
        def catches_sigint() -> bool:
            status = Path(f"/proc/{self._process.pid}/status").read_text()
            return bool(int(status.split("SigCgt:")[1].split()[0], 16) >> (signal.SIGINT - 1) & 1)

        self._process.wait_until(catches_sigint, "wrk to start")

    def stop(self) -> Turn:
        self._process.stop(signal.SIGINT)
        requests, received, microseconds, failures = map(int, self._process.stdout.split()[-4:])
        # Large bodies are counted by their bytes, since each connection ends amid one.
        return Turn(
            received / LARGE_BYTES if self._large else requests, microseconds / 1e6, failures
        )


class Driver:
    """Gives one lane turns of one workload, on the measured CPU."""

    def __init__(self, lane: Lane, workload: Workload, seconds: float) -> None:
        self._lane = lane
        self._workload = workload
        self._seconds = seconds
        self._ab_requests = 20 * CONNECTIONS
        self.idle_seconds = 0.0

    def __call__(self) -> Turn:
        start = time.monotonic() - busy_seconds(CPU)
        turn = self._wrk() if self._workload.tool == "wrk" else self._ab()
        self.idle_seconds += time.monotonic() - busy_seconds(CPU) - start
        if turn.requests == 0:
            raise LabError(f"{self._lane.url} served nothing to {self._workload.title}")
        return turn

    def requests(self) -> float:
        """Those of one more turn."""
        return self().requests

    def _wrk(self) -> Turn:
        with pinned(CPU):
            wrk = Wrk(self._lane, self._workload.keep_alive, self._workload.large)
        wrk.wait_started()
        time.sleep(self._seconds - WRK_TICK_S / 2)
        return wrk.stop()

    def _ab(self) -> Turn:
        """ab takes a count and not a time, so each turn sizes the next."""
        requests = self._ab_requests
        flags = "-qrk" if self._workload.keep_alive else "-qr"
        with pinned(CPU):
            report = self._lane.bed.client.run(
                "ab", flags, "-c", CONNECTIONS, "-n", requests, self._lane.url
            ).stdout
        fields = dict(re.findall(r"^([\w -]+): +([\d.]+)", report, re.MULTILINE))
        rate = float(fields["Requests per second"])
        self._ab_requests = max(requests // 2, CONNECTIONS, int(rate * self._seconds))
        failures = int(fields["Failed requests"]) + int(fields.get("Non-2xx responses", 0))
        return Turn(requests, requests / rate, failures)
