# SPDX-License-Identifier: BSD-2-Clause
"""Measures tcshape beside CAKE, HTB, the SCIONLab limiter and wondershaper; prints Markdown."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import fairness
import hook_cost
import plot
import scale
import traffic
from gateway import Plan
from shapers import WAYS, WIRE_SIZE_WAY, contenders

from common import plot_folder, run_sections, section_parser

NO_WONDERSHAPER = (
    "wondershaper is left out: version 1.4 is neither on PATH nor at "
    "`$VNFKIT_TEST_DATA/wondershaper/wondershaper`.\n\n"
)


def absentees() -> str:
    return "" if "wondershaper" in contenders() else NO_WONDERSHAPER


def datagrams(quick: bool) -> str:
    sizes = [1000, 10_000] if quick else [1000, 1400, 2000, 3000, 5000, 7000, 10_000]
    names = list(contenders())
    goodput = traffic.measure_goodput(contenders(), sizes, 3 if quick else 20)
    text = absentees() + traffic.goodput_table(goodput, names, sizes)
    if folder := plot_folder():
        (folder / "tcshape-goodput.svg").write_text(plot.draw(goodput, names, sizes))
    return text


def sweep(quick: bool) -> str:
    offers = [2000] if quick else [250, 450, 500, 550, 750, 1000, 2000, 5000]
    return traffic.sweep_table(offers, [1000, 3000, 10_000], 3 if quick else 20)


def tcp(quick: bool) -> str:
    slow = traffic.Batch(
        [2000] if quick else [500, 2000, 10_000], 2 if quick else 30, [*WAYS, WIRE_SIZE_WAY]
    )
    fast = [traffic.Batch([100_000], 5, WAYS), traffic.Batch([1_000_000], 2, WAYS)]
    return absentees() + traffic.tcp_table(contenders(), [slow] if quick else [slow, *fast])


def path(quick: bool) -> str:
    limits = [2000] if quick else [500, 2000, 10_000, 100_000, 1_000_000]
    return fairness.alone_table(limits, 2 if quick else 12)


def calls(quick: bool) -> str:
    return fairness.calls_table(Plan(down=10_000, up=2000), 2 if quick else 10)


def parent(quick: bool) -> str:
    return fairness.parent_table(Plan(10_000, 10_000, parent=18_000), 2 if quick else 10)


def beside_cake(quick: bool) -> str:
    """At rates that an emulated machine can carry."""
    seconds = 2 if quick else 6
    tables = (
        fairness.calls_table(Plan(down=4000, up=2000), seconds),
        fairness.parent_table(Plan(3000, 3000, parent=6000), seconds),
    )
    return "\n".join(tables)


def guest(quick: bool) -> str:
    """Debian's kernel has CAKE and fq_codel."""
    inside = ["bench/tcshape/run", "--inside", *["--quick"] * quick]
    command = ["scripts/guest", "--nodes", "1", "--", *inside]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, stdout=subprocess.PIPE, text=True, check=True).stdout


def delay(quick: bool) -> str:
    limits, seconds = ([2000], 2) if quick else ([2000, 20_000], 10)
    return absentees() + traffic.delay_table(contenders(), limits, seconds)


def apply(quick: bool) -> str:
    return scale.apply_table(*(([1000], 1) if quick else ([10_000, 50_000], 5)))


def cost(quick: bool) -> str:
    return scale.cost_table(*((1000, 2) if quick else (10_000, 11)))


def tcx(quick: bool) -> str:
    return hook_cost.cost_table(2 if quick else 31)


SECTIONS = {
    section.__name__: section
    for section in (calls, parent, guest, path, datagrams, sweep, tcp, delay, apply, cost, tcx)
}

if __name__ == "__main__":
    parser = section_parser(__doc__, SECTIONS)
    parser.add_argument("--inside", action="store_true", help="run as the section guest does")
    options = parser.parse_args()
    if options.inside:
        print(beside_cake(options.quick))
        sys.exit()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
