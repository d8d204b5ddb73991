# SPDX-License-Identifier: BSD-2-Clause
"""The rows of the packet benchmarks: a kind of packet, sent through each balancer in turn."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from bed import Options
from forwarders import Forwarder
from profiler import profile
from wire import FAMILIES, Family, Wire

from common import interleave, progress
from lab import Lab

T = TypeVar("T")

NEW = "new"
PACKETS_PER_TURN = 65536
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
            wire.send(
                max(self.clients if self.clients <= PACKETS_PER_TURN else 0, 4096), self.reply
            )

    def send(self, wire: Wire) -> float:
        if self.clients is None:
            return wire.send_syns(SYNS_PER_TURN)
        return wire.send(PACKETS_PER_TURN, self.reply)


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
) -> Iterator[tuple[Row, dict[str, list[T]]]]:
    """Each row, with the turns of every balancer that has room for its flows."""
    for family in (FAMILIES[name] for name in options.families or FAMILIES):
        with Lab() as lab:
            forwarders = start(lab, family)
            for row in rows(family):
                progress(row.title)
                able = {name: f for name, f in forwarders.items() if (row.clients or 0) <= f.room}
                for forwarder in able.values():
                    if row.clients and row.clients > forwarder.wire.flows:
                        forwarder.wire.grow(row.clients)
                turns = {name: partial(turn, row, f.wire) for name, f in able.items()}
                for name, forwarder in able.items():
                    if options.profile and row.clients:
                        sending = partial(row.send, forwarder.wire)
                        profile(f"{name}: {row.title}", forwarder.host, sending)
                with contextlib.ExitStack() as checks:
                    for forwarder in able.values():
                        checks.enter_context(forwarder.verified())
                    samples = interleave(turns, options.rounds(rounds), warm_up=0)
                yield row, samples
