# SPDX-License-Identifier: BSD-2-Clause
"""Connections that fail or stall: when full NAT's ports wrap, and when a server is killed."""

import itertools
import time

from bed import BACKEND_PORT, Bed, Lane, Options
from contenders import Lbd, nftables

from common import goals, never, progress, table
from lab import Lab, Nginx, Process, program

RATE = 5000
SOURCES = 100
FIRST_SOURCE = 100

COUNT_SYNS = f"""\
table ip syns {{
    counter syns {{}}
    chain input {{
        type filter hook input priority 0
        tcp dport {BACKEND_PORT} tcp flags == syn counter name syns
    }}
}}
"""

MASQUERADE = """\
table ip masquerader {
    chain postrouting {
        type nat hook postrouting priority srcnat
        oifname != front masquerade
    }
}
"""


def offer(lane: Lane, seconds: int) -> Process:
    """Linux gives each pair of addresses a clock and sequence numbers of its own."""
    subnet = lane.client_address.rpartition(".")[0]
    sources = (f"{subnet}.{FIRST_SOURCE + n}/24" for n in range(SOURCES))
    lane.bed.client.address(lane.device, *sources)
    return lane.bed.client.spawn(
        program("paced"),
        lane.service,
        lane.port,
        RATE,
        seconds,
        f"{subnet}.{FIRST_SOURCE}",
        SOURCES,
    )


def outcome(load: Process, seconds: float) -> tuple[int, list[float]]:
    """The number of connections, and when each failed one began."""
    load.wait(seconds + 60)
    *failed, total = load.stdout.split()
    return int(total), [float(began) for began in failed]


def resent_syns(lane: Lane) -> int:
    counters = lane.bed.client.json("nstat", "-asjz", "TcpExtTCPSynRetrans")
    return int(counters["kernel"]["TcpExtTCPSynRetrans"])


def masquerade(lane: Lane) -> None:
    lane.backends[1:] = lane.backends[:1] * 2
    nftables(lane)
    lane.balancer.run("nft", "-f", "-", input=MASQUERADE)


def fullnat(lane: Lane) -> None:
    lbd = Lbd(lane, service="forward = fullnat\ncheck = none")
    lbd.configure(weights=(1, 0, 0))
    lbd.reload()


def wrapping(lab: Lab, options: Options) -> None:
    rows, goal = [], []
    seconds = 10 if options.quick else 27
    for title, set_up in (("lbd, full NAT", fullnat), ("nftables masquerade", masquerade)):
        progress(title)
        bed = Bed(lab, prefix=f"{set_up.__name__}-")
        backend = bed.backends[0]
        backend.sysctl({"net.ipv4.tcp_max_tw_buckets": 1 << 18})
        backend.run("nft", "-f", "-", input=COUNT_SYNS)
        bed.serve()
        lane = bed.lane(set_up)
        total, failed = outcome(offer(lane, seconds), seconds)
        syns = backend.json("nft", "-j", "list", "counters")["nftables"][1]["counter"]["packets"]
        counts = (seconds, total, len(failed), resent_syns(lane), max(0, syns - total))
        rows.append([title, *(f"{count:,}" for count in counts)])
        if set_up is fullnat:
            goal = [
                never("failed connections", len(failed)),
                never("SYNs sent twice", sum(counts[3:])),
            ]
    progress("")
    header = ["balancer", "seconds", "connections", "failed", "SYNs that clients sent again"]
    print(table([*header, "extra SYNs at the backend"], rows))
    print(goals(*goal))


def dying(lab: Lab, options: Options) -> None:
    bed = Bed(lab)
    victim, *_ = [Nginx(backend, BACKEND_PORT) for backend in bed.backends]
    seconds = 2 if options.quick else 8  # by then the checks have found it too
    rows, late = [], 0
    for forward, scheduler in itertools.product(("nat", "fullnat"), ("wrr", "leastconn", "maglev")):
        progress(f"{forward}, {scheduler}")
        lbd = Lbd(bed.lane(), service=f"forward = {forward}\nscheduler = {scheduler}")
        load = offer(lbd.lane, seconds)
        time.sleep(1)
        victim.stop()
        killed = time.monotonic()
        total, failed = outcome(load, seconds)
        late += (after := sum(began > killed for began in failed))
        retries = lbd.status()["services"][0]["backends"][0]["retries"]
        counts = (total, len(failed) - after, after, retries)
        rows.append([forward, scheduler, *(f"{count:,}" for count in counts)])
        lbd.process.stop()
        victim.start()
    progress("")
    header = ["forward", "scheduler", "connections", "failed, begun before", "failed, begun after"]
    print(table([*header, "moved to another"], rows))
    print(goals(never("failed connections that began after the kill", late)))
