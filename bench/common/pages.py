# SPDX-License-Identifier: BSD-2-Clause
"""usage: python3 -m common.pages PAGE COMMAND...

Runs a benchmark, and puts each region that it prints in place of the page's region of that name,
as soon as it is complete. The region `goals` is made from the verdicts in the others.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from .goals import HEADER, MET, MISSED
from .report import table
from .sections import BEGIN, END, PLOTS_VARIABLE

SUMMARY = "goals"
OPENING = re.compile(BEGIN.format(r"([\w-]+)"))


class PageError(Exception):
    pass


def regions(page: str) -> dict[str, slice]:
    """The lines between each pair of marks."""
    found: dict[str, slice] = {}
    name, first = "", 0
    for number, line in enumerate(page.splitlines(), 1):
        if opening := OPENING.fullmatch(line.strip()):
            if name:
                break
            name, first = opening[1], number
            if name in found:
                raise PageError(f"line {number}: a second region {name}")
        elif line.strip() == END:
            if not name:
                raise PageError(f"line {number}: the end of no region")
            found[name], name = slice(first, number - 1), ""
    if name:
        raise PageError(f"line {first}: region {name} has no {END}")
    return found


def replace(page: str, name: str, body: str) -> str:
    lines, known = page.splitlines(keepends=True), regions(page)
    if name not in known:
        raise PageError(f"no region {name}: add the lines {BEGIN.format(name)} and {END}")
    lines[known[name]] = [body]
    return "".join(lines)


def summary(page: str) -> str:
    lines = page.splitlines()
    rows = [
        [cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for name, span in regions(page).items()
        for line in lines[span]
        if name != SUMMARY and line.startswith("|")
    ]
    judged = [row for row in rows if len(row) == len(HEADER) and row[-1].startswith((MET, MISSED))]
    missed = [row for row in judged if row[-1].startswith(MISSED)]
    count = f"Goals met on this page: {len(judged) - len(missed)} of {len(judged)}."
    return f"\n{count} The others:\n\n{table(HEADER, missed)}\n" if missed else f"\n{count}\n\n"


def completed(output: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Echoes a benchmark's lines, and gives the name and body of each region at its end."""
    name, body = "", ""
    for line in output:
        print(line, end="", flush=True)
        if opening := OPENING.fullmatch(line.strip()):
            name, body = opening[1], ""
        elif line.strip() == END and name:
            yield name, body
            name = ""
        else:
            body += line


def update(path: Path, command: list[str]) -> int:
    untouched = [name for name in regions(path.read_text()) if name != SUMMARY]
    environment = {**os.environ, PLOTS_VARIABLE: str(path.resolve().parent)}
    status = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as benchmark:
        for name, body in completed(benchmark.stdout or ()):
            try:
                page = replace(path.read_text(), name, body)
            except PageError as error:
                print(f"{path}: {error}", file=sys.stderr)
                status = 1
                continue
            if SUMMARY in regions(page):
                page = replace(page, SUMMARY, summary(page))
            path.write_text(page)
            untouched = [other for other in untouched if other != name]
    outcome = f"left as before: {', '.join(untouched)}" if untouched else "every region is new"
    print(f"{path}: {outcome}", file=sys.stderr)
    return 1 if benchmark.returncode else status


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        sys.exit(update(Path(sys.argv[1]), sys.argv[2:]))
    except (PageError, OSError) as problem:
        sys.exit(f"{sys.argv[1]}: {problem}")
