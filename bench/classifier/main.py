# SPDX-License-Identifier: BSD-2-Clause
"""libvnf's classifier beside DBTable, rte_acl and rte_hash.

All but `tuples` need VNFKIT_TEST_DATA. VNFKIT_DBTABLE may name a shared library of DBTable.
"""

import os
import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from common import Goal, Skipped, at_least, at_most, goals, run_sections, section_parser, table
from lab import program, public_data, run

Figures = dict[str, float]
Results = dict[str, Figures]

# The planner's constants were chosen on sets of these families, and on no others.
TUNED_ON = {"acl1", "acl3", "fw", "fw1", "fw4", "ipc", "ipc1"}
NO_PEER = "\nVNFKIT_DBTABLE names no library, so DBTable was left out.\n"


def measure(quick: bool, test: str, *rules: str | Path) -> Figures:
    """Runs in a folder of its own, because DBTable writes a file."""
    peer = os.environ.get("VNFKIT_DBTABLE")
    command = [program("classifier_peers"), *["--quick"] * quick, test, *rules]
    with tempfile.TemporaryDirectory() as folder:
        setting = f"VNFKIT_DBTABLE={Path(peer).resolve() if peer else ''}"
        text = run("env", "-C", folder, setting, *command, timeout=1800).stdout
    return {name: float(value) for name, value in re.findall(r"(?m)^figure (\w+) (\S+)$", text)}


def is_tuned(name: str) -> bool:
    return name.split("_")[0] in TUNED_ON


def measure_sets(quick: bool, test: str, most_rules: int = sys.maxsize) -> Results:
    """By name: first the sets that were held out, and the small ones first."""
    folder = public_data("classbench")
    paths = folder.resolve().glob("*.rules") if folder else []
    sizes = {path: path.read_bytes().count(b"\n") for path in paths}
    chosen = [path for path, size in sizes.items() if size <= (2000 if quick else most_rules)]
    if not chosen:
        raise Skipped("VNFKIT_TEST_DATA names no folder with classbench/*.rules in it")
    chosen.sort(key=lambda path: (is_tuned(path.stem), path.stem.split("_")[0], sizes[path]))
    return {path.stem: measure(quick, test, path) for path in chosen}


def set_table(results: Results, columns: dict[str, Callable[[Figures], str]]) -> str:
    rows = [
        [name + " †" * is_tuned(name), *(cell(figures) for cell in columns.values())]
        for name, figures in results.items()
    ]
    return table(["set", *columns], rows)


def time_of(name: str, unit_ns: float = 1, form: str = ",.1f") -> Callable[[Figures], str]:
    return lambda figures: format(figures[name] / unit_ns, form)


def gain_of(ours: str, theirs: str) -> Callable[[Figures], str]:
    return lambda figures: f"{figures[theirs] / figures[ours]:.2f}×"


def judge(
    results: Results, what: str, ours: str, theirs: str, least: float
) -> tuple[str, list[Goal]]:
    """A sentence on each group of sets, and a goal for its worst."""
    text, judged = "", []
    for group, tuned in (("held-out", False), ("tuning", True)):
        gains = [f[theirs] / f[ours] for name, f in results.items() if is_tuned(name) == tuned]
        if gains:
            text += f"- {what.capitalize()}, {group} sets: {min(gains):.2f}× to {max(gains):.2f}×, "
            text += f"geometric mean {statistics.geometric_mean(gains):.2f}×; "
            text += f"{sum(gain >= least for gain in gains)} of {len(gains)} reach {least:g}×.\n"
            judged.append(at_least(f"{what}, worst {group} set", least, min(gains)))
    return text, judged


def has_dbtable(results: Results) -> bool:
    return all("dbtable" in figures for figures in results.values())


def beside_dbtable(
    results: Results, what: str, columns: dict[str, Callable[[Figures], str]]
) -> str:
    columns = {**columns, "single": time_of("single"), "bulk": time_of("bulk")}
    if not has_dbtable(results):
        return set_table(results, columns) + NO_PEER
    columns["DBTable"] = time_of("dbtable")
    columns["single gain"] = gain_of("single", "dbtable")
    columns["bulk gain"] = gain_of("bulk", "dbtable")
    single, single_goals = judge(results, f"single {what}", "single", "dbtable", 1.2)
    bulk, bulk_goals = judge(results, f"bulk {what}", "bulk", "dbtable", 2)
    return f"{set_table(results, columns)}\n{single}{bulk}\n{goals(*single_goals, *bulk_goals)}"


def lookups(quick: bool) -> str:
    columns: dict[str, Callable[[Figures], str]] = {
        "rules": lambda figures: f"{figures['rules']:,.0f}",
        "trees": lambda figures: f"{figures['trees']:.0f}",
        "bytes a rule": lambda figures: f"{figures['bytes'] / figures['rules']:.0f}",
    }
    return beside_dbtable(measure_sets(quick, "lookups"), "lookups", columns)


def strays(quick: bool) -> str:
    return beside_dbtable(measure_sets(quick, "strays"), "strays", {})


def updates(quick: bool) -> str:
    results = measure_sets(quick, "updates")
    columns = {"put back": time_of("back", form=",.0f")}
    if has_dbtable(results):
        columns["DBTable"] = time_of("dbtable", form=",.0f")
    columns["replace"] = time_of("replace", form=",.0f")
    columns["load"] = time_of("load", form=",.0f")
    columns["longest pause, ms"] = time_of("pause", 1e6)
    judged = [
        at_most(f"{what}, worst set", 500, max(f[name] for f in results.values()), ",.0f", " ns")
        for what, name in (("a rule put back", "back"), ("a rule replaced", "replace"))
    ]
    return (
        f"{set_table(results, columns)}{'' if has_dbtable(results) else NO_PEER}\n{goals(*judged)}"
    )


def acl(quick: bool) -> str:
    results = measure_sets(quick, "acl", most_rules=20_000)
    columns = {
        "bulk": time_of("bulk"),
        "`rte_acl`": time_of("acl"),
        "gain": gain_of("bulk", "acl"),
        "its build, ms": time_of("build", 1e6, ",.0f"),
    }
    text, judged = judge(results, "over `rte_acl`", "bulk", "acl", 1)
    return f"{set_table(results, columns)}\n{text}\n{goals(*judged)}"


def tuples(quick: bool) -> str:
    rows, judged = [], []
    for kind in ("random", "clustered"):
        # The draw of the tuples matters, so the largest count is shown for several.
        draws = [(5, 1), (10, 1), (15, 1), (20, 1), (20, 2), (20, 3)]
        results = {draw: measure(quick, "tuples", kind, *map(str, draw)) for draw in draws}
        for draw, figures in results.items():
            row = [kind, *map(str, draw)]
            for way in ("single", "bulk"):
                row.append(f"{figures[way]:.1f} / {figures[f'hash_{way}']:.1f}")
                row.append(gain_of(way, f"hash_{way}")(figures))
            rows.append(row)
        for way in ("single", "bulk"):
            least = min(f[f"hash_{way}"] / f[way] for draw, f in results.items() if draw[0] == 20)
            judged.append(at_least(f"least gain: 20 {kind} tuples, {way}", 12, least))
    header = ["rules", "tuples", "seed", "single", "gain", "bulk", "gain"]
    return f"{table(header, rows)}\n{goals(*judged)}"


SECTIONS = {section.__name__: section for section in (lookups, strays, updates, acl, tuples)}

if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
