# SPDX-License-Identifier: BSD-2-Clause
"""Measures tcshape beside the SCIONLab limiter's layout and wondershaper; prints Markdown."""

import sys
from functools import partial

import hook_cost
import plot
import scale
import traffic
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


def tcp(quick: bool) -> str:
    slow = traffic.Batch(
        [2000] if quick else [500, 2000, 10_000], 2 if quick else 30, [*WAYS, WIRE_SIZE_WAY]
    )
    fast = [traffic.Batch([100_000], 5, WAYS), traffic.Batch([1_000_000], 2, WAYS)]
    return absentees() + traffic.tcp_table(contenders(), [slow] if quick else [slow, *fast])


def delay(quick: bool) -> str:
    limits, seconds = ([2000], 2) if quick else ([2000, 20_000], 10)
    return absentees() + traffic.delay_table(contenders(), limits, seconds)


def apply(quick: bool) -> str:
    return scale.apply_table(*((1000, 1) if quick else (10_000, 3)))


def cost(quick: bool) -> str:
    return scale.cost_table(*((1000, 2) if quick else (10_000, 11)))


def tcx(quick: bool) -> str:
    return hook_cost.cost_table(2 if quick else 31)


SECTIONS = {section.__name__: section for section in (datagrams, tcp, delay, apply, cost, tcx)}

if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
