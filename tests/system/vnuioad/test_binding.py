# SPDX-License-Identifier: BSD-2-Clause
"""When a memory binding is lifted.

This libvirtd has no cgroups, so it refuses each attempt until accept_binding.c stands in for them.
"""

import time

import pytest
from two_nodes import RECORD, cpus_of, place_in_xml, write

from lab import BUILD, program, wait_for

ATTEMPT = "cannot set the memory binding"


@pytest.fixture
def bound(hv):
    """As after libvirtd has died in mid-move: the kernel has the binding, but the XML does not."""
    domain = hv.busy()
    place_in_xml(domain, memory="1")
    write(hv.machine.root / f"proc/{domain.pid}/status", "Name:\tqemu\nMems_allowed_list:\t1")
    hv.configure(memory="bind")
    hv.prefix = (
        "env",
        f"LD_PRELOAD={BUILD}/tests/system/vnuioad/libaccept_binding.so",
        f"MACHINE_ROOT={hv.machine.root}",
        f"GUEST_PID={domain.pid}",
    )
    return domain


def accept_bindings(hv):
    write(hv.machine.root / "cgroups", "")


def allowed_nodes(hv, domain):
    return (hv.machine.root / f"proc/{domain.pid}/status").read_text().split()[-1]


def start_watching(hv, domain):
    daemon = hv.start()
    wait_for(lambda: hv.row(domain).get("bound_nodes") == [1], what="the binding to be found")
    daemon.wait_log("now run on CPUs 1")
    hv.pass_samples()
    assert cpus_of(domain) == {1} and ATTEMPT not in daemon.stderr
    return daemon


def assert_lifted(hv, domain):
    hv.daemon.wait_log("its memory may now use every node")
    assert allowed_nodes(hv, domain) == "0-1"
    assert 'memory="0-1"' in domain.metadata(f"{RECORD}:left")
    wait_for(lambda: hv.row(domain)["bound_nodes"] == [], what="status to show no binding")


@pytest.mark.parametrize("paused", [False, True])
def test_lifted_when_the_node_runs_short(hv, bound, paused):
    start_watching(hv, bound)
    if paused:
        assert hv.cli("restore", check=False).returncode == 1 and hv.status()["paused"]
    accept_bindings(hv)
    hv.machine.set_free(1, 0.05)
    assert_lifted(hv, bound)


def test_lifted_when_someone_else_pins_the_guest(hv, bound):
    daemon = start_watching(hv, bound)
    accept_bindings(hv)
    bound.virsh("vcpupin", 0, "0")
    daemon.wait_log("lift our memory binding: someone else")
    assert_lifted(hv, bound)
    assert bound.affinities()["CPU 0/TCG"] == {0}


def test_stop_fails_if_a_binding_remains(hv, bound):
    daemon = start_watching(hv, bound)
    hv.libvirtd.stop()
    try:
        assert daemon.stop() == 1 and "placements remain" in daemon.stderr
    finally:
        hv.libvirtd.start()


def test_lifted_when_the_configuration_keeps_none_and_after_a_refusal(hv, bound):
    daemon = start_watching(hv, bound)
    hv.configure(memory="move")
    hv.cli("reload")
    daemon.wait_log(ATTEMPT)
    assert allowed_nodes(hv, bound) == "1" and hv.row(bound)["bound_nodes"] == [1]
    accept_bindings(hv)
    assert_lifted(hv, bound)


def test_restore_lifts_it_even_while_virtbench_measures(hv, bound):
    lease = f"<measuring version='1' expires='{int(time.time()) + 500}'/>"
    bound.virsh("metadata", "urn:vnfkit:virtbench", "--live", "--key", "v", "--set", lease)
    accept_bindings(hv)
    assert "virtbench is measuring it" in hv.cli("restore", check=False).stderr
    assert allowed_nodes(hv, bound) == "0-1"
    assert bound.pinning() == {"0": "1", "emulator": "1"}


@pytest.mark.parametrize(("nodes", "stays"), [("1", True), ("0-1", False)])
def test_after_a_stop_only_a_binding_to_all_nodes_is_ours(hv, bound, nodes, stays):
    """Ours to node 1 is in the record, but was lifted or never came into force."""
    write(hv.machine.root / f"proc/{bound.pid}/status", "Name:\tqemu\nMems_allowed_list:\t0-1")
    hv.cli("restore")
    numatune = f"<numatune><memory mode='restrictive' nodeset='{nodes}'/></numatune>"
    xml = bound.virsh("dumpxml", "--migratable").replace("<os>", f"{numatune}<os>")
    arriving = hv.host.run(program("vnuioad"), "hook", "busy", "migrate", input=xml).stdout
    assert "<name>busy" in arriving and ("numatune" in arriving) == stays
