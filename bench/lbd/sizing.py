# SPDX-License-Identifier: BSD-2-Clause
"""Redraws the tables of docs/lbd-sizing.md from the costs of the packet benchmark."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass

from common import machine, plot_folder, table
from common.pages import replace

LINK_BITS = 100e9
# The preamble and the gap after a frame.
GAP_BYTES = 20
IDLE_FACTOR = 2


@dataclass(frozen=True)
class Kinds:
    """A figure for each kind of packet."""

    from_clients: float
    to_clients: float = 0
    new_flows: float = 0


def frames(size_bytes: int) -> float:
    """So many a second fill the link."""
    return LINK_BITS / 8 / (size_bytes + GAP_BYTES)


LOADS = {
    "100 Gbit/s of downloads, `dsr`": Kinds(frames(1518) / 2),
    "100 Gbit/s of downloads, `nat`": Kinds(frames(1518) / 2, frames(1518)),
    "100 Gbit/s of 500-byte frames, half each way": Kinds(frames(500) / 2, frames(500) / 2),
    "100 Gbit/s of 64-byte frames, half each way": Kinds(frames(64) / 2, frames(64) / 2),
    "the SYNs of a million connections a second": Kinds(0, 0, 1e6),
}


def cores(load: Kinds, cost_ns: Kinds) -> int:
    busy_ns: float = sum(
        rate * ns for rate, ns in zip(astuple(load), astuple(cost_ns), strict=True)
    )
    return math.ceil(IDLE_FACTOR * busy_ns / 1e9)


def tables(costs: Mapping[str, Kinds]) -> str:
    measured = [[hook, *(f"{ns:,.0f}" for ns in astuple(cost))] for hook, cost in costs.items()]
    needed = [
        [title, f"{sum(astuple(load)) / 1e6:.1f}", *(cores(load, cost) for cost in costs.values())]
        for title, load in LOADS.items()
    ]
    return "\n".join(
        (
            table(["ns a packet", "from a client", "to a client", "a new flow's first"], measured),
            table(["load", "million packets a second", *(f"cores at {h}" for h in costs)], needed),
            machine(),
        )
    )


def redraw(costs: Mapping[str, Kinds]) -> None:
    """Only when the benchmarks' pages are being redrawn, and this one lies beside their folder."""
    if (folder := plot_folder()) and (page := folder.parent / "lbd-sizing.md").exists():
        page.write_text(replace(page.read_text(), "cores", f"\n{tables(costs)}\n\n"))
