# SPDX-License-Identifier: BSD-2-Clause
"""libvnf's table beside DPDK's rte_hash and Abseil's flat_hash_map."""

import re
import sys
from collections.abc import Container
from functools import partial

from common import Goal, at_least, at_most, goals, run_sections, section_parser
from lab import program, run

Rows = list[list[float]]
SINGLE_HIT, BULK_HIT, SINGLE_MISS, BULK_MISS = GAINS = (3, 5, 7, 9)


def versus_dpdk(quick: bool, section: str) -> str:
    return run(program("versus_dpdk"), *["--quick"] * quick, section, timeout=1800).stdout + "\n"


def rows_of(table: str) -> Rows:
    """The first number of each cell. That of a size is its exponent."""
    lines = [line.strip("| ") for line in table.splitlines() if line.startswith("| 2^")]
    return [
        [float(cell.split()[0].removeprefix("2^").rstrip("×%")) for cell in line.split(" | ")]
        for line in lines
    ]


def gains(rows: Rows) -> list[float]:
    return [row[column] for row in rows for column in GAINS]


def sweep(quick: bool, section: str) -> tuple[str, Rows]:
    """Its tables with their whole ranges, and the rows beside rte_hash."""
    text = versus_dpdk(quick, section)
    dpdk, flat = map(rows_of, text.split("\nBeside ")[1:])
    first, second = (f"{min(each):.2f}–{max(each):.2f}×" for each in (gains(dpdk), gains(flat)))
    return text + f"All gains: {first} over `rte_hash`, and {second} over the flat map.\n\n", dpdk


def least_gain(
    what: str, least: float, rows: Rows, bits: Container[int], column: int
) -> list[Goal]:
    """No goal if a quick run has left all its rows out."""
    found = [row[column] for row in rows if row[0] in bits]
    return [at_least(f"least gain: {what}", least, min(found))] if found else []


def every_row(what: str, rows: Rows) -> Goal:
    return at_least(f"least gain: any lookup, {what}", 1.2, min(gains(rows)))


def hash16(quick: bool) -> str:
    text, rows = sweep(quick, "hash16")
    fill, size = map(float, re.findall(r"([\d.]+)% of its slots, and ([\d.]+) bytes", text)[0])
    return text + goals(
        every_row("16-byte keys, up to 2^16 entries", rows),
        *least_gain("single hits, up to 2^16 entries", 3.3, rows, range(17), SINGLE_HIT),
        *least_gain("bulk hits, up to 2^16 entries", 2, rows, range(17), BULK_HIT),
        at_least("slots that a full table uses", 95, fill, ".1f", "%"),
        at_most("memory for an entry", 32, size, ".1f", " bytes"),
    )


def hash16_large(quick: bool) -> str:
    text, rows = sweep(quick, "hash16_large")
    return text + goals(
        every_row("16-byte keys, large tables", rows),
        *least_gain("bulk hits, 16-byte keys, 2^20 entries", 1.4, rows, [20], BULK_HIT),
    )


def hash40(quick: bool) -> str:
    text, rows = sweep(quick, "hash40")
    return text + goals(
        every_row("40-byte keys", rows),
        *least_gain("bulk hits, 40-byte keys, 2^20 entries", 1.3, rows, [20], BULK_HIT),
    )


def floor(quick: bool) -> str:
    return versus_dpdk(quick, "floor")


SECTIONS = {section.__name__: section for section in (hash16, hash16_large, hash40, floor)}

if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
