# SPDX-License-Identifier: BSD-2-Clause
"""The ways of a packet through the balancer, and a server that tells how it was reached."""

import contextlib
import os
import select
import socket
import struct
import threading
from collections import namedtuple

import pytest
from lbd_rig import Lbd, connect, prepare_for_xdp

from lab import wait_for

WAYS = ("tc", "tc-firewall", "xdp", "xdp-firewall", "hybrid")

# Clients may call any port. Nothing else comes in, and nothing is forwarded.
WALL = """
table inet wall {
    chain input {
        type filter hook input priority 0; policy drop;
        ct state established,related accept
        ct state invalid drop
        iif lo accept
        meta l4proto { icmp, ipv6-icmp } accept
        iifname front accept
    }
    chain forward { type filter hook forward priority 0; policy drop; }
}
"""

Greeting = namedtuple("Greeting", "name port peer peer_port")


def ways(*usual):
    """Gives a test its `way`. lbd is slow to start, so only VNFKIT_EVERY_CASE runs them all."""
    return pytest.mark.parametrize("way", WAYS if os.environ.get("VNFKIT_EVERY_CASE") else usual)


def nft(host, rules):
    host.run("nft", "-f", "-", input=rules)


class CheckedLbd(Lbd):
    """Has started only once each backend has had its first check, so that shares are exact."""

    def start(self, *sections, **settings):
        super().start(*sections, **settings)
        wait_for(lambda: "checking" not in self.run("status").stdout, what="the first checks")
        return self


def balancer(site, way):
    """Not yet started, on the site's router."""
    if way.endswith("firewall"):
        nft(site.router, WALL)
    if way.startswith("xdp"):
        prepare_for_xdp(site)
        return CheckedLbd(site.router, hook="xdp")
    return CheckedLbd(site.router, datapath="hybrid" if way == "hybrid" else "kernel")


def restart(lbd, number, *sections):
    lbd.process.stop(number)
    lbd.start(*sections)


class TcpEcho(contextlib.AbstractContextManager):
    """On these ports of each host, sends a line for greeting(), and then all that it receives."""

    def __init__(self, hosts, *ports):
        self.names = {}
        for host in hosts:
            for port in ports:
                server = host.socket(socket.AF_INET6)
                server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                server.bind(("::", port))
                server.listen(128)
                self.names[server] = f"{host.name} {port}"
        self.running = True
        self.thread = threading.Thread(target=self.accept)
        self.thread.start()

    def accept(self):
        while self.running:
            for server in select.select(list(self.names), [], [], 0.02)[0]:
                connection, peer = server.accept()
                line = f"{self.names[server]} {peer[0].removeprefix('::ffff:')} {peer[1]}\n"
                threading.Thread(target=self.serve, args=(connection, line), daemon=True).start()

    def serve(self, connection, line):
        with connection, contextlib.suppress(OSError):
            connection.sendall(line.encode())
            while data := connection.recv(65536):
                connection.sendall(data)

    def __exit__(self, *_):
        self.running = False
        self.thread.join()
        for server in self.names:
            server.close()


def receive(connection, count):
    data = bytearray()
    while len(data) < count:
        part = connection.recv(min(count - len(data), 65536))
        if not part:
            raise ConnectionResetError(f"closed after {len(data)} of {count} bytes")
        data += part
    return bytes(data)


def greeting(connection):
    line = b""
    while not line.endswith(b"\n"):
        line += receive(connection, 1)
    name, port, peer, peer_port = line.decode().split()
    return Greeting(name, int(port), peer, int(peer_port))


def call(host, address, port, source=None):
    """The greeting of a new connection to a TcpEcho."""
    with connect(host, address, port, source and (source, 0)) as connection:
        return greeting(connection)


def greeted(host, address, port):
    """An open connection to a TcpEcho, for assert_echoes()."""
    connection = connect(host, address, port)
    greeting(connection)
    return connection


def assert_echoes(connection, size=10):
    content = os.urandom(size)
    sender = threading.Thread(target=connection.sendall, args=[content])
    sender.start()
    try:
        assert receive(connection, size) == content
    finally:
        sender.join()


def knock(host, address, port):
    """Sends a SYN, and returns the socket without waiting."""
    made = host.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    made.setblocking(False)
    made.connect_ex((address, port))
    return made


def proxy_header(connection):
    """Version 2 of the PROXY protocol, as a backend is to get it for this client."""
    client, listen = connection.getsockname(), connection.getpeername()
    body = b"".join(socket.inet_pton(connection.family, end[0]) for end in (client, listen))
    body += struct.pack("!HH", client[1], listen[1])
    transport = 0x11 if connection.family == socket.AF_INET else 0x21
    return b"\r\n\r\n\0\r\nQUIT\n" + struct.pack("!BBH", 0x21, transport, len(body)) + body
