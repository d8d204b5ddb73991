# SPDX-License-Identifier: BSD-2-Clause
"""All three on one interface, started and stopped in every order."""

import itertools

import pytest
from suite_rig import INNER, KBIT, PEER, Flow, Rig

WAYS = ("ingress", "egress")
ORDERS = list(itertools.permutations(("lbd", "dpid", "tcshape")))
MODES = list(itertools.product(("nat", "fullnat"), ("kernel", "hybrid")))
# Each mode has every order of starting and every order of stopping, and pairs them differently.
CASES = [
    pytest.param(*mode, starts, stops, id="-".join((*mode, *starts, "then", *stops)))
    for shift, mode in enumerate(MODES)
    for starts, stops in zip(ORDERS, ORDERS[shift:] + ORDERS[:shift], strict=True)
]


def fetch(rig, address, port):
    """The name of the server that answered, and the client's port."""
    with rig.connect(address, port) as client:
        client.sendall(b"GET / HTTP/1.0\r\nHost: shop.example\r\n\r\n")
        return client.makefile().read().split()[-1], client.getsockname()[1]


def check_what_runs(rig):
    balanced = "lbd" in rig.running
    address, port = (rig.vip, 80) if balanced else (INNER[rig.version], 8080)
    answers = [fetch(rig, address, port) for _ in range(4)]
    assert {name for name, _ in answers} == ({"web8080", "web8081"} if balanced else {"web8080"})

    if "dpid" in rig.running:
        record = rig.wait_verdict(src_ip=PEER[rig.version], src_port=answers[0][1], dst_port=port)
        assert (record["dst_ip"], record["protocol"]) == (address, "HTTP")
        assert record["host"] == "shop.example"

    before = rig.peers()[1] if "tcshape" in rig.running else None
    with Flow(rig, address) as flow:
        for _ in WAYS:
            assert flow.is_held_to(KBIT) if "tcshape" in rig.running else flow.is_free()
            flow.turn()
    if "tcshape" in rig.running:
        # Both ways waited in the queue, and were not merely dropped to the limit.
        after = rig.peers()[1]
        assert all(after[way]["bytes"] > before[way]["bytes"] + 5000 for way in WAYS)


def remains(rig):
    routes = [rig.host.run("ip", v, "route", "show", "table", "all").stdout for v in ("-4", "-6")]
    return rig.state(), routes


@pytest.mark.parametrize(("forward", "datapath", "starts", "stops"), CASES)
def test_each_does_its_job_at_every_step_and_nothing_is_left(lab, forward, datapath, starts, stops):
    rig = Rig(lab, forward, datapath=datapath)
    rig.serve_web()
    before = remains(rig)
    for name in starts:
        rig.start(name)
    check_what_runs(rig)
    for name in stops:
        rig.stop(name)
        check_what_runs(rig)
    assert remains(rig) == before


@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_ipv6_needs_no_setting_and_dpid_may_hold_packets_on_both_sides(lab, forward):
    rig = Rig(lab, forward, version=6, datapath="hybrid")
    rig.serve_web()
    rig.start("lbd")
    rig.start("dpid", interfaces="eth0, back", settings="hold = yes\n")
    assert "warning" not in rig.start("tcshape").stderr
    check_what_runs(rig)
