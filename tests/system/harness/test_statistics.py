# SPDX-License-Identifier: BSD-2-Clause
"""The arithmetic behind every published figure."""

import itertools

import pytest

from common import Estimate, interleave, median, ratio, spread, table


@pytest.mark.parametrize(
    ("count", "low", "high"), [(1, 1, 1), (6, 1, 6), (10, 2, 9), (20, 6, 15), (100, 40, 61)]
)
def test_the_interval_has_the_sign_tests_ranks(count, low, high):
    assert median(range(count, 0, -1)) == Estimate((count + 1) / 2, low, high)


def test_spread_is_the_quartiles():
    assert spread([5, 1, 3, 2, 4]) == Estimate(3, 2, 4)


def test_a_ratio_cancels_drift():
    assert ratio([2, 20, 200], [1, 10, 100]).text(".1f", "×") == "2.0× (2.0–2.0)"


def test_rounds_alternate_and_drop_the_warm_up():
    clock = itertools.count()
    samples = interleave({"a": clock.__next__, "b": clock.__next__}, rounds=20)
    turns = list(zip(samples["a"], samples["b"], strict=True))
    assert [sorted(turn) for turn in turns] == [[n, n + 1] for n in range(2, 42, 2)]
    assert {a < b for a, b in turns} == {True, False}


def test_a_cell_cannot_break_its_table():
    assert table(["x"], [["a|b"]]) == "| x    |\n| ---- |\n| a\\|b |\n"
