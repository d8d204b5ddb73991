# SPDX-License-Identifier: BSD-2-Clause
"""A fresh clone: packaged by one command, installed to another prefix, and then removed.

One compile serves both.
"""

import json
import os
import re
import shutil
from types import SimpleNamespace

import pytest

from lab import ROOT, Nginx, run, wait_for

pytestmark = pytest.mark.slow

PATIENCE = 850
PROGRAMS = ("lbd", "dpid", "tcshape", "vnuioad", "virtbench", "halobench")


def clone(folder):
    """Through a repository of the files as they are now, committed or not."""
    origin = folder / "origin.git"
    git = ["git", "-C", ROOT, f"--git-dir={origin}", f"--work-tree={ROOT}"]
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all")
    run(*git, "-c", "user.name=test", "-c", "user.email=test@invalid", "commit", "-m", "All")
    run("git", "clone", f"file://{origin}", folder / "checkout")
    return folder / "checkout"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    checkout, prefix = clone(folder), folder / "prefix"
    # Less optimisation compiles sooner, and keeps Debian's hardening.
    env = {"VNFKIT_BUILD": "", "DEB_CFLAGS_APPEND": "-Og -g0"}
    run(checkout / "scripts/package", env=env, timeout=PATIENCE)
    assert run("git", "-C", checkout, "status", "--porcelain").stdout == ""
    debs = shutil.move(checkout / "build/packages", folder)

    build = checkout / "build/debian/vnfkit/obj"
    run("cmake", "--install", build, env={"DESTDIR": str(folder / "staged")})
    run("cmake", build, f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DCMAKE_INSTALL_BINDIR=sbin")
    run("cmake", "--build", build, timeout=PATIENCE)
    run("cmake", "--install", build)
    shutil.rmtree(checkout)

    packages = {name.split("_")[0]: f"{debs}/{name}" for name in os.listdir(debs)}
    for name, deb in packages.items():
        run("dpkg-deb", "--extract", deb, folder / name)
    return SimpleNamespace(folder=folder, prefix=prefix, bin=prefix / "sbin", packages=packages)


def depends(built, name):
    fields = run(
        "dpkg-deb", "--show", "--showformat=${Depends},${Recommends}", built.packages[name]
    )
    return set(re.findall(r"(?:^|,) ?([^ ,]+)", fields.stdout))


def files(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def test_lintian_finds_nothing(built):
    assert run("lintian", *built.packages.values(), timeout=PATIENCE).stdout == ""


def test_each_installed_file_is_in_one_package(built):
    packaged = [
        re.sub(r"^lib/", "usr/lib/", file).removesuffix(".gz")
        for name in built.packages
        for file in files(built.folder / name)
        if not file.startswith("usr/share/doc/")
    ]
    assert sorted(packaged) == sorted(files(built.folder / "staged"))


def test_each_program_has_a_package_and_vnfkit_brings_all(built):
    for name in PROGRAMS:
        assert os.listdir(built.folder / f"vnfkit-{name}/usr/bin") == [name]
        needs_libvirt = "libvirt0" in depends(built, f"vnfkit-{name}")
        assert needs_libvirt == (name in ("vnuioad", "virtbench"))
    brought = depends(built, "vnfkit") | depends(built, "libvnf-dev")
    assert set(built.packages) - brought == {"vnfkit"}


def test_network_programs_work_from_the_prefix(built, site):
    router = site.router
    Nginx(site.backends[0])
    service = "[service web]\nlisten = 10.9.9.9:80\nbackend = 10.2.0.11:8080\n"
    limits = {"1": {"AS_ID": 1, "Bandwidth": 9000, "IP-Address": "10.1.0.2"}}
    router.daemon(built.bin / "lbd", "-c", router.write("lb.conf", service))
    dpid = router.daemon(built.bin / "dpid", "-i", "front", "--json")
    router.run(built.bin / "tcshape", "apply", router.write("link_info.json", json.dumps(limits)))

    assert site.client.run("curl", "-sS", "http://10.9.9.9/").stdout == "backend1\n"
    (peer,) = router.json(built.bin / "tcshape", "show", "--json")["peers"]
    assert peer["ingress"]["packets"] and peer["egress"]["packets"]
    wait_for(lambda: "HTTP" in router.run(built.bin / "dpid", "top").stdout, what="dpid's verdict")
    assert dpid.stop() == 0


def test_other_programs_work_from_the_prefix(built):
    assert json.loads(run(built.bin / "vnuioad", "topology", "--json").stdout)["nodes"]
    assert "virtbench" in run(built.bin / "virtbench", "--version").stdout
    rules, trace = built.folder / "rules", built.folder / "trace"
    rules.write_text("@0.0.0.0/0\t0.0.0.0/0\t0 : 65535\t80 : 80\t0x06/0xFF\n")
    trace.write_text("1\t2\t3\t80\t6\n1\t2\t3\t81\t6\n")
    classify = ["classify", "--rules", rules, "--trace", trace, "--print-matches"]
    assert run(built.bin / "halobench", *classify).stdout.split() == ["0", "-1"]
    unit = built.prefix / "lib/systemd/system/lbd.service"
    assert f"ExecStart={built.bin}/lbd\n" in unit.read_text()


def test_packaged_example_builds_against_the_prefix(built, tmp_path):
    example = built.folder / "libvnf-dev/usr/share/doc/libvnf-dev/examples/table"
    libdir = next(built.prefix.rglob("libvnf.so")).parent
    search = {"PKG_CONFIG_LIBDIR": f"{libdir}/pkgconfig"}
    flags = run("pkg-config", "--cflags", "--libs", "libvnf", env=search).stdout.split()
    run("cc", example / "firewall.c", *flags, f"-Wl,-rpath,{libdir}", "-o", tmp_path / "by-hand")
    run("cmake", "-S", example, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={built.prefix}")
    run("cmake", "--build", tmp_path)
    for program in ("by-hand", "firewall"):
        assert "port 22: drop" in run(tmp_path / program).stdout
