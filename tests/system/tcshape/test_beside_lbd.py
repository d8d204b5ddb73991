# SPDX-License-Identifier: BSD-2-Clause
"""A client of an lbd service, on the interface where both programs have filters."""

import time

import pytest
from shaping import INNER, PEER, Datagrams, allowance_bytes, entry

from lab import program

VIP, PORT = "10.9.9.9", 5353
KBIT = 500


class Balanced(Datagrams):
    """From the peer to the service, whose backend is the inner host."""

    def __init__(self, gateway):
        super().__init__(gateway.peer, gateway.inner, INNER[4], port=PORT)
        self.source.connect((VIP, 53))
        self.drain()

    def turn(self):
        """From now on, the backend sends."""
        self.source.send(b"hello...")
        self.sink.settimeout(60)
        self.sink.connect(self.sink.recvfrom(100)[1])
        self.source, self.sink = self.sink, self.source


def start_lbd(gateway, datapath, forward):
    config = gateway.host.write(
        "lb.conf",
        f"[lbd]\ncontrol = {gateway.host.folder}/lbd.sock\nmax_flows = 1000\n"
        f"datapath = {datapath}\n[service echo]\nlisten = {VIP}:53\nprotocol = udp\n"
        f"forward = {forward}\nbackend = {INNER[4]}:{PORT}\n",
    )
    return gateway.host.daemon(program("lbd"), "-c", config)


@pytest.mark.parametrize("datapath", ["kernel", "hybrid"])
def test_a_client_is_held_to_its_limit_both_ways(gateway, datapath):
    gateway.apply(entry(1, PEER[4], KBIT))
    lbd = start_lbd(gateway, datapath, "nat")
    flow = Balanced(gateway)
    assert flow.is_held_to(KBIT)
    flow.turn()
    assert flow.is_held_to(KBIT)
    for way in ("ingress", "egress"):
        assert gateway.peers()[1][way]["bytes"] > 5000

    assert lbd.stop() == 0
    assert gateway.tcshape("apply", gateway.file).stdout == "no changes\n"


def test_with_fullnat_requests_are_dropped_to_the_limit_and_replies_paced(gateway):
    start_lbd(gateway, "kernel", "fullnat")
    gateway.apply(entry(1, PEER[4], KBIT))
    flow = Balanced(gateway)
    start = time.monotonic()
    flow.send(1000)
    # They wait in no queue, so a burst's allowance passes at once.
    assert 0 < flow.drain() * 1000 <= allowance_bytes(KBIT, start) + 36 * 1024
    flow.turn()
    assert flow.is_held_to(KBIT)

    gateway.tcshape("reset")
    flow.send(100)
    assert flow.drain() == 100
