# SPDX-License-Identifier: BSD-2-Clause
"""scripts/guest keeps its promises about arguments, output, status and the machine."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[3]
SCRIPT = """
printf '[%s]' "$@"; echo
pwd; id -u; uname -r; echo "$VNFKIT_WORD"
cat /sys/devices/system/node/online /sys/devices/system/node/node1/cpulist
cat /sys/class/net/eth0/device/../numa_node
ip link add link eth0 name eth0.7 type vlan id 7 && echo modules load
touch /usr/vnfkit-scratch
echo complaint >/dev/stderr
sleep 1000 &
exit 3
"""


def guest(*arguments, **options):
    command = [CHECKOUT / "scripts/guest", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_command_runs_as_given():
    release = guest("--kernel-release").stdout.strip()
    words = ["a b", "", "$HOME", "it's", "--nodes=9", "é\t*"]
    environment = {**os.environ, "VNFKIT_WORD": "two words"}
    result = guest("--", "sh", "-c", SCRIPT, "sh", *words, env=environment, cwd="/")
    assert result.stdout.splitlines() == [
        "".join(f"[{word}]" for word in words),
        *(str(CHECKOUT), "0", release, "two words", "0-1", "2-3", "1", "modules load"),
    ]
    assert (result.stderr, result.returncode) == ("complaint\n", 3)
    assert not Path("/usr/vnfkit-scratch").exists()


def test_kernel_build_directory_knows_its_release():
    build = guest("--kernel-build").stdout.strip()
    header = Path(build, "include/generated/utsrelease.h").read_text()
    assert guest("--kernel-release").stdout.strip() in header


def test_timeout_has_its_own_status():
    assert guest("--timeout", "1", "--nodes", "1", "--", "sleep", "1000").returncode == 124


@pytest.mark.parametrize("arguments", [[], ["--nodes", "9", "true"], ["--nodes"], ["--wat"]])
def test_misuse(arguments):
    result = guest(*arguments)
    assert result.returncode == 2
    assert "--help" in result.stderr


def test_a_crash_of_qemu_while_booting_is_tried_again(tmp_path):
    name = "qemu-system-x86_64"
    crashes_once = tmp_path / name
    crashes_once.write_text(
        f'#!/bin/sh\nmkdir "$0.crashed" && kill -SEGV $$\nexec {shutil.which(name)} "$@"\n'
    )
    crashes_once.chmod(0o755)
    environment = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    result = guest("--nodes", "1", "--", "echo", "once", env=environment)
    assert (result.stdout, result.returncode) == ("once\n", 0)
    assert "QEMU crashed" in result.stderr
