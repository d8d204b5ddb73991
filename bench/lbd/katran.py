# SPDX-License-Identifier: BSD-2-Clause
"""lbd's XDP program beside Katran's, both wrapping packets in IPIP."""

import os
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import ebpf
from bed import Options
from forwarders import MILLION, Forwarder, Katran, Lbd, Stateless
from rows import Row, chosen_rows, measure_rows
from wire import CLIENTS, Family, Wire

from common import at_least, goals, median, ratio, table
from lab import Lab, LabError

VARIABLE = "VNFKIT_KATRAN"
CLIENT_COUNTS = (1, 65536, MILLION)
LBD, KATRAN = "lbd", "Katran"
LEAST_GAIN = 1.5


@dataclass(frozen=True)
class Cost:
    """Nanoseconds for a packet: of the CPU, ends included, and in the balancer's program."""

    whole: float
    program: float


def start(options: Options, lab: Lab, family: Family) -> dict[str, Forwarder]:
    started: dict[str, Forwarder] = {LBD: Lbd(lab, family, "xdp", tunnel=True)}
    if options.other_lbd:
        started["the other lbd"] = Lbd(lab, family, "xdp", tunnel=True, path=options.other_lbd)
    if path := os.environ.get(VARIABLE):
        if not Path(path).is_file():
            raise LabError(f"{VARIABLE} must name Katran's balancer.bpf.o, but {path} is no file")
        started[KATRAN] = Katran(lab, family, Path(path))
    return started | {"stateless": Stateless(lab, family, tunnel=True)}


@cache
def program_of(wire: Wire) -> ebpf.Program:
    return ebpf.Program.on(wire.balancer, CLIENTS)


def turn(row: Row, wire: Wire) -> Cost:
    """The counters take time, so the whole cost is measured without them."""
    program = program_of(wire)
    row.warm_up(wire)
    whole = row.send(wire)
    before = program.counters()
    with ebpf.counting():
        row.send(wire)
    nanoseconds, runs = (now - then for now, then in zip(program.counters(), before, strict=True))
    return Cost(whole, nanoseconds / runs)


def show(heading: str, costs: dict[Row, dict[str, list[float]]]) -> None:
    names = list(next(iter(costs.values())))
    peers = [name for name in names if name not in (LBD, "stateless")]
    rows = [
        [
            row.title,
            *(f"{median(each[name]).value:,.0f}" for name in names),
            *(ratio(each[peer], each[LBD]).text(".2f", "×") for peer in peers),
        ]
        for row, each in costs.items()
    ]
    print(table([heading, *names, *(f"lbd's speed over {peer}'s" for peer in peers)], rows))


def measure(_: Lab, options: Options) -> None:
    rows = partial(chosen_rows, options, usual=CLIENT_COUNTS, replies=False)
    results = dict(measure_rows(options, partial(start, options), rows, turn, rounds=15))
    whole, program = (
        {
            row: {n: [getattr(c, part) for c in each[n]] for n in each}
            for row, each in results.items()
        }
        for part in ("whole", "program")
    )
    show("ns a packet, in all", whole)
    show("ns in the XDP program", program)
    if not os.environ.get(VARIABLE):
        print(f"Katran was left out: {VARIABLE} does not name its object.")
    elif judged := [
        at_least(f"program over Katran's: {row.title}", LEAST_GAIN, ratio(each[KATRAN], each[LBD]))
        for row, each in program.items()
        if options.usual and row.clients in CLIENT_COUNTS[1:]
    ]:
        print(goals(*judged))
