# SPDX-License-Identifier: BSD-2-Clause
"""An lbd that holds a million connections to a thousand services, beside one that holds none."""

import re
import time
from pathlib import Path

from bed import BACKEND_PORT, CPU, Bed, Lane, Options
from contenders import Lbd
from rates import WRK, race

from common import at_least, at_most, goals, pinned, process_seconds, progress, table
from lab import Lab, LabError, program

SERVICES = 1000
FIRST_PORT = 10000
CLIENTS = "10.128.0.0/16"
HOLDER = "10.30.0.2"
# The table has room for the held flows and for those of the measurement.
MAX_FLOWS = 2**20


def start_crowded(lane: Lane) -> Lbd:
    """Adds the services, a host that accepts their connections, and a range of clients."""
    holder = lane.bed.host("holder")
    lane.bed.lab.link(
        holder.port("eth0", f"{HOLDER}/24"), lane.balancer.port("held", "10.30.0.1/24")
    )
    holder.gateway("10.30.0.1")
    lane.devices.append("held")
    lane.bed.client.ip(f"route add local {CLIENTS} dev lo")
    lane.balancer.route(CLIENTS, via=lane.client_address)
    services = "".join(
        f"[service s{n}]\nlisten = {lane.service}:{FIRST_PORT + n}\ncheck = none\n"
        f"backend = {HOLDER}:{BACKEND_PORT + 2 * n // SERVICES}\n"
        for n in range(SERVICES)
    )
    return Lbd(lane, settings=f"max_flows = {MAX_FLOWS}", more=services)


def fill(lane: Lane, flows: int) -> None:
    """Two processes share the work, each with its own clients, services and listener."""
    progress(f"opening {flows:,} connections")
    halves = [
        lane.bed.client.spawn(
            program("hold_flows"),
            *("/run/netns/holder", BACKEND_PORT + half, f"10.128.{128 * half}.0"),
            *(lane.service, FIRST_PORT + half * SERVICES // 2, SERVICES // 2, flows // 2),
        )
        for half in (0, 1)
    ]
    if any(half.wait(deadline=600) for half in halves):
        raise LabError("not every connection could be opened")


def map_bytes(pid: int) -> int:
    """What the kernel charges for all of a process's eBPF maps."""
    sizes = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        fields = dict(re.findall(r"(\w+):\s+(\d+)", path.read_text()))
        if "map_id" in fields:
            sizes[fields["map_id"]] = int(fields["memlock"])
    return sum(sizes.values())


def private_bytes(pid: int) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])


def held_flows(lbd: Lbd) -> int:
    services = lbd.status()["services"]
    return sum(s["flows"] for s in services if s["name"] not in ("tcp", "udp"))


def measure(lab: Lab, options: Options) -> None:
    flows = 20_000 if options.quick else 1_000_000
    with pinned(CPU):
        bed = Bed(lab)
        bed.serve()
        lbds = {"crowded": start_crowded(bed.lane()), "empty": Lbd(bed.lane())}
    crowded = lbds["crowded"]
    fill(crowded.lane, flows)

    start = time.monotonic()
    before = {name: process_seconds(lbd.process.pid) for name, lbd in lbds.items()}
    result = race({name: lbd.lane for name, lbd in lbds.items()}, options, WRK, rounds=30)
    elapsed = time.monotonic() - start
    rows = []
    for name, lbd in lbds.items():
        pid = lbd.process.pid
        share = (process_seconds(pid) - before[name]) / elapsed
        rows.append([name, f"{map_bytes(pid):,}", f"{private_bytes(pid):,}", f"{share:.2%}"])
    if (held := held_flows(crowded)) != flows:
        raise LabError(f"lbd holds {held:,} of {flows:,} flows")

    result.show_rates()
    result.show_ratios([("crowded", "empty")])
    print(table(["lbd", "bytes in maps", "bytes in the daemon", "daemon's share of the CPU"], rows))
    each = map_bytes(crowded.process.pid) / flows
    crowd = f"{flows:,} flows and {SERVICES:,} services"
    kept = [at_least(f"rate with {crowd}: {w}", 0.95, result.gain(w, *lbds)) for w in result.turns]
    print(goals(*kept, at_most("memory in maps for each flow", 256, each, ",.0f", " bytes")))
