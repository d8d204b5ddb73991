# SPDX-License-Identifier: BSD-2-Clause
"""Measures lookups in software and through HALO's emulation, then runs the model."""

import argparse
import time
from pathlib import Path

from common import machine, median, ratio, table
from lab import program, run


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a short run, with rough figures")
    parser.add_argument("--plots", metavar="FOLDER", help="write the model's plots there")
    options = parser.parse_args()
    quick = ["quick"] if options.quick else []

    print(machine(), "\n\nEngines on a thread of the process:\n")
    print(measured(quick))
    if Path("/dev/vnf_halo").exists():
        print("Engines in the module:\n")
        print(measured([*quick, "kernel"]))
    else:
        print("The module is not loaded, so its engines were not measured.\n")

    path, instructions = run(program("halo_instructions")).stdout.split()
    print(f"A bulk lookup runs {instructions} instructions a key on the {path} path.\n")

    arguments = ["--quick"] * options.quick + ["--plots", options.plots] * bool(options.plots)
    start = time.monotonic()
    modelled = run(program("halobench"), "model", *arguments).stdout
    print(f"The model took {time.monotonic() - start:.0f} s:\n\n```\n{modelled}```")


if __name__ == "__main__":
    main()
