# SPDX-License-Identifier: BSD-2-Clause
"""The suite beside other tools' tcx programs and clsact filters, and why a hook was refused."""

import signal
import time

import pytest
from suite_rig import INNER, KBIT, PEER, Flow, Rig, entry

from lab import BUILD, hooks, program, wait_for

INGRESS = ["vnf_ingress", "tcshape_ingress", "lbd_ingress"]
EGRESS = ["vnf_egress", "tcshape_egress"]

needs_tcx = pytest.mark.skipif(not hooks.has_tcx(), reason="tcx came with Linux 6.6")


@pytest.fixture
def rig(lab):
    return Rig(lab)


def names(rig, direction="ingress"):
    return [hook.name for hook in rig.host.call(hooks.running, "eth0", direction)]


def kinds(rig):
    return {hook.name: hook.kind for hook in rig.host.call(hooks.running, "eth0")}


def add_foreign(rig, action, directions=("ingress", "egress")):
    for direction in directions:
        rig.host.call(hooks.add_foreign, "eth0", direction, action)


def check_all_three(rig):
    with Flow(rig, rig.vip) as flow:
        flow.send(40, 100)
        rig.wait_verdict(src_ip=PEER[4], dst_ip=rig.vip)
        flow.drain()
        assert flow.is_held_to(KBIT)
        flow.turn()
        assert flow.is_held_to(KBIT)


@needs_tcx
@pytest.mark.parametrize("order", ["lbd tcshape dpid", "dpid lbd tcshape"])
def test_a_program_that_ends_the_chain_comes_after_ours_now_and_later(rig, order):
    add_foreign(rig, hooks.PASS)
    before = rig.state()
    for name in order.split():
        rig.start(name)
    assert names(rig) == [*INGRESS, "theirs"]
    assert names(rig, "egress") == [*EGRESS, "theirs"]
    check_all_three(rig)

    for direction in ("ingress", "egress"):
        rig.host.call(hooks.remove, "eth0", direction, "theirs")
    add_foreign(rig, hooks.PASS)
    wait_for(lambda: names(rig) == [*INGRESS, "theirs"])
    wait_for(lambda: names(rig, "egress") == [*EGRESS, "theirs"])
    check_all_three(rig)
    for name in order.split():
        rig.stop(name)
    assert names(rig) == names(rig, "egress") == ["theirs"]
    assert [line for line in rig.state() if "theirs" not in line] == [
        line for line in before if "theirs" not in line
    ]


@needs_tcx
def test_no_packet_is_lost_or_doubled_while_lbd_moves_and_it_waits_longer_each_time(rig):
    lbd = rig.start("lbd")
    sent = 0
    with Flow(rig, rig.vip) as flow:
        while "another tool's program runs first" not in lbd.stderr:
            assert sent < 200_000
            if rig.host.call(hooks.at_tcx, "eth0")[0].name == "lbd_ingress":
                add_foreign(rig, hooks.NEXT, ["ingress"])
            flow.send(5, 100)
            sent += 5
            time.sleep(0.002)
        assert flow.drain() == sent
    assert "moved the datapath" in lbd.stderr
    wait_for(lambda: names(rig)[0] == "lbd_ingress" and names(rig).count("lbd_ingress") == 1)


@needs_tcx
def test_lbd_never_passes_limits_that_cannot_move(rig):
    rig.apply(entry(1, PEER[4], KBIT))
    add_foreign(rig, hooks.NEXT)
    rig.start("lbd").wait_log("another tool's program runs first")
    assert names(rig) == ["theirs", "tcshape_ingress", "lbd_ingress"]
    assert "apply them again" in rig.tcshape("show", "--interval=0s").stderr
    assert "renewed" in rig.tcshape("apply", rig.file).stdout
    assert rig.tcshape("show", "--interval=0s").stderr == ""
    wait_for(lambda: names(rig) == ["tcshape_ingress", "lbd_ingress", "theirs"])


@needs_tcx
def test_limits_on_marks_wait_behind_filters_unless_others_are_at_tcx(rig):
    peer, marked = entry(1, PEER[4], KBIT), {"AS_ID": "video", "Bandwidth": 400, "Mark": 5}
    for entries, kind in (([peer], "tcx"), ([peer, marked], "clsact"), ([peer], "tcx")):
        rig.apply(*entries)
        assert kinds(rig)["tcshape_ingress"] == kind
        assert rig.tcshape("apply", rig.file).stdout == "no changes\n"
    rig.apply(peer, marked)
    add_foreign(rig, hooks.PASS)
    rig.tcshape("apply", rig.file)
    assert names(rig) == ["tcshape_ingress", "theirs"]


@needs_tcx
def test_reset_finds_programs_that_came_with_an_interface_from_another_namespace(rig):
    rig.apply(entry(1, PEER[4], KBIT))
    rig.host.ip("link set eth0 down", "link set eth0 name moved")
    rig.host.ip(f"link set moved netns {rig.inner.name}")
    assert [hook.name for hook in rig.inner.call(hooks.running, "moved")] == ["tcshape_ingress"]
    rig.inner.run(program("tcshape"), "reset")
    assert rig.inner.call(hooks.all_at_tcx) == []


def arrives(flow):
    flow.send(3)
    flow.sink.settimeout(0.5)
    try:
        return bool(flow.sink.recv(2000))
    except TimeoutError:
        return False


@needs_tcx
def test_a_limited_peer_still_meets_a_firewall_at_tcx(rig):
    rig.apply(entry(1, PEER[4], KBIT))
    with Flow(rig, INNER[4]) as flow:
        add_foreign(rig, hooks.DROP, ["ingress"])
        rig.tcshape("apply", rig.file)
        assert names(rig) == ["tcshape_ingress", "theirs"]
        assert not arrives(flow)
        rig.host.call(hooks.remove, "eth0", "ingress", "theirs")
        assert arrives(flow)


def test_an_earlier_clsact_filter_keeps_its_turn(rig):
    rig.tc("qdisc add dev eth0 clsact")
    for name in ("lbd", "tcshape", "dpid"):
        rig.start(name)
    with Flow(rig, rig.vip) as flow:
        # A classic program, whose result is the action: drop.
        firewall = "filter add dev eth0 ingress prio 7 protocol ip bpf da bytecode"
        rig.host.run("tc", *firewall.split(), f"1,6 0 0 {hooks.DROP}")
        wait_for(lambda: not rig.host.call(hooks.at_tcx, "eth0"))
        assert names(rig) == INGRESS
        assert not arrives(flow)
        rig.tc("filter del dev eth0 ingress prio 7")
        assert arrives(flow)
    if hooks.has_tcx():
        wait_for(lambda: kinds(rig) == dict.fromkeys(INGRESS, "tcx"))
        assert names(rig) == INGRESS


@needs_tcx
def test_programs_whose_records_were_deleted_are_still_taken_over_and_removed(rig):
    before = rig.state()
    rig.apply(entry(1, PEER[4], KBIT))
    for step in ("take over", "remove"):
        lbd = rig.start("lbd")
        assert ("took over" in lbd.stderr) == (step == "remove")
        lbd.stop(signal.SIGKILL)
        for device in ("eth0", "back"):
            rig.tc(f"qdisc del dev {device} clsact")
        assert sorted(names(rig)) == ["lbd_ingress", "tcshape_ingress"]
    assert rig.host.run(program("lbd"), "detach").stdout == "detached\n"
    rig.tcshape("reset")
    assert rig.state() == before


def commands(rig):
    return {
        "lbd": (program("lbd"), "-c", rig.lbd_config()),
        "dpid": (program("dpid"), "-i", "eth0"),
        "tcshape": (program("tcshape"), "apply", rig.write(entry(1, PEER[4]))),
    }


def test_a_refused_program_shows_the_verifiers_reason(rig):
    preload = f"LD_PRELOAD={BUILD}/tests/system/faults/libspoil_programs.so"
    for command in commands(rig).values():
        result = rig.host.run("env", preload, *command, check=False)
        assert result.returncode == 1
        assert "cannot load" in result.stderr and "R5 !read_ok" in result.stderr


def test_a_refused_hook_shows_the_kernels_reason(rig):
    rig.tc("qdisc add dev eth0 ingress_block 7 egress_block 8 clsact")
    before = rig.state()
    for command in commands(rig).values():
        result = rig.host.run(*command, check=False)
        assert result.returncode == 1
        assert "This filter block is shared" in result.stderr
        assert rig.state() == before


def test_a_kernel_without_clsact_says_so(rig):
    preload = f"LD_PRELOAD={BUILD}/tests/system/faults/libspoil_qdiscs.so"
    for command in commands(rig).values():
        result = rig.host.run("env", preload, *command, check=False)
        assert result.returncode == 1
        assert "qdisc kind is unknown" in result.stderr


def test_a_refused_xdp_program_shows_the_drivers_reason(lab):
    rig = Rig(lab, hook="xdp", interfaces="br0, back")
    rig.host.ip("link add br0 type bridge", "link set br0 up")
    result = rig.host.run(*commands(rig)["lbd"], check=False)
    assert result.returncode == 1
    assert "does not support XDP in native mode" in result.stderr
