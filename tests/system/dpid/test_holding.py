# SPDX-License-Identifier: BSD-2-Clause
"""Rules hold: after a reload, under overload, for each DNS message, and over a restart."""

import signal
import socket
import struct

import pytest
from dpid_kit import DPID, Dpid, client_hello, connect, count, curl, freeze, only, parse, serve_dns
from scapy.layers.dns import DNS, DNSQR
from scapy.layers.inet import IP, UDP

from lab import hooks, run, wait_for

SERVER = "10.2.0.11"
BLOCK = "[rule bad]\nhost = *.bad.test\naction = drop\n"
REQUEST = b"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"


def question(number, name):
    return bytes(DNS(id=number, rd=1, qd=DNSQR(qname=name)))


def datagrams(web, port, payloads):
    """Each from a port of its own. The kernel would give some ports twice."""
    for source_port, payload in enumerate(payloads, 10000):
        with web.client.socket(kind=socket.SOCK_DGRAM) as client:
            client.bind(("", source_port))
            client.sendto(payload, (SERVER, port))


def masquerade(web):
    chain = "chain c { type nat hook postrouting priority 0; oif back masquerade; }"
    web.router.run("nft", "-f", "-", input=f"table ip nat {{ {chain}; }}\n")


def test_the_first_drop_rule_that_a_reload_adds_holds_at_once(web):
    dpid = Dpid(web.router, "front, back", "", "--events")
    requests = count(web.server, "input", "tcp dport 80 tcp flags & psh == psh")
    dpid.configure("front, back", BLOCK)
    web.router.run(DPID, "reload", "-c", dpid.config)
    assert dpid.ask("status")["overload"] == "drop"
    with connect(web, b"www.bad.test"):
        dpid.wait_record(event="verdict", host="www.bad.test")
        wait_for(lambda: dpid.ask("status")["dropped_packets"])
        assert requests() == 0
        record = only(dpid.stop(), host="www.bad.test")
    assert record["leaked_packets"] == 3  # the handshake


@pytest.mark.parametrize("overload", ["drop", "pass"])
def test_a_daemon_that_is_behind_leaks_only_if_told_to_and_then_says_so(web, overload):
    rules = f"overload = {overload}\nbuffer_mib = 1\n{BLOCK}[rule p]\nport = 7000\naction = drop\n"
    dpid = Dpid(web.router, "front", rules, "--events")
    queries, by_port = (count(web.server, "input", f"udp dport {port}") for port in (53, 7000))
    # A closed port would answer with ICMP errors, which count in their flows too.
    with web.server.socket(kind=socket.SOCK_DGRAM) as resolver, connect(web, b"a.test") as named:
        resolver.bind((SERVER, 53))
        named.recv(999)
        dpid.wait_record(event="verdict", host="a.test")
        freeze(dpid)
        datagrams(web, 7000, [b"x"] * 50)
        datagrams(web, 53, [question(1, "www.bad.test") + bytes(1300)] * 1500)
        named.sendall(REQUEST)
        assert named.recv(999).startswith(b"HTTP/1.1 200")
    dpid.process.signal(signal.SIGCONT)
    status = dpid.ask("status")
    records = [r for r in dpid.stop() if r["ip_proto"] == 17]
    assert by_port() == 0
    assert {(r["rule"], r["leaked_packets"]) for r in records if r["dst_port"] == 7000} == {
        ("p", 0)
    }
    leaked = sum(r["leaked_packets"] for r in records)
    if overload == "drop":
        assert (queries(), leaked, status["overload_packets"] > 0) == (0, 0, True)
    else:
        unnamed = sum(r["packets"] for r in records if not r["rule"])
        assert 0 < queries() == leaked + unnamed


@pytest.mark.parametrize("address", [SERVER, "fd00:2::11"])
def test_an_allow_list_passes_what_its_flows_need(web, address):
    """That is neighbour discovery, and the errors about them."""
    Dpid(
        web.router, "front, back", "[rule a]\nport = 7000\naction = pass\n[rule z]\naction = drop\n"
    )
    for host in (web.client, web.router, web.server):
        host.ip("neigh flush all")
    with web.client.socket(
        socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_DGRAM
    ) as client:
        client.connect((address, 7000))
        client.send(b"?")
        with pytest.raises(ConnectionRefusedError):
            client.recv(99)


def test_no_disguise_passes_a_drop_rule(web):
    """A port of the user's own protocol, a tunnel, and WireGuard on port 53."""
    protocols = web.router.write("protocols.txt", "tcp:443@Mine\n")
    rules = f"protocols = {protocols}\n[rule t]\nip_proto = 4\naction = drop\n{BLOCK}"
    dpid = Dpid(web.router, "front", rules, "--events")
    tunnelled = count(web.server, "prerouting", "ip protocol 4")
    with web.client.socket(kind=socket.SOCK_RAW, protocol=socket.IPPROTO_IPIP) as raw:
        raw.sendto(bytes(IP(src="192.0.2.1", dst="192.0.2.2") / UDP(dport=9)), (SERVER, 0))
    datagrams(web, 53, [struct.pack("<IIQ", 4, 0x12345678, 7) + bytes(range(64))])
    with web.server.socket() as listener, web.client.socket() as client:
        listener.bind((SERVER, 443))
        listener.listen()
        client.connect((SERVER, 443))
        client.sendall(client_hello("www.bad.test"))
        dpid.wait_record(event="verdict", host="www.bad.test", action="drop")
        assert not [r for r in dpid.stop() if r["host"] == "."]
    assert tunnelled() == 0


def test_a_full_table_passes_nothing_unread_and_makes_room(web):
    dpid = Dpid(web.router, "front", f"max_flows = 50\nudp_timeout = 1h\n{BLOCK}")
    queries = count(web.server, "input", "udp dport 53")
    datagrams(web, 53, [question(1, "www.bad.test")] * 200)
    curl(web.client, f"http://{SERVER}/")
    assert dpid.ask("status")["overload_packets"] > 0
    assert queries() == 0


def test_each_dns_message_of_a_socket_has_its_own_verdict(web):
    serve_dns(web.server)
    masquerade(web)
    dpid = Dpid(web.router, "front, back", BLOCK)
    names = [f"n{n}.{'good' if n % 3 else 'bad'}.test" for n in range(101)]
    allowed = {n for n, name in enumerate(names) if "good" in name}
    arrived = count(web.server, "input", "udp dport 53")
    with web.client.socket(kind=socket.SOCK_DGRAM) as client:
        for number, name in enumerate(names):
            client.sendto(question(number, name), (SERVER, 53))
        assert {DNS(client.recv(999)).id for _ in allowed} == allowed
    records = [r for r in dpid.stop() if r["dst_port"] == 53]
    assert arrived() == len(allowed)
    assert {(r["host"], r["action"]) for r in records} == {
        (name, None if n in allowed else "drop") for n, name in enumerate(names)
    }
    assert sum(r["packets"] for r in records) == len(names) + len(allowed)
    assert not any(r["leaked_packets"] for r in records)


def test_over_tcp_a_blocked_name_never_arrives_and_the_others_do(web):
    dpid = Dpid(web.router, "front", BLOCK)
    names = ["a.bad.test", "b.good.test", "c.bad.test", "d.good.test"]
    messages = [struct.pack("!H", len(q)) + q for q in map(question, range(4), names)]
    with web.server.socket() as listener, web.client.socket() as client:
        listener.bind((SERVER, 53))
        listener.listen()
        client.connect((SERVER, 53))
        with listener.accept()[0] as server, server.makefile("rb") as stream:
            client.sendall(messages[0])
            got = [stream.read(len(messages[0]))]
            client.sendall(b"".join(messages[1:]))
            got += [stream.read(len(message)) for message in messages[1:]]
    assert got == [m if b"good" in m else m[:4].ljust(len(m), b"\0") for m in messages]
    assert {(r["host"], r["action"], r["leaked_packets"]) for r in dpid.stop() if r["host"]} == {
        (name, "drop" if "bad" in name else None, 0) for name in names
    }


@pytest.mark.parametrize("address", [SERVER, "fd00:2::11"])
def test_reject_fails_a_client_at_once(web, address):
    rules = (
        "[rule u]\nip_proto = udp\nport = 443\naction = reject\n"
        "[rule t]\nip_proto = tcp\nport = 81\naction = reject\n"
    )
    dpid = Dpid(web.router, "front, back", rules + BLOCK.replace("drop", "reject"))
    arrived = count(web.server, "input", "meta l4proto { tcp, udp } th dport { 53, 81, 443 }")
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    curl(web.client, f"http://{f'[{address}]' if ':' in address else address}/")
    for host in (web.client, web.router):
        with host.socket(family) as client, pytest.raises(ConnectionRefusedError):
            client.connect((address, 81))
    for port, payload in ((443, bytes(1200)), (53, question(1, "www.bad.test"))):
        with web.client.socket(family, socket.SOCK_DGRAM) as client:
            client.connect((address, port))
            client.send(payload)
            with pytest.raises(ConnectionRefusedError):
                client.recv(999)
    with connect(web, b"www.bad.test", address) as client, pytest.raises(ConnectionResetError):
        client.recv(999)
    assert arrived() == 0
    assert only(dpid.stop(), dst_port=443)["action"] == "reject"


def test_fragments_get_all_actions_and_count_in_their_flow_through_nat(web):
    masquerade(web)
    dpid = Dpid(web.router, "front, back", "[rule m]\nport = 7000\naction = mark 0x100, dscp 46\n")
    marked = count(web.router, "prerouting", "meta mark 0x100", priority=-450)
    coloured = [
        count(h, "prerouting", "ip dscp 46", priority=-450) for h in (web.server, web.client)
    ]
    with web.server.socket(kind=socket.SOCK_DGRAM) as server:
        server.bind((SERVER, 7000))
        with web.client.socket(kind=socket.SOCK_DGRAM) as client:
            client.sendto(bytes(4000), (SERVER, 7000))
            server.sendto(*server.recvfrom(9999))
            assert len(client.recv(9999)) == 4000
    assert [marked(), *(packets() for packets in coloured)] == [6, 3, 3]
    only(dpid.stop(), dst_port=7000, action="mark,dscp", src_packets=3, dst_packets=3)


@pytest.mark.parametrize(
    ("how", "change"), [(signal.SIGUSR2, ""), (signal.SIGKILL, "max_flows = 999\n")]
)
def test_a_flow_keeps_its_verdict_name_and_counts_over_a_restart(web, how, change):
    rules = f"[rule slow]\nprotocol = YouTube\naction = dscp 8\n{BLOCK}"
    first = Dpid(web.router, "front, back", rules, "--events")
    sent = count(web.client, "output", "tcp dport 80")
    plain = count(web.server, "input", "tcp dport 80 ip dscp 0")
    queries = count(web.server, "input", "udp dport 53")
    with connect(web, b"www.youtube.com") as client:
        client.recv(999)
        verdict = first.wait_record(event="verdict", host="www.youtube.com")
        before = plain()
        first.process.stop(how)
        client.sendall(REQUEST)
        assert client.recv(999).startswith(b"HTTP/1.1 200")
        datagrams(web, 53, [question(1, "www.bad.test"), question(2, "good.test")])

        second = Dpid(web.router, "front", change + rules)
        assert web.router.call(hooks.running, "back") == []
        wait_for(queries, what="the query that waited")
        client.sendall(REQUEST)
        client.recv(999)
        records = second.stop()
        assert only(records, dst_port=80)["src_packets"] in (sent(), sent() - 1)
        assert (plain(), queries()) == (before, 1)
    kept = ("protocol", "category", "host", "rule", "src_port", "risks", "confidence")
    only(records, **{key: verdict[key] for key in kept})
    only(records, host="www.bad.test", action="drop", leaked_packets=0)
    assert not [r for r in parse(first.process.stdout) if r["event"] == "end" and r["host"]]
    assert web.router.call(hooks.running, "front") == []


def test_each_subscriber_has_its_use_up_and_down_and_long_flows_report(web):
    masquerade(web)
    settings = "local = 10.1.0.0/24\nupdate_interval = 1s\nmetrics = 127.0.0.1:9100\n"
    dpid = Dpid(web.router, "front, back", settings)
    with connect(web, b"www.youtube.com") as client:
        client.recv(999)
        update = dpid.wait_record(event="update", host="www.youtube.com")
    end = dpid.wait_record(event="end", host="www.youtube.com")
    assert 0 < update["bytes"] < end["bytes"]
    use = {"up_bytes": end["src_bytes"], "down_bytes": end["dst_bytes"]}
    only(dpid.ask("top")["subscribers"], subscriber="10.1.0.2", protocol="HTTP.YouTube", **use)
    assert "SUBSCRIBER" in web.router.run(DPID, "top", "-c", dpid.config).stdout
    text = curl(web.router, "http://127.0.0.1:9100/metrics").stdout
    run("promtool", "check", "metrics", input=text)
    labels = 'subscriber="10.1.0.2",protocol="HTTP.YouTube",direction="egress"'
    assert f"vnfkit_dpid_subscriber_bytes_total{{{labels}}} {end['dst_bytes']}\n" in text
