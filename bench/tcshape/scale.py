# SPDX-License-Identifier: BSD-2-Clause
"""What many peers cost: the time to set them up, and the time for each packet."""

import ipaddress
import math
import subprocess
import time
from collections.abc import Callable

from shapers import PEER, SETUP_S, Route, add_ifb, link_info, tcshape, thesis, thesis_batch

from common import interleave, median, pinned, ratio, table
from lab import Lab, program

FIRST_PEER = ipaddress.IPv4Address("10.64.0.1")
# High enough that no packet waits or is dropped.
FREE_KBIT = 10_000_000
# tc can take minutes, so it is stopped once it has had this many times as long as tcshape took.
PATIENCE = 4


def addresses(count: int) -> list[str]:
    return [str(FIRST_PEER + n) for n in range(count)]


def route_to_peers(lab: Lab, way: str) -> Route:
    route = Route(lab, way)
    route.shaper.route("10.64.0.0/10", PEER[4])
    return route


def time_to_apply(name: str, count: int, kbit: int, patience_s: float = SETUP_S) -> float:
    """Infinite if it was stopped."""
    with Lab() as lab:
        host = route_to_peers(lab, "egress").shaper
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
        # Left to the namespace's end, this work would fall into the next measurement.
        host.run(program("tcshape"), "reset")
        host.ip("link delete eth0", "link delete ifb0" if name != "tcshape" else "")
        return seconds


def apply_table(count: int) -> str:
    rows = []
    for kbit in (500, 100_000):
        ours = time_to_apply("tcshape", count, kbit)
        patience_s = PATIENCE * ours
        theirs = time_to_apply("tc", count, kbit, patience_s)
        rows.append(
            [
                f"{count:,} at {kbit / 1000:g} Mbit/s",
                f"{ours:.2f} s",
                f"stopped after {patience_s:.1f} s" if math.isinf(theirs) else f"{theirs:.2f} s",
                f"under {1 / PATIENCE:.2f}×" if math.isinf(theirs) else f"{ours / theirs:.2f}×",
            ]
        )
    return table(["peers", "tcshape apply", "tc -batch", "ratio"], rows)


def blaster(route: Route, first: str, peers: int, packets: int) -> Callable[[], float]:
    end = "from" if route.sender is route.peer else "to"
    command = [program("tcshape_blast"), end, first, str(peers), str(packets)]
    return lambda: float(route.sender.run(*command).stdout)


def cost_table(count: int, rounds: int) -> str:
    """On veth the sender's call carries a packet all the way, through either end's shaping."""
    rows = []
    for way in ("ingress", "egress"):
        with Lab() as lab, pinned():
            blasters = {}
            for name, shaper in (("tcshape", tcshape), ("thesis", thesis)):
                for peers in (10, count):
                    route = route_to_peers(lab, way)
                    shaper(route.shaper, addresses(peers), FREE_KBIT)
                    packets = 1000 if name == "thesis" and peers > 10 else 50_000
                    middle = str(FIRST_PEER + peers // 2)
                    blasters[name, "one", peers] = blaster(route, middle, 1, packets)
                    blasters[name, "all in turn", peers] = blaster(
                        route, str(FIRST_PEER), peers, packets
                    )
            samples = interleave(blasters, rounds)
        for name in ("tcshape", "thesis"):
            for active in ("one", "all in turn"):
                few, many = samples[name, active, 10], samples[name, active, count]
                costs = [f"{median(each).value:,.0f} ns" for each in (few, many)]
                rows.append([name, way, active, *costs, ratio(many, few).text(".2f", "×")])
    return table(["", "way", "peers sending", "10 peers", f"{count:,} peers", "ratio"], rows)
