# SPDX-License-Identifier: BSD-2-Clause
"""`guests = processes`: plain QEMUs, of which the libvirtd beside them knows nothing."""

import os

import pytest
from two_nodes import cpus_of, is_unpinned, journals, write

from lab import wait_for
from lab.libvirt import BRIDGE
from lab.qemu import Incus, Proxmox

PLAIN = {"guests": "processes", "resident_interval": "2s"}


@pytest.fixture
def new(hv, tmp_path):
    """Makes a QEMU of a kind, ready to start."""
    made = []

    def make(kind, name):
        made.append(kind(hv.host.run, tmp_path, name, BRIDGE))
        return made[-1]

    hv.configure(**PLAIN)
    yield make
    for qemu in made:
        qemu.close()


def place(hv, qemu):
    hv.taps.add(qemu.tap)
    row = hv.wait_state(qemu, "at_nic")
    assert cpus_of(qemu) == {1}
    return row


def test_guests_of_both_managers_are_placed_and_put_back(hv, new):
    guests = [new(Proxmox, "web, [1]").start(100), new(Incus, "db").start("tapdb", mib=48)]
    quiet = new(Proxmox, "quiet").start(101)
    daemon = hv.start()
    for qemu, mib in zip(guests, (32, 48), strict=True):
        row = place(hv, qemu)
        assert [nic["name"] for nic in row["nics"]] == ["eth0"]
        assert (row["vcpus"], row["memory_bytes"]) == (1, mib << 20)
    assert hv.wait_state(quiet, "quiet") and is_unpinned(quiet)
    assert hv.status()["source"] == "processes" and "libvirt" not in hv.cli("status").stdout
    assert "through eth0 on node 1" in hv.cli("explain", "db").stdout

    daemon.kill()
    hv.start()
    hv.wait_state(guests[0], "at_nic")
    assert "move threads" not in hv.daemon.stderr
    hv.daemon.kill()
    assert hv.cli("restore").stdout == "Restored 2 guests.\n"
    assert all(map(is_unpinned, guests)) and not journals()

    hv.start()
    for qemu in guests:
        place(hv, qemu)
    guests[0].close()
    wait_for(lambda: not hv.row(guests[0]) and len(journals()) == 1)
    assert hv.daemon.stop() == 0 and is_unpinned(guests[1]) and not journals()


def test_what_is_hot_plugged_is_followed(hv, new):
    hv.configure(**PLAIN | {"resident_interval": "1h"})
    hv.start()
    incus, proxmox = new(Incus, "db").start("tapdb"), new(Proxmox, "web").start(100)
    hv.wait_state(incus, "quiet")
    incus.plug_nic("second")
    incus.tap = "second"
    place(hv, incus)

    place(hv, proxmox)
    proxmox.plug_memory(128)
    proxmox.plug_vcpu()
    wait_for(lambda: hv.row(proxmox)["vcpus"] == 2)
    assert hv.row(proxmox)["memory_bytes"] == 160 << 20
    assert hv.daemon.stop() == 0 and is_unpinned(proxmox)


def test_memory_alone_is_followed_too(hv, new):
    hv.start()
    qemu = new(Proxmox, "web").start(100)
    hv.wait_state(qemu, "quiet")
    qemu.plug_memory(128)
    wait_for(lambda: sum(hv.row(qemu)["resident_bytes"].values()) > 128 << 20)
    assert hv.row(qemu)["memory_bytes"] == 160 << 20


def test_what_its_manager_has_set_stays(hv, new):
    backend = "memory-backend-ram,id=m,size=32M,host-nodes=0,policy=bind"
    bound = new(Proxmox, "bound").start(100, "-object", backend, "-numa", "node,memdev=m")
    pinned = new(Proxmox, "pinned").start(101, prefix=("taskset", "--cpu-list", "0"))
    later = new(Incus, "later").start("taplater")
    hv.taps |= {bound.tap, pinned.tap}
    daemon = hv.start()
    place(hv, later)
    vcpu = later.qmp("query-cpus-fast")[0]["thread-id"]
    os.sched_setaffinity(vcpu, {0})
    for qemu in (bound, pinned, later):
        hv.wait_state(qemu, "pinned")
    wait_for(lambda: not journals())
    assert daemon.stop() == 0
    assert is_unpinned(bound) and cpus_of(pinned) == {0}
    assert os.sched_getaffinity(vcpu) == {0} and os.sched_getaffinity(later.pid) >= {0, 1}


def test_its_managers_binding_keeps_room_for_memory_that_is_not_touched_yet(hv, new):
    hv.machine.add_device("0000:81:00.0", 0)
    backend = "memory-backend-ram,id=m,size={}G,reserve=off"
    hard = backend.format(50) + ",host-nodes=0,policy=bind"
    bound, busy = (
        new(Proxmox, name).start(vmid, "-m", size, "-object", ram, "-machine", "memory-backend=m")
        for name, vmid, size, ram in (
            ("bound", 100, "size=50G,maxmem=64G", hard),
            ("busy", 101, "size=8G,maxmem=64G", backend.format(8)),
        )
    )
    hv.start()
    assert hv.wait_state(bound, "pinned")["bound_nodes"] == [0]
    hv.taps.add(busy.tap)
    hv.wait_state(busy, "no_room")
    assert "of its memory in use or reserved" in hv.cli("explain", "busy").stdout
    bound.close()
    hv.wait_state(busy, "at_nic")


def test_a_mask_that_a_narrowed_cgroup_overrides_is_still_undone(hv, new):
    """The cgroup is made up, so the threads show at once what they would get when it grows."""
    qemu = new(Proxmox, "web").start(100)
    hv.start()
    place(hv, qemu)
    hv.daemon.kill()
    write(hv.machine.root / "sys/fs/cgroup/qemu.slice/cpuset.cpus.effective", 0)
    for tid in map(int, os.listdir(f"/proc/{qemu.pid}/task")):
        write(hv.machine.root / f"proc/{tid}/cpuset", "/qemu.slice")
        os.sched_setaffinity(tid, {0})
    hv.start()
    wait_for(lambda: not journals())
    assert is_unpinned(qemu)


@pytest.mark.parametrize("text", ["{", '{"version": 1}'])
def test_a_damaged_journal_is_named_with_its_cure(hv, new, text):
    qemu = new(Proxmox, "web").start(100)
    hv.start()
    place(hv, qemu)
    hv.daemon.kill()
    (journal,) = journals()
    journal.write_text(text)
    result = hv.cli("restore", check=False)
    assert result.returncode == 1
    assert f'{journal} is damaged; run "taskset -a -p -c CPUS {qemu.pid}"' in result.stderr


def test_guests_of_one_name_stay_apart_and_opt_out_together(hv, new):
    hv.configure("[guest twin]\nmanage = no\n", **PLAIN)
    twins = [new(Proxmox, "twin").start(vmid) for vmid in (100, 101)]
    hv.start()
    wait_for(lambda: [row["state"] for row in hv.status()["guests"]] == ["opted_out"] * 2)
    names = sorted(row["name"] for row in hv.status()["guests"])
    assert names in [["twin", f"twin/{twin.pid}"] for twin in twins]


def test_what_needs_libvirt_is_refused(hv, new):
    assert "plain processes" in hv.cli("place", "web", check=False).stderr
    hv.start()
    hv.configure(guests="libvirt")
    assert "guests" in hv.cli("reload", check=False).stderr
    hv.configure(guests="processes", memory="bind")
    for command in ("reload", "check"):
        assert "needs libvirt" in hv.cli(command, check=False).stderr
