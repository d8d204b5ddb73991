# SPDX-License-Identifier: BSD-2-Clause
"""The test guest as an operator's machine, which routes between two namespaces.

client 10.1.0.2 -- front 10.1.0.1 | 10.2.0.1 back -- 10.2.0.11 server
"""

import json
import os
import re
import socket
import threading
from pathlib import Path

from lab import BUILD, Host, hooks, run

PATIENCE = 600
SERVICE = ("10.9.9.9", 80)
BACKEND = ("10.2.0.11", 8080)


def forget_other_packages_files() -> None:
    """Under emulation, their lists and triggers take dpkg minutes. It still checks dependencies."""
    database = Path("/var/lib/dpkg")
    # These three own the folders that we share, which dpkg would otherwise try to remove.
    lists = [f"info/{name}.list" for name in ("base-files", "systemd", "libvirt-daemon-system")]
    texts = {name: (database / name).read_bytes() for name in ("status", "info/format", *lists)}
    run("mount", "-t", "tmpfs", "-o", "mode=755", "none", database)
    for folder in ("info", "triggers", "updates"):
        (database / folder).mkdir()
    for name, text in texts.items():
        (database / name).write_bytes(text)


def prepare() -> None:
    assert os.environ.get("VNFKIT_IN_GUEST"), "run this with tests/guest/run-part packages"
    os.environ["PATH"] = "/usr/sbin:/usr/bin"
    # A container's image forbids packages to touch services.
    Path("/usr/sbin/policy-rc.d").unlink(missing_ok=True)
    forget_other_packages_files()
    # The host's generators would run at each of the many daemon-reloads.
    run("mount", "-t", "tmpfs", "none", "/lib/systemd/system-generators")
    # DKMS would compile for minutes if it found headers. tests/guest/halo has it do so on the host.
    run("mount", "-t", "tmpfs", "none", f"/lib/modules/{os.uname().release}/build")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def packages() -> dict[str, Path]:
    return {deb.name.split("_")[0]: deb for deb in (BUILD / "tests/guest/packages").glob("*.deb")}


def dpkg(*arguments) -> None:
    result = run("dpkg", "--force-unsafe-io", *arguments, check=False, timeout=PATIENCE)
    print(result.stdout, re.sub("dpkg: warning: files list file .*\n", "", result.stderr))
    assert result.returncode == 0


def systemctl(*arguments, check=True):
    return run("systemctl", *arguments, check=check, timeout=PATIENCE)


def unit(name: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in systemctl("show", name).stdout.splitlines())


def shown(*command):
    return json.loads(run(*command, "--json").stdout)


def plug(name: str, device: str, address: str) -> Host:
    gateway = address.rsplit(".", 1)[0] + ".1"
    commands = f"""netns add {name}
        link add {device} type veth peer name eth0 netns {name}
        address add {gateway}/24 dev {device}
        link set {device} up\n"""
    run("ip", "-batch", "-", input=commands)
    host = Host(name, Path("/tmp"))
    host.ip(f"address add {address}/24 dev eth0", "link set eth0 up")
    host.gateway(gateway)
    return host


def filters() -> str:
    commands = [
        f"filter show dev {d} {h}\n" for d in ("front", "back") for h in ("ingress", "egress")
    ]
    return run("tc", "-batch", "-", input="".join(commands)).stdout


def footprint() -> dict[str, object]:
    """All that the suite could leave in the kernel's network."""
    qdiscs = json.loads(run("tc", "-json", "qdisc").stdout)
    return {
        "links": {name for _, name in socket.if_nameindex() if not name.startswith("tap-")},
        "qdiscs": [q for q in qdiscs if q["kind"] in ("htb", "clsact")],
        "filters": filters(),
        "tcx": hooks.all_at_tcx(),
        "routes": run("ip", "-4", "route", "show", "table", "all").stdout,
        "pins": list(Path("/sys/fs/bpf").glob("*")),
    }


class Echo:
    """The server's side of the service."""

    def __init__(self, server: Host) -> None:
        self._listener = server.socket()
        self._listener.settimeout(None)
        self._listener.bind(BACKEND)
        self._listener.listen(64)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            peer = self._listener.accept()[0]
            threading.Thread(target=self._serve, args=(peer,), daemon=True).start()

    @staticmethod
    def _serve(peer: socket.socket) -> None:
        with peer:
            try:
                while data := peer.recv(4096):
                    peer.sendall(data)
            except ConnectionError:
                return


def connect(client: Host, address=SERVICE) -> socket.socket:
    connection = client.socket()
    connection.connect(address)
    return connection


def echoes(connection: socket.socket) -> bool:
    connection.sendall(b"?")
    return connection.recv(1) == b"?"
