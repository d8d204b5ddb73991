# SPDX-License-Identifier: BSD-2-Clause
"""`proxy_protocol = v2`: the header comes once, ahead of the stream, whatever is lost."""

import os
import socket
import struct

from lbd_rig import VIP, VIP6, ask, connect, counter, endpoint, family, service
from lbd_ways import (
    TcpEcho,
    assert_echoes,
    balancer,
    greeting,
    nft,
    proxy_header,
    receive,
    ways,
)

from lab import Nginx

NGINX = """
listen 8081 proxy_protocol deferred;
listen [::]:8081 proxy_protocol;
location = /who {
    set $client "$proxy_protocol_addr $proxy_protocol_port";
    return 200 "$client $proxy_protocol_server_addr $proxy_protocol_server_port";
}
"""
# It speaks to the server only once it has the header, and repeats that as version 1.
HAPROXY = """
listen relay
    bind :::8082 v4v6 accept-proxy
    timeout connect 1m
    timeout client 1m
    timeout server 1m
    server echo 127.0.0.1:7000 send-proxy
"""
HEADER = "tcp dport {7000, 8082} @ih,0,32 0x0d0a0d0a"
FAST_OPEN_WITH_NO_COOKIE = 0x607


def proxied(name, port, backend, backend_port, **keys):
    keys = {"forward": "fullnat", "proxy_protocol": "v2", **keys}
    listens = f"{VIP}:{port}, [{VIP6}]:{port}"
    return service(name, listens, [endpoint(backend, backend_port)], **keys)


def start_haproxy(host):
    process = host.spawn("haproxy", "-db", "-f", host.write("haproxy.cfg", HAPROXY))
    process.wait_until(lambda: host.listening(8082), "HAProxy to listen")


def ends_of(connection):
    return (*connection.getsockname()[:2], *connection.getpeername()[:2])


def assert_relayed(connection):
    """By HAProxy, to a server that speaks first."""
    client, client_port, listen, port = ends_of(connection)
    line = f"PROXY TCP{6 if ':' in client else 4} {client} {listen} {client_port} {port}\r\n"
    greeting(connection)
    assert receive(connection, len(line)) == line.encode()


def assert_stream(connection, content):
    """The TcpEcho has had the header, this content, and nothing more."""
    expected = proxy_header(connection) + content
    connection.shutdown(socket.SHUT_WR)
    greeting(connection)
    assert receive(connection, len(expected)) == expected
    assert connection.recv(1) == b""
    connection.close()


def lose(host, match, every, first):
    """Of each `every` arriving packets that match, the first few."""
    nft(
        host,
        f"""flush ruleset
        table inet loss {{ chain in {{
            type filter hook input priority 0
            {match} numgen inc mod {every} < {first} counter drop
        }}; }}""",
    )


def has_lost(host):
    return "counter packets 0 " not in host.run("nft", "list", "ruleset").stdout


@ways("tc", "xdp-firewall")
def test_nginx_and_haproxy_learn_the_clients_address(site, way):
    backend, four, six = site.backends[0], site.addresses[0], site.addresses6[0]
    lbd = balancer(site, way)
    for host in (backend, site.router):
        Nginx(host, extra=NGINX)
    start_haproxy(backend)
    lbd.start(
        proxied("four", 80, four, 8081, check="http"),
        proxied("six", 81, six, 8081),
        proxied("own", 82, "10.2.0.1", 8081),
        service("nat", f"{VIP}:83", [f"{four}:8081"], proxy_protocol="v2"),
        proxied("relay", 25, four, 8082),
    )
    assert all(each["available"] for each in lbd.status()["services"])
    targets = [(VIP, 83), *((vip, port) for vip in (VIP, VIP6) for port in (80, 81, 82))]
    with TcpEcho([backend], 7000):
        for host in (site.client, site.router):
            for target in targets:
                with connect(host, *target) as connection:
                    for _ in range(2):
                        assert ask(connection, "/who") == " ".join(map(str, ends_of(connection)))
            for vip in (VIP, VIP6):
                with connect(host, vip, 25) as connection:
                    assert_relayed(connection)
                    assert_echoes(connection, 500_000)
    lbd.wait_flows(0)
    assert counter(backend, "TcpInCsumErrors") == 0


@ways("tc-firewall", "xdp")
def test_the_stream_is_whole_however_it_begins(site, way):
    client, backend = site.client, site.backends[0]
    site.offload(False)
    for host in (client, backend):
        host.sysctl({"net.ipv4.tcp_fastopen": FAST_OPEN_WITH_NO_COOKIE})
    with TcpEcho([backend], 7000):
        lbd = balancer(site, way).start(
            proxied("four", 80, site.addresses[0], 7000),
            proxied("six", 81, site.addresses6[0], 7000),
        )
        for target in ((VIP, 80), (VIP6, 81), (VIP6, 80), (VIP, 81)):
            assert_stream(connect(client, *target), b"")
            # With this option the handshake's last ACK waits for the first data.
            for defers in (0, 1):
                for size in (1, 20_000):
                    content = os.urandom(size)
                    connection = client.socket(family(target[0]))
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, defers)
                    connection.connect(target)
                    connection.sendall(content)
                    assert_stream(connection, content)

            # Data in the SYN, which looks like a header, stays data.
            connection = client.socket(family(target[0]))
            forged = b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH12x", 0x21, 0x11, 12)
            assert connection.sendto(forged, socket.MSG_FASTOPEN, target) == len(forged)
            connection.recv(1, socket.MSG_PEEK)
            assert_stream(connection, forged)

        backend.sysctl({"net.ipv4.tcp_syncookies": 2})
        connection = connect(client, VIP, 80)
        connection.sendall(b"after a cookie")
        assert_stream(connection, b"after a cookie")
        assert counter(backend, "TcpExtSyncookiesRecv")
    lbd.wait_flows(0)
    assert counter(backend, "TcpInCsumErrors") == 0


@ways("tc", "xdp-firewall")
def test_the_stream_is_whole_whatever_is_lost(site, way):
    client, backend = site.client, site.backends[0]
    site.offload(False)
    start_haproxy(backend)
    with TcpEcho([backend], 7000):
        balancer(site, way).start(
            proxied("echo", 80, site.addresses[0], 7000, check="none"),
            proxied("relay", 25, site.addresses[0], 8082, check="none"),
        )
        for host, match, first, size in (
            (backend, HEADER, 1, 10),
            (backend, HEADER, 2, 20_000),
            (backend, "tcp dport 7000 ip length > 1000", 1, 20_000),
            (client, "tcp sport 80 tcp flags & syn == 0", 3, 10),
        ):
            lose(host, match, 1_000_000, first)
            content = os.urandom(size)
            connection = connect(client, VIP, 80)
            connection.sendall(content)
            assert_stream(connection, content)
            assert has_lost(host)

        # This client sends nothing, so only the backend's second SYN-ACK brings the header again.
        lose(backend, HEADER, 1_000_000, 1)
        with connect(client, VIP, 25) as connection:
            assert_relayed(connection)
        assert has_lost(backend)

        lose(backend, "tcp dport 7000 ip length > 1000", 100, 1)
        lose(client, "tcp sport 80 ip length > 1000", 100, 1)
        before = {host: counter(host, "TcpExtTCPSackRecovery") for host in (client, backend)}
        with connect(client, VIP, 80) as connection:
            greeting(connection)
            assert receive(connection, 28) == proxy_header(connection)
            assert_echoes(connection, 1_000_000)
    for host, recoveries in before.items():
        assert counter(host, "TcpExtTCPSackRecovery") > recoveries
