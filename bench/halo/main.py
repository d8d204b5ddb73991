# SPDX-License-Identifier: BSD-2-Clause
"""Measures lookups in software and through HALO's emulation, then runs the model."""

import json
import re
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from common import median, plot_folder, ratio, run_sections, section_parser, table
from lab import program, run

ONE_FIGURE = re.compile(r"^([\d.]+)–\1\b")

# For each of the model's sheets on the page: the heading of its rows, and its columns' formats.
SHEETS = {
    "paper": (
        "figure",
        {
            "paper": "{paper:.1f}",
            "model": "{low:.1f}–{high:.1f}",
            "outside the range by": "{off_by_percent:+.0f}%",
        },
    ),
    "readings": (
        "software searches; a query's lookups run; an engine's computing",
        {
            "single, blocking": "{single_lookup:.2f}×",
            "single, non-blocking": "{single_lookup_nonblocking:.2f}×",
            "tuples": "{tuple_search:.1f}×",
        },
    ),
    "baseline": (
        "entries, 75% full",
        {
            "`rte_hash`, cycles": "{software_cycles:.0f}",
            "`vnf_table`, bulk": "{bulk:.1f}×",
            "HALO, blocking": "{blocking_low:.1f}–{blocking_high:.1f}×",
            "HALO, non-blocking": "{nonblocking_low:.1f}–{nonblocking_high:.1f}×",
        },
    ),
    "flow_register": (
        "flows",
        {
            **{f"{bits} bits": f"{{error_percent_{bits}:.0f}}%" for bits in (16, 32, 64, 128, 256)},
            "32 bits choose software": "{software_percent:.1f}%",
        },
    ),
    "single_hash": (
        "table, flows",
        {
            "fill": "{fill_percent:.0f}%",
            "full at": "{limit_percent:.0f}%",
            "MiB": "{mib:.2f}",
            "L2 MPKL": "{l2_mpkl:.1f}",
            "LLC MPKL": "{llc_mpkl:.1f}",
            "stalled": "{stalled_percent:.0f}%",
            "cycles": "{cycles:.0f}",
        },
    ),
    "cost": (
        "hardware",
        {
            "tiles": "{area_tiles:.3f}",
            "static mW": "{static_mw:,.1f}",
            "nJ a query": "{query_nj:.2f}",
        },
    ),
    "sensitivity": (
        "`--set`",
        {
            "blocking": "{blocking:.2f}×",
            "non-blocking": "{nonblocking:.2f}×",
            "beyond the LLC": "{beyond_llc:.2f}×",
            "20 tuples": "{tuples:.1f}×",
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
        return text + f"Engines in the module:\n\n{measured([*arguments, 'kernel'])}"
    return text + "The module is not loaded, so its engines were not measured."


def run_model(quick: bool, *arguments: str) -> Any:
    command = ["model", "--json", *["--quick"] * quick, *arguments]
    return json.loads(run(program("halobench"), *command, timeout=1800).stdout)


@cache
def model(quick: bool) -> Any:
    folder = plot_folder()
    return run_model(quick, *[f"--plots={folder}/halo"] * bool(folder))["results"]


def sheet(name: str, quick: bool) -> str:
    heading, columns = SHEETS[name]
    rows = [
        [row["label"], *(form.format(**row) for form in columns.values())]
        for row in model(quick)[name]["rows"]
    ]
    # A range that no reading widens is one figure.
    return table([heading, *columns], [[ONE_FIGURE.sub(r"\1", c) for c in row] for row in rows])


def classifier(quick: bool) -> str:
    """The classifier's counted instructions on the modelled core, beside HALO on the same rules."""
    path, for_key, for_header = run(program("halo_instructions"), timeout=600).stdout.split()
    rows = []
    for first_match, searches in (1, "to a match"), (0, "every tuple"):
        document = run_model(quick, "--only=tuples", f"--set=first_match={first_match}")
        results, ipc = document["results"], document["parameters"]["ipc"]["value"]
        cycles = results["tuples"]["rows"][-1]["software_cycles"]
        readings = [row for row in results["readings"]["rows"] if row["label"].startswith(searches)]
        halo = [row["tuple_search"] for row in readings]
        ours = cycles * ipc / float(for_header)
        rows.append(
            [
                searches,
                f"{cycles:,.0f}",
                f"at most {ours:.1f}×",
                f"{min(halo):.1f}–{max(halo):.1f}×",
            ]
        )
    heading = [
        "the baseline searches",
        "its cycles",
        "`vnf_classifier`, bulk",
        "HALO, non-blocking",
    ]
    return table(heading, rows) + (
        f"\nCounted on the {path} path: the classifier runs {for_header} instructions a header, "
        f"and the table {for_key} a key."
    )


SECTIONS: dict[str, Callable[[bool], str]] = {
    "emulation": emulation,
    "classifier": classifier,
    **{name: partial(sheet, name) for name in SHEETS},
}

if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
