# SPDX-License-Identifier: BSD-2-Clause
"""A real libvirtd and real QEMUs, under a made-up /sys in which CPU 0 and CPU 1 are two nodes.

    eth0 (node 1) -- virbr0 -- one tap for each domain

Threads really move. Memory cannot, as this libvirtd has no cgroups: tests/guest covers that.
"""

import contextlib
import json
import os
import re
import socket
import threading
import time
from pathlib import Path
from typing import Any

import pytest

from lab import Lab, LabError, Process, program, run, wait_for
from lab.libvirt import Domain, Libvirtd, send_frames

RECORD = "urn:vnfkit:vnuioad"
QUICK = {
    "interval": "100ms",
    "confirm_for": "200ms",
    "cooldown": "300ms",
    "displace_after": "500ms",
    "memory": "off",
    # On a busy machine, the sender falls far below its rate.
    "busy_pps": "100",
    # A domain's firmware keeps a whole one-CPU node busy for a moment.
    "cpu_overload": "100%",
    "cpu_limit": "100%",
}
# The first release has none of these keys.
UNHINDERED = {"wait_limit": "100%", "burst_share": "0%", "payback": "0"}


def write(path: Path, text: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name("scratch")
    scratch.write_text(f"{text}\n")
    scratch.rename(path)


class Machine:
    def __init__(self, root: Path) -> None:
        self.root = root
        write(root / "sys/devices/system/cpu/online", "0-1")
        for node in (0, 1):
            write(self.node(node) / "cpumap", 1 << node)
            write(self.node(node) / "distance", "21 10" if node else "10 21")
            self.set_free(node, 0.9)
        self.add_nic("eth0", "0000:81:00.0", 1)

    def node(self, node: int) -> Path:
        return self.root / f"sys/devices/system/node/node{node}"

    def set_free(self, node: int, share: float) -> None:
        total = 64 << 20
        lines = (("MemTotal", total), ("MemFree", int(total * share)))
        text = "\n".join(f"Node {node} {key}: {kib} kB" for key, kib in lines)
        write(self.node(node) / "meminfo", text)

    def add_device(self, address: str, node: int) -> Path:
        device = self.root / "sys/bus/pci/devices" / address
        write(device / "numa_node", node)
        write(device / "class", "0x020000")
        return device

    def add_nic(self, name: str, address: str, node: int) -> Path:
        device = self.add_device(address, node)
        (device / "net" / name).mkdir(parents=True)
        link = self.root / "sys/class/net" / name
        link.mkdir(parents=True)
        (link / "device").symlink_to(device)
        return device


@contextlib.contextmanager
def libvirtd_with_nic():
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("the made-up machine needs CPUs 0 and 1")
    with Lab() as lab, Libvirtd(lab.host("hypervisor")) as made:
        made.host.ip(
            "link add eth0 type veth peer name wire",
            "link set wire up",
            "link set eth0 master virbr0 up",
        )
        yield made


class Hypervisor:
    def __init__(self, libvirtd: Libvirtd, folder: Path, sends_for_s: float = 600) -> None:
        self.libvirtd = libvirtd
        self.host = libvirtd.host
        self.machine = Machine(folder / "machine")
        self.config = folder / "vnuioad.conf"
        self.daemon: Process | None = None
        self.prefix: tuple[str, ...] = ()  # for the daemon and its subcommands
        self.taps: set[str] = set()
        self._stopped = threading.Event()
        sender = self.host.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._sender = threading.Thread(target=self._send, args=(sender, sends_for_s))
        self._sender.start()
        self.configure()

    def _send(self, sender: socket.socket, seconds: float) -> None:
        """Up to 2,000 frames a second into each of `taps`, for that long at most."""
        end = time.monotonic() + seconds
        while not self._stopped.wait(0.05) and time.monotonic() < end:
            for tap in list(self.taps):
                send_frames(sender, tap, 100)

    def configure(self, sections: str = "", **keys: str) -> None:
        keys = QUICK | UNHINDERED | keys
        lines = "".join(f"{key} = {value}\n" for key, value in keys.items())
        self.config.write_text(f"[vnuioad]\n{lines}{sections}")

    def start(self, *arguments: str) -> Process:
        command = (program("vnuioad"), "-c", self.config, "--root", self.machine.root)
        self.daemon = self.host.daemon(*self.prefix, *command, *arguments)
        self.daemon.wait_until(
            lambda: re.search("connected to libvirt|watching plain QEMU", self.daemon.stderr),
            "its guests",
        )
        return self.daemon

    def cli(self, command: str, *arguments: str, check: bool = True) -> Any:
        root = ("--root", self.machine.root) if command in ("place", "restore") else ()
        words = (program("vnuioad"), command, "-c", self.config, *root, *arguments)
        return self.host.run(*self.prefix, *words, check=check)

    def status(self) -> Any:
        return json.loads(self.cli("status", "--json").stdout)

    def row(self, domain: Domain) -> Any:
        return next((row for row in self.status()["guests"] if row["name"] == domain.name), {})

    def wait_state(self, domain: Domain, state: str) -> Any:
        """Returns the row that showed it."""

        def reached() -> Any:
            row = self.row(domain)
            return row if row.get("state") == state else None

        try:
            return wait_for(reached, what=f"{domain.name}: {state}")
        except LabError:
            print(self.cli("status").stdout, self.cli("explain", domain.name, check=False).stdout)
            raise

    def pass_samples(self, count: int = 10) -> None:
        """Long enough for any move that is due."""
        goal = self.status()["samples"] + count
        wait_for(lambda: self.status()["samples"] >= goal, what="more samples")

    def busy(self, name: str = "busy", **options: Any) -> Domain:
        domain = self.libvirtd.idle(name, **options)
        self.taps.add(domain.tap)
        return domain

    def placed(self, name: str = "busy", **options: Any) -> Domain:
        domain = self.busy(name, **options)
        self.wait_state(domain, "at_nic")
        assert cpus_of(domain) == {1}
        return domain

    def close(self) -> None:
        self._stopped.set()
        self._sender.join()
        if self.daemon:
            self.daemon.kill()
            print(self.daemon.stderr)
        for uuid in self.libvirtd.virsh("list", "--all", "--uuid").split():
            run("virsh", "-c", "qemu:///system", f"destroy {uuid}; undefine {uuid}", check=False)
        for journal in journals():
            journal.unlink()


def journals() -> list[Path]:
    return list(Path("/run/vnfkit").glob("vnuioad-*"))


def place_in_xml(domain: Domain, memory: str = "") -> None:
    """Leaves it on node 1 as the first release did: pinned through libvirt, with a record."""
    pins = "<vcpupin vcpu='0' cpuset='{0}'/><emulatorpin cpuset='{0}'/>"
    record = (
        f"<placement version='1' nodes='1' home='1' memory='{memory}'>"
        f"<original>{pins.format(domain.pinning()['0'])}</original>"
        f"<applied>{pins.format(1)}</applied></placement>"
    )
    domain.virsh("metadata", RECORD, "--live", "--key", "vnuioad", "--set", record)
    domain.virsh("vcpupin", 0, "1")
    domain.virsh("emulatorpin", "1")
    for task in Path(f"/proc/{domain.pid}/task").iterdir():
        with contextlib.suppress(ProcessLookupError):
            os.sched_setaffinity(int(task.name), {1})


def cpus_of(domain: Domain) -> set[int]:
    """Every CPU that the kernel lets any of its threads use."""
    return set().union(*domain.affinities().values())


def is_unpinned(domain: Domain) -> bool:
    return all(cpus >= os.sched_getaffinity(0) for cpus in domain.affinities().values())
