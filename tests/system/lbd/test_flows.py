# SPDX-License-Identifier: BSD-2-Clause
"""The flow table loses no connection: ports in TIME_WAIT, limits, growth, and the ends of flows."""

import signal
import socket
import time

import pytest
from lbd_rig import VIP, Lbd, ask, ask_udp, connect, connect_udp, counter, get, service

from lab import wait_for

PORTS = 1024  # of full NAT, with the fixture few_ports
CLIENTS = [f"10.1.0.{n}" for n in range(100, 108)]


@pytest.fixture
def few_ports(site):
    site.router.sysctl({"net.ipv4.ip_local_port_range": f"{2 * PORTS} 65535"})


@pytest.fixture
def clients(site):
    """Linux gives each pair of addresses a clock and sequence numbers of its own."""
    site.client.address("eth0", *(f"{address}/24" for address in CLIENTS))


def closed_by_server(site, count):
    for number in range(count):
        with connect(site.client, source=(CLIENTS[number % 7], 0)) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert connection.makefile("rb").read().endswith(b"backend1\n")


def sessions(backend):
    return len(
        backend.run("ss", "-Htn", "state", "established", "sport = :8080").stdout.splitlines()
    )


def refused(site, **keys):
    with pytest.raises(ConnectionRefusedError):
        connect(site.client, **keys)


def held(site, count, **keys):
    connections = [connect(site.client, **keys) for _ in range(count)]
    assert all(map(ask, connections))
    return connections


def test_fullnat_takes_ports_that_the_backend_holds_in_time_wait(
    site, servers, any_lbd, few_ports, clients, v4
):
    backend = site.backends[0]
    any_lbd.start(service("web", v4.web, v4.backends()[:1], forward="fullnat", check_interval="1h"))
    closed_by_server(site, 3 * PORTS)
    assert any_lbd.backends()[0]["retries"] == 0
    assert counter(backend, "TcpExtTWRecycled") + counter(backend, "TcpExtPAWSTimewait") == 0
    assert counter(backend, "TcpOutRsts") <= 1  # the check's
    assert not any_lbd.drops()

    # The shifted numbers must be right in SACK blocks, and in the quote of an ICMP error.
    backend.run(
        "nft",
        "add table ip t; add chain ip t i { type filter hook input priority 0; };"
        "add rule ip t i tcp dport 8080 ip length > 1000 numgen inc mod 9 == 5 drop",
    )
    site.offload(False)
    with connect(site.client) as connection:
        connection.sendall(
            b"GET / HTTP/1.1\r\nHost: a\r\nContent-Length: 200000\r\n\r\n" + bytes(200000)
        )
        assert b"backend1" in connection.recv(999)
        assert ask(connection) == "backend1"
    assert counter(site.client, "TcpExtTCPSackRecovery")
    assert not counter(site.client, "TcpExtTCPSACKDiscard")


def test_a_time_wait_that_lbd_does_not_know_of_costs_the_client_nothing(
    site, servers, few_ports, clients, v4
):
    lbd = Lbd(site.router)
    for _ in range(2):
        lbd.start(service("web", v4.web, v4.backends()[:1], forward="fullnat"))
        closed_by_server(site, 100)
        assert lbd.status()["flows_total"] == 100 and not lbd.drops()
        lbd.process.stop()
    assert not counter(site.client, "TcpOutRsts")


def test_one_client_port_reaches_two_services_of_one_backend(site, servers, echoes, lbd, ip):
    lbd.start(
        *(service(f"web{n}", ip.web + str(n), ip.backends()[:1]) for n in (0, 1)),
        *(
            service(f"dns{n}", ip.dns + str(n), ip.backends(5353)[:1], protocol="udp")
            for n in (0, 1)
        ),
    )
    source = (ip.client, 4000)
    tcp = [connect(site.client, ip.vip, port, source) for port in (800, 801)]
    udp = [connect_udp(site.client, ip.vip, port, source) for port in (530, 531)]
    for _ in range(2):
        assert [ask(connection, "/peer") for connection in tcp] == [ip.client] * 2
        assert all(map(ask_udp, udp))
    assert lbd.status()["flows_total"] == 4


@pytest.mark.parametrize("forward", ["nat", "fullnat", "dsr"])
def test_both_ends_learn_that_a_flow_has_idled_out(site, servers, ip, forward):
    """A stray packet before that changes nothing."""
    backend, listen = site.backends[0], ip.web + "80"
    backend.address("lo", ip.vip)
    site.router.sysctl({"net.ipv4.conf.all.rp_filter": 0, "net.ipv4.conf.back.rp_filter": 0})
    lbd = Lbd(site.router)
    lbd.start(service("web", listen, ip.backends()[:1], forward=forward, idle_timeout="3s"))
    (connection,) = held(site, 1, address=ip.vip, port=8080)
    with site.client.socket(connection.family, socket.SOCK_RAW, socket.IPPROTO_TCP) as raw:
        ports = connection.getsockname()[1].to_bytes(2) + (8080).to_bytes(2)
        for flags in (0x10, 0x11, 0x04):
            raw.sendto(ports + b"stray123" + bytes([0x50, flags]) + bytes(6), (ip.vip, 0))
    assert [flow["state"] for flow in lbd.flows()] in (["established"], [])
    with pytest.raises(ConnectionResetError):
        connection.recv(1)
    wait_for(lambda: not sessions(backend))


def test_a_flow_that_the_backend_closed_lasts_two_minutes(site, servers, v4):
    lbd = Lbd(site.router).start(service("web", v4.web, v4.backends()))
    with connect(site.client) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        connection.makefile("rb").read()
        (flow,) = lbd.flows()
    assert flow["state"] == "backend_closed" and 60 < flow["expires_seconds"] <= 120


def test_finished_exchanges_use_up_neither_ports_nor_the_table(
    site, servers, echoes, few_ports, v4
):
    lbd = Lbd(site.router, max_flows=1000).start(
        service("dns", v4.dns, v4.backends(5353)[:1], protocol="udp", forward="fullnat"),
        service("web", v4.web, v4.backends()),
    )
    for port in range(10000, 10000 + 3 * PORTS):
        with connect_udp(site.client, source=("", port)) as client:
            assert ask_udp(client, b"A") and ask_udp(client, b"AAAA")
        if port % (PORTS // 2) == 0:
            time.sleep(0.3)  # a port rests for a quarter of a second
    assert get(site.client)
    assert not lbd.drops()


def test_limits_of_a_service_and_of_a_client(site, servers, lbd, clients, v4):
    lbd.start(service("web", v4.web, v4.backends(), max_flows=5, max_client_flows=3))
    first, second = ({"source": (address, 0)} for address in CLIENTS[:2])
    connections = held(site, 3, **first)
    refused(site, **first)
    connections += held(site, 2, **second)
    refused(site, **second)
    assert lbd.drops() == {"client_limit": 1, "service_limit": 1}
    connections.pop(0).close()
    lbd.wait_flows(4)
    assert get(site.client, **first)
    lbd.process.wait_log("a client is at max_client_flows")


def test_flows_that_opened_together_are_held_to_the_limit(site, echoes, v4):
    lbd = Lbd(site.router).start(
        service("dns", v4.dns, v4.backends(5353), protocol="udp", max_flows=3)
    )
    sockets = [connect_udp(site.client) for _ in range(10)]
    for _ in range(10):
        assert all(map(ask_udp, sockets))
    assert lbd.status()["established"] <= 3


def fill(site, **keys):
    connections = []
    with pytest.raises(ConnectionRefusedError):
        while len(connections) < 1000:
            connections += held(site, 1, **keys)
    return connections


def test_neither_a_client_nor_a_service_starves_another(site, servers, clients, v4):
    services = [service(f"web{port}", f"{VIP}:{port}", v4.backends()) for port in (80, 81)]
    lbd = Lbd(site.router, max_flows=300).start(services[0])
    connections = fill(site)
    assert 270 < len(connections) < 295
    assert get(site.client, source=(CLIENTS[0], 0))
    lbd.reload(*services)
    assert get(site.client, source=(CLIENTS[1], 0))
    connections += fill(site, source=(CLIENTS[0], 0))
    assert get(site.client, port=81, source=(CLIENTS[0], 0))
    lbd.process.wait_log("of 300 flows are in use")
    lbd.process.wait_log("new flows refused: the flow table is full")


def test_the_table_grows_on_reload_and_on_restart(site, servers, lbd, v4):
    web = service("web", v4.web, v4.backends(), forward="fullnat", affinity="1h")
    lbd.start(web, max_flows=256)
    connections = fill(site)
    lbd.reload(web, max_flows=600)
    connections += fill(site)
    lbd.process.stop(signal.SIGUSR2)
    lbd.start(web, max_flows=900)
    connections += fill(site)
    assert len(connections) > 800
    assert len({ask(connection) for connection in connections}) == 1
    assert len(lbd.flows()) == len(connections)
    for connection in connections:
        connection.close()
    lbd.wait_flows(0)


def test_affinity_lasts_while_the_client_has_a_flow(site, servers, lbd, v4):
    lbd.start(service("web", v4.web, v4.backends(), affinity="1s"))
    with connect(site.client) as connection:
        own = ask(connection)
        wait_for(lambda: lbd.flows()[0]["age_seconds"] >= 2)
        assert get(site.client) == own
    wait_for(lambda: time.sleep(1.6) or get(site.client) != own)
