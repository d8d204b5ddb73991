# SPDX-License-Identifier: BSD-2-Clause
"""A benchmark's sections. Each prints one marked region of its page, whole or not at all."""

import argparse
import datetime
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from .report import machine, progress

BEGIN, END = "<!-- measured: {} -->", "<!-- end -->"
PLOTS_VARIABLE = "VNFKIT_PLOTS"


class Skipped(Exception):
    """The section cannot run here. Its text says why."""


def section_parser(description: str | None, names: Iterable[str]) -> argparse.ArgumentParser:
    """Takes `--quick` and the names of sections."""
    known = list(names)

    def section(name: str) -> str:
        if name not in known:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return name

    parser = argparse.ArgumentParser(description=description)
    listed = f"{', '.join(known)}; by default all"
    parser.add_argument("sections", nargs="*", type=section, metavar="SECTION", help=listed)
    parser.add_argument("--quick", action="store_true", help="only show that the benchmark works")
    return parser


def plot_folder() -> Path | None:
    """Where plots are wanted, if they are. A section draws them last, lest it fail later."""
    folder = os.environ.get(PLOTS_VARIABLE)
    return Path(folder) if folder else None


def run_sections(sections: Mapping[str, Callable[[], str]], options: argparse.Namespace) -> int:
    """Runs the chosen sections, going on past any that fails. Returns the exit status."""
    status = 0
    for name in options.sections or sections:
        start = time.monotonic()
        try:
            body = sections[name]().strip()
        except Skipped as reason:
            outcome = f"skipped: {reason}"
        except Exception:
            traceback.print_exc()
            status, outcome = 1, "failed"
        else:
            origin = f"{machine()} Run on {datetime.date.today()}"
            origin += ", with `--quick`: these figures mean nothing." if options.quick else "."
            print(BEGIN.format(name), body, origin, END + "\n", sep="\n\n", flush=True)
            outcome = f"took {time.monotonic() - start:.0f} s"
        progress("")
        print(f"{name}: {outcome}", file=sys.stderr, flush=True)
    return status
