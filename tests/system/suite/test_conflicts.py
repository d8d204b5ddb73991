# SPDX-License-Identifier: BSD-2-Clause
"""What the programs cannot do together, and that the one that starts second says so."""

import errno
import json
import socket

import pytest
from suite_rig import INNER, KBIT, PEER, UDP_PORT, Flow, Rig, entry

from lab import program

FIREWALL = """\
table inet guard {
    chain in { type filter hook input priority 0; policy accept; counter; }
    chain through { type filter hook forward priority 0; policy %s; %s }
}
"""
STATEFUL = "ct state invalid drop; ct state established accept;"
IP_MTU = 14


def said(rig, first, second):
    """The logs of two programs, each as it was when the program became ready."""
    return rig.start(first).stderr, rig.start(second).stderr


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("other", "setup", "words"),
    [
        ("tcshape", {"hook": "xdp"}, "at XDP escapes tcshape's limits, both ways: set hook = tc"),
        ("tcshape", {"forward": "dsr"}, "forward = dsr, tcshape never sees the replies"),
        ("dpid", {"hook": "xdp"}, "escapes dpid and its rules"),
    ],
)
def test_the_second_to_start_warns(lab, other, setup, words, reverse):
    first, second = said(Rig(lab, **setup), *(("lbd", other) if reverse else (other, "lbd")))
    assert words not in first
    (line,) = [line for line in second.splitlines() if words in line]
    assert "warning: eth0: " in line


def test_tcshape_follows_a_reload_and_sees_a_datapath_that_was_kept(lab):
    rig = Rig(lab, on_exit="keep")
    lbd = rig.start("lbd")
    limit = entry(1, PEER[4], KBIT)
    assert "warning" not in rig.apply(limit).stderr
    rig.forward = "dsr"
    rig.host.run(program("lbd"), "reload", "-c", rig.lbd_config())
    assert "forward = dsr" in lbd.stderr
    rig.stop("lbd")
    assert "forward = dsr" in rig.apply(limit, flags=["--dry-run"]).stderr
    rig.host.run(program("lbd"), "detach")
    assert "lbd" not in rig.apply(limit).stderr


@pytest.mark.parametrize("forward", ["nat", "fullnat", "dsr"])
def test_requests_are_paced_with_no_firewall_rule_and_no_sysctl(lab, forward):
    rig = Rig(lab, forward)
    with Flow(rig, INNER[4]) as flow:
        rig.host.run("nft", "-f", "-", input=FIREWALL % ("drop", STATEFUL))
        rig.host.sysctl({"net.ipv4.conf.all.rp_filter": 1})
        if forward == "dsr":
            rig.inner.address("lo", f"{rig.vip}/32")
            flow.sink.close()
            flow.sink = rig.inner.socket(kind=socket.SOCK_DGRAM)
            flow.sink.bind(("", UDP_PORT))
        said(rig, "lbd", "tcshape")
        flow.source.connect((rig.vip, UDP_PORT))
        flow.drain()
        # Without a queue, a burst would be cut short, or arrive sooner than the limit allows.
        flow.send(20)
        assert flow.drain() == 20
        assert flow.is_held_to(KBIT)


@pytest.mark.parametrize("way", ["ingress", "egress"])
def test_dpid_counts_a_packet_that_waited_once(lab, way):
    rig = Rig(lab)
    dpid = rig.start("dpid")
    rig.start("tcshape")
    with Flow(rig, INNER[4]) as flow:
        if way == "egress":
            flow.turn()
        flow.send(20)
        assert flow.drain() == 20
    rig.stop("dpid")
    records = [json.loads(line) for line in dpid.stdout.splitlines()]
    assert 20_000 < max(record["bytes"] for record in records) < 35_000


def test_a_limited_client_learns_the_path_mtu_to_the_service(lab):
    rig = Rig(lab)
    rig.host.ip("link set back mtu 1300")
    said(rig, "lbd", "tcshape")
    client = rig.peer.socket(kind=socket.SOCK_DGRAM)
    client.connect((rig.vip, UDP_PORT))
    client.send(bytes(1400))
    with pytest.raises(OSError) as refusal:
        client.recv(1)
    assert refusal.value.errno == errno.EMSGSIZE
    assert client.getsockopt(socket.IPPROTO_IP, IP_MTU) == 1300
