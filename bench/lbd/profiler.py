# SPDX-License-Identifier: BSD-2-Clause
"""Where the measured CPU spends a contender's turns."""

import signal
import time
from collections.abc import Callable

from bed import CPU

from lab import Host, run

SECONDS = 2
SYMBOLS = 40


def profile(title: str, host: Host, turn: Callable[[], object]) -> None:
    data = host.folder / "perf.data"
    record = ["record", "--no-buildid", "-e", "cpu-clock", "-F", "10000", "-C", str(CPU)]
    perf = host.spawn("perf", *record, "-o", data)
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        turn()
    perf.stop(signal.SIGINT)
    report = run("perf", "report", "--stdio", "--quiet", "--sort", "symbol", "-i", data).stdout
    lines = [line[:100].rstrip(" -") for line in report.splitlines()[:SYMBOLS]]
    print(f"{title}\n\n```", *lines, "```\n", sep="\n")
