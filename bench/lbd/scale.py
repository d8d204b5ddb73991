# SPDX-License-Identifier: BSD-2-Clause
"""An lbd that holds a million connections to a thousand services, beside one that holds none."""

import re
import time
from pathlib import Path

from bed import BACKEND_PORT, CPU, Bed, Lane, Options
from contenders import Lbd
from forwarders import MAX_FLOWS, MILLION
from rates import WRK, race
from wire import BACKENDS, DEVICES, IPV4, Wire

from common import at_least, at_most, goals, pinned, process_seconds, progress, table
from lab import Lab, LabError

SERVICES = 1000
FIRST_PORT = 10000


def start_crowded(lane: Lane, flows: int) -> Lbd:
    """Adds the services, and opens their connections over links of their own."""
    wire = Wire(lane.bed.lab, lane.balancer, IPV4)
    wire.ports = range(FIRST_PORT, FIRST_PORT + SERVICES)
    lane.devices += DEVICES
    services = "".join(
        f"[service s{port}]\nlisten = {IPV4.service}:{port}\ncheck = none\n"
        f"backend = {IPV4.each_backend[port % BACKENDS]}:{BACKEND_PORT}\n"
        for port in wire.ports
    )
    lbd = Lbd(lane, settings=f"max_flows = {MAX_FLOWS}", more=services)
    progress(f"opening {flows:,} connections")
    wire.grow(flows)
    return lbd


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
    flows = 20_000 if options.quick else MILLION
    with pinned(CPU):
        bed = Bed(lab)
        bed.serve()
        lbds = {"crowded": start_crowded(bed.lane(), flows), "empty": Lbd(bed.lane())}
    crowded = lbds["crowded"]

    start = time.monotonic()
    before = {name: process_seconds(lbd.process.pid) for name, lbd in lbds.items()}
    result = race({name: lbd.lane for name, lbd in lbds.items()}, options, WRK, rounds=20)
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
