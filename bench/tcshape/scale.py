# SPDX-License-Identifier: BSD-2-Clause
"""What many peers cost: the time to set them up, and the time for each packet."""

import ipaddress
import time
from collections.abc import Callable, Sequence
from functools import partial

from shapers import PEER, Route, hashed_htb, link_info, tcshape

from common import at_least, at_most, cpus, goals, interleave, median, pinned, ratio, table
from lab import Lab, program

FIRST_PEER = ipaddress.IPv4Address("10.64.0.1")
# High enough that no packet waits or is dropped.
FREE_KBIT = 10_000_000
PACKETS = 100_000


def addresses(count: int) -> list[str]:
    return [str(FIRST_PEER + n) for n in range(count)]


def route_to_peers(lab: Lab) -> Route:
    route = Route(lab, "egress")
    route.shaper.route("10.64.0.0/10", PEER[4])
    return route


def time_to_apply(count: int) -> float:
    with Lab() as lab:
        host = route_to_peers(lab).shaper
        file = link_info(host, addresses(count), 100_000)
        start = time.monotonic()
        host.run(program("tcshape"), "apply", file)
        seconds = time.monotonic() - start
        # Left to the namespace's end, this work would fall into the next measurement.
        host.run(program("tcshape"), "reset")
        return seconds


def apply_table(counts: Sequence[int], rounds: int) -> str:
    sizes = sorted({size for count in counts for size in (count // 10, count)})
    samples = interleave({size: partial(time_to_apply, size) for size in sizes}, rounds)
    rows = [[f"{size:,}", median(samples[size]).text(".2f", " s")] for size in sizes]
    judged = (
        at_most(f"applying {n:,} peers, over a tenth", 13, ratio(samples[n], samples[n // 10]))
        for n in counts
    )
    return table(["peers", "`tcshape apply`"], rows) + "\n" + goals(*judged)


def blaster(route: Route, way: str, first: int, peers: int, packets: int) -> Callable[[], float]:
    sender, end = (route.peer, "from") if way == "ingress" else (route.shaper, "to")
    command = [program("tcshape_blast"), end, str(FIRST_PEER + first), str(peers), str(packets)]
    return lambda: float(sender.run(*command).stdout)


def rate_on(route: Route, way: str, peers: int, count: int) -> float:
    """Packets a second from `count` CPUs, each with half of the peers."""
    sender, end = (route.peer, "from") if way == "ingress" else (route.shaper, "to")
    blast = (program("tcshape_blast"), end)
    senders = [
        sender.spawn("taskset", "-c", cpu, *blast, str(first), peers // 2, 3 * PACKETS)
        for cpu, first in zip(cpus()[:count], (FIRST_PEER, FIRST_PEER + peers // 2), strict=False)
    ]
    for each in senders:
        each.wait()
    return sum(1e9 / float(each.stdout) for each in senders)


def cost_table(count: int, rounds: int) -> str:
    """On veth the sender's call carries a packet all the way, through either end's shaping."""
    with Lab() as lab:
        routes = {name: route_to_peers(lab) for name in ("no shaper", "tcshape", "HTB")}
        tcshape(routes["tcshape"].shaper, addresses(count), FREE_KBIT)
        hashed_htb(routes["HTB"].shaper, addresses(count), FREE_KBIT)
        cases = [(way, name) for way in ("ingress", "egress") for name in routes]
        with pinned():
            blasters = {(w, n): blaster(routes[n], w, 0, count, PACKETS) for w, n in cases}
            costs = interleave(blasters, rounds)
        senders = {
            (w, n, c): partial(rate_on, routes[n], w, count, c) for w, n in cases for c in (1, 2)
        }
        rates = interleave(senders, rounds)
    added = {
        (w, n): [a - b for a, b in zip(costs[w, n], costs[w, "no shaper"], strict=True)]
        for w, n in cases
    }
    gains = {(w, n): ratio(rates[w, n, 2], rates[w, n, 1]) for w, n in cases}
    rows = [
        [*c, *(f"{median(x[c]).value:,.0f} ns" for x in (costs, added)), gains[c].text(".2f", "×")]
        for c in cases
    ]
    judged = []
    for way in ("ingress", "egress"):
        share = ratio(added[way, "tcshape"], added[way, "HTB"])
        judged += [
            at_most(f"what a packet costs at {count:,} peers, over HTB: {way}", 0.5, share),
            at_least(f"two CPUs over one: {way}", 1.8, gains[way, "tcshape"]),
        ]
    header = ["way", "", "a packet", "more than with no shaper", "two CPUs over one"]
    return table(header, rows) + "\n" + goals(*judged)
