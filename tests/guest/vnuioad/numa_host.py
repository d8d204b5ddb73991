# SPDX-License-Identifier: BSD-2-Clause
"""The four-node test guest as a KVM host: systemd, the packaged libvirtd, and nested domains.

eth0 (node 1) -- br0 -- one tap for each domain
"""

import json
import os
import re
import shutil
import socket
import threading
import time
from pathlib import Path
from typing import Any

from lab import BUILD, program, run
from lab.libvirt import send_frames

NIC_NODE, FAR_NODE = 1, 3
ALL_CPUS = set(range(8))
NIC_CPUS = {2, 3}
HOOK = Path("/etc/libvirt/hooks/qemu.d/vnuioad")

QEMU_CONF = """\
security_driver = "none"
cgroup_controllers = ["cpu", "cpuset"]
namespaces = []
stdio_handler = "file"
"""

# libvirt gives vhost only to KVM domains, so QEMU is asked directly.
VHOST = """<qemu:commandline><qemu:arg value='-netdev'/>
  <qemu:arg value='tap,id=v,ifname=vhost0,script=no,downscript=no,vhost=on'/></qemu:commandline>"""


def install() -> Path:
    """Installs the program, its unit and its hook where the build means them to go."""
    built = BUILD / "daemons/vnuioad"
    unit = (built / "vnuioad.service").read_text()
    binary = Path(re.findall(r"(?m)^ExecStart=(.*)", unit)[0])
    for source, target in ((program("vnuioad"), binary), (built / "qemu-hook", HOOK)):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
        target.chmod(0o755)
    Path("/etc/systemd/system/vnuioad.service").write_text(unit)
    return binary


def start_libvirtd() -> None:
    Path("/etc/libvirt/qemu.conf").write_text(QEMU_CONF)
    # Probing a second emulator would double the wait.
    Path("/usr/bin/qemu-system-i386").unlink(missing_ok=True)
    Path("/dev/vhost-net").chmod(0o666)
    ip(
        "link add br0 type bridge",
        "link set eth0 master br0 up",
        "link set br0 up",
        "tuntap add vhost0 mode tap user libvirt-qemu",
    )
    run("systemctl", "start", "libvirtd")


def ip(*commands: str) -> None:
    run("ip", "-batch", "-", input="\n".join(commands) + "\n")


def status(name: str) -> Any:
    """The daemon's row for a domain, or an empty one."""
    guests = json.loads(run(program("vnuioad"), "status", "--json").stdout)["guests"]
    return next((guest for guest in guests if guest["name"] == name), {})


def pid_of(domain: str) -> int:
    return int(Path(f"/run/libvirt/qemu/{domain}.pid").read_text())


def define(name: str, memory_mib: int, extra: str, devices: str) -> Path:
    definition = Path(f"/tmp/{name}.xml")
    definition.write_text(
        f"""<domain type='qemu' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
          <name>{name}</name><memory unit='MiB'>{memory_mib}</memory>
          <memoryBacking><allocation mode='immediate'/></memoryBacking>
          <os><type arch='x86_64' machine='pc'>hvm</type></os><features><acpi/></features>
          <devices>
            {devices}<controller type='usb' model='none'/><memballoon model='none'/>
          </devices>{extra}
        </domain>"""
    )
    return definition


class Guest:
    """A running QEMU."""

    def __init__(self, name: str, pid: int, tap: str) -> None:
        self.name, self.pid, self.tap = name, pid, tap

    def send_far_away(self) -> None:
        """Leaves its threads and memory on FAR_NODE, as chance could have, and pins nothing."""
        for cpus in ({2 * FAR_NODE, 2 * FAR_NODE + 1}, ALL_CPUS):
            for thread in self.threads():
                os.sched_setaffinity(thread, cpus)
            time.sleep(0.2)
        self.send_memory_away()

    def send_memory_away(self) -> None:
        run("migratepages", self.pid, "0-2", FAR_NODE, check=False)

    def threads(self) -> list[int]:
        return [int(task.name) for task in Path(f"/proc/{self.pid}/task").iterdir()]

    def allowed_cpus(self) -> set[int]:
        cpus: set[int] = set()
        for thread in self.threads():
            try:
                cpus |= os.sched_getaffinity(thread)
            except ProcessLookupError:
                continue
        return cpus

    def allowed_nodes(self) -> str:
        text = Path(f"/proc/{self.pid}/status").read_text()
        return str(re.findall(r"Mems_allowed_list:\s*(\S+)", text)[0])

    def memory_share(self, node: int) -> float:
        """The share of its anonymous and shared pages that is on a node."""
        pages = [
            (int(where), int(count))
            for line in Path(f"/proc/{self.pid}/numa_maps").read_text().splitlines()
            if " file=" not in line or " file=/memfd:" in line
            for where, count in re.findall(r" N(\d+)=(\d+)", line)
        ]
        return sum(n for where, n in pages if where == node) / sum(n for _, n in pages)

    def memory_limits(self) -> tuple[str, set[str]]:
        """The nodes that its cgroup allows, and the policies of its mappings."""
        lines = Path(f"/proc/{self.pid}/numa_maps").read_text().splitlines()
        return self.allowed_nodes(), {line.split()[1] for line in lines}


class Domain(Guest):
    """A running domain with no disk, whose memory is all in use."""

    def __init__(self, name: str, memory_mib: int, extra: str = "") -> None:
        nic = f"""<interface type='bridge'>
            <source bridge='br0'/><target dev='tap-{name}'/>
            <model type='rtl8139'/><rom enabled='no'/></interface>"""
        run("virsh", "create", define(name, memory_mib, extra, nic), timeout=600)
        super().__init__(name, pid_of(name), f"tap-{name}")

    def xml(self) -> str:
        """libvirt's own copy of the live XML, which is quicker to read than virsh is to run."""
        return Path(f"/run/libvirt/qemu/{self.name}.xml").read_text()


class Traffic:
    """About 1,000 frames a second into each domain's tap, until stop() or half an hour."""

    def __init__(self, *domains: Guest) -> None:
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._send, args=(domains,), daemon=True)
        self._thread.start()

    def _send(self, domains: tuple[Guest, ...]) -> None:
        start, sent = time.monotonic(), 0
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
            while not self._stopped.wait(0.05) and sent < 1_800_000:
                due = int(1000 * (time.monotonic() - start))
                for domain in domains:
                    send_frames(sender, domain.tap, min(due - sent, 400))
                sent = due

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
