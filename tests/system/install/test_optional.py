# SPDX-License-Identifier: BSD-2-Clause
"""Programs that are left out: by an option, or for want of a library."""

import json
import re
import shutil
from pathlib import Path

import pytest

from lab import ROOT, run

PROGRAMS = {"lbd", "dpid", "tcshape", "vnuioad", "virtbench", "halobench"}


class Build:
    """A build of everything, whose pkg-config has private copies of the host's files."""

    def __init__(self, folder):
        self.folder, self.modules = folder / "build", folder / "modules"
        search = run("pkg-config", "--variable=pc_path", "pkg-config").stdout.strip().split(":")
        self.modules.mkdir()
        self.originals = {f.stem: f for path in search[::-1] for f in Path(path).glob("*.pc")}

    def configure(self, *options, hide=(), ndpi=None):
        for name, original in self.originals.items():
            copy = self.modules / original.name
            if name in hide:
                copy.unlink(missing_ok=True)
            elif original.exists():
                shutil.copy(original, copy)
        if ndpi:
            copy = self.modules / "libndpi.pc"
            copy.write_text(re.sub(r"Version:.*", f"Version: {ndpi}", copy.read_text()))
        return run(
            *("cmake", "-S", ROOT, "-B", self.folder, "-GNinja", "-DCMAKE_BUILD_TYPE=None"),
            *("-UVNF_WITH_*", "-UVNF_PROGRAMS", "-DBUILD_TESTING=ON", "-DVNF_BENCH=ON", *options),
            env={"PKG_CONFIG_LIBDIR": str(self.modules), "PKG_CONFIG_PATH": ""},
            check=False,
        )

    def assert_leaves_out(self, absent):
        """Nothing is compiled, linked, installed or tested that needs them, and all else is."""
        commands = run("ninja", "-C", self.folder, "-t", "commands").stdout
        assert set(re.findall(r"-o bin/(\w+)", commands)) == PROGRAMS - absent
        # To CMake, a target that does not exist is one of the host's libraries.
        assert re.findall(r" -l(?:\w+_(?:core|needs|bpf)|common\w*)\b", commands) == []
        installing = "".join(path.read_text() for path in self.folder.rglob("cmake_install.cmake"))
        assert set(re.findall(r'STREQUAL "x?(\w+?)x?"', installing)) & PROGRAMS == PROGRAMS - absent
        listing = json.loads(run("ctest", "--test-dir", self.folder, "--show-only=json-v1").stdout)
        enabled = " ".join(
            test["name"]
            for test in listing["tests"]
            if {"name": "DISABLED", "value": True} not in test["properties"]
        )
        assert {name for name in PROGRAMS if name in enabled} == PROGRAMS - absent
        assert "system.pipeline.listener" in enabled
        assert ("system.manual.docs" in enabled) == (not absent)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return Build(tmp_path_factory.mktemp("optional"))


@pytest.mark.parametrize("name", sorted(PROGRAMS))
def test_an_option_leaves_out_one_program(build, name):
    result = build.configure(f"-DVNF_WITH_{name.upper()}=OFF")
    assert (result.returncode, result.stderr) == (0, "")
    build.assert_leaves_out({name})


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("libndpi", {"dpid"}),
        ("netsnmp", {"lbd"}),
        ("libpcap", {"dpid", "halobench"}),
        ("libvirt", {"vnuioad", "virtbench"}),
        ("jansson", PROGRAMS),
    ],
)
def test_a_missing_library_leaves_out_only_its_users(build, module, absent):
    result = build.configure(hide=[module])
    assert result.returncode == 0, result.stderr
    told = re.findall(
        rf"^Leaving out (\w+): it needs .*{module} \(not found\)", result.stderr, re.M
    )
    assert set(told) == absent
    build.assert_leaves_out(absent)


def test_dpid_follows_the_version_of_ndpi(build):
    assert build.configure().stderr == ""
    build.assert_leaves_out(set())
    assert build.configure(ndpi="5.0.0").stderr == ""
    assert build.configure(ndpi="6.0.0").stderr == (
        "Leaving out dpid: it needs libndpi<6 (found 6.0.0)\n"
    )
    build.assert_leaves_out({"dpid"})
    refused = run(ROOT / "scripts/package", "--from", build.folder, check=False)
    assert refused.returncode == 2 and "lacks dpid" in refused.stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("VNF_WITH_DPID=ON", "VNF_WITH_DPID asks for dpid, which needs libndpi<6 (found 6.0)"),
        ("VNF_PROGRAMS=ON", "VNF_PROGRAMS asks for dpid, which needs libndpi<6 (found 6.0)"),
        ("VNF_WITH_DPID=maybe", 'VNF_WITH_DPID is "maybe", and must be ON, OFF or AUTO'),
    ],
)
def test_what_cannot_be_had_is_an_error(build, option, message):
    result = build.configure(f"-D{option}", ndpi="6.0")
    assert result.returncode == 1
    assert message in " ".join(result.stderr.split())


@pytest.mark.slow
def test_one_program_builds_and_installs_alone(build, tmp_path):
    options = ("-DVNF_PROGRAMS=OFF", "-DVNF_WITH_VIRTBENCH=ON")
    assert build.configure(*options, hide=["libndpi", "netsnmp", "libpcap"]).stderr == ""
    build.assert_leaves_out(PROGRAMS - {"virtbench"})
    run("cmake", "--build", build.folder, "--target", "programs", "vnf", timeout=800)
    run("cmake", "--install", build.folder, "--prefix", tmp_path)
    assert "virtbench" in run(tmp_path / "bin/virtbench", "--version").stdout
    assert (tmp_path / "share/man/man1/virtbench.1").exists()
    installed = " ".join(path.name for path in tmp_path.rglob("*"))
    assert {name for name in PROGRAMS if name in installed} == {"virtbench"}
