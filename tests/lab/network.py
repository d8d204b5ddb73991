# SPDX-License-Identifier: BSD-2-Clause
"""A lab: hosts, and the links and switches between them."""

import itertools
import shutil
import tempfile
from pathlib import Path

from .host import Host, Port, address_commands
from .process import LabError, run, wait_for

ISOLATION_MARK = Path("/run/vnfkit-isolated")
IPV6_MIN_MTU = 1280

# A new namespace copies some of the machine's settings; a test must not depend on those.
HOST_DEFAULTS = {
    "net.ipv4.conf.all.rp_filter": 0,
    "net.ipv4.conf.default.rp_filter": 0,
    "net.ipv6.conf.all.accept_dad": 0,
    "net.ipv6.conf.default.accept_dad": 0,
    "net.ipv6.conf.default.router_solicitations": 0,
}


class Lab:
    """Owns its hosts, their processes and `folder`; close() or `with` removes them all."""

    def __init__(self) -> None:
        if not ISOLATION_MARK.exists():
            raise LabError("a lab makes namespaces and links: run this under scripts/isolate")
        self.folder = Path(tempfile.mkdtemp(prefix="lab-"))
        self.folder.chmod(0o755)
        self.hosts: dict[str, Host] = {}
        # The kernel takes up to a second to notice the carrier of a veth whose ends have the same
        # index, as they would in two new namespaces. These stay clear of those that it assigns.
        self._indexes = itertools.count(1000)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def host(self, name: str, forward: bool = False) -> Host:
        """Adds a host. One that forwards does so for IPv4 and IPv6."""
        run("ip", "netns", "add", name)
        host = self.hosts[name] = Host(name, self.folder / name)
        host.folder.mkdir()
        host.sysctl(HOST_DEFAULTS)
        host.sysctl({f"net.ipv{version}.conf.all.forwarding": int(forward) for version in (4, 6)})
        host.ip("link set lo up")
        return host

    def link(self, a: Port, b: Port, mtu: int = 1500) -> None:
        """Joins two ports with a veth pair, and returns when it carries traffic."""
        a.host.ip(
            f"link add name {a.device} index {next(self._indexes)} mtu {mtu} type veth peer "
            f"name {b.device} index {next(self._indexes)} mtu {mtu} netns {b.host.name}",
            *address_commands(a.device, a.addresses),
            f"link set dev {a.device} up",
        )
        b.host.ip(*address_commands(b.device, b.addresses), f"link set dev {b.device} up")
        if mtu >= IPV6_MIN_MTU:
            wait_for(
                lambda: a.host.settled(a.device) and b.host.settled(b.device),
                what=f"the link from {a.host.name} to {b.host.name}",
            )

    def switch(self, *ports: Port, mtu: int = 1500) -> "Switch":
        """Joins any number of ports in one Ethernet segment."""
        switch = Switch(self, self.host(f"switch{len(self.hosts)}"), mtu)
        for port in ports:
            switch.plug(port)
        return switch

    def logs(self) -> str:
        """The end of what each background process wrote to stderr."""
        return "".join(
            f"--- {process}\n{process.stderr[-8000:]}"
            for host in self.hosts.values()
            for process in host.processes
            if process.stderr
        )

    def close(self) -> None:
        for host in self.hosts.values():
            for process in host.processes:
                process.kill()
        run("ip", "-batch", "-", input="".join(f"netns delete {name}\n" for name in self.hosts))
        self.hosts.clear()
        shutil.rmtree(self.folder, ignore_errors=True)


class Switch:
    """The bridge br0, in a host of its own."""

    def __init__(self, lab: Lab, host: Host, mtu: int) -> None:
        self.host = host
        self.devices: list[str] = []
        self._lab = lab
        self._mtu = mtu
        host.ip(
            "link add br0 type bridge mcast_snooping 0",
            "link set br0 addrgenmode none",
            "link set br0 up",
        )
        if Path("/proc/sys/net/bridge").exists():
            host.sysctl({f"net.bridge.bridge-nf-call-{t}tables": 0 for t in ("ip", "ip6", "arp")})

    def plug(self, port: Port) -> str:
        """Connects a port, and returns the name of the switch's end of the link."""
        device = f"port{len(self.devices)}"
        self._lab.link(self.host.port(device), port, self._mtu)
        self.host.ip(f"address flush dev {device}", f"link set {device} master br0")
        self.devices.append(device)
        return device
