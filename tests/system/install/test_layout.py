# SPDX-License-Identifier: BSD-2-Clause
"""cmake --install, and the units that it installs."""

import re

import pytest

from lab import BUILD, ROOT, run

UNITS = ("lbd", "dpid", "tcshape", "vnuioad")
HOOK = "etc/libvirt/hooks/qemu.d/vnuioad"


def install(prefix, destdir="", *options):
    result = run(
        "cmake", "--install", BUILD, "--prefix", prefix, *options, env={"DESTDIR": destdir}
    )
    assert result.stderr == ""


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    install(folder)
    return folder


@pytest.mark.parametrize(
    ("where", "hook"), [("/usr", HOOK), ("/usr/local", HOOK), ("/opt/v", f"opt/v/{HOOK}")]
)
def test_destdir_holds_all_and_shows_nowhere(tmp_path, where, hook):
    install(where, str(tmp_path), "--component", "vnuioad")
    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert {file for file in files if not f"/{file}".startswith(where) or HOOK in file} == {hook}
    assert f'"{where}/bin/vnuioad" hook' in (tmp_path / hook).read_text()
    assert (tmp_path / hook).stat().st_mode & 0o777 == 0o755
    unit = tmp_path / where[1:] / "lib/systemd/system/vnuioad.service"
    assert f"ExecStart={where}/bin/vnuioad\n" in unit.read_text()


@pytest.mark.parametrize("name", UNITS)
def test_unit_is_sound_and_confined(prefix, name):
    unit = prefix / f"lib/systemd/system/{name}.service"
    assert f"ExecStart={prefix}/bin/{name}" in unit.read_text()
    for key in ("Type=notify", "ExecReload=", "WatchdogSec=", "CapabilityBoundingSet="):
        assert f"\n{key}" in unit.read_text()
    verified = run("systemd-analyze", "verify", unit, env={"MANPATH": f"{prefix}/share/man"})
    assert unit.name not in verified.stderr
    report = run("systemd-analyze", "security", "--offline=yes", unit).stdout
    assert float(re.findall(r"exposure level for \S+ ([\d.]+)", report)[0]) <= 4.0


@pytest.mark.parametrize("name", UNITS)
def test_unit_outwaits_a_late_network(prefix, name):
    """systemd gives up at the sixth start in ten seconds, and by default waits 100 ms for each."""
    text = (prefix / f"lib/systemd/system/{name}.service").read_text()
    settings = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
    assert settings["Restart"] == "on-failure"
    assert 5 * float(settings.get("RestartSec", 0.1)) >= 10


@pytest.mark.parametrize("arguments", [["--from"], ["--from", "/"], ["--fast"]])
def test_package_script_refuses_misuse(arguments):
    result = run(ROOT / "scripts/package", *arguments, check=False)
    assert result.returncode == 2
    assert "usage:" in result.stderr
