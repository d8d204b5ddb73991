# SPDX-License-Identifier: BSD-2-Clause
"""What gets through a limit, and how late: iperf3 and ping. Slow cases run side by side."""

import json
import math
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from shapers import PEER, WAYS, Route, Shaper, tcshape, tcshape_under_parent

from common import at_least, at_most, goals, progress, table
from lab import Lab, Process

LIMIT_KBIT = 500
SETTLE_S = 3
# An Ethernet frame of 1,514 bytes carries this much of a TCP stream with timestamps.
TCP_PAYLOAD_BYTES = 1448

Goodput = dict[tuple[str, str, int, int], float]


class Batch(NamedTuple):
    """Limits that run side by side."""

    limits: Sequence[int]
    seconds: int
    ways: Sequence[str]


def limited_route(lab: Lab, shaper: Shaper, way: str, kbit: int, version: int = 4) -> Route:
    route = Route(lab, way, version)
    shaper(route.shaper, [PEER[version]], kbit)
    server = route.receiver.spawn("iperf3", "--server", "--interval", 0)
    server.wait_until(lambda: route.receiver.listening(5201), "iperf3 to listen")
    return route


def iperf3(route: Route, seconds: float, *options: str | int) -> Process:
    return route.sender.spawn(
        "iperf3", "--client", route.address, "--time", math.ceil(seconds), "--json", *options
    )


def allowed_kbit(size: int, version: int) -> float:
    """The goodput that the limit leaves once every fragment's headers are counted."""
    ip_header, payload = (20 if version == 4 else 40), size + 8
    if payload + ip_header > 1500:
        ip_header += 8 if version == 6 else 0
    fragments = math.ceil(payload / ((1500 - ip_header) // 8 * 8))
    return LIMIT_KBIT * size / (payload + fragments * (14 + ip_header))


def datagrams_read(route: Route, version: int) -> tuple[float, int]:
    """The time, and how many whole datagrams the receiver's iperf3 has read."""
    folder = Path(f"/proc/{route.receiver.processes[0].pid}/net")
    # iperf3's socket serves both families, and counts for that of each datagram.
    pattern = r"^Udp: (\d+)" if version == 4 else r"^Udp6InDatagrams\s+(\d+)"
    found = re.search(pattern, (folder / ("snmp" if version == 4 else "snmp6")).read_text(), re.M)
    assert found
    return time.monotonic(), int(found[1])


def measure_goodput(shapers: dict[str, Shaper], sizes: Sequence[int], seconds: float) -> Goodput:
    """Counts at the receiver, as iperf3's own report may never cross a collapsed class."""
    goodput = {}
    for name, shaper in shapers.items():
        progress(f"datagrams through {name}")
        with Lab() as lab:
            routes = {
                (way, version, size): limited_route(lab, shaper, way, LIMIT_KBIT, version)
                for way in WAYS
                for version in (4, 6)
                for size in sizes
            }
            for (_, _, size), route in routes.items():
                iperf3(route, seconds + 30, "--udp", "--bitrate", "2M", "--length", size)
            time.sleep(SETTLE_S)
            starts = {case: datagrams_read(route, case[1]) for case, route in routes.items()}
            time.sleep(seconds)
            for case, route in routes.items():
                (start, before), (end, after) = starts[case], datagrams_read(route, case[1])
                goodput[(name, *case)] = (after - before) * case[2] * 8 / (end - start) / 1000
    return goodput


def goodput_table(goodput: Goodput, names: Sequence[str], sizes: Sequence[int]) -> str:
    rows = []
    for version in (4, 6):
        rows.append(
            [
                "the headers allow",
                f"IPv{version}",
                *(f"{allowed_kbit(s, version):.0f}" for s in sizes),
            ]
        )
        rows += [
            [
                f"{name}, {way}",
                f"IPv{version}",
                *(f"{goodput[name, way, version, s]:.0f}" for s in sizes),
            ]
            for name in names
            for way in WAYS
        ]
    ours = {case: kbit for case, kbit in goodput.items() if case[0] == "tcshape"}
    shares = [kbit / allowed_kbit(size, version) for (_, _, version, size), kbit in ours.items()]
    return (
        table(["kbit/s, by bytes a datagram", "", *(f"{size:,}" for size in sizes)], rows)
        + "\n"
        + goals(
            at_least("least goodput, of what the headers allow", 97, 100 * min(shares), ".1f", "%"),
            at_most("most goodput", LIMIT_KBIT, max(ours.values()), ".0f", " kbit/s"),
        )
    )


def measure_sweep(offer_kbit: int, sizes: Sequence[int], seconds: float) -> list[float]:
    """Shares of what was offered or the headers allow: alone, then under a parent, by size."""
    progress(f"datagrams at {offer_kbit} kbit/s")
    with Lab() as lab:
        cases = [
            (limited_route(lab, shaper, "ingress", LIMIT_KBIT), size)
            for shaper in (tcshape, tcshape_under_parent)
            for size in sizes
        ]
        for route, size in cases:
            iperf3(route, seconds + 30, "--udp", "--bitrate", f"{offer_kbit}K", "--length", size)
        time.sleep(SETTLE_S)
        starts = [datagrams_read(route, 4) for route, _ in cases]
        time.sleep(seconds)
        shares = []
        for (route, size), (start, before) in zip(cases, starts, strict=True):
            end, after = datagrams_read(route, 4)
            kbit = (after - before) * size * 8 / (end - start) / 1000
            shares.append(100 * kbit / min(offer_kbit, allowed_kbit(size, 4)))
        return shares


def sweep_table(offers: Sequence[int], sizes: Sequence[int], seconds: float) -> str:
    shares = {offer: measure_sweep(offer, sizes, seconds) for offer in offers}
    header = [f"{size:,} bytes{where}" for where in ("", ", under a parent") for size in sizes]
    rows = [[f"{offer:,}", *(f"{s:.1f}%" for s in each)] for offer, each in shares.items()]
    least = min(min(each) for each in shares.values())
    goal = at_least("least goodput over the sweep", 97, least, ".1f", "%")
    return table(["offered, kbit/s", *header], rows) + "\n" + goals(goal)


def rate_text(kbit: int) -> str:
    return f"{kbit / 1000:,g} Mbit/s"


def tcp_table(shapers: dict[str, Shaper], batches: Sequence[Batch]) -> str:
    rows, shares = [], {}
    for limits, seconds, ways in batches:
        cases = [(kbit, way, name) for kbit in limits for way in ways for name in shapers]
        # A fast case needs a core to itself.
        for group in [cases] if max(limits) < 500_000 else [[case] for case in cases]:
            progress(f"TCP at {rate_text(group[0][0])}")
            with Lab() as lab:
                routes = {c: limited_route(lab, shapers[c[2]], c[1], c[0]) for c in group}
                clients = {c: iperf3(route, seconds, "--omit", 1) for c, route in routes.items()}
                for case, client in clients.items():
                    client.wait()
                    bps = json.loads(client.stdout)["end"]["sum_received"]["bits_per_second"]
                    shares[case] = bps * 1514 / TCP_PAYLOAD_BYTES / (case[0] * 1000)
        rows += [
            [rate_text(kbit), way, *(f"{shares[kbit, way, name]:.1%}" for name in shapers)]
            for kbit in limits
            for way in ways
        ]
    errors: dict[str, list[float]] = {}
    for (_, way, name), share in shares.items():
        if name == "tcshape":
            errors.setdefault(way, []).append(100 * abs(share - 1))
    judged = (
        at_most(f"TCP's distance from the limit: {way}", 3, max(each), ".1f", "%")
        for way, each in errors.items()
    )
    return table(["limit", "way", *shapers], rows) + "\n" + goals(*judged)


def delays_ms(ping: Process) -> list[float]:
    ping.wait()
    return sorted(map(float, re.findall(r"time=([\d.]+) ms", ping.stdout)))


def delay_text(times: Sequence[float]) -> str:
    return f"{times[len(times) // 2]:,.0f} / {times[-1]:,.0f}" if times else "no reply"


def delay_table(shapers: dict[str, Shaper], limits: Sequence[int], seconds: int) -> str:
    """Pings through a class that is offered one and a half times its rate, in full packets."""
    progress("delay")
    cases = [(kbit, way, name) for kbit in limits for way in WAYS for name in shapers]
    with Lab() as lab:
        routes = {c: limited_route(lab, shapers[c[2]], c[1], c[0]) for c in cases}
        for (kbit, _, _), route in routes.items():
            iperf3(route, seconds + 30, "--udp", "--bitrate", f"{kbit * 1.5}K", "--length", 1472)
        time.sleep(SETTLE_S)
        pings = {
            case: route.sender.spawn("ping", "-n", "-i", "0.1", "-w", seconds, route.address)
            for case, route in routes.items()
        }
        times = {case: delays_ms(ping) for case, ping in pings.items()}
    rows = [
        [rate_text(kbit), way, *(delay_text(times[kbit, way, name]) for name in shapers)]
        for kbit in limits
        for way in WAYS
    ]
    ours = [max(each, default=math.inf) for case, each in times.items() if case[2] == "tcshape"]
    longest = at_most("longest delay in a saturated class", 50, max(ours), ".0f", " ms")
    return table(["limit", "way", *shapers], rows) + "\n" + goals(longest)
