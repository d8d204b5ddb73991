# SPDX-License-Identifier: BSD-2-Clause
"""The hook, run by a real libvirtd."""

import re
import signal
from pathlib import Path

import pytest
from two_nodes import RECORD, is_unpinned

from lab import BUILD, program, run, wait_for

HOOK = Path("/etc/libvirt/hooks/qemu.d/vnuioad")
STAND_IN = Path("/run/vnuioad-stand-in")
BROKEN = {
    "missing": None,
    "hung": "exec sleep 1000",
    "crashing": "kill -SEGV $$",
    "failing after half its output": "echo '<domain><name>'; exit 1",
    "printing rubbish": "echo rubbish",
}


def stand_in(script):
    STAND_IN.unlink(missing_ok=True)
    if script:
        STAND_IN.write_text(f"#!/bin/sh\n{script}\n")
        STAND_IN.chmod(0o755)


def install_hook(patient):
    """A patient one does not give up on a program that a busy machine has slowed down."""
    script = (BUILD / "daemons/vnuioad/qemu-hook").read_text()
    if patient:
        script = re.sub(r"limit=[\d.]+", "limit=600", script)
    HOOK.write_text(re.sub(r'"/\S*/vnuioad"', str(STAND_IN), script))
    HOOK.chmod(0o755)


@pytest.fixture(scope="module", autouse=True)
def hook(libvirtd):
    HOOK.parent.mkdir(parents=True)
    install_hook(patient=True)
    libvirtd.stop()
    libvirtd.start()


@pytest.fixture(autouse=True)
def working(hook):
    install_hook(patient=True)
    stand_in(f'exec {program("vnuioad")} "$@"')


def test_room_is_reserved_at_start_and_freed_at_release(hv):
    hv.configure(reserve_for="10m")
    daemon = hv.start()
    domain = hv.libvirtd.idle("new", memory_mib=8192)
    assert hv.wait_state(domain, "quiet")["reserved_nodes"] == [1]
    node = hv.status()["nodes"][1]
    assert node["promised_bytes"] - node["used_bytes"] == 8 << 30
    domain.virsh("destroy")
    wait_for(lambda: not hv.row(domain))
    node = hv.status()["nodes"][1]
    assert node["promised_bytes"] == node["used_bytes"]
    assert re.search(r"new: reserved 8(\.0)? GiB on node 1", daemon.stderr)


def test_failed_start_frees_its_room(hv):
    hv.configure(reserve_for="10m")
    hv.start()
    disk = "<disk type='file'><source file='/absent'/><target dev='hda'/></disk>"
    domain = hv.libvirtd.idle("broken", devices=disk, start=False)
    domain.virsh("start", check=False)
    hv.pass_samples(3)
    wait_for(lambda: not hv.status()["guests"])


def test_restored_guest_gets_its_original_placement(hv, tmp_path):
    hv.start()
    busy = hv.placed(extra="<iothreads>1</iothreads>")
    busy.virsh("save", tmp_path / "image")
    hv.daemon.kill()
    assert "vcpupin" in hv.libvirtd.virsh("save-image-dumpxml", tmp_path / "image")
    hv.libvirtd.virsh("restore", tmp_path / "image")
    assert is_unpinned(busy)
    assert not re.search("cputune|vnfkit", busy.virsh("dumpxml"))


def test_incoming_migration_keeps_pins_that_are_not_ours(hv):
    hv.start()
    busy = hv.placed()

    def arriving():
        xml = busy.virsh("dumpxml", "--migratable")
        return run(HOOK, "busy", "migrate", "begin", "-", input=xml).stdout

    assert "<name>busy" in arriving() and not re.search("pin |vnfkit", arriving())
    busy.virsh("vcpupin", 0, "0")
    assert '<vcpupin vcpu="0" cpuset="0"/>' in arriving() and RECORD not in arriving()


def test_hung_daemon_does_not_hold_up_a_start(hv):
    hv.start().signal(signal.SIGSTOP)
    domain = hv.libvirtd.idle("new")
    assert domain.virsh("domstate").strip() == "running"
    hv.daemon.signal(signal.SIGCONT)
    hv.wait_state(domain, "quiet")


@pytest.mark.parametrize("fault", BROKEN)
def test_broken_program_harms_no_guest(hv, tmp_path, fault):
    install_hook(patient=False)
    stand_in(BROKEN[fault])
    domain = hv.libvirtd.idle("new")
    domain.virsh("save", tmp_path / "image")
    hv.libvirtd.virsh("restore", tmp_path / "image")
    pid = domain.pid
    hv.libvirtd.stop()
    hv.libvirtd.start()
    assert (domain.virsh("domstate").strip(), domain.pid) == ("running", pid)
