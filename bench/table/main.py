# SPDX-License-Identifier: BSD-2-Clause
"""libvnf's table and classifier beside DPDK's. `acl` needs VNFKIT_TEST_DATA."""

import re
import statistics
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from common import Goal, Skipped, at_least, at_most, goals, run_sections, section_parser
from lab import program, public_data, run

Rows = list[list[str]]


def versus_dpdk(quick: bool, *arguments: str | Path) -> tuple[str, Rows]:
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


def tuples(quick: bool) -> str:
    text, rows = versus_dpdk(quick, "tuples")
    judged = []
    for kind in ("random", "clustered"):
        twenty = [row for row in rows if row[:2] == [kind, "20"]]
        judged += least_gain(f"20 {kind} tuples, single", 12, twenty, 5)
        judged += least_gain(f"20 {kind} tuples, bulk", 12, twenty, 7)
        judged += least_gain(f"20 {kind} tuples, our bulk over its single", 23.4, twenty, 8)
    return text + goals(*judged)


def acl(quick: bool) -> str:
    folder = public_data("classbench")
    if not (sets := sorted(folder.glob("*.rules")) if folder else []):
        raise Skipped("VNFKIT_TEST_DATA names no folder with classbench/*.rules in it")
    text, rows = versus_dpdk(quick, "acl", *sets)
    mean = statistics.geometric_mean(figure(row[5]) for row in rows)
    update = min(figure(row[8]) for row in rows)
    return text + goals(
        at_least("ClassBench lookups over `rte_acl`, geometric mean", 1, mean),
        at_least("least gain: a rule update over its rebuild", 1000, update, ",.0f"),
    )


SECTIONS = {section.__name__: section for section in (hash16, hash40, floor, tuples, acl)}

if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
