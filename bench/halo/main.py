# SPDX-License-Identifier: BSD-2-Clause
"""Measures lookups in software and through HALO's emulation, then runs the model."""

import json
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from common import median, plot_folder, ratio, run_sections, section_parser, table
from lab import program, run

# For each of the model's sheets on the page: the heading of its rows, and its columns.
SHEETS = {
    "paper": (
        "figure",
        {
            "paper": ("paper", "{:.1f}"),
            "model": ("model", "{:.2f}"),
            "off_by_percent": ("off by", "{:+.0f}%"),
        },
    ),
    "bulk": (
        "entries, 75% full",
        {
            "bulk_cycles": ("bulk, cycles a key", "{:.0f}"),
            "blocking": ("blocking", "{:.2f}×"),
            "nonblocking": ("non-blocking", "{:.2f}×"),
            "overlapped": ("non-blocking, overlapped", "{:.2f}×"),
        },
    ),
    "cost": (
        "hardware",
        {
            "area_tiles": ("tiles", "{:.3f}"),
            "static_mw": ("static mW", "{:,.1f}"),
            "query_nj": ("nJ a query", "{:.2f}"),
        },
    ),
    "sensitivity": (
        "`--set`",
        {
            "blocking": ("blocking", "{:.2f}×"),
            "nonblocking": ("non-blocking", "{:.2f}×"),
            "beyond_llc": ("beyond the LLC", "{:.2f}×"),
            "tuples": ("20 tuples", "{:.1f}×"),
        },
    ),
}


def measured(arguments: list[str]) -> str:
    """Each workload's first way is its baseline."""
    baselines: dict[str, list[float]] = {}
    rows = []
    for line in run(program("halo_emulation"), *arguments).stdout.splitlines():
        workload, way, *fields = line.split("\t")
        samples = [float(field) for field in fields]
        slower = ratio(samples, baselines.setdefault(workload, samples)).value
        rows.append([workload, *way.split(": "), median(samples).text(",.1f"), f"{slower:.1f}×"])
    return table(["workload", "measured in", "lookup", "ns", "time over software's"], rows)


def emulation(quick: bool) -> str:
    arguments = ["quick"] * quick
    text = f"Engines on a thread of the process:\n\n{measured(arguments)}\n"
    if Path("/dev/vnf_halo").exists():
        text += f"Engines in the module:\n\n{measured([*arguments, 'kernel'])}\n"
    else:
        text += "The module is not loaded, so its engines were not measured.\n\n"
    path, instructions = run(program("halo_instructions")).stdout.split()
    return text + f"A bulk lookup runs {instructions} instructions a key on the {path} path."


@cache
def model(quick: bool) -> Any:
    folder = plot_folder()
    arguments = ["--quick"] * quick + [f"--plots={folder}/halo"] * bool(folder)
    result = run(program("halobench"), "model", "--json", *arguments, timeout=1800)
    return json.loads(result.stdout)["results"]


def sheet(name: str, quick: bool) -> str:
    heading, columns = SHEETS[name]
    rows = [
        [row["label"], *(form.format(row[key]) for key, (_, form) in columns.items())]
        for row in model(quick)[name]["rows"]
    ]
    return table([heading, *(title for title, _ in columns.values())], rows)


SECTIONS: dict[str, Callable[[bool], str]] = {
    "emulation": emulation,
    **{name: partial(sheet, name) for name in SHEETS},
}

if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
