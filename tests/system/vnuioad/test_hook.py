# SPDX-License-Identifier: BSD-2-Clause
"""The hook, run by a real libvirtd."""

import re
import signal
import time
from pathlib import Path

import pytest
from two_nodes import RECORD, cpus_of, is_unpinned, journals, place_in_xml

from lab import BUILD, program, run, wait_for
from lab.libvirt import URI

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
    # The real hook does not wait, so on a busy machine the guest could start first.
    vnuioad = program("vnuioad")
    stand_in(
        f'{vnuioad} "$@"; [ "$4" = prepare ] || exit 0\n'
        f"for _ in $(seq 300); do {vnuioad} explain new | grep -q reserved && exit; sleep 0.1; done"
    )
    hv.configure(reserve_for="10m")
    daemon = hv.start()
    domain = hv.libvirtd.idle("new", memory_mib=1024)
    assert hv.wait_state(domain, "quiet")["reserved_nodes"] == [1]
    node = hv.status()["nodes"][1]
    assert node["promised_bytes"] - node["used_bytes"] == 1 << 30
    domain.virsh("destroy")
    wait_for(lambda: not hv.row(domain))
    node = hv.status()["nodes"][1]
    assert node["promised_bytes"] == node["used_bytes"]
    assert re.search(r"new: reserved 1(\.0)? GiB on node 1", daemon.stderr)


def test_failed_start_frees_its_room(hv):
    hv.configure(reserve_for="10m")
    hv.start()
    disk = "<disk type='file'><source file='/absent'/><target dev='hda'/></disk>"
    domain = hv.libvirtd.idle("broken", devices=disk, start=False)
    domain.virsh("start", check=False)
    hv.pass_samples(3)
    wait_for(lambda: not hv.status()["guests"])


def test_restored_guest_gets_its_original_placement(hv, tmp_path):
    busy = hv.busy()
    place_in_xml(busy)
    busy.virsh("save", tmp_path / "image")
    assert "vcpupin" in hv.libvirtd.virsh("save-image-dumpxml", tmp_path / "image")
    hv.libvirtd.virsh("restore", tmp_path / "image")
    assert is_unpinned(busy)
    assert not re.search("cputune|vnfkit", busy.virsh("dumpxml"))


def test_what_a_stop_leaves_does_not_outlast_a_save(hv):
    """As at a host's shutdown. Pins to all CPUs are wrong for a host that has others."""
    busy = hv.busy()
    place_in_xml(busy)
    hv.cli("restore")
    assert "vcpupin" in busy.virsh("dumpxml")
    busy.virsh("managedsave")
    busy.virsh("start")
    assert not re.search("cputune|vnfkit", busy.virsh("dumpxml"))


def test_a_definitions_own_pin_to_all_cpus_outlasts_a_save(hv):
    pin = "<vcpupin vcpu='0' cpuset='0-1'/>"
    daemon = hv.start()
    busy = hv.placed(extra=f"<cputune>{pin}</cputune>")
    assert daemon.stop() == 0
    busy.virsh("managedsave")
    busy.virsh("start")
    assert pin in busy.virsh("dumpxml") and "vnfkit" not in busy.virsh("dumpxml")


def test_migration_to_a_host_without_vnuioad_and_back(hv, tmp_path):
    def migrate(source, destination):
        channel = ("--migrateuri", f"unix://{tmp_path}/channel")
        run("virsh", "-c", source, "migrate", "--live", "busy", destination, *channel)
        return run("virsh", "-c", destination, "dumpxml", "busy").stdout

    hv.start()
    busy = hv.placed()
    hv.taps.clear()
    with hv.libvirtd.peer() as peer:
        assert not re.search("cputune|numatune|cpuset|vnfkit", migrate(URI, peer))
        wait_for(lambda: not hv.row(busy) and not journals())
        assert not re.search("cputune|vnfkit", migrate(peer, URI))
    hv.wait_state(busy, "quiet")
    assert is_unpinned(busy)


def test_guest_saved_during_a_matrix_loses_both_placements(hv):
    busy = hv.busy()
    place_in_xml(busy)
    pins = "<vcpupin vcpu='0' cpuset='{0}'/><emulatorpin cpuset='{0}'/>"
    lease = (
        f"<measuring version='1' expires='{int(time.time()) + 500}'>"
        f"<original>{pins.format(1)}</original><applied>{pins.format(0)}</applied></measuring>"
    )
    busy.virsh("metadata", "urn:vnfkit:virtbench", "--live", "--key", "v", "--set", lease)
    busy.virsh("vcpupin", 0, "0")
    busy.virsh("emulatorpin", "0")
    busy.virsh("managedsave")
    busy.virsh("start")
    assert is_unpinned(busy) and not re.search("cputune|vnfkit", busy.virsh("dumpxml"))


def test_revert_brings_back_a_placement_that_is_still_ours(hv, tmp_path):
    """libvirt lets no hook change a snapshot's XML."""
    run("qemu-img", "create", "-f", "qcow2", tmp_path / "disk", "1M")
    disk = (
        f"<disk type='file'><driver type='qcow2'/><source file='{tmp_path}/disk'/>"
        "<target dev='hda'/></disk>"
    )
    busy = hv.busy(devices=disk)
    place_in_xml(busy)
    busy.virsh("snapshot-create-as", "placed")
    daemon = hv.start()
    try:
        busy.virsh("vcpupin", 0, "0")
        hv.wait_state(busy, "pinned")
        busy.virsh("snapshot-revert", "placed")
        hv.wait_state(busy, "at_nic")
        assert daemon.stop() == 0 and is_unpinned(busy)
        busy.virsh("snapshot-revert", "placed")
    finally:
        busy.virsh("snapshot-delete", "placed", "--metadata")
    assert cpus_of(busy) == {1}
    hv.cli("restore")
    assert is_unpinned(busy) and "cputune" not in busy.virsh("dumpxml", "--inactive")


def test_incoming_migration_keeps_pins_that_are_not_ours(hv):
    busy = hv.busy()
    place_in_xml(busy)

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
