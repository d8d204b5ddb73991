# SPDX-License-Identifier: BSD-2-Clause
"""Measures tcshape beside the SCIONLab limiter's layout and wondershaper; prints Markdown."""

import argparse
from pathlib import Path

import plot
import scale
import traffic
from shapers import contenders

from common import machine, progress

PARTS = ("datagrams", "tcp", "delay", "apply", "cost")


def section(title: str, body: str) -> None:
    progress("")
    print(f"### {title}\n\n{body}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/tcshape/run", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer and shorter runs")
    parser.add_argument("--only", action="append", choices=PARTS, help="may be repeated")
    parser.add_argument("--alone", action="store_true", help="send traffic through tcshape only")
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw the goodput")
    options = parser.parse_args()
    quick, parts = options.quick, options.only or PARTS
    shapers = {n: s for n, s in contenders().items() if n == "tcshape" or not options.alone}

    print(machine() + "\n")
    if "wondershaper" not in contenders():
        print(
            "wondershaper is left out: version 1.4 is neither on PATH nor at "
            "$VNFKIT_TEST_DATA/wondershaper/wondershaper.\n"
        )
    if "datagrams" in parts:
        sizes = [1000, 10_000] if quick else [1000, 1400, 2000, 3000, 5000, 7000, 10_000]
        goodput = traffic.measure_goodput(shapers, sizes, 3 if quick else 20)
        section(
            "Goodput of 2 Mbit/s of UDP into 500 kbit/s",
            traffic.goodput_table(goodput, list(shapers), sizes),
        )
        if options.plot:
            options.plot.write_text(plot.draw(goodput, list(shapers), sizes))
    if "tcp" in parts:
        batches = (
            [([20_000], 2)]
            if quick
            else [([500, 2000, 10_000], 30), ([100_000], 5), ([1_000_000], 2)]
        )
        section("TCP's wire rate, as a share of the limit", traffic.tcp_table(shapers, batches))
    if "delay" in parts:
        limits, seconds = ([2000], 2) if quick else ([2000, 20_000], 10)
        section(
            "Delay in a saturated class, in ms (median / highest)",
            traffic.delay_table(shapers, limits, seconds),
        )
    if "apply" in parts:
        section("Time to apply", scale.apply_table(1000 if quick else 10_000))
    if "cost" in parts:
        section("Cost of a packet", scale.cost_table(*((1000, 2) if quick else (10_000, 11))))


if __name__ == "__main__":
    main()
