# SPDX-License-Identifier: BSD-2-Clause
"""One host of a lab: a network namespace, its settings and its processes."""

import contextlib
import ctypes
import fcntl
import io
import json
import os
import socket
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from .process import DEADLINE_S, Process, Result, Word, run

P = ParamSpec("P")
T = TypeVar("T")

CLONE_NEWNET = 0x40000000
IFA_F_TENTATIVE = 0x40
TUNSETIFF = 0x400454CA
IFF_TUN_NO_PI = 0x1001

_libc = ctypes.CDLL(None, use_errno=True)


def _setns(descriptor: int) -> None:
    if _libc.setns(descriptor, CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), f"setns: {os.strerror(ctypes.get_errno())}")


def address_commands(device: str, addresses: tuple[str, ...]) -> list[str]:
    return [f"address add {a} dev {device}{' nodad' if ':' in a else ''}" for a in addresses]


@dataclass(frozen=True)
class Port:
    """One end of a link."""

    host: "Host"
    device: str
    addresses: tuple[str, ...]


class Host:
    """Made by Lab.host(). `folder` is the host's own place for files."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self.processes: list[Process] = []

    def port(self, device: str, *addresses: str) -> Port:
        """Describes a device for Lab.link() or Lab.switch() to make."""
        return Port(self, device, addresses)

    @contextlib.contextmanager
    def enter(self) -> Iterator[None]:
        """Moves the calling thread to this host. Sockets and threads made there stay there."""
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self.name}") as here:
            _setns(here.fileno())
            try:
                yield
            finally:
                _setns(home.fileno())

    def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.enter():
            return function(*args, **kwargs)

    def socket(
        self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM, protocol: int = 0
    ) -> socket.socket:
        """A socket of this host, whose calls time out rather than hang."""
        with self.enter():
            made = socket.socket(family, kind, protocol)
        made.settimeout(DEADLINE_S)
        return made

    def tun(self, device: str, *addresses: str) -> io.FileIO:
        """The far end of a new tun device, which is up, and goes when this is closed."""
        end = self.call(io.FileIO, "/dev/net/tun", "r+")
        fcntl.ioctl(end, TUNSETIFF, struct.pack("16sH22x", device.encode(), IFF_TUN_NO_PI))
        self.ip(*address_commands(device, addresses), f"link set {device} up")
        return end

    def run(
        self,
        *command: Word,
        check: bool = True,
        input: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 2 * DEADLINE_S,
    ) -> Result:
        """Runs a command to its end. Unless `check` is false, a failure raises LabError."""
        return run(*self._inside(command), check=check, input=input, env=env, timeout=timeout)

    def spawn(self, *command: Word, env: Mapping[str, str] | None = None) -> Process:
        """Starts a command, which ends with the lab at the latest."""
        stem = self.folder / f"{len(self.processes)}-{Path(str(command[0])).name}"
        process = Process(self._inside(command), stem, env)
        self.processes.append(process)
        return process

    def daemon(self, *command: Word, env: Mapping[str, str] | None = None) -> Process:
        """Starts a command and waits until it logs the word `ready`."""
        process = self.spawn(*command, env=env)
        process.wait_log(r"\bready\b")
        return process

    def _inside(self, command: tuple[Word, ...]) -> list[Word]:
        # Unlike a bare setns, this also gives the command the host's /sys/class/net.
        return ["ip", "netns", "exec", self.name, *command]

    def write(self, name: str, text: str) -> Path:
        """Writes a file in the host's folder."""
        path = self.folder / name
        path.write_text(text)
        return path

    def ip(self, *commands: str) -> str:
        """Runs commands of ip(8), such as "link set eth0 mtu 1280", in one batch."""
        with self.enter():
            return run("ip", "-batch", "-", input="\n".join(commands) + "\n").stdout

    def json(self, *command: Word) -> Any:
        """The parsed output of a command that prints JSON."""
        return json.loads(self.run(*command).stdout)

    def address(self, device: str, *addresses: str) -> None:
        self.ip(*address_commands(device, addresses))

    def route(self, destination: str, via: str) -> None:
        self.ip(f"route replace {destination} via {via}")

    def gateway(self, *routers: str) -> None:
        """Sets the default route of each router's address family."""
        self.ip(*(f"route replace default via {router}" for router in routers))

    def mac(self, device: str) -> str:
        return str(self.json("ip", "-json", "link", "show", "dev", device)[0]["address"])

    def sysctl(self, settings: Mapping[str, str | int]) -> None:
        """Sets keys under net., the only ones that belong to a namespace."""
        with self.enter():
            for key, value in settings.items():
                if not key.startswith("net."):
                    raise ValueError(f"{key} would change the whole machine")
                Path("/proc/sys", key.replace(".", "/")).write_text(f"{value}\n")

    def offload(self, device: str, on: bool) -> None:
        """With offload off, packets are of wire size, and checksums are computed and verified."""
        state = "on" if on else "off"
        features = [word for name in ("rx", "tx", "sg", "tso", "gso") for word in (name, state)]
        self.call(run, "ethtool", "--offload", device, *features)

    def listening(self, port: int, protocol: str = "tcp") -> bool:
        """Whether a socket of either address family serves this "tcp" or "udp" port."""
        return bool(self.call(run, "ss", "-Hln", f"--{protocol}", f"sport = :{port}").stdout)

    def settled(self, device: str) -> bool:
        """Whether the kernel has seen the device's carrier, and made its IPv6 addresses usable."""
        table = self.call(Path("/proc/thread-self/net/if_inet6").read_text)
        rows = [row for row in map(str.split, table.splitlines()) if row[5] == device]
        has_link_local = any(row[0].startswith("fe80") for row in rows)
        return has_link_local and not any(int(row[4], 16) & IFA_F_TENTATIVE for row in rows)
