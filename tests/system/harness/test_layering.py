# SPDX-License-Identifier: BSD-2-Clause
"""Dependencies point one way: programs, common/, the public headers. Read from the #includes."""

import graphlib
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

from lab import ROOT

TREES = ("common", "daemons", "examples", "include", "kernel", "libvnf", "tools")
# The table's layout may change in any release, so it is not public. These two are built with it.
EXCEPTIONS = {
    "kernel/halo/abi.h includes libvnf/table/layout.h",  # the module reads the table's memory
    "tools/halobench/model/flow_table.c includes libvnf/table/internal.h",  # models those reads
}


def part_of(path):
    """A program's folder, or else the tree."""
    return "/".join(path.parts[: 2 if path.parts[0] in ("daemons", "tools") else 1])


def includes(root):
    """Each (source, header) within the checkout, found as the compiler finds it."""
    for source in (file for tree in TREES for file in sorted(root.glob(f"{tree}/**/*.[ch]"))):
        own = root / part_of(source.relative_to(root))
        folders = (
            own,
            root,
            root / "include",
            root / "kernel",
            root / "kernel/bpf",
            root / "libvnf",
        )
        for mark, name in re.findall(r'^#\s*include\s*([<"])([^>"]+)', source.read_text(), re.M):
            beside = [source.parent] if mark == '"' else []
            found = [folder / name for folder in (*beside, *folders) if (folder / name).is_file()]
            if found:
                yield source.relative_to(root), Path(os.path.relpath(found[0], root))


def may_include(source, header):
    ours, theirs = part_of(source), part_of(header)
    if theirs in (ours, "include") or header == Path("kernel/bpf/suite.h"):
        return True
    if theirs == "common":
        return "/" in ours
    # Below kernel/ is what each datapath or module shares with its one user.
    owners = {"lb": "daemons/lbd", "dpid": "daemons/dpid", "tcshape": "tools/tcshape"}
    return theirs == "kernel" and ours == owners.get(header.parts[2], "libvnf")


def trespasses(root):
    return [f"{a} includes {b}" for a, b in includes(root) if not may_include(a, b)]


def cycle(root):
    """A module is a source file with its header."""
    needs = defaultdict(set)
    for source, header in includes(root):
        if source.with_suffix("") != header.with_suffix(""):
            needs[str(source.with_suffix(""))].add(str(header.with_suffix("")))
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return " includes ".join(reversed(error.args[1]))
    return None


def test_each_part_includes_only_what_lies_below_it():
    assert set(trespasses(ROOT)) == EXCEPTIONS


def test_no_modules_include_each_other():
    assert cycle(ROOT) is None


@pytest.mark.parametrize(
    ("check", "source", "name"),
    [
        (trespasses, "tools/a/x.c", "../b/y.h"),
        (trespasses, "tools/a/x.c", "libvnf/table/y.h"),
        (trespasses, "tools/a/x.c", "kernel/bpf/lb/y.h"),
        (trespasses, "common/x.c", "tools/b/y.h"),
        (trespasses, "libvnf/x.c", "common/y.h"),
        (cycle, "tools/b/x.c", "y.h"),
    ],
)
def test_a_breach_is_found(tmp_path, check, source, name):
    def write(path, text=""):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)

    for header in ("tools/b/x", "tools/b/y", "libvnf/table/y", "kernel/bpf/lb/y", "common/y"):
        write(f"{header}.h")
    write("tools/b/y.c", '#include "x.h"\n#include "common/y.h"\n')
    assert not check(tmp_path)
    write(source, f'#include "{name}"\n')
    assert check(tmp_path)
