# SPDX-License-Identifier: BSD-2-Clause
"""Checks virtbench's method where the answer is known. Exits with 1 if a check fails."""

import json
import math
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import (
    Goal,
    Skipped,
    at_most,
    cpus,
    goals,
    progress,
    run_sections,
    section_parser,
    table,
)
from lab import Host, Lab, program
from lab.libvirt import Libvirtd
from lab.process import Word

# A 95% interval misses one time in twenty. Of eight, more than two miss one time in 170.
MISSES_ALLOWED = 2


def virtbench(host: Host, *arguments: Word) -> Any:
    return json.loads(host.run(program("virtbench"), *arguments, "--json", timeout=3600).stdout)


def share(estimate: dict[str, float]) -> list[str]:
    return [f"{estimate['value']:.1%}", f"{estimate['low']:.1%} to {estimate['high']:.1%}"]


def host_against_itself(lab: Lab, repeats: int) -> tuple[str, Goal]:
    progress("the host against itself")
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as disk:
        disk.write(b"\xa5" * (256 << 20))
        disk.flush()
        host = lab.host("alone")
        host.run("sync", disk.name)
        options: list[Word] = ["--seconds=1", "--repeats", repeats, "--host-disk", disk.name]
        rows = virtbench(host, "run", "--host-only", *options)["results"]
    held = [row["ratio"]["low"] <= 1 <= row["ratio"]["high"] for row in rows]
    cells = [
        [row["id"], *share(row["ratio"]), "yes" if ok else "no"]
        for row, ok in zip(rows, held, strict=True)
    ]
    text = table([f"probe, {repeats} rounds", "ratio", "95% interval", "holds 100%"], cells)
    return text, at_most("intervals that miss 100%", MISSES_ALLOWED, held.count(False), "d", "")


def busy_loop_in_the_matrix(lab: Lab, repeats: int, keep: Path | None) -> tuple[str, Goal]:
    if len(cpus()) < 2:
        raise Skipped("it needs two CPUs")
    free, busy = cpus()[-2:]
    folder = keep or lab.folder
    with Libvirtd(lab.host("hypervisor")) as libvirtd:
        host = libvirtd.host
        libvirtd.linux("guest")

        def matrix(name: str) -> dict[str, Any]:
            progress(f"the {name} matrix")
            options: list[Word] = ["--seconds=1", "--repeats", repeats, f"--cpus={free},{busy}"]
            files: list[Word] = ["-o", folder / f"{name}.json", "--html", folder / f"{name}.html"]
            rows = virtbench(host, "matrix", "guest", *options, *files)["results"]
            return {row["id"]: row["guest"]["value"] for row in rows}

        before = matrix("quiet")
        loop = host.spawn("taskset", "-c", busy, "sh", "-c", "while :; do :; done")
        after = matrix("busy")
        loop.kill()

    def kept(cpu: int) -> float:
        """What the guest keeps of its rate on that CPU, over both places of the host."""
        names = [f"host{other}-guest{cpu}" for other in (free, busy)]
        return math.sqrt(math.prod(after[name] / before[name] for name in names))

    cells = [
        [name, f"{rate / 1e6:.0f}", f"{after[name] / 1e6:.0f}", f"{after[name] / rate:.0%}"]
        for name, rate in before.items()
    ]
    text = table([f"layout, {repeats} rounds", "quiet", "with the loop", "kept"], cells)
    text += f"\nThe guest keeps {kept(busy):.0%} on CPU {busy}, the loop's, "
    text += f"and {kept(free):.0%} on CPU {free}.\n"
    what = "rate kept on the loop's CPU, over that on the other"
    return text, at_most(what, 0.8, kept(busy) / min(kept(free), 1))


def main() -> int:
    parser = section_parser(__doc__, ("host", "matrix"))
    parser.add_argument("--rounds", type=int, help="rounds of each measurement (5 and 2)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the matrices' reports")
    options = parser.parse_args()
    rounds = options.rounds or (2 if options.quick else 5)
    # Only the matrix's rates are judged, and not their intervals.
    matrix_rounds = options.rounds or 2
    judged = []

    def check(measure: Callable[[Lab], tuple[str, Goal]]) -> str:
        with Lab() as lab:
            text, goal = measure(lab)
        judged.append(goal)
        return f"{text}\n{goals(goal)}"

    sections = {
        "host": lambda: check(lambda lab: host_against_itself(lab, rounds)),
        "matrix": lambda: check(
            lambda lab: busy_loop_in_the_matrix(lab, matrix_rounds, options.keep)
        ),
    }
    status = run_sections(sections, options)
    return status if options.quick or all(goal.met for goal in judged) else 1


if __name__ == "__main__":
    sys.exit(main())
