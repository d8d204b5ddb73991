# SPDX-License-Identifier: BSD-2-Clause
"""What the benchmarks share: interleaved rounds, statistics, CPU accounting, tables and goals.

    def speed() -> str:
        samples = interleave({"ours": measure_ours, "peer": measure_peer}, rounds=30)
        rates = table(["", "requests/s"], [[n, median(s).text()] for n, s in samples.items()])
        gain = ratio(samples["ours"], samples["peer"])
        return goals(at_least("over the peer", 2, gain)) + "\\n" + rates

    sys.exit(run_sections({"speed": speed}, section_parser(__doc__, ["speed"]).parse_args()))

scripts/isolate puts this package on Python's path.
"""

from .cpu import busy_seconds, cpus, pinned, process_seconds
from .goals import Goal, at_least, at_most, goals, never
from .report import machine, progress, table
from .rounds import Estimate, interleave, median, ratio, spread
from .sections import Skipped, plot_folder, run_sections, section_parser

__all__ = [
    "Estimate",
    "Goal",
    "Skipped",
    "at_least",
    "at_most",
    "busy_seconds",
    "cpus",
    "goals",
    "interleave",
    "machine",
    "median",
    "never",
    "pinned",
    "plot_folder",
    "process_seconds",
    "progress",
    "ratio",
    "run_sections",
    "section_parser",
    "spread",
    "table",
]
