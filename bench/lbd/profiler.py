# SPDX-License-Identifier: BSD-2-Clause
"""Where the measured CPU spends the contenders' turns."""

import re
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Mapping

from bed import CPU

from common import table
from lab import Host, run

SECONDS = 2
MOST_TURNS = 12
SAMPLE_NS = 100_000
SYMBOLS = 45


def costs(host: Host, turn: Callable[[], float]) -> dict[str, float]:
    """Nanoseconds in each symbol, for each of the things that the turns count."""
    data = host.folder / "perf.data"
    data.unlink(missing_ok=True)
    record = ["record", "--no-buildid", "-e", "cpu-clock", "-c", str(SAMPLE_NS), "-C", str(CPU)]
    perf = host.spawn("perf", *record, "-o", data)
    perf.wait_until(lambda: data.exists() and data.stat().st_size, "perf to start")
    done, end = 0.0, time.monotonic() + SECONDS
    for _ in range(MOST_TURNS):
        done += turn() if time.monotonic() < end else 0
    perf.stop(signal.SIGINT)
    report = run("perf", "report", "--stdio", "--quiet", "--fields", "sample,symbol", "-i", data)
    found: dict[str, float] = defaultdict(float)
    for samples, space, symbol in re.findall(r"(\d+) +\[(.)\] (\S+)", report.stdout):
        name = re.sub(r"^bpf_prog_[0-9a-f]+_", "", symbol) if space == "k" else "user space"
        found[name] += int(samples) * SAMPLE_NS / done
    return found


def profile(heading: str, host: Host, turns: Mapping[str, Callable[[], float]]) -> None:
    """Shows the symbols in which the contenders differ most. Sampling slows them all."""
    each = [costs(host, turn) for turn in turns.values()]
    rows = {symbol: [own.get(symbol, 0) for own in each] for own in each for symbol in own}
    ranked = sorted(rows, key=lambda s: max(rows[s]) - min(rows[s]) * (len(each) > 1), reverse=True)
    rows["all"] = [sum(own.values()) for own in each]
    lines = [
        [symbol, *(f"{ns:,.0f}" for ns in rows[symbol])] for symbol in ("all", *ranked[:SYMBOLS])
    ]
    print(table([f"ns: {heading}", *turns], lines))
