# SPDX-License-Identifier: BSD-2-Clause
"""The last release, from which these tests upgrade."""

from pathlib import Path

import pytest

from lab import ROOT, run

COMMIT = "cb3dd63"
PROGRAMS = ("lbd", "dpid", "tcshape", "vnuioad", "virtbench")
NO_HISTORY = 77


@pytest.fixture(scope="session")
def release():
    """The folder of its sources."""
    built = run(ROOT / "scripts/build-release", COMMIT, *PROGRAMS, check=False, timeout=850)
    if built.returncode == NO_HISTORY:
        pytest.skip(built.stderr.strip())
    assert built.returncode == 0, built.stderr
    return Path(built.stdout.strip())


@pytest.fixture(scope="session")
def old(release):
    """The paths of its programs, by name."""
    return {name: release / "build/bin" / name for name in PROGRAMS}
