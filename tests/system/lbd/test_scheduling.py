# SPDX-License-Identifier: BSD-2-Clause
"""`max_flows` of a backend, and `schedule_by`: each datagram, or each QUIC connection."""

import os
import socket
from collections import Counter

import pytest
from lbd_rig import VIP, VIP6, UdpEcho, ask_udp, connect, connect_udp, endpoint, service
from lbd_ways import TcpEcho, balancer, call, greeting, knock, ways

from lab import BUILD, wait_for

QUIC_IDS = ("a001", "a002", "b001")


@ways("xdp")
def test_a_full_backend_gets_no_flow(site, way):
    first, second, spare = (f"{address}:7000" for address in site.addresses)
    limited = [f"{first} max_flows=1 weight=5", f"{second} max_flows=3", f"{spare} backup"]

    def assert_refused(index, port):
        with knock(site.client, VIP, port):
            wait_for(lambda: lbd.service(index)["drops"]["backend_limit"], what="a refusal")

    with TcpEcho(site.backends, 7000):
        lbd = balancer(site, way).start(
            service("wrr", f"{VIP}:80", limited),
            service("least", f"{VIP}:81", limited, scheduler="leastconn"),
            service("maglev", f"{VIP}:82", limited, scheduler="maglev"),
            service(
                "sticky",
                f"{VIP}:83",
                [f"{first} max_flows=1", f"{second} max_flows=1"],
                affinity="1h",
            ),
        )
        for index, port in enumerate((80, 81, 82)):
            held = [connect(site.client, VIP, port) for _ in range(4)]
            names = [greeting(each).name for each in held]
            assert Counter(names) == {"backend1": 1, "backend2": 3}
            assert_refused(index, port)
            held.pop(names.index("backend1")).close()
            wait_for(lambda index=index: lbd.service(index)["flows"] == 3, what="room")
            assert call(site.client, VIP, port).name == "backend1"
        with connect(site.client, VIP, 83):
            assert_refused(3, 83)
    assert [backend["max_flows"] for backend in lbd.backends()] == [1, 3, None]
    assert lbd.backends()[2]["flows_total"] == 0


@ways("tc", "xdp-firewall")
def test_each_datagram_is_scheduled_and_answered(site, way):
    keys = {"protocol": "udp", "schedule_by": "datagram"}
    pool = [f"{address}:5353 weight={n}" for n, address in enumerate(site.addresses, 1)]
    shares = {"backend1": 5, "backend2": 10, "backend3": 15}
    lbd = balancer(site, way).start(
        service("nat", f"{VIP}:53", pool, **keys),
        service("full", f"{VIP}:54-55, [{VIP6}]:54", pool, forward="fullnat", **keys),
        service("syslog", f"{VIP}:514", site.addresses, **keys),
    )
    with UdpEcho(site.backends):
        for target in ((VIP, 53), (VIP, 54), (VIP, 55), (VIP6, 54)):
            client = connect_udp(site.client, *target)
            assert Counter(ask_udp(client) for _ in range(30)) == shares
            for n in range(30):
                client.send(b"%d" % n)
            answers = [client.recv(100).decode().split() for _ in range(30)]
            assert sorted(int(n) for _, n in answers) == list(range(30))
            assert Counter(name for name, _ in answers) == shares
        client = connect_udp(site.client)
        assert len({ask_udp(client, os.urandom(5000)) for _ in range(6)}) == 3
        assert len(lbd.flows("nat", "--all")) == 2 * 3

        lbd.run("drain", "nat", f"{site.addresses[2]}:5353")
        assert {ask_udp(client) for _ in range(12)} == {"backend1", "backend2"}

    sinks = [backend.socket(kind=socket.SOCK_DGRAM) for backend in site.backends]
    for sink in sinks:
        sink.bind(("", 514))
    client = connect_udp(site.client, VIP, 514)
    client.send(b"0")
    wait_for(lambda: lbd.flows("syslog"), what="the first flow")
    for n in range(1, 30):
        client.send(b"%d" % n)
    assert sorted(int(sink.recv(100)) for sink in sinks for _ in range(10)) == list(range(30))
    assert lbd.drops() == {}


@pytest.fixture
def quic_servers(site):
    """ngtcp2's HTTP/3 server on port 4433 of each backend, with QUIC_IDS in its connection ids."""
    key, certificate = site.router.folder / "key.pem", site.router.folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab"
    site.router.run("openssl", *request.split(), "-keyout", key, "-out", certificate)
    for backend, address, server_id in zip(site.backends, site.addresses, QUIC_IDS, strict=True):
        backend.write("name", backend.name)
        preload = str(BUILD / "tests/system/lbd/libquic_server_id.so")
        backend.spawn(
            *("gtlsserver", "-q", "-d", backend.folder, address, 4433, key, certificate),
            env={"LD_PRELOAD": preload, "QUIC_SERVER_ID": server_id},
        )
    wait_for(lambda: all(each.listening(4433, "udp") for each in site.backends))


def fetch_after_moving(host, address, port, *options):
    """Shakes hands, moves to another port, and only then asks the server for its name."""
    (host.folder / "name").unlink(missing_ok=True)
    host.run(
        *("gtlsclient", "-q", "--change-local-addr=100ms", "--delay-stream=200ms", *options),
        *("--exit-on-all-streams-close", "--download", host.folder, address, port),
        "https://lab/name",
    )
    return (host.folder / "name").read_text()


@ways("tc-firewall", "xdp")
def test_a_quic_connection_keeps_its_server_when_its_client_moves(site, quic_servers, way):
    keys = {"protocol": "udp", "schedule_by": "quic"}
    pool = [endpoint(address, 4433) for address in site.addresses]
    named = [f"{each} quic_id={server_id}" for each, server_id in zip(pool, QUIC_IDS, strict=True)]
    lbd = balancer(site, way).start(
        service("learnt", f"{VIP}:443", pool, **keys),
        service("full", f"[{VIP6}]:443", pool, forward="fullnat", **keys),
        service("named", f"{VIP}:444", named, **keys),
    )
    # A NAT that rebinds leaves the connection id as it is. A client that moves takes a fresh one.
    for name, *arguments in (
        ("learnt", VIP, 443, "--nat-rebinding"),
        ("full", VIP6, 443, "--nat-rebinding"),
        ("named", VIP, 444),
    ):
        assert len({fetch_after_moving(site.client, *arguments) for _ in range(2)}) == 2
        flows = lbd.flows(name, "--all")
        assert list(Counter(flow["backend"] for flow in flows).values()) == [2, 2]
