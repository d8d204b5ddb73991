# SPDX-License-Identifier: BSD-2-Clause
"""Rules on host names hold, however a client words or cuts up its request."""

import socket

import pytest
from dpid_kit import Dpid, conversation, get, only, read, send

from lab.quic import CLASSIC, POST_QUANTUM, client_hello, initials

SERVER = "10.2.0.11"
BLOCK = "[rule bad]\nhost = *.bad.test\naction = reject\n"
ALLOW = "[rule good]\nhost = good.test\naction = pass\n[rule rest]\naction = reject\n"


def test_a_request_may_be_cut_anywhere(capture):
    request = get("www.youtube.com:80", "Accept: */*\r\n")
    cuts = range(1, len(request))
    frames = []
    for cut in cuts:
        flow = conversation(8000, request[:cut], request[cut:], sport=40000 + cut)
        frames += [*flow[:3], *flow[3:][:: 1 if cut % 2 else -1]]
    found = [(r["protocol"], r["host"]) for r in read(capture(frames))]
    assert found == len(cuts) * [("HTTP.YouTube", "www.youtube.com")]


def test_a_folded_line_continues_its_header(capture):
    folds = [b"X: y\r\n Host: good.test\r\nHost:", b"X: y\r\n \r\nHost:", b"Host:\r\n"]
    frames = []
    for number, fold in enumerate(folds):
        request = b"GET / HTTP/1.1\r\n" + fold + b" www.bad.test\r\n\r\n"
        frames += conversation(80, request, sport=40000 + number)
    assert [r["host"] for r in read(capture(frames))] == len(folds) * ["www.bad.test"]


def test_a_request_in_many_segments_gets_its_rule(web):
    dpid = Dpid(web.router, "front", BLOCK)
    send(web.client, conversation(80, *(bytes([byte]) for byte in get("www.bad.test"))))
    assert dpid.wait_record(event="end", dst_port=80)["rule"] == "bad"


def ask(web, *segments):
    """What nginx answers, or None for a reset."""
    with web.client.socket() as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.connect((SERVER, 80))
        try:
            for segment in segments:
                client.sendall(segment)
            return client.recv(999)
        except (ConnectionResetError, BrokenPipeError):
            return None


@pytest.mark.parametrize("rules", [BLOCK, ALLOW], ids=["block", "allow"])
def test_no_wording_that_nginx_serves_passes_a_rule(web, rules):
    requests = [
        [b"GET / HTTP/1.1\r\nHost: www.b", b"ad.test\r\n\r\n"],
        [b"GET / HTTP/1.1\r\nHost: good.test", b".bad.test\r\n\r\n"],
        [b"G", b"ET / HTTP/1.1\r\n", b"Host: www.bad.test\r\n\r\n"],
        [b"\r\nGET / HTTP/1.1\nhOST:www.bad.test \n\n"],
        [b"GET http://www.bad.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n"],
        [b"GET ftp://www.bad.test/ HTTP/1.1\r\nHost: good.test\r\n\r\n"],
        [b"GET / HTTP/1.1\r\nHost: www.bad.test:80@good.test\r\n\r\n"],
    ]
    if rules == ALLOW:
        requests += [[b"GET / HTTP/1.0\r\n\r\n"], [b"GET /\r\n"]]
        requests += [[b"GET / HTTP/1.0\r\nContent-Length: 17\r\n\r\nHost: good.test\r\n"]]
    assert all(ask(web, *segments) for segments in requests)
    dpid = Dpid(web.router, "front", rules)
    assert [ask(web, *segments) for segments in requests] == len(requests) * [None]
    assert ask(web, b"GET / HTTP/1.1\r\nHost: go", b"od.test\r\n\r\n").startswith(b"HTTP/1.1 200")
    only(dpid.stop(), protocol="HTTP", host="good.test")


def test_each_quic_connection_of_a_socket_has_its_own_verdict(web):
    dpid = Dpid(web.router, "front", BLOCK, "--events")
    first, blocked, last = (
        initials(client_hello(name), key_id=name.encode()[:8])
        for name in ("first.test", "www.bad.test", "last.test")
    )
    data = b"\x40" + bytes(99)
    kind = socket.SOCK_DGRAM
    with web.server.socket(kind=kind) as server, web.client.socket(kind=kind) as client:
        server.bind((SERVER, 443))
        client.connect((SERVER, 443))
        for datagram in first:
            client.send(datagram)
        dpid.wait_record(event="verdict", host="first.test")
        for datagram in [*blocked, blocked[-1], *last, data]:
            client.send(datagram)
        arrived = set()
        while not arrived >= {*first, *last, data}:
            arrived.add(server.recv(2000))
    assert blocked[-1] not in arrived
    records = dpid.stop()
    only(records, host="www.bad.test", protocol="QUIC", rule="bad", packets=0)
    only(records, host="first.test", rule=None, packets=len(first + blocked + last) + 2)


@pytest.mark.parametrize("key_bytes", [CLASSIC, POST_QUANTUM])
def test_quic_connections_may_begin_at_once(web, key_bytes):
    Dpid(web.router, "front", BLOCK)
    good = initials(client_hello("good.test", key_bytes), key_id=b"the-good")
    blocked = initials(client_hello("www.bad.test"), key_id=b"the-evil")
    last = initials(client_hello("last.test"), key_id=b"the-last")
    kind = socket.SOCK_DGRAM
    with web.server.socket(kind=kind) as server, web.client.socket(kind=kind) as client:
        server.bind((SERVER, 443))
        client.connect((SERVER, 443))
        for datagram in [blocked[0], *good, *blocked[1:], *last]:
            client.send(datagram)
        arrived = set()
        while not arrived >= {*good, *last}:
            arrived.add(server.recv(2000))
    assert blocked[-1] not in arrived
