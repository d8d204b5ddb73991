# SPDX-License-Identifier: BSD-2-Clause
"""Interleaved rounds and their statistics.

A shared machine's speed drifts by more than the differences of interest. Contenders therefore take
many short turns, and are compared within each round.
"""

import math
import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .report import progress

K = TypeVar("K")
T = TypeVar("T")


def interleave(
    contenders: Mapping[K, Callable[[], T]], rounds: int, warm_up: int = 1
) -> dict[K, list[T]]:
    """Calls each contender once a round, in a shuffled order. Drops the warm-up rounds."""
    samples: dict[K, list[T]] = {name: [] for name in contenders}
    order = list(contenders)
    shuffler = random.Random(0)
    for number in range(-warm_up, rounds):
        progress(f"round {number + 1} of {rounds}" if number >= 0 else "warming up")
        shuffler.shuffle(order)
        for name in order:
            sample = contenders[name]()
            if number >= 0:
                samples[name].append(sample)
    progress("")
    return samples


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def text(self, form: str = ",.0f", unit: str = "") -> str:
        """Such as `1.71× (1.68–1.75)`."""
        dash = " to " if self.low < 0 else "–"
        return f"{self.value:{form}}{unit} ({self.low:{form}}{dash}{self.high:{form}})"


def spread(samples: Sequence[float]) -> Estimate:
    """The median and the quartiles: how much single rounds differ."""
    if len(samples) == 1:
        return median(samples)
    low, middle, high = statistics.quantiles(samples, n=4, method="inclusive")
    return Estimate(middle, low, high)


def median(samples: Sequence[float]) -> Estimate:
    """The median and its 95% confidence interval, from ranks alone.

    Fewer than six samples cannot give such an interval, and get their whole range.
    """
    ranked = sorted(samples)
    count = len(ranked)
    rank, ways = 0, 1
    while 40 * (ways + math.comb(count, rank + 1)) <= 2**count:
        rank += 1
        ways += math.comb(count, rank)
    return Estimate(statistics.median(ranked), ranked[rank], ranked[-1 - rank])


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    """The median of the rounds' own ratios, and its 95% confidence interval."""
    return median([a / b for a, b in zip(numerators, denominators, strict=True)])
