# SPDX-License-Identifier: BSD-2-Clause
"""What full NAT, the hybrid datapath and `sync` cost, beside lbd's defaults."""

import statistics
import time
from functools import partial

from bed import CPU, Bed, Lane, Options
from contenders import CONTENDERS
from rates import WRK, compare

from common import Estimate, at_least, at_most, goals, interleave, median, pinned, table
from lab import Lab, LabError

LONE_PAUSE_S = 0.002


def throughput(lab: Lab, options: Options) -> None:
    result, running = compare(lab, options, ["lbd", "fullnat", "hybrid", "sync"], WRK, rounds=20)
    if not options.usual or not (user := running["hybrid"]) or not (master := running["sync"]):
        return
    if lost := master.status()["sync"]["overflows"]:
        raise LabError(f"sync lost {lost:,} events, and so did less than its work")
    fullnat, hybrid, sync = (CONTENDERS[name].title for name in ("fullnat", "hybrid", "sync"))
    scheduled = user.status()["scheduled"]
    share = 100 * scheduled["user"] / (scheduled["user"] + scheduled["kernel"])

    def slowdown(title: str) -> Estimate:
        return max((result.gain(w, "lbd", title) for w in result.turns), key=lambda e: e.value)

    print(
        goals(
            at_most("full NAT's slowdown, the worst column", 1.11, slowdown(fullnat), ".3f"),
            at_most("hybrid's slowdown, the worst column", 1.2, slowdown(hybrid), ".3f"),
            at_most("sync's slowdown, the worst column", 1.052, slowdown(sync), ".3f"),
            at_least("hybrid's flows scheduled in user space", 99, share, ".2f", "%"),
        )
    )


def connect_us(lane: Lane) -> float:
    """After a pause in which the daemon falls asleep. The request shows that the flow works."""
    with lane.bed.client.socket() as connection:
        time.sleep(LONE_PAUSE_S)
        start = time.perf_counter_ns()
        connection.connect((lane.service, lane.port))
        elapsed = time.perf_counter_ns() - start
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        if b" 200 " not in connection.recv(4096):
            raise LabError(f"{lane.url} did not answer")
    return elapsed / 1e3


def lone(lab: Lab, options: Options) -> None:
    bed = Bed(lab)
    bed.serve()
    chosen = [CONTENDERS[name] for name in options.only or ("routing", "lbd", "hybrid")]
    turns = {each.title: partial(connect_us, bed.lane(each.set_up)) for each in chosen}
    with pinned(CPU):
        delays = interleave(turns, options.rounds(1000), warm_up=10)
    base = next(iter(delays))
    rows = [
        [
            title,
            f"{statistics.median(own):,.0f}",
            f"{sorted(own)[len(own) * 99 // 100]:,.0f}",
            median([a - b for a, b in zip(own, delays[base], strict=True)]).text()
            * (title != base),
        ]
        for title, own in delays.items()
    ]
    print(table(["µs to connect", "median", "p99", f"more than {base} (95% interval)"], rows))
