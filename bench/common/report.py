# SPDX-License-Identifier: BSD-2-Clause
"""Markdown for stdout, and progress for stderr."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table that also lines up as plain text. It ends with a newline."""
    cells = [[str(cell).replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)


def machine() -> str:
    """One line that says where the figures come from."""
    info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", info, re.MULTILINE)
    kind = "virtual CPUs" if re.search(r"\bhypervisor\b", info) else "CPUs"
    vectors = "AVX-512" if "avx512f" in info else "AVX2" if "avx2" in info else ""
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"Machine: {model[1] if model else os.uname().machine}, {os.cpu_count()} {kind}"
        f"{vectors and f' with {vectors}'}, "
        f"{memory_gib:.0f} GiB, Linux {os.uname().release.split('-')[0]}."
    )


def progress(text: str) -> None:
    """Rewrites one line of a terminal; an empty text clears it."""
    if sys.stderr.isatty():
        print(f"\r\033[K{text}", end="", file=sys.stderr, flush=True)
