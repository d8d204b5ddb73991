# SPDX-License-Identifier: BSD-2-Clause
"""Limits by application: a rule of dpid's marks a flow, and an entry of tcshape's limits it."""

import http.client
import time

import pytest
from suite_rig import INNER, Rig

from lab import wait_for
from system.tcshape.shaping import allowance_bytes

RULE = "[rule slow-web]\nprotocol = HTTP\naction = mark 0x100/0xf00\n"
KBIT = 1000
LIMIT = {"AS_ID": 1, "Mark": "0x100/0xf00", "Bandwidth": KBIT, "Interface": "eth0"}
SIZE = 150_000
GSO_BYTES = 65536  # HTB sends such a packet at once, and waits afterwards


def ask(web, method, path, body=None):
    web.request(method, path, body)
    return web.getresponse().read()


def other_protocol(rig, address):
    """A connection to the same address as the web's, as the two ends of it."""
    with rig.inner.socket() as listener:
        listener.bind((INNER[4], 8081))
        listener.listen()
        client = rig.connect(address, 80 if address == rig.vip else 8081)
        server = listener.accept()[0]
    server.settimeout(60)
    for sender, receiver in ((server, client), (client, server)):
        sender.sendall(b"SSH-2.0-OpenSSH_9.2\r\n")
        receiver.recv(100)
    return client, server


@pytest.mark.parametrize(
    ("forward", "interfaces"),
    [(None, "eth0"), ("nat", "eth0"), ("nat", "eth0, back"), ("fullnat", "eth0, back")],
)
def test_one_protocol_is_held_both_ways_while_another_runs_free(lab, forward, interfaces):
    rig = Rig(lab, forward)
    (rig.serve_web([8080])[0].files / "film").write_bytes(bytes(SIZE))
    rig.apply(LIMIT)
    rig.start("dpid", interfaces=interfaces, settings=RULE)
    if forward:
        rig.start("lbd")
    address, port = (rig.vip, 80) if forward else (INNER[4], 8080)

    web = http.client.HTTPConnection(address)
    web.sock = rig.connect(address, port)
    assert ask(web, "GET", "/") == b"web8080\n"
    assert rig.wait_verdict(protocol="HTTP", dst_ip=address)["rule"] == "slow-web"
    wait_for(lambda: ask(web, "GET", "/") and rig.counted("egress"), what="the mark")

    for way, request in (("egress", ("GET", "/film")), ("ingress", ("POST", "/", bytes(SIZE)))):
        before, start = rig.counted(way), time.monotonic()
        ask(web, *request)
        ask(web, "GET", "/")  # answered only once the body has arrived
        assert allowance_bytes(KBIT, start) + GSO_BYTES >= SIZE
        assert rig.counted(way) >= before + SIZE

    client, server = other_protocol(rig, address)
    before = rig.counted("ingress") + rig.counted("egress")
    for sender, receiver in ((server, client), (client, server)):
        with receiver.makefile("rb") as stream:
            for _ in range(100):
                sender.sendall(bytes(10_000))
                assert len(stream.read(10_000)) == 10_000
    assert rig.counted("ingress") + rig.counted("egress") < before + 50_000
    assert rig.wait_verdict(src_port=client.getsockname()[1], dst_ip=address)["protocol"] == "SSH"
