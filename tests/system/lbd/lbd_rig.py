# SPDX-License-Identifier: BSD-2-Clause
"""lbd as the tests drive it, and the small clients and servers that they send through it."""

import contextlib
import select
import socket
import threading
from collections import Counter

from lab import hooks, program, wait_for

VIP = "10.9.9.9"
VIP6 = "fd00:9::9"


def endpoint(address, port):
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def family(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def service(name, listen, backends, **keys):
    """A [service] section. Each backend is the text of its line."""
    lines = [f"[service {name}]", f"listen = {listen}"]
    lines += [f"{key} = {value}" for key, value in keys.items()]
    lines += [f"backend = {backend}" for backend in backends]
    return "\n".join(lines) + "\n"


class Lbd:
    """One lbd on a host. Keyword arguments are keys of [lbd]."""

    def __init__(self, host, **settings):
        self.host = host
        self.settings = {"control": host.folder / "lbd.sock", "max_flows": 10000, **settings}
        self.path = host.folder / "lb.conf"
        self.process = None

    def write(self, *sections, **settings):
        self.settings.update(settings)
        lines = [f"{key} = {value}\n" for key, value in self.settings.items()]
        self.path.write_text("".join(["[lbd]\n", *lines, *sections]))

    def start(self, *sections, **settings):
        """With no sections, starts on the file as it is."""
        if sections:
            self.write(*sections, **settings)
        self.process = self.host.daemon(program("lbd"), "-c", self.path)
        return self

    def reload(self, *sections, **settings):
        self.write(*sections, **settings)
        self.run("reload")

    def run(self, *words, check=True):
        return self.host.run(program("lbd"), *words, "-c", self.path, check=check)

    def status(self):
        return self.host.json(program("lbd"), "status", "--json", "-c", self.path)

    def flows(self, *words):
        return self.host.json(program("lbd"), "flows", "--json", *words, "-c", self.path)["flows"]

    def service(self, index=0):
        return self.status()["services"][index]

    def backends(self, index=0):
        return self.service(index)["backends"]

    def drops(self):
        return {reason: count for reason, count in self.status()["drops"].items() if count}

    def wait_flows(self, count):
        wait_for(lambda: self.status()["flows"] == count, what=f"{count} open flows")


def prepare_for_xdp(site):
    """XDP needs finished checksums, and a veth takes its frames only with GRO on."""
    site.offload(False)
    site.client.run("ethtool", "-K", "eth0", "gro", "on")
    for device in site.switch.devices:
        site.switch.host.run("ethtool", "-K", device, "gro", "on")


def connect(host, address=VIP, port=80, source=None, kind=socket.SOCK_STREAM):
    made = host.socket(family(address), kind)
    try:
        if source:
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            made.bind(source)
        made.connect((address, port))
    except OSError:
        made.close()
        raise
    return made


def connect_udp(host, address=VIP, port=53, source=None):
    return connect(host, address, port, source, socket.SOCK_DGRAM)


def ask(connection, path="/"):
    """One HTTP request on an open connection. Returns the body, stripped."""
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: lab\r\n\r\n".encode())
    with connection.makefile("rb") as stream:
        headers = list(iter(lambda: stream.readline().strip(), b""))
        if not headers:
            raise ConnectionResetError("closed without an answer")
        length = next(h for h in headers if h.lower().startswith(b"content-length"))
        return stream.read(int(length.split(b":")[1])).decode().strip()


def get(host, address=VIP, port=80, path="/", source=None):
    with connect(host, address, port, source) as connection:
        return ask(connection, path)


def spread(host, count, address=VIP, port=80):
    """How many of `count` new connections each backend answered."""
    return Counter(get(host, address, port) for _ in range(count))


def ask_udp(connection, payload=b"?"):
    """Returns the name of the UdpEcho that answered, having checked the echo."""
    connection.send(payload)
    name, _, echo = connection.recv(65535).partition(b" ")
    assert echo == payload
    return name.decode()


class UdpEcho(contextlib.AbstractContextManager):
    """On each host, answers a datagram with the host's name, a space, and the datagram."""

    def __init__(self, hosts, port=5353, address="::"):
        self.names = {}
        for host in hosts:
            server = host.socket(family(address), socket.SOCK_DGRAM)
            server.bind((address, port))
            self.names[server] = host.name.encode()
        self.running = True
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        while self.running:
            for server in select.select(list(self.names), [], [], 0.02)[0]:
                data, sender = server.recvfrom(65535)
                server.sendto(self.names[server] + b" " + data, sender)

    def __exit__(self, *_):
        self.running = False
        self.thread.join()
        for server in self.names:
            server.close()


def counter(host, name):
    """One of the kernel's counters of a host's TCP."""
    return host.json("nstat", "--json", "-asz", name)["kernel"].get(name, 0)


def filters(host, device, hook="ingress"):
    """The names of the eBPF programs on a hook, in their order."""
    return [each.name for each in host.call(hooks.running, device, hook)]


def leftovers(host):
    """All that lbd could leave on a host."""
    return (
        [q for q in host.json("tc", "-json", "qdisc") if q["kind"] == "clsact"]
        + host.call(hooks.all_at_tcx)
        + [link for link in host.json("ip", "-json", "link") if "xdp" in link]
        + [link for link in host.json("ip", "-json", "link") if link["ifname"].startswith("vnf")]
        + host.json("ip", "-json", "route", "show", "table", "all", "proto", "118")
        + [
            r
            for v in ("-4", "-6")
            for r in host.json("ip", v, "-json", "rule")
            if r.get("table") == "7761510"
        ]
        + [table for table in host.run("nft", "list", "tables").stdout.split() if "vnfkit" in table]
    )
