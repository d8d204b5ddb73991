# SPDX-License-Identifier: BSD-2-Clause
"""libvnf's table beside DPDK's."""

import re
import sys
from collections.abc import Sequence
from functools import partial

from common import Goal, at_least, at_most, goals, run_sections, section_parser
from lab import program, run

Rows = list[list[str]]


def versus_dpdk(quick: bool, *arguments: str) -> tuple[str, Rows]:
    """Its Markdown, and the cells of its table."""
    text = run(program("versus_dpdk"), *["--quick"] * quick, *arguments, timeout=1800).stdout
    lines = [line for line in text.splitlines() if line.startswith("|")]
    return text + "\n", [line.strip("| ").split(" | ") for line in lines[2:]]


def figure(cell: str) -> float:
    return float(cell.removeprefix("2^").rstrip("×"))


def least_gain(what: str, least: float, rows: Rows, column: int) -> list[Goal]:
    """No goal if a quick run has left all its rows out."""
    gains = [figure(row[column]) for row in rows]
    return [at_least(f"least gain: {what}", least, min(gains))] if gains else []


def hash16(quick: bool) -> str:
    text, rows = versus_dpdk(quick, "hash16")

    def sized(bits: Sequence[int]) -> Rows:
        return [row for row in rows if figure(row[0]) in bits]

    fill, size = map(float, re.findall(r"([\d.]+)% of its slots, and ([\d.]+) bytes", text)[0])
    return text + goals(
        *least_gain("single hits, up to 2^16 entries", 3.3, sized(range(17)), 3),
        *least_gain("bulk hits, up to 2^16 entries", 2, sized(range(17)), 5),
        *least_gain("bulk hits, 2^20 entries", 1.4, sized([20]), 5),
        *least_gain("bulk hits, 2^23 entries", 1.2, sized([23]), 5),
        at_least("slots that a full table uses", 95, fill, ".1f", "%"),
        at_most("memory for an entry", 32, size, ".1f", " bytes"),
    )


def hash40(quick: bool) -> str:
    return versus_dpdk(quick, "hash40")[0]


def floor(quick: bool) -> str:
    return versus_dpdk(quick, "floor")[0]


SECTIONS = {section.__name__: section for section in (hash16, hash40, floor)}

if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
