# SPDX-License-Identifier: BSD-2-Clause
"""That scripts/soak still runs, and can fail. Two rounds say nothing about leaks."""

import os
import sys

import pytest

from lab import ROOT

sys.path += [str(ROOT / "tests" / part) for part in ("soak", "system/lbd", "system/vnuioad")]

import soak  # noqa: E402


@pytest.mark.slow
@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_all_daemons_serve_through_two_rounds():
    samples, _ = soak.run_rounds(0, least=2)
    assert samples[-1]["tcshape: map entries"] > soak.PEERS
    assert samples[-1]["lbd: map entries"] > soak.SERVICES


def test_a_leak_is_told_from_warming_up_and_from_a_burst():
    samples = [
        {
            "leaks: memory": 9000 + 4 * n,
            "leaks: descriptors": 20 + n // 10,
            "leaks: map entries": 100 + 10 * n,
            "warms up: memory": min(100 * n, 7000),
            "bursts: descriptors": 20 + n * (n % 2),
        }
        for n in range(240)
    ]
    grown = [name for name, _, _, grew in soak.judge(samples) if grew]
    assert grown == ["leaks: descriptors", "leaks: map entries", "leaks: memory"]
