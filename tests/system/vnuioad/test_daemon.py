# SPDX-License-Identifier: BSD-2-Clause
"""Placing, leaving alone and putting back, against a real libvirtd."""

import json
import os
import re
import signal
import time

import pytest
from two_nodes import RECORD, cpus_of, is_unpinned, journals, place_in_xml, write

from lab import wait_for
from lab.libvirt import URI


def test_busy_guest_moves_and_a_clean_stop_puts_it_back(hv):
    quiet = hv.libvirtd.idle("quiet")
    daemon = hv.start()
    busy = hv.placed(extra="<iothreads>2</iothreads>")
    assert not re.search("cputune|numatune|vnfkit", busy.virsh("dumpxml"))
    assert len(journals()) == 1
    assert hv.row(busy)["affinity"]["cpu_nic"] == 1
    assert "through eth0 on node 1" in hv.cli("explain", "busy").stdout
    assert "too little traffic" in hv.cli("explain", "quiet").stdout
    assert 'did you mean "busy"' in hv.cli("explain", "bsuy", check=False).stderr
    assert "beside its NIC" in hv.cli("status").stdout
    assert is_unpinned(quiet) and not quiet.metadata(RECORD)

    assert daemon.stop() == 0
    assert is_unpinned(busy) and not journals()
    assert not re.search("cputune|vnfkit", quiet.virsh("dumpxml") + busy.virsh("dumpxml"))


def test_crash_then_adoption_then_restore(hv):
    hv.start()
    busy = hv.placed()
    hv.daemon.kill()
    hv.start()
    hv.wait_state(busy, "at_nic")
    assert "move threads" not in hv.daemon.stderr
    hv.daemon.kill()
    assert hv.cli("restore").stdout == "Restored 1 guest.\n"
    assert is_unpinned(busy) and not journals()
    assert hv.cli("restore").stdout == "Restored 0 guests.\n"


def test_restore_survives_a_faulty_configuration(hv):
    hv.start()
    busy = hv.placed()
    hv.daemon.kill()
    hv.configure(cpu_limt="1")
    assert "going by the defaults" in hv.cli("restore").stderr
    assert is_unpinned(busy)


def test_guests_are_released_while_libvirtd_is_down(hv):
    hv.configure(release_after="500ms")
    daemon = hv.start()
    falls_quiet, stays_busy = hv.placed("first"), hv.placed("second")
    hv.libvirtd.stop()
    try:
        daemon.wait_log("lost the connection")
        hv.taps.remove(falls_quiet.tap)
        wait_for(lambda: is_unpinned(falls_quiet) and hv.row(falls_quiet)["nodes"] == [])
        assert cpus_of(stays_busy) == {1}
        assert daemon.stop() == 0 and is_unpinned(stays_busy)
    finally:
        hv.libvirtd.start()


def test_pins_of_the_first_release_leave_the_xml(hv):
    busy = hv.busy()
    original = busy.pinning()
    place_in_xml(busy)
    daemon = hv.start()
    daemon.wait_log("now run on CPUs 1")
    assert cpus_of(busy) == {1} and busy.pinning() == original and not busy.metadata(RECORD)
    assert daemon.stop() == 0 and is_unpinned(busy)


def test_damaged_journal_is_reported_and_kept(hv):
    hv.start()
    busy = hv.placed()
    hv.daemon.kill()
    (journal,) = journals()
    intact = journal.read_text()
    journal.write_text(intact.replace("original", "other"))
    result = hv.cli("restore", check=False)
    assert result.returncode == 1 and f"{journal} is damaged" in result.stderr
    journal.write_text(intact)
    hv.cli("restore")
    assert is_unpinned(busy)


def test_guest_with_offline_vcpus(hv):
    daemon = hv.start()
    busy = hv.busy(vcpus=2, start=False)
    busy.virsh("setvcpus", 1, "--config")
    busy.virsh("start")
    hv.wait_state(busy, "at_nic")
    assert cpus_of(busy) == {1}
    assert daemon.stop() == 0 and is_unpinned(busy)


def test_backup_is_no_migration(hv, tmp_path):
    image, job = tmp_path / "disk", tmp_path / "backup.xml"
    image.write_bytes(bytes(1 << 20))
    disk = f"<disk type='file'><source file='{image}'/><target dev='hda'/></disk>"
    job.write_text(
        f"<domainbackup mode='pull'><server transport='unix' socket='{tmp_path}/nbd'/>"
        "</domainbackup>"
    )
    busy = hv.busy(devices=disk)
    busy.virsh("backup-begin", job)
    daemon = hv.start()
    hv.wait_state(busy, "at_nic")
    assert daemon.stop() == 0 and is_unpinned(busy)
    assert "Backup" in busy.virsh("domjobinfo")


def test_restore_after_a_crash_in_the_middle_of_a_move(hv):
    domain = hv.libvirtd.idle("half")
    every = domain.pinning()["0"]
    pins = "<vcpupin vcpu='0' cpuset='{0}'/><emulatorpin cpuset='{0}'/>"
    before, after = pins.format(every), pins.format(1)
    record = (
        f"<placement version='1' nodes='1' home='1'><original>{before}</original>"
        f"<applied>{after}</applied><previous>{before}</previous></placement>"
    )
    domain.virsh("metadata", RECORD, "--live", "--key", "vnuioad", "--set", record)
    domain.virsh("vcpupin", 0, "1")
    hv.cli("restore")
    assert is_unpinned(domain)


def test_record_of_a_later_version_is_not_touched(hv):
    busy = hv.busy()
    busy.virsh("metadata", RECORD, "--live", "--key", "v", "--set", "<placement version='2'/>")
    hv.start().wait_log("reads version 1")
    hv.wait_state(busy, "unreadable")
    assert hv.cli("restore", check=False).returncode == 1
    assert is_unpinned(busy) and busy.metadata(RECORD)


def test_hung_qemus_hold_up_no_other_guest(hv):
    """libvirt makes most calls for such a domain wait 30 s."""
    hung = [hv.libvirtd.idle(f"hung{n}") for n in range(2)]
    try:
        for domain in hung:
            os.kill(domain.pid, signal.SIGSTOP)
            hv.host.spawn("virsh", "-c", URI, "suspend", domain.name)
        for_five_seconds = re.compile(r"occupied \(([5-9]|\d\d)")
        wait_for(lambda: all(for_five_seconds.search(d.virsh("domcontrol")) for d in hung))
        hv.start().wait_log("its QEMU does not answer", count=2)
        hv.placed()
    finally:
        for domain in hung:
            os.kill(domain.pid, signal.SIGCONT)
    wait_for(lambda: all(hv.row(domain).get("state") == "quiet" for domain in hung))


def test_vcpus_that_share_a_thread_are_placed_too(hv):
    one_thread = (
        "<q:commandline xmlns:q='http://libvirt.org/schemas/domain/qemu/1.0'>"
        "<q:arg value='-icount'/><q:arg value='auto'/></q:commandline>"
    )
    hv.start()
    busy = hv.placed(extra=one_thread)
    assert hv.daemon.stop() == 0 and is_unpinned(busy)


def test_restore_pauses_a_running_daemon_until_reload(hv):
    hv.start()
    busy = hv.placed()
    hv.cli("restore")
    hv.pass_samples()
    assert is_unpinned(busy) and hv.status()["paused"]
    hv.cli("reload")
    wait_for(lambda: cpus_of(busy) == {1})


def test_guest_pinned_before_us_is_left_and_its_cores_avoided(hv):
    pinned = hv.busy("pinned", extra="<cputune><vcpupin vcpu='0' cpuset='1'/></cputune>")
    before = pinned.pinning()
    busy = hv.busy()
    daemon = hv.start()
    assert hv.wait_state(busy, "no_room")["nodes"] == [] and is_unpinned(busy)
    assert "someone else has pinned" in hv.cli("explain", "pinned").stdout
    daemon.stop()
    assert pinned.pinning() == before


def test_guest_pinned_after_us_is_left_also_on_exit(hv):
    daemon = hv.start()
    busy = hv.placed()
    busy.virsh("vcpupin", 0, "0")
    hv.wait_state(busy, "pinned")
    hv.pass_samples()
    assert daemon.stop() == 0
    assert busy.pinning()["0"] == "0" and "emulatorpin" not in busy.virsh("dumpxml")
    assert busy.affinities()["CPU 0/TCG"] == {0} and os.sched_getaffinity(busy.pid) >= {0, 1}


def test_pin_to_the_very_cpus_that_we_chose_is_its_owners(hv):
    daemon = hv.start()
    busy = hv.placed()
    busy.virsh("vcpupin", 0, "1")
    hv.wait_state(busy, "pinned")
    wait_for(lambda: not journals())
    assert daemon.stop() == 0
    assert busy.affinities()["CPU 0/TCG"] == {1} and os.sched_getaffinity(busy.pid) >= {0, 1}


def test_what_a_guest_gains_and_loses_is_followed(hv):
    hv.configure(resident_interval="1h")
    hv.start()
    busy = hv.placed()
    busy.virsh("iothreadadd", 1)
    wait_for(lambda: busy.affinities()["IO iothread1"] == {1}, what="the new thread to follow")
    # As a change of its cgroup does on older kernels.
    os.sched_setaffinity(busy.pid, os.sched_getaffinity(0))
    wait_for(lambda: cpus_of(busy) == {1}, what="the reset thread to follow")
    hv.taps = {"second"}
    wait_for(lambda: hv.row(busy)["pps"] < 1)
    busy.virsh("attach-interface", "bridge", "virbr0", "--target", "second", "--model", "rtl8139")
    wait_for(lambda: hv.row(busy)["pps"] > 100, what="the new NIC's packets")
    assert hv.daemon.stop() == 0 and is_unpinned(busy)


def test_status_says_when_interrupts_are_on_another_node(hv):
    hv.start()
    hv.wait_state(hv.libvirtd.idle("quiet"), "quiet")
    for irq in (40, 41, 42):
        write(hv.machine.root / f"sys/class/net/eth0/device/msi_irqs/{irq}", "msix")
    write(hv.machine.root / "proc/irq/40/effective_affinity_list", 1)
    assert "interrupts" not in hv.cli("status").stdout
    write(hv.machine.root / "proc/irq/41/effective_affinity_list", 0)
    said = "eth0 is on node 1, but 1 of its 2 interrupts are handled on node 0"
    assert said in hv.cli("status").stdout


def test_guest_pinned_behind_libvirts_back_is_left(hv):
    busy = hv.busy()
    os.sched_setaffinity(busy.pid, {0})
    hv.start()
    hv.wait_state(busy, "pinned")


def test_we_give_way_when_someone_pins_our_cores(hv):
    hv.start()
    busy = hv.placed()
    hv.libvirtd.idle("late").virsh("vcpupin", 0, "1")
    wait_for(lambda: is_unpinned(busy))


@pytest.mark.parametrize("way", ["config", "metadata"])
def test_opting_out_releases(hv, way):
    daemon = hv.start()
    busy = hv.placed()
    if way == "config":
        hv.configure("[guest bu*]\nmanage = no\n")
        daemon.signal(signal.SIGHUP)
    else:
        busy.virsh("metadata", f"{RECORD}:ignore", "--live", "--key", "v", "--set", "<ignore/>")
    wait_for(lambda: is_unpinned(busy) and not journals())
    hv.wait_state(busy, "opted_out")


def test_guest_is_left_alone_while_virtbench_measures_it(hv):
    busy = hv.busy()
    lease = f"<measuring version='1' expires='{int(time.time()) + 500}'/>"
    busy.virsh("metadata", "urn:vnfkit:virtbench", "--live", "--key", "v", "--set", lease)
    hv.start()
    hv.wait_state(busy, "measured")
    hv.pass_samples()
    assert is_unpinned(busy)
    busy.virsh("metadata", "urn:vnfkit:virtbench", "--live", "--remove")
    hv.wait_state(busy, "at_nic")


def test_guest_is_left_alone_while_it_migrates(hv, tmp_path):
    """A live dump is a migration to a file, and one to a pipe that nobody reads never ends."""
    # Memory that is all zeros would fit in libvirt's buffer, and the migration would end.
    noise = hv.host.folder / "noise"
    noise.write_bytes(os.urandom(16 << 20))
    loader = f"""<commandline xmlns='http://libvirt.org/schemas/domain/qemu/1.0'>
        <arg value='-device'/><arg value='loader,file={noise},addr=0x1000000,force-raw=on'/>
        </commandline>"""
    busy = hv.libvirtd.idle("busy", memory_mib=64, extra=loader)
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDWR)
    hv.host.spawn("virsh", "-c", "qemu:///system", "dump", "--live", "busy", pipe)
    wait_for(lambda: "Unbounded" in busy.virsh("domjobinfo", check=False))
    hv.taps.add(busy.tap)
    hv.start()
    hv.wait_state(busy, "migrating")
    hv.pass_samples()
    assert is_unpinned(busy)
    drain = hv.host.spawn("wc", "--lines", pipe)
    hv.wait_state(busy, "at_nic")
    drain.kill()
    os.close(reader)


def test_guest_that_is_restored_paused_is_not_migrating(hv, tmp_path):
    daemon = hv.start()
    busy = hv.placed()
    busy.virsh("save", tmp_path / "image", "--paused")
    hv.libvirtd.virsh("restore", tmp_path / "image")
    assert "paused (migrating)" in busy.virsh("domstate", "--reason")
    hv.wait_state(busy, "quiet")
    assert daemon.stop() == 0 and is_unpinned(busy)


def test_quiet_guest_is_released_and_can_be_placed_again(hv):
    hv.configure(release_after="500ms")
    hv.start()
    busy = hv.placed()
    hv.taps.clear()
    wait_for(lambda: is_unpinned(busy))
    hv.taps.add(busy.tap)
    wait_for(lambda: cpus_of(busy) == {1})


def test_full_node_is_passed_over(hv):
    hv.machine.set_free(1, 0.15)
    hv.start()
    busy = hv.busy()
    assert hv.wait_state(busy, "no_room")["nodes"] == [] and is_unpinned(busy)
    assert "86% of its memory in use" in hv.cli("explain", "busy").stdout
    hv.machine.set_free(1, 0.5)
    hv.wait_state(busy, "at_nic")


def test_memory_that_libvirt_cannot_move_is_tried_once(hv):
    hv.configure(memory="bind")
    daemon = hv.start()
    busy = hv.placed()
    daemon.wait_log("its memory stays where it is")
    hv.pass_samples(20)
    assert daemon.stderr.count("move memory") == 1
    assert daemon.stop() == 0 and is_unpinned(busy)


def test_dry_run_only_logs(hv):
    busy = hv.busy()
    before = busy.virsh("dumpxml")
    daemon = hv.start("--dry-run")
    daemon.wait_log("busy: would move threads to node 1")
    hv.pass_samples()
    assert daemon.stop() == 0
    assert daemon.stderr.count("would move threads") == 1
    assert busy.virsh("dumpxml") == before and is_unpinned(busy)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_libvirtd_restart(hv, number):
    daemon = hv.start()
    first = hv.placed("first")
    hv.libvirtd.stop(number)
    daemon.wait_log("lost the connection")
    assert "cannot be reached" in hv.cli("status").stdout
    assert "libvirt" in hv.status()["fault"]
    hv.libvirtd.start()
    second = hv.placed("second")
    assert hv.status()["fault"] is None
    assert daemon.stop() == 0
    assert is_unpinned(first) and is_unpinned(second)


def test_stalled_move_blocks_nothing_and_its_guest_may_vanish(hv):
    daemon = hv.start()
    doomed = hv.libvirtd.idle("doomed")
    hv.wait_state(doomed, "quiet")
    hv.libvirtd.process.signal(signal.SIGSTOP)
    try:
        hv.taps.add(doomed.tap)
        hv.wait_state(doomed, "moving")
        hv.pass_samples()
        assert hv.row(doomed)["pps"] > 0
        os.kill(doomed.pid, signal.SIGKILL)
    finally:
        hv.libvirtd.process.signal(signal.SIGCONT)
    wait_for(lambda: not hv.row(doomed))
    hv.placed()
    assert daemon.stop() == 0


def test_counters_with_software_events(hv):
    hv.configure(
        local_event="perf::TASK-CLOCK", remote_event="perf::CONTEXT-SWITCHES", min_accesses="1"
    )
    hv.start()
    busy = hv.placed()
    wait_for(lambda: hv.row(busy)["access_source"] == "counters")
    assert hv.row(busy)["affinity"]["cpu_memory"] > 0.9
    assert "perf::TASK-CLOCK" in hv.cli("status").stdout


def test_odd_names_stay_text_in_status_metrics_and_recordings(hv, tmp_path):
    name = 'a "b" <c>&d\'s [é] %s'
    hv.configure(metrics="127.0.0.1:9477")
    hv.start()
    hv.wait_state(hv.busy(name), "at_nic")
    metrics = hv.host.run("curl", "-sf", "http://127.0.0.1:9477/metrics").stdout
    label = name.replace('"', '\\"')
    assert f'vnfkit_vnuioad_guest_state{{domain="{label}",state="at_nic"}} 1' in metrics
    assert 'vnfkit_vnuioad_actions_total{action="move"} 1' in metrics

    scenario = tmp_path / "recorded.ini"
    scenario.write_text(hv.cli("record", "--duration", "2s").stdout.replace("= 2s", "= 20s"))
    assert "runs_on = 1\nplaced = yes\n" in scenario.read_text()
    replay = json.loads(hv.cli("simulate", "--json", scenario).stdout)
    assert [(guest["state"], guest["nodes"]) for guest in replay["guests"]] == [("at_nic", [1])]
