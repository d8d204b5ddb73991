# SPDX-License-Identifier: BSD-2-Clause
"""Plain QEMU processes, started and wired as Proxmox VE and Incus do it, but emulated.

Each has no disk, and a NIC that needs no driver to drain its tap. `run` runs a command in the
network namespace that has the bridge.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .process import LabError, wait_for

Run = Callable[..., Any]
COMMON = ("-accel", "tcg", "-daemonize", "-nodefaults", "-display", "none")


class Qemu:
    def __init__(self, run: Run, folder: Path, name: str, bridge: str) -> None:
        self.run, self.name, self.bridge = run, name, bridge
        self.folder = folder / f"qemu{time.monotonic_ns()}"
        self.folder.mkdir()
        self.links: list[str] = []
        self.pid = 0
        self.tap = ""

    def launch(self, *command: object) -> None:
        monitor = f"unix:{self.folder}/qmp,server=on,wait=off"
        self.run(*command, *COMMON, "-qmp", monitor, "-pidfile", self.folder / "pid", timeout=600)
        self.pid = int((self.folder / "pid").read_text())

    def qmp(self, command: str, **arguments: object) -> Any:
        with socket.socket(socket.AF_UNIX) as monitor, monitor.makefile() as lines:
            monitor.connect(str(self.folder / "qmp"))
            answers = (answer for answer in map(json.loads, lines) if "event" not in answer)
            next(answers)
            monitor.sendall(b'{"execute": "qmp_capabilities"}')
            next(answers)
            monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
            answer = next(answers)
        if "error" in answer:
            raise LabError(f"{command}: {answer['error']}")
        return answer["return"]

    def add_link(self, name: str, *commands: str) -> None:
        self.links.append(name)
        self.run("ip", "-batch", "-", input="\n".join(commands) + "\n")

    def add_tap(self, tap: str, bridge: str) -> None:
        self.add_link(tap, f"tuntap add {tap} mode tap", f"link set {tap} master {bridge} up")

    def plug_vcpu(self) -> None:
        slot = next(cpu for cpu in self.qmp("query-hotpluggable-cpus") if "qom-path" not in cpu)
        self.qmp("device_add", driver=slot["type"], **slot["props"])

    def plug_memory(self, mib: int) -> None:
        backend = {"qom-type": "memory-backend-ram", "size": mib << 20, "prealloc": True}
        self.qmp("object-add", id="more", **backend)
        self.qmp("device_add", driver="pc-dimm", memdev="more")

    def affinities(self) -> dict[str, set[int]]:
        """The CPUs that the kernel allows each thread, by its id."""
        found = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                found[task.name] = os.sched_getaffinity(int(task.name))
        return found

    def close(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            wait_for(lambda: not Path(f"/proc/{self.pid}/exe").exists(), what="QEMU to end")
        for link in self.links:
            self.run("ip", "link", "delete", link)
        self.pid, self.links = 0, []


class Proxmox(Qemu):
    """Called as "kvm", with all on its command line, and behind the bridge of a firewall."""

    def start(self, vmid: int, *more: str, mib: int = 32, prefix: Sequence[str] = ()) -> "Proxmox":
        self.tap, own = f"tap{vmid}i0", f"fwbr{vmid}i0"
        inner, outer = f"fwln{vmid}i0", f"fwpr{vmid}p0"
        self.add_link(own, f"link add {own} up type bridge")
        self.add_link(
            inner,
            f"link add {inner} up master {own} type veth peer name {outer}",
            f"link set {outer} master {self.bridge} up",
        )
        self.add_tap(self.tap, own)
        kvm = self.folder / "kvm"
        kvm.symlink_to(str(shutil.which("qemu-system-x86_64")))
        self.launch(
            *(*prefix, kvm, "-name", f"{self.name.replace(',', ',,')},debug-threads=on"),
            *("-no-shutdown", "-smp", "1,sockets=1,cores=2,maxcpus=2", "-machine", "type=pc"),
            *("-m", f"size={mib},slots=2,maxmem=4096M", *more),
            *("-netdev", f"type=tap,id=net0,ifname={self.tap},script=no,downscript=no"),
            *("-device", "rtl8139,netdev=net0,romfile="),
        )
        return self


class Incus(Qemu):
    """Set up by a file, with shared memory and nameless threads. Its NIC comes by the monitor."""

    def start(self, tap: str, mib: int = 32) -> "Incus":
        config = self.folder / "qemu.conf"
        config.write_text(
            f'[machine]\ntype = "pc"\n[memory]\nsize = "{mib}M"\n'
            '[smp-opts]\ncpus = "1"\nmaxcpus = "2"\n'
            '[object "mem0"]\nqom-type = "memory-backend-memfd"\n'
            f'size = "{mib}M"\nshare = "on"\nprealloc = "on"\n'
            '[numa]\ntype = "node"\nnodeid = "0"\nmemdev = "mem0"\n'
        )
        self.launch(
            *("qemu-system-x86_64", "-S", "-name", self.name, "-no-user-config"),
            *("-readconfig", config, "-runas", "nobody"),
        )
        self.tap = tap
        self.plug_nic(tap)
        self.qmp("cont")
        return self

    def plug_nic(self, tap: str) -> None:
        """A helper opens the tap in its namespace, and hands it over."""
        self.add_tap(tap, self.bridge)
        self.run("/usr/bin/python3", "-S", "-c", HAND_OVER, tap, self.folder / "qmp")
        self.qmp("device_add", driver="rtl8139", netdev=tap, romfile="")


HAND_OVER = """\
import fcntl, json, os, socket, struct, sys
TUNSETIFF, TAP_WITHOUT_HEADER = 0x400454CA, 0x1002
_, tap, path = sys.argv
fd = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(fd, TUNSETIFF, struct.pack("16sH", tap.encode(), TAP_WITHOUT_HEADER))
monitor = socket.socket(socket.AF_UNIX)
monitor.connect(path)
answers = (a for a in map(json.loads, monitor.makefile()) if "return" in a or "error" in a)
for command, arguments, fds in (
    ("qmp_capabilities", {}, []),
    ("getfd", {"fdname": tap}, [fd]),
    ("netdev_add", {"type": "tap", "id": tap, "fd": tap}, []),
):
    request = json.dumps({"execute": command, "arguments": arguments}).encode()
    socket.send_fds(monitor, [request], fds)
    assert "return" in (answer := next(answers)), answer
"""
