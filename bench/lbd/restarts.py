# SPDX-License-Identifier: BSD-2-Clause
"""Requests that fail while lbd is reloaded, killed and started again."""

import itertools
import time

from bed import BACKEND_PORT, Bed, Options
from contenders import Lbd
from drivers import Wrk

from common import goals, never, table
from lab import Host, Lab

# Each reload changes something. A backend of weight 0 is removed from the file.
WEIGHTS = ((1, 2, 3), (3, 0, 1), (1, 1, 1), (0, 5, 1), (2, 1, 0))
PAUSE_S = 0.03


def reload(lbd: Lbd, times: int) -> None:
    lane = lbd.lane
    other = f"[service other]\nlisten = {lane.service}:81\n"
    other += f"backend = {lane.backends[0]}:{BACKEND_PORT}\n"
    for number, weights in zip(range(times), itertools.cycle(WEIGHTS)):
        lbd.configure(weights, more=other if number % 2 else "")
        lbd.reload()
        time.sleep(PAUSE_S)


def kill(lbd: Lbd, times: int) -> None:
    for _ in range(times):
        lbd.process.kill()
        time.sleep(PAUSE_S)
        lbd.start()
        time.sleep(PAUSE_S)


def timeouts(hosts: list[Host]) -> int:
    """wrk reports no connection that merely hangs; TCP's retransmission timer does."""
    counters = (host.json("nstat", "-asjz", "TcpExtTCPTimeouts")["kernel"] for host in hosts)
    return sum(counter["TcpExtTCPTimeouts"] for counter in counters)


def measure(lab: Lab, options: Options) -> None:
    bed = Bed(lab)
    bed.serve()
    hosts = [bed.client, *bed.backends]
    reloads, kills = (5, 2) if options.quick else (100, 20)
    rows, failures = [], 0
    for datapath in ("kernel", "hybrid"):
        lbd = Lbd(bed.lane(), settings=f"datapath = {datapath}")
        for title, disturb, times in (("reloads", reload, reloads), ("kills", kill, kills)):
            before = timeouts(hosts)
            loads = [Wrk(lbd.lane, keep_alive) for keep_alive in (True, False)]
            for load in loads:
                load.wait_started()
            disturb(lbd, times)
            time.sleep(1.5)  # Even a lost SYN has timed out by then.
            stalls = timeouts(hosts) - before
            kept, new = (load.stop() for load in loads)
            failures += (failed := kept.failures + new.failures)
            counts = (kept.requests, new.requests, failed, stalls)
            rows.append([datapath, f"{times} {title}", *(f"{count:,}" for count in counts)])
        lbd.process.stop()
    header = ["datapath", "during", "keep-alive requests", "new connections", "failed"]
    print(table([*header, "TCP timeouts"], rows))
    print(goals(never(f"failed requests in {reloads} reloads and {kills} kills", failures)))
