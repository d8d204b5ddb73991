# SPDX-License-Identifier: BSD-2-Clause
"""Goals, and whether a measurement meets them. An estimate is judged by its median."""

from dataclasses import dataclass

from .report import table
from .rounds import Estimate

MET, MISSED = "met", "**missed**"
HEADER = ("goal", "wanted", "measured", "verdict")


@dataclass(frozen=True)
class Goal:
    what: str
    wanted: str
    measured: str
    met: bool
    # The measurement's interval reaches to both sides of the goal.
    close: bool = False

    @property
    def verdict(self) -> str:
        return (MET if self.met else MISSED) + (", within the noise" if self.close else "")


def _bound(what: str, sign: str, limit: float, got: float | Estimate, form: str, unit: str) -> Goal:
    def holds(value: float) -> bool:
        return value >= limit if sign == "≥" else value <= limit

    wanted = f"{sign} {limit:,.10g}{unit}"
    if isinstance(got, Estimate):
        close = holds(got.low) != holds(got.high)
        return Goal(what, wanted, got.text(form, unit), holds(got.value), close)
    return Goal(what, wanted, f"{got:{form}}{unit}", holds(got))


def at_least(
    what: str, limit: float, got: float | Estimate, form: str = ",.2f", unit: str = "×"
) -> Goal:
    return _bound(what, "≥", limit, got, form, unit)


def at_most(
    what: str, limit: float, got: float | Estimate, form: str = ",.2f", unit: str = "×"
) -> Goal:
    return _bound(what, "≤", limit, got, form, unit)


def never(what: str, count: int) -> Goal:
    return Goal(what, "0", f"{count:,}", count == 0)


def goals(*each: Goal) -> str:
    """Their table."""
    return table(HEADER, [[g.what, g.wanted, g.measured, g.verdict] for g in each])
