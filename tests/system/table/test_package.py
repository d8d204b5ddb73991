# SPDX-License-Identifier: BSD-2-Clause
"""libvnf as its users get it: installed, and built against from outside the project."""

import re
import shutil

import pytest

from lab import BUILD, ROOT, run

EXAMPLE = ROOT / "examples/table"
OUTPUT = ["port 22: drop, 1 packets", "port 443: pass, 2 packets"]
STRICT = ["-Wall", "-Wextra", "-Werror"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    for component in ("libvnf", "libvnf-dev"):
        run("cmake", "--install", BUILD, "--prefix", folder, "--component", component)
    return folder


def library(prefix):
    return next(prefix.rglob("libvnf.so.0"))


def test_builds_with_pkg_config(prefix, tmp_path):
    libdir = library(prefix).parent
    found = run(
        "pkg-config", "--cflags", "--libs", "libvnf", env={"PKG_CONFIG_PATH": f"{libdir}/pkgconfig"}
    )
    assert str(libdir) in found.stdout
    run("cc", *STRICT, EXAMPLE / "firewall.c", *found.stdout.split(), "-o", tmp_path / "firewall")
    output = run(tmp_path / "firewall", env={"LD_LIBRARY_PATH": str(libdir)}).stdout
    assert sorted(output.splitlines()) == OUTPUT


def test_builds_with_cmake(prefix, tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert sorted(run(tmp_path / "firewall").stdout.splitlines()) == OUTPUT


def test_guide_shows_the_example():
    code = (EXAMPLE / "firewall.c").read_text().split("\n", 1)[1]
    assert f"```c\n{code}```" in (ROOT / "docs/libvnf.md").read_text()


def test_exports_what_the_headers_declare_and_no_more(prefix):
    headers = "".join(path.read_text() for path in prefix.glob("include/vnf/*.h"))
    declared = set(re.findall(r"^VNF_API[^(;]*?(\w+)\(", headers, re.MULTILINE))
    symbols = run("nm", "--dynamic", "--defined-only", library(prefix)).stdout
    exported = re.findall(r" [^A] (\S+)$", symbols, re.MULTILINE)
    assert "vnf_table_lookup" in declared
    assert {symbol.split("@@LIBVNF_")[0] for symbol in exported} == declared
    assert all("@@LIBVNF_" in symbol for symbol in exported)


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c"), ("c++", "c++")])
def test_each_header_stands_alone(prefix, compiler, language):
    for header in ROOT.glob("include/vnf/*.h"):
        source = f"#include <vnf/{header.name}>\n"
        if header.name == "classifier.h":
            source += "struct vnf_rule rule = VNF_RULE_INIT;\n"
        flags = [*STRICT, "-fsyntax-only", f"-I{prefix}/include", "-x", language]
        run(compiler, *flags, "-", input=source)


def test_each_ebpf_header_stands_alone(prefix):
    multiarch = run("cc", "-print-multiarch").stdout.strip()
    flags = [*STRICT, "-target", "bpf", f"-I{prefix}/include", f"-I/usr/include/{multiarch}"]
    for header in ROOT.glob("include/vnf/bpf/*.h"):
        source = f"#include <vnf/bpf/{header.name}>\n"
        run("clang", *flags, "-fsyntax-only", "-x", "c", "-", input=source)


@pytest.mark.parametrize("name", ["lbd", "dpid"])
def test_program_needs_only_what_is_exported(prefix, name):
    """They link the library statically, which would let them call its hidden functions."""

    def symbols(*arguments):
        listed = run("nm", "--just-symbols", "--extern-only", *arguments).stdout
        return {symbol.split("@")[0] for symbol in listed.split()}

    if not (objects := list(BUILD.glob(f"daemons/{name}/**/*.c.o"))):
        pytest.skip(f"{name} was left out of this build")
    defined = symbols("--defined-only", *BUILD.glob("libvnf/CMakeFiles/vnf_objects.dir/**/*.c.o"))
    used = symbols("--undefined-only", *objects, *BUILD.glob("common/**/*.c.o")) & defined
    assert "vnf_listener_dispatch" in used or "vnf_pipeline_dispatch" in used
    assert used <= symbols("--dynamic", "--defined-only", library(prefix))
