# SPDX-License-Identifier: BSD-2-Clause
"""What the programs cannot do together, and that the one that starts second says so."""

import errno
import socket
import time

import pytest
from suite_rig import INNER, KBIT, PEER, UDP_PORT, Flow, Rig, entry

from lab import program, wait_for
from system.tcshape.shaping import allowance_bytes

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
        ("tcshape", {"forward": "dsr"}, "forward = dsr, tcshape drops requests to the limit"),
        ("tcshape", {"forward": "fullnat"}, "net/ipv4/conf/eth0/accept_local to 1"),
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


def test_fullnat_is_held_to_the_limit_and_paced_only_while_the_kernel_would_forward_it(lab):
    rig = Rig(lab, "fullnat")
    said(rig, "lbd", "tcshape")
    flow = Flow(rig, rig.vip)

    def is_paced():
        before = rig.counted("ingress")
        flow.send(10)
        flow.drain()
        return rig.counted("ingress") >= before + 10_000

    assert not is_paced()
    start = time.monotonic()
    flow.send(1000)
    # They wait in no queue, so a burst's allowance passes at once.
    assert 0 < flow.drain() * 1000 <= allowance_bytes(KBIT, start) + 36 * 1024

    rig.allow_own_sources()
    wait_for(is_paced)
    rig.host.sysctl({"net.ipv4.conf.all.rp_filter": 2})
    assert flow.is_held_to(KBIT)
    rig.host.sysctl({"net.ipv4.conf.all.rp_filter": 1})
    flow.drain()
    assert not is_paced()


@pytest.mark.parametrize(
    ("policy", "rules", "warns"),
    [("drop", "", True), ("accept", "reject;", True), ("accept", "", False)],
)
def test_both_name_the_chain_that_may_drop_limited_requests(lab, policy, rules, warns):
    rig = Rig(lab)
    rig.host.run("nft", "-f", "-", input=FIREWALL % (policy, rules))
    _, by_lbd = said(rig, "tcshape", "lbd")
    for log in (by_lbd, rig.tcshape("apply", rig.file).stderr):
        (line,) = [line for line in log.splitlines() if "meet the host's firewall" in line]
        assert ("warning" in line) == ("chain inet guard through may drop" in line) == warns


@pytest.mark.parametrize(
    ("kind", "hook", "rule", "warns"),
    [
        ("nat", "postrouting", "masquerade", True),
        ("filter", "prerouting", "ct state invalid drop", True),
        ("filter", "output", "ct state invalid drop", False),
    ],
)
def test_a_chain_elsewhere_on_the_way_is_named_too(lab, kind, hook, rule, warns):
    rig = Rig(lab)
    chain = f"chain other {{ type {kind} hook {hook} priority 0; {rule}; }}"
    rig.host.run("nft", "-f", "-", input=f"table ip guard {{\n{chain}\n}}\n")
    assert ("chain ip guard other may drop" in said(rig, "lbd", "tcshape")[1]) == warns
    rig.host.run("nft", "-f", "-", input=FIREWALL % ("accept", STATEFUL))
    assert "chain inet guard through may drop" in rig.tcshape("apply", rig.file).stderr


def test_the_firewall_stops_only_limited_clients_and_the_stated_cure_works(lab):
    rig = Rig(lab)
    rig.serve_web()
    rig.host.run("nft", "-f", "-", input=FIREWALL % ("drop", f"{STATEFUL} counter;"))
    said(rig, "lbd", "tcshape")

    def curl(*flags):
        return "curl", "-sSf", "--noproxy", "*", *flags, f"http://{rig.vip}/peer"

    assert rig.peer.run(*curl("--interface", "10.1.0.3")).stdout == "10.1.0.3\n"
    assert "counter packets 0 " in (chain := chain_of(rig)), chain
    limited = rig.peer.spawn(*curl())
    wait_for(lambda: "counter packets 0 " not in chain_of(rig))
    assert limited.running
    rig.host.run("nft", f"insert rule inet guard through iifname eth0 ip daddr {INNER[4]} accept")
    assert (limited.wait(), limited.stdout) == (0, f"{PEER[4]}\n")


def chain_of(rig):
    return rig.host.run("nft", "list chain inet guard through").stdout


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
