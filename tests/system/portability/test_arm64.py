# SPDX-License-Identifier: BSD-2-Clause
"""Every C source of the product compiles for arm64, with the flags that the build gives it.

The C library's and the kernel's headers are arm64's. Other libraries' are the host's, which is
64-bit and little-endian too. Nothing is linked: tests/guest/run-arm64 does that.
"""

import json
import shlex
from pathlib import Path

import pytest

from lab import BUILD, ROOT, run

PRODUCT = ("libvnf", "daemons", "tools", "examples")
CROSS = Path("/usr/aarch64-linux-gnu/include")
# char is unsigned there.
WARNINGS = ["-Werror", "-Wtautological-unsigned-char-zero-compare"]


@pytest.fixture(scope="module")
def clang(tmp_path_factory):
    """Of the host's headers for its own CPU, only those of other libraries are within reach."""
    folder = tmp_path_factory.mktemp("arm64")
    host = Path("/usr/include") / run("cc", "-print-multiarch").stdout.strip()
    for entry in host.iterdir():
        if not (CROSS / entry.name).exists():
            (folder / entry.name).symlink_to(entry)
    search = ["-nostdlibinc", *(f"-idirafter{path}" for path in (CROSS, folder, "/usr/include"))]
    return ["clang", "--target=aarch64-linux-gnu", *search, *WARNINGS, "-c", "-o", folder / "out.o"]


def is_product(path):
    folder = path.relative_to(ROOT).parts[0] if path.is_relative_to(ROOT) else None
    return folder in PRODUCT and "_avx" not in path.name and not path.name.endswith(".bpf.c")


def test_the_product_compiles(clang):
    compiled = set()
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        if not is_product(source) or source in compiled:
            continue
        words = shlex.split(entry["command"])
        flags = [word for word in words if word.startswith(("-D", "-I", "-W", "-std="))]
        flags += [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]
        run(*clang, *flags, source)
        compiled.add(source)
    sources = {path for folder in PRODUCT for path in (ROOT / folder).rglob("*.c")}
    assert compiled == set(filter(is_product, sources))


@pytest.mark.parametrize(
    "source",
    [
        "int f(char c) { return c < 0; }",
        "int f(char c) { return c == -1; }",
        'void f(void) { __asm__("pause"); }',
        "#include <sys/io.h>",
    ],
)
def test_what_holds_only_on_x86_is_refused(clang, source):
    assert run(*clang, "-xc", "-", input=source, check=False).returncode == 1
