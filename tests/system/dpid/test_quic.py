# SPDX-License-Identifier: BSD-2-Clause
"""ClientHellos over QUIC, TCP and DTLS, however they are cut up, and their fingerprints."""

import hashlib
import itertools
import random
import socket
import struct
from pathlib import Path

import pytest
from dpid_kit import LINK, Dpid, conversation, ipv4, only, read
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt

from lab import Site, quic
from lab.quic import V1, V2, client_hello, crypto_frames, initial, initials, vector

NAME = "www.example.org"
HELLO = client_hello(NAME)
# Captures of real clients' first packets, which also seed the fuzzer.
RECORDED = Path(__file__).parents[2] / "fuzz/seeds/dpid_capture"


def datagrams(payloads, sport=40000, ip=None):
    return [LINK / (ip or ipv4()) / UDP(sport=sport, dport=443) / data for data in payloads]


def reply(data):
    return LINK / ipv4(src="10.7.0.2", dst="10.7.0.1") / UDP(sport=443, dport=40000) / data


def records(message, size=16384):
    pieces = (message[at : at + size] for at in range(0, len(message), size))
    return b"".join(b"\x16\3\1" + vector(2, piece) for piece in pieces)


def short_hash(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


HASHES = f"{short_hash('1301,1302')}_{short_hash('000a,000d,002b,0033_0804,0403')}"


@pytest.mark.parametrize(("version", "text"), [(V1, "1"), (V2, "2"), (quic.DRAFT_29, "draft-29")])
def test_datagrams_in_any_order(capture, version, text):
    orders = list(itertools.permutations(initials(client_hello(NAME, 3000), version)))
    found = read(capture(f for n, order in enumerate(orders) for f in datagrams(order, 40000 + n)))
    assert len(found) == 6
    for record in found:
        only([record], protocol="QUIC", host=NAME, quic_version=text, tls_version="TLSv1.3")
        assert record["ja4"] == f"q13d0206h3_{HASHES}"
        assert record["ja3"] == hashlib.md5(b"771,4866-4865,51-43-13-10-16-0,4588,").hexdigest()
        assert "Missing SNI TLS Extension" not in record["risks"]


@pytest.mark.parametrize("size", [1, 37])
def test_frames_in_any_order_among_others(capture, size):
    frames = crypto_frames(HELLO, size) + crypto_frames(HELLO, 200)[::2]
    frames += [quic.PING, quic.ACK, bytes(9)] * 9
    random.Random(size).shuffle(frames)
    packets = [initial(b"".join(frames[number::12]), number) for number in range(12)]
    only(read(capture(datagrams(packets))), host=NAME, ja4=f"q13d0206h3_{HASHES}")


def test_the_verdict_comes_with_the_hello_s_last_datagram(capture):
    path = capture(datagrams([*initials(HELLO, V2), *[b"\x40" + bytes(99)] * 30]))
    only(read(path), host=NAME, packets=32, inspected_packets=2)


def test_a_retry_changes_the_keys(capture):
    first, second = crypto_frames(HELLO, 1150)
    retry = b"\xf0\0\0\0\1\0" + vector(1, b"retry-id") + b"token" + bytes(16)
    again = [
        initial(f, 2 + n, key_id=b"retry-id", token=b"token") for n, f in enumerate([first, second])
    ]
    # A straggler under the old keys comes between the two under the new.
    later = datagrams([again[1], initial(quic.PING, 1), again[0]])
    only(read(capture([*datagrams([initial(first)]), reply(retry), *later])), host=NAME)


def test_the_keys_stay_when_the_server_s_id_replaces_the_first(capture):
    first, second = crypto_frames(HELLO, 1150)
    packets = [initial(first), initial(quic.ACK + second, 1, to_id=b"the-server")]
    only(read(capture(datagrams(packets))), host=NAME)


def test_packets_that_share_a_datagram(capture):
    first, second = crypto_frames(HELLO, 1150)
    early_data = b"\xd1\0\0\0\1" + vector(1, quic.FIRST_ID) + b"\0\x20" + b"x" * 32
    joined = initial(first) + early_data + bytes(50) + initial(second, 1)
    ipv6 = IPv6(src="fd00::1", dst="fd00::2") / IPv6ExtHdrDestOpt()
    only(read(capture(datagrams([joined], ip=ipv6))), host=NAME)


def test_a_forged_packet_is_ignored(capture):
    forged = [packet[:-1] + bytes([packet[-1] ^ 1]) for packet in initials(client_hello("a.test"))]
    found = read(capture(datagrams(forged, 40001) + datagrams(forged + initials(HELLO))))
    only(found, src_port=40001, host=None, ja4=None)
    only(found, src_port=40000, host=NAME)


def test_a_hello_without_a_name(capture):
    path = capture(datagrams(initials(client_hello(None, alpn=b"\xabx\xcd"), V2)))
    only(read(path), protocol="QUIC", host=None, ja4=f"q13i0205ad_{HASHES}")


@pytest.mark.parametrize("record_bytes", [16384, 100])
def test_tcp_segments_in_any_order(capture, record_bytes):
    stream = records(HELLO, record_bytes)
    frames = []
    for number, order in enumerate(itertools.permutations(range(3))):
        flow = conversation(443, stream[:3], stream[3:700], stream[700:], sport=40000 + number)
        frames += flow[:3] + [flow[3 + at] for at in order]
    found = read(capture(frames))
    assert [(r["protocol"], r["host"], r["ja4"], r["quic_version"]) for r in found] == 6 * [
        ("TLS", NAME, f"t13d0206h3_{HASHES}", None)
    ]


@pytest.mark.parametrize(
    "start", [[], [b"start tls\n", [b"go ahead\n"]]], ids=["no-syn", "prelude"]
)
def test_a_hello_that_does_not_follow_a_syn(capture, start):
    stream = records(HELLO)
    path = capture(conversation(7000, *start, stream[:99], stream[99:], handshake=bool(start)))
    only(read(path), host=NAME, ja4=f"t13d0206h3_{HASHES}")


def test_dtls_fragments(capture):
    body = HELLO[4:39].replace(b"\3\3", b"\xfe\xfd") + b"\0" + HELLO[39:]
    body = body.replace(b"\x2a\x2a\3\4", b"\xfe\xfd\xfe\xfc")

    def fragment(start, end):
        header = b"\1" + len(body).to_bytes(3, "big") + b"\0\0" + start.to_bytes(3, "big")
        return struct.pack("!BH8x", 22, 0xFEFD) + vector(2, header + vector(3, body[start:end]))

    path = capture(datagrams([fragment(900, None), fragment(0, 900)]))
    only(read(path), protocol="DTLS", host=NAME, ja4=f"dd3d0206h3_{HASHES}")


@pytest.mark.parametrize("client", ["chromium", "firefox", "quic-go-v2"])
def test_recorded_clients(client):
    found = only(read(RECORDED / f"{client}.pcap"), protocol="QUIC", host="www.blocked.test")
    assert found["quic_version"] == ("2" if "v2" in client else "1")
    assert found["ja4"].startswith("q13d03")


def test_a_rule_stops_the_hello_s_last_datagram(lab):
    site = Site(lab, backends=1)
    dpid = Dpid(site.router, "front", "[rule video]\nprotocol = YouTube\naction = drop\n")
    with site.backends[0].socket(kind=socket.SOCK_DGRAM) as server:
        server.bind(("10.2.0.11", 443))
        hellos = [initials(client_hello(name), V2) for name in ("www.youtube.com", NAME)]
        for port, hello in enumerate(hellos, 10000):
            with site.client.socket(kind=socket.SOCK_DGRAM) as client:
                client.bind(("", port))
                for datagram in hello:
                    client.sendto(datagram, ("10.2.0.11", 443))
        arrived = set()
        while not arrived >= set(hellos[1]):
            arrived.add(server.recv(2000))
    assert hellos[0][-1] not in arrived
    only(dpid.stop(), protocol="QUIC.YouTube", action="drop", dst_port=443)
