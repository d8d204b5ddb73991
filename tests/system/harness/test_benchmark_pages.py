# SPDX-License-Identifier: BSD-2-Clause
"""How `scripts/bench --update` puts figures into the docs."""

import re
import shutil
import sys

import pytest

from common import Estimate, at_least, at_most
from common.pages import SUMMARY, regions
from lab import ROOT, run

PAGE = """\
# Title

<!-- measured: goals -->
<!-- end -->

Prose.

<!-- measured: first -->
old first
<!-- end -->

More prose.

<!-- measured: second -->
old second
<!-- end -->
"""

BENCHMARK = """\
import os, sys
from common import *

def fail():
    raise RuntimeError("broken")

def skip():
    raise Skipped("no peer here")

sections = {{"first": {}, "second": {}}}
sys.exit(run_sections(sections, section_parser("", sections).parse_args()))
"""


@pytest.fixture
def page(tmp_path):
    path = tmp_path / "part.md"
    path.write_text(PAGE)
    return path


def update(page, program):
    python = sys.executable
    return run(python, "-m", "common.pages", page, python, "-c", program, check=False)


def region(page, name):
    text = page.read_text()
    return "\n".join(text.splitlines()[regions(text)[name]]).strip()


def test_regions_are_replaced_and_the_prose_stays(page):
    program = BENCHMARK.format(
        "lambda: goals(at_least('a | b', 2, 1.5), at_most('c', 2, 1.5))", r"lambda: r'new \1'"
    )
    result = update(page, program)
    assert result.returncode == 0, result.stderr
    assert re.match(r"new \\1\n\nMachine: ", region(page, "second"))
    assert "new" in result.stdout
    summary = region(page, SUMMARY)
    assert "1 of 2" in summary
    assert re.search(r"a \\\| b +\| ≥ 2× +\| 1.50× +\| \*\*missed\*\*", summary)
    assert "| c " not in summary

    def prose(text):
        return re.sub(r"(?s)<!-- measured.*?<!-- end -->", "", text)

    once = page.read_text()
    assert prose(once) == prose(PAGE)
    update(page, program)
    assert page.read_text().count("\n") == once.count("\n")


@pytest.mark.parametrize(
    ("section", "status", "words"), [("fail", 1, "failed"), ("skip", 0, "skipped: no peer here")]
)
def test_a_section_without_figures_keeps_its_region(page, section, status, words):
    result = update(page, BENCHMARK.format(section, "lambda: 'new'"))
    assert result.returncode == status
    assert f"first: {words}" in result.stderr
    assert "left as before: first\n" in result.stderr
    assert region(page, "first") == "old first"
    assert region(page, "second").startswith("new")


def test_a_region_is_written_before_the_next_section_ends(page):
    wait = f"lambda: __import__('lab').wait_for(lambda: 'early' in open('{page}').read()) and 'new'"
    assert update(page, BENCHMARK.format("lambda: 'early'", wait)).returncode == 0


def test_half_a_region_changes_nothing(page):
    assert update(page, "print('<!-- measured: first -->\\nhalf'); exit(3)").returncode == 1
    assert page.read_text() == PAGE


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("old first\n<!-- end -->", "", "line 8: region first has no"),
        ("second -->", "first -->", "line 14: a second region first"),
        ("<!-- measured: first -->", "", "line 10: the end of no region"),
        ("first -->", "other -->", "no region first"),
    ],
)
def test_a_page_with_wrong_marks_is_named_and_left(page, old, new, words):
    page.write_text(PAGE.replace(old, new))
    result = update(page, BENCHMARK.format("lambda: 'new'", "skip"))
    assert result.returncode == 1
    assert f"{page}: {words}" in result.stderr
    assert page.read_text() == PAGE.replace(old, new)


def test_a_verdict_follows_the_median_and_admits_noise():
    assert at_least("", 2, Estimate(2, 2, 3)).verdict == "met"
    assert at_least("", 2, Estimate(1.9, 1.8, 2.1)).verdict == "**missed**, within the noise"
    assert at_most("", 2, Estimate(1.9, 1.8, 2.1)).verdict == "met, within the noise"
    assert at_most("", 2, 2.001).verdict == "**missed**"


@pytest.mark.parametrize("option", ["--update", "--update=docs/./benchmarks"])
def test_a_quick_run_never_writes_the_docs(tmp_path, option):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "docs/benchmarks").mkdir(parents=True)
    result = run("env", "-C", tmp_path, "scripts/bench", "--quick", option, check=False)
    assert result.returncode == 2
    assert "--quick do not belong in the docs" in result.stderr


@pytest.mark.parametrize("runner", sorted(ROOT.glob("bench/*/run")), ids=lambda p: p.parent.name)
def test_each_section_has_its_region(runner):
    listed = re.search(r"(?s)\n  SECTION(.*?);", run(runner, "--help").stdout)[1]
    page = (ROOT / f"docs/benchmarks/{runner.parent.name}.md").read_text()
    assert set(re.findall(r"[\w-]+", listed)) == set(regions(page)) - {SUMMARY}
