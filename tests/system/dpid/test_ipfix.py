# SPDX-License-Identifier: BSD-2-Clause
"""What IPFIX's fields mean, as nfdump and another reader of RFC 7011 take them."""

import socket
import struct
from collections import Counter

from dpid_kit import DPID, LINK, Dpid, curl, ipv4
from scapy.layers.inet import UDP

from lab import run, wait_for

PORT = 4739
OCTETS, PACKETS, PACKET_INTERVAL, PACKET_SPACE = 1, 2, 305, 306


def data_records(message, templates):
    """Each as a dict by element, with "options" set for an options record. Learns templates."""
    at = 16
    while at < len(message):
        kind, length = struct.unpack_from("!HH", message, at)
        body, at = message[at + 4 : at + length], at + length
        while kind in (2, 3) and len(body) > 4:
            number, count = struct.unpack_from("!HH", body)
            start = 2 * kind
            fields = list(struct.iter_unpack("!HH", body[start : start + 4 * count]))
            templates[number], body = (kind == 3, fields), body[start + 4 * count :]
        while kind > 255 and len(body) > 4:
            record = {"options": templates[kind][0]}
            for element, size in templates[kind][1]:
                start, end = (1, 1 + body[0]) if size == 65535 else (0, size)
                record[element], body = int.from_bytes(body[start:end], "big"), body[end:]
            yield record


def test_the_rate_comes_first_and_octets_start_at_the_ip_header(lab, capture):
    host = lab.host("host")
    padded = [
        bytes(LINK / ipv4() / UDP(sport=40000 + n, dport=7000)) + bytes(18) for n in range(50)
    ]
    with host.socket(kind=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", PORT))
        host.run(DPID, "-r", capture(2 * padded), "--ipfix", "127.0.0.1")
        records, templates = [], {}
        while len(records) < 51:
            message = collector.recv(65535)
            assert len(message) <= 1500 - 48
            assert struct.unpack_from("!I", message, 8) == (len(records),)
            records += data_records(message, templates)
    rate, *flows = records
    wanted = {"options": True, PACKET_INTERVAL: 1, PACKET_SPACE: 0}
    assert wanted.items() <= rate.items()
    assert {(flow[PACKETS], flow[OCTETS]) for flow in flows} == {(2, 56)}


def test_nfdump_gets_both_interfaces_and_the_counts_of_the_wire(web):
    router, folder = web.router, web.router.folder / "flows"
    folder.mkdir()
    nfcapd = router.spawn("nfcapd", "-w", folder, "-b", "127.0.0.1", "-p", PORT)
    wait_for(lambda: router.listening(PORT, "udp"))
    dpid = Dpid(router, "front, back", "ipfix = 127.0.0.1\n")
    # The router gets the server's offloaded packets, and cuts them up on their way to the client.
    router.ip("link set front gso_max_segs 1")
    web.client.run(
        "nft",
        "add table ip t; add chain ip t in { type filter hook input priority 0; };"
        "add rule ip t in tcp sport 80 counter",
    )
    curl(web.client, "http://10.2.0.11/big", "-o", "/dev/null")
    record = dpid.wait_record(dst_port=80, event="end")
    dpid.stop()
    wait_for(lambda: router.run("ss", "-Hlun", f"sport = :{PORT}").stdout.split()[1] == "0")
    nfcapd.stop()

    form = "fmt:%sa %in %out %pkt %byt"
    sums = {}
    for line in run("nfdump", "-R", folder, "-qN", "-o", form, "port 80").stdout.splitlines():
        source, *numbers = line.split()
        into, out, packets, octets = map(int, numbers)
        sums.setdefault((source, into, out), Counter()).update(packets=packets, bytes=octets)
    front, back = (
        router.json("ip", "-j", "link", "show", n)[0]["ifindex"] for n in ("front", "back")
    )
    assert set(sums) == {("10.1.0.2", front, back), ("10.2.0.11", back, front)}
    rule = web.client.json("nft", "-j", "list", "chain", "ip", "t", "in")["nftables"][-1]["rule"]
    assert sums["10.2.0.11", back, front] == rule["expr"][-1]["counter"]
    assert record["dst_packets"] < sums["10.2.0.11", back, front]["packets"]
    assert "packet interval: 1, packet space: 0" in nfcapd.stdout + nfcapd.stderr
