# SPDX-License-Identifier: BSD-2-Clause
"""The rows of the packet benchmarks: a kind of packet, sent through each balancer in turn."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from bed import CPU, Options
from forwarders import Forwarder
from profiler import profile
from wire import FAMILIES, Family, Wire

from common import interleave, progress
from lab import Lab

T = TypeVar("T")

NEW = "new"
# No cache holds the state of many more flows than this.
MOST_WARMED = 65536
PACKETS_PER_TURN = 32768
SYNS_PER_TURN = 16384


@dataclass(frozen=True)
class Row:
    family: Family
    # None for new flows.
    clients: int | None
    reply: bool = False

    @property
    def title(self) -> str:
        if self.clients is None:
            return f"{self.family.title}, new flows"
        clients = f"{self.clients:,} client{'s' * (self.clients > 1)}"
        return f"{self.family.title}, {'to' if self.reply else 'from'} {clients}"

    def warm_up(self, wire: Wire) -> None:
        """Brings as much into the caches as a steady stream would keep there."""
        if self.clients is None:
            wire.send_syns(1024)
        else:
            wire.send(max(self.clients if self.clients <= MOST_WARMED else 0, 4096), self.reply)

    @property
    def packets(self) -> int:
        """In a turn, on each CPU."""
        return SYNS_PER_TURN if self.clients is None else PACKETS_PER_TURN

    def send(self, wire: Wire, cpus: Sequence[int] = (CPU,), turns: int = 1) -> float:
        if self.clients is None:
            return wire.send_syns(turns * self.packets, cpus)
        return wire.send(turns * self.packets, self.reply, cpus)

    def send_counted(self, wire: Wire) -> int:
        self.send(wire)
        return self.packets


def chosen_rows(options: Options, family: Family, usual: Sequence[int], replies: bool) -> list[Row]:
    """The flows only grow, so new ones come last, and meet the fullest table."""
    names = options.rows or [*map(str, [4096] if options.quick else usual), NEW]
    counts = sorted({int(name) for name in names if name != NEW})
    directions = (False, True) if replies else (False,)
    known = [Row(family, count, reply) for count in counts for reply in directions]
    return known + [Row(family, None)] * (NEW in names)


def measure_rows(
    options: Options,
    start: Callable[[Lab, Family], Mapping[str, Forwarder]],
    rows: Callable[[Family], list[Row]],
    turn: Callable[[Row, Wire], T],
    rounds: int,
    families: Iterable[str] = FAMILIES,
) -> Iterator[tuple[Row, dict[str, list[T]]]]:
    """Each row, with the turns of every balancer that has room for its flows."""
    for family in (FAMILIES[name] for name in options.families or families):
        with Lab() as lab:
            forwarders = start(lab, family)
            for row in rows(family):
                progress(row.title)
                able = {name: f for name, f in forwarders.items() if (row.clients or 0) <= f.room}
                for forwarder in able.values():
                    if row.clients and row.clients > forwarder.wire.flows:
                        forwarder.wire.grow(row.clients)
                turns = {name: partial(turn, row, f.wire) for name, f in able.items()}
                if options.profile:
                    counted = {name: partial(row.send_counted, f.wire) for name, f in able.items()}
                    profile(row.title, next(iter(able.values())).host, counted)
                with contextlib.ExitStack() as checks:
                    for forwarder in able.values():
                        checks.enter_context(forwarder.verified())
                    samples = interleave(turns, options.rounds(rounds), warm_up=0)
                yield row, samples
