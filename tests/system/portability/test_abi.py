# SPDX-License-Identifier: BSD-2-Clause
"""libvnf keeps its recorded ABI, and scripts/abi can tell a break from an addition."""

import pytest

from lab import ROOT, run

ABI = ROOT / "scripts/abi"
HEADER = """
#define VNF_FLAG 0x1u
enum vnf_kind {
	VNF_FIRST,
	VNF_SECOND,
};
struct vnf_key { int a; short b, c; };
struct vnf_options { unsigned long size; struct vnf_key key; int x, y; int z; /* end */ };
struct vnf_thing;
"""
SOURCE = """
#include <vnf/toy.h>
struct vnf_thing { int hidden; };
int vnf_make(const struct vnf_options *options, struct vnf_thing **thing) { return 0; }
int vnf_find(struct vnf_key *key, int count) { return 1; }
"""
GROWTH = ("/* end */", "long more;")


def test_the_library_keeps_the_recorded_abi():
    run(ABI)


def test_the_record_is_whole_and_names_no_folder():
    record = (ROOT / "libvnf/abi/libvnf.abi").read_text()
    assert "<class-decl name='vnf_table_options' size-in-bits=" in record
    assert "<class-decl name='vnf_table' size-in-bits=" not in record
    assert "/" not in record.replace("/>", "").replace("</", "")


def check_toy(folder, changes, *options):
    (folder / "vnf").mkdir(exist_ok=True)
    for name, text in (("vnf/toy.h", HEADER), ("toy.c", SOURCE)):
        for old, new in changes:
            text = text.replace(old, new)
        (folder / name).write_text(text)
    run("cc", "-g", "-shared", "-fPIC", f"-I{folder}", folder / "toy.c", "-o", folder / "toy.so")
    places = ["--library", folder / "toy.so", "--include", folder, "--record", folder]
    return run(ABI, *places, *options, check=False)


@pytest.fixture
def toy(tmp_path):
    assert check_toy(tmp_path, [], "--update").returncode == 0
    return tmp_path


def test_additions_pass(toy):
    changes = [
        GROWTH,
        ("int vnf_find", "void vnf_new(void) {}\nint vnf_find"),
        ("VNF_SECOND,", "VNF_SECOND,\n\tVNF_THIRD,"),
        ("int hidden;", "long other; char hidden;"),
    ]
    result = check_toy(toy, changes)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ([("vnf_find", "vnf_seek")], "vnf_find"),
        ([("int count", "long count")], "vnf_find"),
        ([("short b, c;", "short b, c; int d;")], "vnf_key"),
        ([("int x, y;", "int y, x;"), GROWTH], "vnf_options"),
        ([("int x, y;", "int x, between, y;")], "vnf_options"),
        ([("/* end */", "int in_padding;")], "in_padding"),
        ([("0x1u", "0x2u")], "VNF_FLAG"),
        ([("\tVNF_SECOND", "\tVNF_BETWEEN,\n\tVNF_SECOND")], "VNF_SECOND"),
    ],
)
def test_a_break_is_refused(toy, changes, named):
    result = check_toy(toy, changes)
    assert result.returncode == 1
    assert "this breaks programs" in result.stderr
    assert named in result.stdout
