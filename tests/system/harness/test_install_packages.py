# SPDX-License-Identifier: BSD-2-Clause
"""scripts/install-packages, with a stand-in for apt-get and private copies of what it changes."""

import os
from pathlib import Path

import pytest

from lab import ROOT, run

POLICY = Path("/usr/sbin/policy-rc.d")
WANTS = Path("/etc/systemd/system/multi-user.target.wants")
RUNLEVEL = Path("/etc/rc2.d")

# What a server's package does when it is installed.
APT_GET = f"""\
#!/bin/sh
[ "$1" = install ] || exit 0
echo "$@"
ln -s /lib/systemd/system/new.service {WANTS}
ln -s ../init.d/new {RUNLEVEL}/S01new
{POLICY} new start || echo "start refused with $?"
exit "$STATUS"
"""


@pytest.fixture
def install(tmp_path):
    assert Path("/run/vnfkit-isolated").exists(), "run this under scripts/isolate"
    sbin = tmp_path / "sbin"
    run("cp", "-a", "/usr/sbin", sbin)
    run("mount", "--bind", sbin, "/usr/sbin")
    for folder in ("/etc/systemd", RUNLEVEL):
        run("mount", "-t", "tmpfs", "private", folder)
    WANTS.mkdir(parents=True)
    (WANTS / "old.service").symlink_to("/lib/systemd/system/old.service")
    (RUNLEVEL / "S01old").symlink_to("../init.d/old")
    POLICY.unlink(missing_ok=True)
    (tmp_path / "apt-get").write_text(APT_GET)
    (tmp_path / "apt-get").chmod(0o755)

    def call(packages, status=0):
        (tmp_path / "list").write_text(packages)
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "STATUS": str(status)}
        return run(ROOT / "scripts/install-packages", tmp_path / "list", env=env, check=False)

    yield call
    run("umount", "--lazy", "/usr/sbin", "/etc/systemd", RUNLEVEL)


@pytest.mark.parametrize("status", [0, 100])
def test_a_new_service_neither_starts_nor_is_enabled(install, status):
    result = install("bash\r\n# a comment\nno-such-server\n", status)
    assert result.returncode == status
    assert result.stdout.startswith("Installing no-such-server\n")
    assert "start refused with 101" in result.stdout
    assert os.listdir(WANTS) == ["old.service"]
    assert sorted(os.listdir(RUNLEVEL)) == ["K01new", "S01old"]
    assert not POLICY.exists()


def test_the_hosts_own_policy_comes_back(install):
    POLICY.write_text("#!/bin/sh\nexit 0\n")
    assert "start refused with 101" in install("no-such-server\n").stdout
    assert POLICY.read_text() == "#!/bin/sh\nexit 0\n"


def test_ubuntu_gets_bpftool_from_its_kernel_tools(install, tmp_path):
    (tmp_path / "os-release").write_text("ID=ubuntu\nID_LIKE=debian\n")
    run("mount", "--bind", tmp_path / "os-release", "/etc/os-release")
    try:
        assert install("bpftool\n").stdout.startswith("Installing linux-tools-generic\n")
    finally:
        run("umount", "/etc/os-release")


def test_apt_is_left_alone_when_nothing_is_missing(install):
    result = install("bash\n")
    assert (result.returncode, result.stdout) == (0, "")


def test_the_tests_install_the_headers_of_every_benchmark():
    """The lints compile the benchmarks, also on a machine that has never run one."""

    def headers(*kinds):
        lists = (path for kind in kinds for path in ROOT.glob(f"scripts/packages/*.{kind}"))
        return {word for path in lists for word in path.read_text().split() if word[-4:] == "-dev"}

    assert headers("bench") <= headers("build", "test")
