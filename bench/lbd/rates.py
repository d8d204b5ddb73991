# SPDX-License-Identifier: BSD-2-Clause
"""Requests a second through each contender, with client, balancer and servers on one CPU."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bed import CPU, Bed, Lane, Options
from contenders import CONTENDERS, Lbd
from drivers import WORKLOADS, Driver, Turn
from profiler import profile

from common import (
    Estimate,
    Goal,
    at_least,
    at_most,
    goals,
    interleave,
    median,
    pinned,
    ratio,
    spread,
    table,
)
from lab import Lab

WRK = ("wrk-keep", "wrk-new")
AB = ("ab-keep", "ab-new")
KINDS = ("keep-alive", "new connections")
TURN_S = 0.2
# The least gain over each peer, with keep-alive and with new connections.
GAINS = {"haproxy": (1.7, 1.6), "nftables": (1.15, 1.15), "routing": (1.0, 0.97)}


@dataclass(frozen=True)
class Race:
    """Every turn, by workload and then by contender's title."""

    turns: dict[str, dict[str, list[Turn]]]

    def rates(self, workload: str, contender: str) -> list[float]:
        return [turn.rate for turn in self.turns[workload][contender]]

    def gain(self, workload: str, contender: str, peer: str) -> Estimate:
        return ratio(self.rates(workload, contender), self.rates(workload, peer))

    def added_us(self, workload: str, contender: str, base: str) -> list[float]:
        """The one CPU is never idle, so a request costs it the inverse of the rate."""
        pairs = zip(self.rates(workload, contender), self.rates(workload, base), strict=True)
        return [1e6 / own - 1e6 / other for own, other in pairs]

    def show(self, heading: str, rows: Mapping[str, Sequence[str]]) -> None:
        if rows:
            print(table([heading, *self.turns], [[name, *row] for name, row in rows.items()]))

    def show_rates(self) -> None:
        names = next(iter(self.turns.values()))
        rows = {n: [spread(self.rates(w, n)).text() for w in self.turns] for n in names}
        failures = [sum(t.failures for n in names for t in self.turns[w][n]) for w in self.turns]
        self.show("requests a second (quartiles)", rows | {"failed": list(map(str, failures))})

    def show_ratios(self, pairs: Sequence[tuple[str, str]]) -> None:
        rows = {
            f"{a} over {b}": [self.gain(w, a, b).text(".3f", "×") for w in self.turns]
            for a, b in pairs
        }
        self.show("ratio (95% interval)", rows)


def race(
    lanes: Mapping[str, Lane],
    options: Options,
    workloads: Sequence[str],
    rounds: int,
    seconds: float = TURN_S,
) -> Race:
    turns = {}
    for workload in (WORKLOADS[name] for name in options.workloads or workloads):
        drivers = {title: Driver(lane, workload, seconds) for title, lane in lanes.items()}
        if options.profile:
            counted = {title: driver.requests for title, driver in drivers.items()}
            profile(workload.title, next(iter(lanes.values())).balancer, counted)
        turns[workload.title] = interleave(drivers, options.rounds(rounds))
        for title, driver in drivers.items():
            if driver.idle_seconds > max(0.2, 0.1 * seconds * options.rounds(rounds)):
                print(f"The CPU idled {driver.idle_seconds:.1f} s for {title}: {workload.title}.\n")
    return Race(turns)


def compare(
    lab: Lab,
    options: Options,
    names: Sequence[str],
    workloads: Sequence[str],
    rounds: int,
    seconds: float = TURN_S,
    prepare: Callable[[Lane], None] | None = None,
) -> tuple[Race, dict[str, Lbd | None]]:
    """Races the named contenders, and shows the first one's ratio to each of the others."""
    names = options.only or names
    with pinned(CPU):
        bed = Bed(lab)
        bed.serve()
        lanes = {CONTENDERS[name].title: bed.lane(prepare) for name in names}
        running = {name: CONTENDERS[name].set_up(lanes[CONTENDERS[name].title]) for name in names}
    result = race(lanes, options, workloads, rounds, seconds)

    first, *others = lanes
    result.show_rates()
    result.show_ratios([(first, other) for other in others])
    return result, running


def requests(lab: Lab, options: Options) -> None:
    result, _ = compare(lab, options, ["lbd", *GAINS], [*WRK, *AB], rounds=13)
    if not options.usual:
        return
    judged: list[Goal] = []
    for name, targets in GAINS.items():
        peer = CONTENDERS[name].title
        for kind, least, *tools in zip(KINDS, targets, WRK, AB, strict=True):
            gains = [result.gain(WORKLOADS[tool].title, "lbd", peer) for tool in tools]
            worse = min(gains, key=lambda gain: gain.value)
            judged.append(at_least(f"requests over {peer}: {kind}", least, worse, ".3f"))

    def added_us(workload: str, name: str) -> float:
        titles = CONTENDERS[name].title, CONTENDERS["routing"].title
        return median(result.added_us(workload, *titles)).value

    share = max(100 * added_us(w, "lbd") / added_us(w, "haproxy") for w in result.turns)
    print(goals(*judged, at_most("CPU added to a request, of HAProxy's", 10, share, ".1f", "%")))


def bodies(lab: Lab, options: Options) -> None:
    names = ["lbd", "splicing", "haproxy", "nftables", "routing"]
    compare(lab, options, names, ["wrk-large"], rounds=11, seconds=0.4)


def guest(lab: Lab, options: Options) -> None:
    print("Emulated: QEMU runs this table, so it says nothing of true speed.\n")
    compare(lab, options, ["lbd", "flowtable", "ipvs"], WRK, rounds=6, seconds=1)
