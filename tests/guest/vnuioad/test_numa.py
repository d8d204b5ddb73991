# SPDX-License-Identifier: BSD-2-Clause
"""vnuioad under systemd on four nodes. The tests run in order."""

import os
import re
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from numa_host import (
    ALL_CPUS,
    FAR_NODE,
    HOOK,
    NIC_CPUS,
    NIC_NODE,
    VHOST,
    Domain,
    Guest,
    Traffic,
    install,
    ip,
    start_libvirtd,
    status,
)

from lab import ROOT, Process, run, wait_for
from lab.qemu import Incus, Proxmox

sys.path.append(str(ROOT / "tests/system/faults"))

from killer import Killer

PATIENCE = 300
CONFIG = Path("/etc/vnfkit/vnuioad.conf")
# On a busy machine, emulated CPUs stall, and vnuioad would rightly give way.
STEADY = "[vnuioad]\nwait_limit = 100%\ncpu_overload = 100%\ncpu_limit = 100%\nburst_share = 0%\n"
UNLIMITED = ("0-3", {"default"})
PINS = "<cputune><vcpupin vcpu='0' cpuset='6'/></cputune>"


def confine_hook(binary):
    profile = f"profile hook {HOOK} {{ file, signal, audit deny {binary} x, }}"
    run("mount", "-t", "securityfs", "none", "/sys/kernel/security", check=False)
    run("apparmor_parser", "--replace", "--skip-cache", input=profile)


@pytest.fixture(scope="module")
def host():
    binary = install()
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.write_text(STEADY)
    confine_hook(binary)
    start_libvirtd()
    made = SimpleNamespace(
        busy=Domain("busy", 96, "<iothreads>1</iothreads>" + VHOST),
        quiet=Domain("quiet", 16, "<vcpu cpuset='1-7'>1</vcpu>"),
        pinned=Domain("pinned", 16, PINS),
        traffic=None,
    )
    made.busy.send_far_away()
    made.before = {name: getattr(made, name).xml() for name in ("busy", "quiet", "pinned")}
    yield made
    if made.traffic:
        made.traffic.stop()
    print(run("journalctl", "--unit=vnuioad", "--output=short-monotonic").stdout)


def vhost_thread(domain):
    """A kernel thread before Linux 6.4, and since then one of QEMU's own."""
    return int(run("pgrep", "--lightweight", "--exact", f"vhost-{domain.pid}").stdout)


def wait_until_placed(domain):
    wait_for(lambda: domain.allowed_cpus() == NIC_CPUS, PATIENCE, "threads beside the NIC")


def wait_for_memory(guest):
    """No limit stands at any moment that this sees."""

    def arrived():
        assert guest.memory_limits() == UNLIMITED
        return guest.memory_share(NIC_NODE) >= 0.95

    wait_for(arrived, PATIENCE, "memory beside the NIC")


def configure(keys=""):
    CONFIG.write_text(f"{STEADY}cooldown = 1s\nconfirm_for = 1s\nresident_interval = 200ms\n{keys}")


def is_restored(domain):
    return (
        domain.allowed_cpus() == os.sched_getaffinity(vhost_thread(domain)) == ALL_CPUS
        and domain.allowed_nodes() == "0-3"
        and "<vnuioad:placement" not in domain.xml()
    )


def test_domains_start_though_apparmor_denies_the_hook(host):
    denials = re.findall(r'apparmor="DENIED" operation="exec".*vnuioad', run("dmesg").stdout)
    assert denials
    assert Path(f"/proc/{host.busy.pid}").exists()
    recorded = "<domain><metadata><p xmlns='urn:vnfkit:vnuioad'/></metadata></domain>"
    result = run(HOOK, "busy", "migrate", "begin", "-", input=recorded)
    assert (result.stdout, result.stderr) == ("", "")


def test_busy_domain_moves_to_its_nic(host):
    run("systemctl", "start", "vnuioad")
    wait_for(lambda: status("busy").get("state") == "quiet", PATIENCE, "the daemon to see it")
    assert status("busy")["nics"] == [{"name": "eth0", "node": NIC_NODE, "share": 1.0}]
    assert host.busy.memory_share(FAR_NODE) > 0.8

    start = time.monotonic()
    host.traffic = Traffic(host.busy, host.pinned)
    wait_until_placed(host.busy)
    print(f"threads moved after {time.monotonic() - start:.1f} s")
    wait_for_memory(host.busy)
    assert os.sched_getaffinity(vhost_thread(host.busy)) == NIC_CPUS
    wait_for(lambda: min(status("busy")["affinity"].values()) >= 0.95, PATIENCE, "its affinities")
    print(run("vnuioad", "status").stdout, run("vnuioad", "explain", "busy").stdout)


def test_others_are_untouched_and_no_xml_changes(host):
    assert (status("quiet")["state"], status("pinned")["state"]) == ("quiet", "pinned")
    assert {name: getattr(host, name).xml() for name in host.before} == host.before
    assert host.quiet.allowed_cpus() == ALL_CPUS - {0}


def test_pages_that_drift_are_fetched_again(host):
    configure()
    run("systemctl", "reload", "vnuioad")
    host.busy.send_memory_away()
    wait_for_memory(host.busy)


def test_binding_is_widened_when_the_node_runs_short(host):
    meminfo = Path(f"/sys/devices/system/node/node{NIC_NODE}/meminfo")

    def kib(*keys):
        text = meminfo.read_text()
        return sum(int(re.findall(rf" {re.escape(key)}:\s+(\d+)", text)[0]) for key in keys)

    def widened_or_fill():
        """The kernel finds more free pages as the node fills, so one helping is not enough."""
        available = kib("MemFree", "Active(file)", "Inactive(file)", "SReclaimable")
        excess = available - kib("MemTotal") * 7 // 100
        if excess > 1024:
            run("fallocate", "-l", f"{excess}KiB", f"/run/ballast/{time.monotonic_ns()}")
        return host.busy.allowed_nodes() == "0-3"

    configure("memory = bind\n")
    run("systemctl", "reload", "vnuioad")
    host.busy.send_memory_away()
    wait_for(lambda: status("busy")["bound_nodes"] == [NIC_NODE], PATIENCE, "a binding")
    assert host.busy.allowed_nodes() == str(NIC_NODE) and "<cputune" not in host.busy.xml()
    Path("/run/ballast").mkdir()
    run("mount", "-t", "tmpfs", "-o", f"mpol=bind:{NIC_NODE}", "ballast", "/run/ballast")
    try:
        wait_for(widened_or_fill, PATIENCE, "a wider binding")
    finally:
        print(meminfo.read_text(), run("vnuioad", "status").stdout)
        run("umount", "/run/ballast")
    assert host.busy.allowed_cpus() == NIC_CPUS


@pytest.mark.parametrize(
    "plumbing",
    [
        ["link add link eth0 name top type vlan id 7"],
        [
            "link add bond0 type bond",
            "link set eth0 down",
            "link set eth0 master bond0",
            "link set bond0 up",
            "link add link bond0 name top type vlan id 7",
        ],
    ],
    ids=["vlan", "vlan on bond"],
)
def test_nic_is_found_through(host, plumbing):
    run("ip", "link", "delete", "top", check=False)
    ip("link set eth0 nomaster")
    wait_for(lambda: status("quiet")["nics"] == [], PATIENCE, "the NIC to be gone")
    ip(*plumbing, "link set top master br0 up")
    nics = wait_for(lambda: status("quiet")["nics"], PATIENCE, "the NIC")
    assert [(nic["name"], nic["node"]) for nic in nics] == [("eth0", NIC_NODE)]


def test_systemd_restores_after_a_crash_and_restarts(host):
    # With no hinting faults, resident pages alone decide.
    Path("/proc/sys/kernel/numa_balancing").write_text("0")
    host.traffic.stop()
    run("systemctl", "kill", "--kill-whom=main", "--signal=KILL", "vnuioad")
    wait_for(lambda: is_restored(host.busy), PATIENCE, "the original placement")
    host.busy.send_far_away()
    host.traffic = Traffic(host.busy, host.pinned)
    wait_until_placed(host.busy)
    wait_for(lambda: host.busy.allowed_nodes() == str(NIC_NODE), PATIENCE, "a second binding")


def test_stopping_puts_everything_back(host):
    run("systemctl", "stop", "vnuioad", timeout=PATIENCE)
    assert is_restored(host.busy)
    assert run("systemctl", "show", "--property=Result", "vnuioad").stdout == "Result=success\n"
    assert host.pinned.xml() == host.before["pinned"]


def test_killed_at_each_step_of_binding_and_lifting(host, tmp_path):
    killer, domain, config = Killer(tmp_path), host.quiet, tmp_path / "vnuioad.conf"
    Path("/proc/sys/kernel/numa_balancing").write_text("0")
    if host.traffic:
        host.traffic.stop()
    host.traffic = Traffic(domain)

    def choose(memory):
        config.write_text(
            f"{STEADY}memory = {memory}\ninterval = 200ms\nconfirm_for = 200ms\nbusy_pps = 100\n"
        )

    def start(memory, *prefix):
        choose(memory)
        domain.send_memory_away()
        daemon = Process((*prefix, "vnuioad", "-c", config), tmp_path / "daemon", None)
        daemon.wait_log("connected to libvirt", deadline=PATIENCE)
        return daemon

    def reload(daemon, memory, done):
        choose(memory)
        daemon.signal(signal.SIGHUP)
        daemon.wait_until(lambda: killer.struck or done in daemon.stderr, done, PATIENCE)

    def trial(arm):
        daemon = start("off", *killer.prefix)
        daemon.wait_log("now run on CPUs", deadline=PATIENCE)
        arm()
        reload(daemon, "bind", "is now there")
        reload(daemon, "move", "may now use every node")
        daemon.kill()
        killer.disarm()

        daemon = start("bind")
        daemon.wait_until(
            lambda: status("quiet").get("bound_nodes") == [NIC_NODE], "a binding", PATIENCE
        )
        assert domain.allowed_nodes() == str(NIC_NODE)
        assert daemon.stop() == 0, daemon.stderr
        assert (domain.allowed_cpus(), domain.allowed_nodes()) == (ALL_CPUS - {0}, "0-3")
        assert "<vnuioad:placement" not in domain.xml()

    killer.at_each_step("binding", trial, sample=1)


def test_plain_processes_where_there_is_no_libvirt(host, tmp_path):
    host.traffic.stop()
    run("virsh", "destroy busy; destroy quiet; destroy pinned")
    run("systemctl", "stop", "libvirtd*")
    for sign in ("/usr/sbin/libvirtd", "/usr/sbin/virtqemud", "/run/libvirt/libvirt-sock"):
        Path(sign).unlink(missing_ok=True)
    Path("/proc/sys/kernel/numa_balancing").write_text("1")
    vhost = ("-netdev", "tap,id=v,ifname=vhost0,script=no,downscript=no,vhost=on")
    proxmox = Proxmox(run, tmp_path, "web", "br0").start(100, "-mem-prealloc", *vhost)
    incus = Incus(run, tmp_path, "db", "br0").start("tapdb")
    guests = [Guest(qemu.name, qemu.pid, qemu.tap) for qemu in (proxmox, incus)]
    for guest in guests:
        guest.send_far_away()
    host.traffic = Traffic(*guests)
    configure()
    run("systemctl", "start", "vnuioad")
    for guest in guests:
        wait_until_placed(guest)
        wait_for_memory(guest)
    assert os.sched_getaffinity(vhost_thread(proxmox)) == NIC_CPUS
    print(run("vnuioad", "status").stdout)

    host.traffic.stop()
    run("systemctl", "kill", "--kill-whom=main", "--signal=KILL", "vnuioad")
    for guest in guests:
        wait_for(lambda g=guest: g.allowed_cpus() == ALL_CPUS, PATIENCE, "the original placement")
    run("systemctl", "stop", "vnuioad", timeout=PATIENCE)
    assert all(cpus == ALL_CPUS for qemu in (proxmox, incus) for cpus in qemu.affinities().values())
    assert os.sched_getaffinity(vhost_thread(proxmox)) == ALL_CPUS
