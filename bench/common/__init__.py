# SPDX-License-Identifier: BSD-2-Clause
"""What the benchmarks share: interleaved rounds, their statistics, CPU accounting and tables.

    samples = interleave({"ours": measure_ours, "peer": measure_peer}, rounds=30)
    print(machine())
    print(table(["", "requests/s"], [[name, median(s).text()] for name, s in samples.items()]))
    print(ratio(samples["ours"], samples["peer"]).text(".2f", "×"))

scripts/isolate puts this package on Python's path.
"""

from .cpu import busy_seconds, cpus, pinned, process_seconds
from .report import machine, progress, table
from .rounds import Estimate, interleave, median, ratio, spread

__all__ = [
    "Estimate",
    "busy_seconds",
    "cpus",
    "interleave",
    "machine",
    "median",
    "pinned",
    "process_seconds",
    "progress",
    "ratio",
    "spread",
    "table",
]
