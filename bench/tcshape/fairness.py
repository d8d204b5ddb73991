# SPDX-License-Identifier: BSD-2-Clause
"""Calls beside transfers, subscribers on a full parent, and TCP alone, over a path of 20 ms."""

import statistics
import time
from collections.abc import Sequence
from typing import NamedTuple

from gateway import Call, Network, Plan, contenders, home, talk, tcshape

from common import at_least, at_most, goals, progress, table
from lab import Lab

WAYS, CONTROLS = ("down", "up"), ("cubic", "bbr")
SETTLE_S = 4
# Bytes and packets a second. Each call is within a fifth of the slower direction.
CALLS = ((172, 50), (1100, 30))


class Outcome(NamedTuple):
    loss_percent: float
    delay_ms: float
    used_percent: float
    spread_percent: float


def worst_of(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome._make(max(figures) for figures in zip(*outcomes, strict=True))


def spread_percent(rates: Sequence[float]) -> float:
    """How far the furthest is from an equal share."""
    return 100 * max(abs(rate / statistics.mean(rates) - 1) for rate in rates)


def measure_call(name: str, plan: Plan, way: str, control: str, seconds: float) -> list[Outcome]:
    """An outcome for each of CALLS, which run side by side in networks of their own."""
    progress(f"calls through {name}, {way}, beside {control}")
    with Lab() as lab:
        networks = [Network(lab) for _ in CALLS]
        for network in networks:
            contenders()[name](network, plan)
            network.transfer(0, way, 4, control)
        time.sleep(SETTLE_S)
        calls = [Call(n, 0, way, *kind) for n, kind in zip(networks, CALLS, strict=True)]
        meters = [network.meter(way) for network in networks]
        talk(calls, seconds)
        outcomes = []
        for call, meter in zip(calls, meters, strict=True):
            rates = meter()[home(0)]
            kbit = sum(rates) + len(call.delays_ms) * (call.size + 42) / 125 / (seconds + 0.5)
            used = 100 * kbit / getattr(plan, way)
            outcomes.append(
                Outcome(call.loss_percent(), call.delay_ms(), used, spread_percent(rates))
            )
        return outcomes


def calls_table(plan: Plan, seconds: float) -> str:
    names = list(contenders())
    results = {
        (way, control, size, name): outcome
        for way in WAYS
        for control in CONTROLS
        for name in names
        for (size, _), outcome in zip(
            CALLS, measure_call(name, plan, way, control, seconds), strict=True
        )
    }
    rows = [
        [way, control, f"{size:,}", name, *(f"{figure:.1f}" for figure in outcome)]
        for (way, control, size, name), outcome in sorted(results.items(), key=lambda r: r[0][:3])
    ]
    header = ["way", "beside", "bytes", "", "loss, %", "delay, ms", "link used, %"]
    worst = {
        name: worst_of([o for case, o in results.items() if case[3] == name]) for name in names
    }
    ours = worst["tcshape"]
    judged = [
        at_most("a call's loss", 0.5, ours.loss_percent, ".1f", "%"),
        at_most("a call's added delay", 5, ours.delay_ms, ".1f", " ms"),
    ]
    if "CAKE" in worst:
        lost, late = ours.loss_percent - worst["CAKE"].loss_percent, worst["CAKE"].delay_ms
        judged += [
            at_most("a call's loss, less that with CAKE", 0, lost, ".1f", "%"),
            at_most("a call's delay over that with CAKE", 1, ours.delay_ms / late),
        ]
    return table([*header, "transfers off equal, %"], rows) + "\n" + goals(*judged)


def measure_parent(name: str, plan: Plan, way: str, control: str, seconds: float) -> Outcome:
    progress(f"a full parent under {name}, {way}, {control}")
    with Lab() as lab:
        network = Network(lab)
        contenders()[name](network, plan)
        for number, flows in enumerate((12, 1, 1, 1)):
            network.transfer(number, way, flows, control)
        time.sleep(SETTLE_S)
        idle, meter = Call(network, 4, way, 56, 10), network.meter(way)
        talk([idle], seconds)
        rates = [sum(flows) for flows in meter().values()]
        used = 100 * sum(rates) / plan.parent
        return Outcome(idle.loss_percent(), idle.delay_ms(), used, spread_percent(rates))


def parent_table(plan: Plan, seconds: float) -> str:
    results = {
        (way, control, name): measure_parent(name, plan, way, control, seconds)
        for way in WAYS
        for control in CONTROLS
        for name in contenders()
    }
    rows = [[*case, *(f"{x:.1f}" for x in outcome)] for case, outcome in results.items()]
    ours = [outcome for case, outcome in results.items() if case[2] == "tcshape"]
    worst = worst_of(ours)
    header = ["way", "TCP", "", "idle one's loss, %", "its delay, ms", "parent used, %"]
    judged = goals(
        at_most("a subscriber's distance from equal", 10, worst.spread_percent, ".1f", "%"),
        at_least("use of the parent", 95, min(o.used_percent for o in ours), ".1f", "%"),
        at_most("an idle subscriber's added delay", 5, worst.delay_ms, ".1f", " ms"),
    )
    return table([*header, "off equal, %"], rows) + "\n" + judged


def measure_alone(kbit: int, cases: Sequence[tuple[str, str]], seconds: float) -> list[float]:
    progress(f"one transfer at {kbit} kbit/s")
    with Lab() as lab:
        networks = [Network(lab) for _ in cases]
        for network, (way, control) in zip(networks, cases, strict=True):
            for host in (network.homes, network.servers):
                host.sysctl({f"net.ipv4.tcp_{m}mem": "4096 131072 33554432" for m in "rw"})
            tcshape(network, Plan(kbit, kbit))
            network.transfer(0, way, 1, control)
        time.sleep(SETTLE_S)
        meters = [network.meter(way) for network, (way, _) in zip(networks, cases, strict=True)]
        time.sleep(seconds)
        return [100 * sum(meter()[home(0)]) / kbit for meter in meters]


def alone_table(limits: Sequence[int], seconds: float) -> str:
    cases = [(way, control) for way in WAYS for control in CONTROLS]
    shares = {
        # A fast case needs the machine to itself.
        kbit: [
            share
            for group in ([cases] if kbit <= 100_000 else [[case] for case in cases])
            for share in measure_alone(kbit, group, seconds)
        ]
        for kbit in limits
    }
    rows = [[f"{k / 1000:,g} Mbit/s", *(f"{s:.1f}%" for s in each)] for k, each in shares.items()]
    furthest = max(abs(share - 100) for each in shares.values() for share in each)
    goal = at_most("TCP's distance from the limit, over 20 ms", 3, furthest, ".1f", "%")
    return table(["limit", *(", ".join(case) for case in cases)], rows) + "\n" + goals(goal)
