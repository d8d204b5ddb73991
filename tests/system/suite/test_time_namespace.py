# SPDX-License-Identifier: BSD-2-Clause
"""In a time namespace a daemon's monotonic clock is shifted, and its datapath's is not."""

import functools
import time

import pytest
from suite_rig import INNER, KBIT, Flow, Rig

from lab import Nginx, wait_for
from system.lbd.lbd_rig import VIP, Lbd, ask, connect, connect_udp, service


@pytest.fixture(params=["ahead", "behind"])
def rig(lab, request):
    """Its daemons run in a time namespace."""
    rig = Rig(lab)
    shift = 86400 if request.param == "ahead" else 1 - int(time.monotonic())
    unshare = ("unshare", "--time", f"--monotonic={shift}", "--fork", "--kill-child")
    rig.host.daemon = functools.partial(rig.host.daemon, *unshare)
    return rig


def test_lbd_expires_idle_flows_and_keeps_live_ones(rig):
    Nginx(rig.inner, 8080, "web")
    lbd = Lbd(rig.host, datapath="hybrid").start(
        service("web", f"{VIP}:80", [f"{INNER[4]}:8080"]),
        service("dns", f"{VIP}:53", [INNER[4]], protocol="udp", idle_timeout="1s"),
    )
    with connect(rig.peer) as live, connect_udp(rig.peer) as idle:
        assert ask(live) == "web"
        idle.send(b"?")
        wait_for(lambda: lbd.backends(1)[0]["flows_total"] == 1)
        lbd.wait_flows(1)
        assert ask(live) == "web"
        (flow,) = lbd.flows()
    assert flow["age_seconds"] < 600
    assert abs(flow["expires_seconds"] - 3 * 3600) < 600


def test_dpid_stamps_flows_with_the_time_of_day(rig):
    Nginx(rig.inner, 8080, "web")
    rig.start("dpid")
    before = time.time()
    with rig.connect(INNER[4], 8080) as client:
        ask(client)
    record = rig.wait_verdict(dst_port=8080)
    assert before - 1 <= record["first_seen"] <= record["last_seen"] <= time.time() + 1


def test_tcshape_limits(rig):
    rig.start("tcshape")
    with Flow(rig, INNER[4]) as flow:
        assert flow.is_held_to(KBIT)
