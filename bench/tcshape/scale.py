# SPDX-License-Identifier: BSD-2-Clause
"""What many peers cost: the time to set them up, and the time for each packet."""

import ipaddress
import math
import subprocess
import time
from collections.abc import Callable

from shapers import PEER, SETUP_S, Route, add_ifb, link_info, tcshape, thesis, thesis_batch

from common import Goal, at_most, goals, interleave, median, pinned, ratio, table
from lab import Host, Lab, program

FIRST_PEER = ipaddress.IPv4Address("10.64.0.1")
# High enough that no packet waits or is dropped.
FREE_KBIT = 10_000_000
# tc can take minutes, so it is stopped once it has had this many times as long as tcshape took.
PATIENCE = 2


def addresses(count: int) -> list[str]:
    return [str(FIRST_PEER + n) for n in range(count)]


def route_to_peers(lab: Lab) -> Route:
    route = Route(lab, "egress")
    route.shaper.route("10.64.0.0/10", PEER[4])
    return route


def clear(host: Host, name: str) -> None:
    """Left to the namespace's end, this work would fall into the next measurement."""
    host.run(program("tcshape"), "reset")
    host.ip("link delete ifb0" if name != "tcshape" else "", "link delete eth0")


def time_to_apply(name: str, count: int, kbit: int, patience_s: float = SETUP_S) -> float:
    """Infinite if it was stopped."""
    with Lab() as lab:
        host = route_to_peers(lab).shaper
        if name == "tcshape":
            command = [program("tcshape"), "apply", str(link_info(host, addresses(count), kbit))]
        else:
            add_ifb(host)
            command = ["tc", "-batch", str(thesis_batch(host, addresses(count), kbit))]
        start = time.monotonic()
        try:
            host.run(*command, timeout=patience_s)
            seconds = time.monotonic() - start
        except subprocess.TimeoutExpired:
            seconds = math.inf
        clear(host, name)
        return seconds


def apply_table(count: int, rounds: int) -> str:
    rows, judged = [], []
    for kbit in (500, 100_000):
        ours = median([time_to_apply("tcshape", count, kbit) for _ in range(rounds)])
        patience_s = PATIENCE * ours.value
        theirs = time_to_apply("tc", count, kbit, patience_s)
        peers, stopped = f"{count:,} peers at {kbit / 1000:g} Mbit/s", math.isinf(theirs)
        share = f"under {1 / PATIENCE:.2f}×" if stopped else f"{ours.value / theirs:.2f}×"
        batch = f"stopped after {patience_s:.1f} s" if stopped else f"{theirs:.2f} s"
        rows.append([peers, ours.text(".2f", " s"), batch])
        judged += [
            at_most(f"applying {peers}", 2, ours, ".2f", " s"),
            Goal(f"applying {peers}, over `tc -batch`", "≤ 1×", share, ours.value <= theirs),
        ]
    return table(["", "`tcshape apply`", "`tc -batch`"], rows) + "\n" + goals(*judged)


def blaster(route: Route, way: str, first: int, peers: int, packets: int) -> Callable[[], float]:
    sender, end = (route.peer, "from") if way == "ingress" else (route.shaper, "to")
    command = [program("tcshape_blast"), end, str(FIRST_PEER + first), str(peers), str(packets)]
    return lambda: float(sender.run(*command).stdout)


def cost_table(count: int, rounds: int) -> str:
    """On veth the sender's call carries a packet all the way, through either end's shaping."""
    with Lab() as lab, pinned():
        blasters, shaped = {}, []
        for name, shaper in (("tcshape", tcshape), ("thesis", thesis)):
            for peers in (10, count):
                route = route_to_peers(lab)
                shaper(route.shaper, addresses(peers), FREE_KBIT)
                shaped.append((route.shaper, name))
                packets = 1000 if name == "thesis" and peers > 10 else 50_000
                for way in ("ingress", "egress"):
                    blasters[name, way, "one", peers] = blaster(route, way, peers // 2, 1, packets)
                    blasters[name, way, "all", peers] = blaster(route, way, 0, peers, packets)
        samples = interleave(blasters, rounds)
        for host, name in reversed(shaped):
            clear(host, name)
    rows, judged = [], []
    for name, way, active in (case[:3] for case in samples if case[3] == count):
        few, many = samples[name, way, active, 10], samples[name, way, active, count]
        costs = [f"{median(each).value:,.0f} ns" for each in (few, many)]
        rows.append([name, way, active, *costs, ratio(many, few).text(".2f", "×")])
        if name == "tcshape":
            what = f"cost of a packet at {count:,} peers over 10: {way}, {active} sending"
            judged.append(at_most(what, 1.2, ratio(many, few)))
    header = ["", "way", "peers sending", "10 peers", f"{count:,} peers", "ratio"]
    return table(header, rows) + "\n" + goals(*judged)
