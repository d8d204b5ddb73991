# SPDX-License-Identifier: BSD-2-Clause
"""`sync`: the connections that break when the master is cut off."""

import contextlib
import resource
import shutil
import socket
import time

from bed import BACKEND_PORT, Options

from common import goals, never, table
from lab import ROOT, Host, Lab, Nginx, Site, program, wait_for

SERVICE = "10.2.0.100"
REQUEST = b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n"
PATIENCE_S = 60
MODES = {"nat": "", "fullnat": f"source = {SERVICE}\n", "dsr": ""}


def start_balancer(host: Host, site: Site, mode: str, sync: bool) -> None:
    text = f"[lbd]\ninterfaces = eth0\ncontrol = {host.folder}/lbd.sock\n"
    text += "sync = eth1\n" if sync else ""
    text += f"[service web]\nlisten = {SERVICE}:{BACKEND_PORT}\nforward = {mode}\n{MODES[mode]}"
    config = host.write("lb.conf", text + "".join(f"backend = {a}\n" for a in site.addresses))
    host.daemon(program("lbd"), "-c", config)

    # keepalived runs no script from a folder that others than root can write to.
    lbd = shutil.copy(program("lbd"), host.folder)
    text = (ROOT / "examples/lbd-vrrp/keepalived.conf").read_text()
    text = text.replace("/usr/bin/lbd", str(lbd)).replace("/etc/vnfkit/lb.conf", str(config))
    host.spawn(
        *("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp"),
        *("--use-file", host.write("keepalived.conf", text)),
        *("--pid", host.folder / "keepalived.pid", "--vrrp_pid", host.folder / "vrrp.pid"),
    )


def holds_address(host: Host) -> bool:
    return bool(host.ip(f"address show to {SERVICE}/32"))


def answer(connection: socket.socket, deadline: float) -> bytes:
    """The backend's name, or nothing if the connection has broken."""
    connection.settimeout(max(deadline - time.monotonic(), 0.001))
    try:
        return connection.recv(4096).partition(b"\r\n\r\n")[2]
    except OSError:
        return b""


def ask_all(connections: list[socket.socket]) -> list[bytes]:
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.send(REQUEST)
    deadline = time.monotonic() + PATIENCE_S
    return [answer(connection, deadline) for connection in connections]


def cut_off(lab: Lab, mode: str, sync: bool, count: int) -> int:
    """Half of the connections send while no balancer has the address. Returns how many broke."""
    site = Site(lab)
    for backend in site.backends:
        Nginx(backend, BACKEND_PORT)
        if mode == "nat":
            backend.gateway(SERVICE)
        if mode == "dsr":
            backend.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})
            backend.address("lo", f"{SERVICE}/32")
    master, standby = pair = [lab.host(f"lb{n}", forward=True) for n in (1, 2)]
    lab.link(master.port("eth1", "10.3.0.1/24"), standby.port("eth1", "10.3.0.2/24"))
    for number, host in enumerate(pair):
        site.switch.plug(host.port("eth0", f"10.2.0.{number + 2}/24"))
        host.gateway("10.2.0.1")
        start_balancer(host, site, mode, sync)
        wait_for(lambda: holds_address(master), what="the master to take the address")
    standby.processes[-1].wait_log("Entering BACKUP STATE")

    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(site.client.socket()) for _ in range(count)]
        for connection in connections:
            connection.connect((SERVICE, BACKEND_PORT))
        before = ask_all(connections)
        master.ip("link set eth0 down", "link set eth1 down")
        after = ask_all(connections[: count // 2]) + ask_all(connections[count // 2 :])
    return sum(not now or now != then for then, now in zip(before, after, strict=True))


def measure(_: Lab, options: Options) -> None:
    count = 200 if options.quick else 10_000
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    broken = {}
    for mode, sync in (*((mode, True) for mode in MODES), ("nat", False)):
        with Lab() as own:
            broken[mode, sync] = cut_off(own, mode, sync, count)
    rows = [[m, "on" if s else "off", f"{count:,}", f"{n:,}"] for (m, s), n in broken.items()]
    print(table(["forward", "sync", "open at the cut", "broken"], rows))
    lost = sum(broken[mode, True] for mode in MODES)
    print(goals(never(f"connections broken, of {count:,} in each mode", lost)))
