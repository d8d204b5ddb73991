# SPDX-License-Identifier: BSD-2-Clause
"""The CPU time of a small packet under NAT, from its sender to its sink."""

from functools import partial

import sizing
from bed import Options
from forwarders import MILLION, Forwarder, Lbd, Nftables, Stateless
from rows import Row, chosen_rows, measure_rows
from wire import Family, Wire

from common import Estimate, at_least, goals, median, ratio, table
from lab import Lab

CLIENT_COUNTS = (65536, MILLION)
XDP, TC, PEER = "lbd, XDP", "lbd, tc", "nftables DNAT"
# The least gain over the peer with known flows.
GAINS = {TC: 1.5, XDP: 3}


def start(options: Options, lab: Lab, family: Family) -> dict[str, Forwarder]:
    started: dict[str, Forwarder] = {"stateless": Stateless(lab, family)}
    for title, hook in ((XDP, "xdp"), (TC, "tc")):
        started[title] = Lbd(lab, family, hook)
        if options.other_lbd:
            started[f"the other {title}"] = Lbd(lab, family, hook, path=options.other_lbd)
    return started | {PEER: Nftables(lab, family)}


def turn(row: Row, wire: Wire) -> float:
    row.warm_up(wire)
    return row.send(wire)


def dearest(costs: dict[Row, dict[str, list[float]]], name: str) -> sizing.Kinds:
    """The highest cost of each kind of packet, over the IP versions and the numbers of clients."""

    def of(new: bool, reply: bool) -> float:
        rows = [row for row in costs if (row.clients is None, row.reply) == (new, reply)]
        return max(median(costs[row][name]).value for row in rows)

    return sizing.Kinds(of(False, False), of(False, True), of(True, False))


def measure(_: Lab, options: Options) -> None:
    rows = partial(chosen_rows, options, usual=CLIENT_COUNTS, replies=True)
    costs = dict(measure_rows(options, partial(start, options), rows, turn, rounds=6))
    names = list(next(iter(costs.values())))
    gains: dict[str, dict[Row, Estimate]] = {
        name: {row: ratio(each[PEER], each[name]) for row, each in costs.items() if PEER in each}
        for name in (XDP, TC)
    }
    lines = [
        [
            row.title,
            *(f"{median(each[name]).value:,.0f}" if name in each else "" for name in names),
            *(gain[row].text(".2f", "×") if row in gain else "" for gain in gains.values()),
        ]
        for row, each in costs.items()
    ]
    print(table(["ns a packet, in all", *names, "XDP over DNAT", "tc over DNAT"], lines))
    if options.usual:
        known = {name: [g for row, g in gains[name].items() if row.clients] for name in GAINS}
        worst = {name: min(each, key=lambda gain: gain.value) for name, each in known.items()}
        what = "known flows over nftables DNAT, the worst row"
        print(goals(*(at_least(f"{what}: {n}", least, worst[n]) for n, least in GAINS.items())))
        sizing.redraw({"tc": dearest(costs, TC), "XDP": dearest(costs, XDP)})
