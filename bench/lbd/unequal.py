# SPDX-License-Identifier: BSD-2-Clause
"""Latency with three backends whose capacities differ, and change hands every few polls.

Requests arrive at random whatever the answers do, and are timed from when they were due. Each
scheduler has backends of its own, and all get the same arrivals at the same time.
"""

import asyncio
import random
import resource
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass

import worker
from bed import BACKEND_PORT, Bed, Options
from contenders import Lbd

from common import at_most, goals, progress, table
from lab import Host, Lab

POLL_S = 1
WARM_UP_POLLS = 4
# The third spreads the three shifts evenly over the time between two polls.
PHASE_POLLS = 7 + 1 / 3
# How close each backend's share of the requests must be to its share of the cores.
SETTLED_WITHIN = 0.1

JUDGED = "load = snmp"
SCHEDULERS = {
    "round robin": "",
    JUDGED: f"load = snmp\nsnmp_interval = {POLL_S}s",
    "leastconn": "scheduler = leastconn",
}

SNMPD = """\
agentaddress udp:161
rocommunity public
pass_persist {tree} {python} {script} report {meter}
"""


@dataclass(frozen=True)
class Scenario:
    title: str
    load: float
    # The backends' cores in each phase. The warm-up has those of the last.
    phases: tuple[tuple[int, int, int], ...]


HALVING = ((2, 1, 4), (1, 4, 2), (4, 2, 1))
QUARTERING = ((1, 4, 2), (2, 1, 4), (4, 2, 1))
SCENARIOS = (
    Scenario("60% load, two backends halve", 0.6, HALVING),
    Scenario("40% load, one falls to a quarter", 0.4, QUARTERING),
)


@dataclass(frozen=True)
class Answer:
    due_s: float
    latency_s: float
    backend: int


def start_backend(host: Host, index: int) -> worker.Meter:
    path = host.folder / "meter"
    meter = worker.open_meter(path)
    meter.cores = 1
    host.daemon(sys.executable, worker.__file__, "serve", path, BACKEND_PORT, index)
    config = SNMPD.format(
        tree=worker.SYSTEM_STATS, python=sys.executable, script=worker.__file__, meter=path
    )
    snmpd = host.spawn(
        *("snmpd", "-f", "-Le", "-C", "-c", host.write("snmpd.conf", config)),
        *("-I", "pass_persist,vacm_conf"),
        env={"MIBS": "", "SNMP_PERSISTENT_DIR": str(host.folder / "snmp")},
    )
    snmpd.wait_until(lambda: host.listening(161, "udp"), "snmpd to listen")
    return meter


class Farm:
    """An lbd with its own client and backends."""

    def __init__(self, lab: Lab, settings: str) -> None:
        bed = Bed(lab, prefix=f"farm{len(lab.hosts)}-")
        self.meters = [start_backend(host, index) for index, host in enumerate(bed.backends)]
        self.lane = bed.lane()
        self.answers: list[Answer] = []
        Lbd(self.lane, service=f"check = none\n{settings}")

    async def request(self, start: float, due_s: float) -> None:
        loop = asyncio.get_running_loop()
        with self.lane.bed.client.socket() as connection:
            connection.setblocking(False)
            await loop.sock_connect(connection, (self.lane.service, self.lane.port))
            await loop.sock_sendall(connection, b"GET / HTTP/1.0\r\n\r\n")
            backend = int((await loop.sock_recv(connection, 4096)).split()[-1])
        if due_s >= 0:
            self.answers.append(Answer(due_s, time.monotonic() - start - due_s, backend))


async def offer_load(farms: list[Farm], scenario: Scenario, phase_s: float) -> None:
    rate = scenario.load * sum(scenario.phases[0]) * worker.REQUESTS_PER_CORE_S
    arrivals = random.Random(0)
    due_s: float = -WARM_UP_POLLS * POLL_S
    start = time.monotonic() - due_s
    async with asyncio.timeout(120), asyncio.TaskGroup() as requests:
        while due_s < phase_s * len(scenario.phases):
            await asyncio.sleep(start + due_s - time.monotonic())
            cores = scenario.phases[max(-1, int(due_s // phase_s))]
            for farm in arrivals.sample(farms, len(farms)):
                for meter, count in zip(farm.meters, cores, strict=True):
                    meter.cores = count
                requests.create_task(farm.request(start, due_s))
            due_s += arrivals.expovariate(rate)


def polls_to_settle(
    answers: list[Answer], cores: tuple[int, ...], begin: float, end: float
) -> float:
    """The time from a shift to the first half poll whose requests follow the new capacities."""
    for tenths in range(int(10 * ((end - begin) / POLL_S - 0.5))):
        since = begin + tenths * POLL_S / 10
        counts = Counter(a.backend for a in answers if since <= a.due_s < since + POLL_S / 2)
        errors = (counts[n] / counts.total() - own / sum(cores) for n, own in enumerate(cores))
        if all(abs(error) <= SETTLED_WITHIN for error in errors):
            return tenths / 10
    return float("inf")


def measure(lab: Lab, options: Options) -> None:
    # Round robin's queue holds a socket for each request.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    phase_s = POLL_S * (3 if options.quick else PHASE_POLLS)
    rows, judged, slowest = [], [], 0.0
    for scenario in SCENARIOS[: 1 if options.quick else None]:
        progress(scenario.title)
        farms = {name: Farm(lab, settings) for name, settings in SCHEDULERS.items()}
        asyncio.run(offer_load(list(farms.values()), scenario, phase_s))
        cuts = {
            name: statistics.quantiles([1e3 * a.latency_s for a in farm.answers], n=100)
            for name, farm in farms.items()
        }
        for name, farm in farms.items():
            p50, p99 = cuts[name][49], cuts[name][98]
            settling = [
                polls_to_settle(farm.answers, cores, n * phase_s, (n + 1) * phase_s)
                for n, cores in enumerate(scenario.phases)
                if name == JUDGED
            ]
            slowest = max([slowest, *settling])
            figures = [f"{p50:,.1f}", f"{p99:,.1f}", f"{p99 / cuts['round robin'][98]:.2f}×"]
            rows.append([scenario.title, name, *figures, ", ".join(f"{n:.1f}" for n in settling)])
        share = cuts[JUDGED][98] / cuts["round robin"][98]
        judged.append(at_most(f"p99 with SNMP over round robin's: {scenario.title}", 0.5, share))
        share = cuts[JUDGED][98] / cuts["leastconn"][98]
        judged.append(at_most(f"p99 with SNMP over leastconn's: {scenario.title}", 1, share))
    progress("")
    header = ["scenario", "scheduler", "p50, ms", "p99, ms", "p99 over round robin's"]
    print(table([*header, "polls to new shares"], rows))
    print(goals(*judged, at_most("polls until the shares follow a shift", 3, slowest, ".1f", "")))
