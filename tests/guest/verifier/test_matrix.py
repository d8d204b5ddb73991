# SPDX-License-Identifier: BSD-2-Clause
"""The product's eBPF is within the bounds on the stable kernels, and what is not gets caught."""

import re
from pathlib import Path

from lab import ROOT, run

HERE = Path(__file__).parent


def faults(*arguments):
    """{(program, compiler, kernel, globals): fault}"""
    result = run(ROOT / "scripts/verify-bpf", *arguments, check=False, timeout=1800)
    print(result.stdout, result.stderr)
    assert result.returncode == 1 and "past the bounds" in result.stdout
    lines = re.findall(r"^(\w+), clang (\d+), (\S+), globals ([^:]+): (.*)", result.stdout, re.M)
    return {line[:4]: line[4] for line in lines}


def test_only_the_planted_program_is_past_the_bounds():
    """It shares the boots, and shows that each kernel's figures are read."""
    kernels = ("host", "bookworm", "trixie")
    planted = ("--also", HERE / "deep.bpf.c")
    found = faults(*(f"--suite={kernel}" for kernel in kernels), "--globals=any", *planted)
    assert set(found) == {
        ("too_deep", compiler, kernel, "any")
        for compiler in ("14", "18", "19")
        for kernel in kernels
    }
    assert set(faults("--suite=host", "--clang=14", *planted)) == {
        ("too_deep", "14", "host", settings) for settings in ("any", "nested=1")
    }
    # Frames of 0, 232 and 216 bytes.
    assert found["too_deep", "19", "bookworm", "any"].startswith(f"{32 + 256 + 224} bytes")
    assert found["too_deep", "19", "trixie", "any"].startswith(f"{240 + 224} bytes")


def test_a_refusal_and_a_long_walk_are_caught_in_each_configuration():
    options = ("--suite=host", "--clang=19", "--globals=each", "--instructions=1000")
    found = faults(*options, HERE / "bad.bpf.c")
    long = {key[3]: fault for key, fault in found.items() if key[0] == "too_long"}
    assert set(long) == {"any", "first=1 second=0"}
    assert all("instructions are more than 1,000" in fault for fault in long.values())
    refusals = [fault for key, fault in found.items() if key[0] == "unchecked"]
    assert len(refusals) == 5 and all("packet" in fault for fault in refusals)
