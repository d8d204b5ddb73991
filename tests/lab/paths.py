# SPDX-License-Identifier: BSD-2-Clause
"""Where the checkout, its build and the optional public test files are."""

import os
from pathlib import Path

from .process import LabError

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("VNFKIT_BUILD") or ROOT / "build").resolve()


def program(name: str) -> str:
    """The path of a built program: one in bin/, or else a test's or a benchmark's own."""
    for pattern in ("bin/", "bench/*/", "tests/*/", "tests/*/*/"):
        for path in BUILD.glob(pattern + name):
            if path.is_file() and os.access(path, os.X_OK):
                return str(path)
    raise LabError(f"{name} is not in {BUILD}: build it, or point VNFKIT_BUILD at the build")


def public_data(name: str) -> Path | None:
    """A file or folder under VNFKIT_TEST_DATA, if it is there."""
    folder = os.environ.get("VNFKIT_TEST_DATA")
    return Path(folder, name) if folder and Path(folder, name).exists() else None
