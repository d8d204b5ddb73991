# SPDX-License-Identifier: BSD-2-Clause
"""Pinning, and the CPU time of cores and processes."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

_ALLOWED = sorted(os.sched_getaffinity(0))


def cpus() -> list[int]:
    """The CPUs that the benchmark could use at its start. The last takes the fewest interrupts."""
    return list(_ALLOWED)


@contextlib.contextmanager
def pinned(cpu: int = _ALLOWED[-1]) -> Iterator[None]:
    """Pins this thread to one CPU. Processes that it starts meanwhile stay there."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def busy_seconds(cpu: int) -> float:
    """A clock that runs while a CPU is not idle, interrupts included. It is good to 10 ms."""
    # Idle time is measured, whereas the other columns are sampled at each tick.
    for row in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if row[0] == f"cpu{cpu}":
            return time.monotonic() - (int(row[4]) + int(row[5])) / os.sysconf("SC_CLK_TCK")
    raise ValueError(f"CPU {cpu} is not online")


def process_seconds(pid: int) -> float:
    """The CPU time of a process's live threads."""
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
