# SPDX-License-Identifier: BSD-2-Clause
"""Checks virtbench's method where the answer is known. Exits with 1 if a check fails."""

import argparse
import json
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import cpus, machine, progress, table
from lab import Host, Lab, program
from lab.libvirt import Libvirtd
from lab.process import Word

# A 95% interval misses one time in twenty. Of eight, more than two miss one time in 170.
MISSES_ALLOWED = 2


def virtbench(host: Host, *arguments: Word) -> Any:
    return json.loads(host.run(program("virtbench"), *arguments, "--json", timeout=3600).stdout)


def share(estimate: dict[str, float]) -> list[str]:
    return [f"{estimate['value']:.1%}", f"{estimate['low']:.1%} to {estimate['high']:.1%}"]


def host_against_itself(lab: Lab, repeats: int) -> bool:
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
    progress("")
    print(f"## The host against itself, {repeats} rounds\n")
    print(table(["probe", "ratio", "95% interval", "holds 100%"], cells))
    return held.count(False) <= MISSES_ALLOWED


def busy_loop_in_the_matrix(lab: Lab, repeats: int, keep: Path | None) -> bool:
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
    progress("")
    print(f"## A busy loop on CPU {busy}: an emulated guest's Mbit/s, {repeats} rounds\n")
    print(table(["layout", "quiet", "with the loop", "kept"], cells))
    print(f"The guest keeps {kept(busy):.0%} on CPU {busy}, and {kept(free):.0%} on CPU {free}.\n")
    return kept(busy) < 0.8 * min(kept(free), 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two rounds, and no verdict")
    parser.add_argument("--rounds", type=int, default=5, help="rounds of each measurement (5)")
    parser.add_argument("--only", choices=("host", "matrix"), help="one of the two checks")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the matrices' reports")
    options = parser.parse_args()

    print(machine() + "\n")
    rounds = 2 if options.quick else options.rounds
    checks = {}
    with Lab() as lab:
        if options.only != "matrix":
            checks["The host reads 100%"] = host_against_itself(lab, rounds)
        if options.only != "host" and len(cpus()) < 2:
            print("The matrix is skipped: it needs two CPUs.")
        elif options.only != "host":
            shows = busy_loop_in_the_matrix(lab, rounds, options.keep)
            checks["The busy loop shows"] = shows
    if options.quick:
        return 0
    print(table(["check", "holds"], [[name, "yes" if ok else "NO"] for name, ok in checks.items()]))
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
