# SPDX-License-Identifier: BSD-2-Clause
"""Packets a second on two CPUs over those on one. Each CPU has its own queues and flows."""

from collections.abc import Mapping
from functools import partial

from bed import Options
from forwarders import MILLION, Forwarder, Lbd, Stateless
from packets import TC, XDP
from rows import Row, chosen_rows, measure_rows
from wire import Family, Wire

from common import at_least, cpus, goals, median, table
from lab import Lab

PAIR = cpus()[-2:]
LEAST_GAIN = 1.9


def start(lab: Lab, family: Family) -> Mapping[str, Forwarder]:
    started = {
        "stateless": Stateless(lab, family),
        XDP: Lbd(lab, family, "xdp"),
        TC: Lbd(lab, family, "tc"),
    }
    for forwarder in started.values():
        forwarder.wire.add_queues(PAIR)
    return started


def turn(row: Row, wire: Wire) -> float:
    """One CPU's time is the mean of a run on each, before and after the run on both."""
    row.warm_up(wire)
    first, both, second = (
        row.send(wire, each, turns=1 if row.clients is None else 3)
        for each in (PAIR[:1], PAIR, PAIR[1:])
    )
    return (first + second) / 2 / both


def measure(_: Lab, options: Options) -> None:
    rows = partial(chosen_rows, options, usual=[MILLION], replies=True)
    results = measure_rows(options, start, rows, turn, rounds=9, families="4")
    gains = {row: {name: median(each[name]) for name in each} for row, each in results}
    lines = [
        [row.title, *(g.text(".2f", "×") for g in each.values())] for row, each in gains.items()
    ]
    print(table(["two CPUs over one (95% interval)", *next(iter(gains.values()))], lines))
    if not options.usual:
        return
    judged = []
    for what, new in (("packets", False), ("new flows", True)):
        own = [
            each[n]
            for row, each in gains.items()
            if (row.clients is None) == new
            for n in (XDP, TC)
        ]
        worst = min(own, key=lambda gain: gain.value)
        judged.append(at_least(f"two CPUs over one, the worst case: {what}", LEAST_GAIN, worst))
    print(goals(*judged))
