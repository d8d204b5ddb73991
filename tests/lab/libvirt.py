# SPDX-License-Identifier: BSD-2-Clause
"""A private libvirtd on a host of the lab, and emulated domains for it.

    with Lab() as lab, Libvirtd(lab.host("hypervisor")) as libvirtd:
        idle = libvirtd.idle("idle", vcpus=2)
        guest = libvirtd.linux("guest")
        assert guest.execute("uname").stdout == "Linux\\n"

It answers at qemu:///system, whose socket is in the empty /run of scripts/isolate, so there is
one at a time. It has no cgroups: pinning, statistics, events and hooks work, numatune does not.
`libvirtd.peer()` is another host's, to migrate to and from.
"""

import base64
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import SkipTest
from uuid import uuid4
from xml.sax.saxutils import escape, quoteattr

from .host import Host
from .machine import EMULATED
from .paths import ROOT
from .process import DEADLINE_S, LabError, Process, Result, Word, run, wait_for

URI = "qemu:///system"
BRIDGE = "virbr0"
HOST_ADDRESS = "10.8.0.1"

PRIVATE_FOLDERS = ("/etc/libvirt", "/var/lib/libvirt", "/var/log/libvirt", "/var/cache/libvirt")
RUN_FOLDER = Path("/run/libvirt")

QEMU_CONF = """\
user = "root"
group = "root"
dynamic_ownership = 0
remember_owner = 0
security_driver = "none"
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
"""

# A /dev/kvm that does not work stalls the probing of QEMU, so libvirtd gets a /dev without it.
START_DAEMON = """\
staging=$(mktemp -d)
mount -t tmpfs -o mode=755 dev "$staging"
(cd /dev && cp -a --parents null zero full random urandom net/tun "$staging")
ln -s /proc/self/fd "$staging/fd"
mount --move "$staging" /dev
exec libvirtd "$@"
"""

# Of libvirt's folders, a peer shares only the cache of QEMU's capabilities. It has no hooks.
START_PEER = f"""\
for folder in /run/libvirt /etc/libvirt /var/lib/libvirt /var/log/libvirt; do
    mount -t tmpfs -o mode=755 peer $folder
done
cp "$1"/*.conf /etc/libvirt
ip link add {BRIDGE} up type bridge
set -- --pid-file "$1/pid"
{START_DAEMON}"""

# The initramfs of scripts/guest runs this. The guest's programs are the host's.
BOOT = """\
set -e
mkdir -p /usr /proc /sys /run/sshd /tmp /etc /root /var/run
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=loose,ro usr /usr
for folder in lib lib64; do
    mkdir -p /$folder
    mount -o bind /usr/$folder /$folder
done
mount -t proc proc /proc
mount -t sysfs sys /sys
ln -s /proc/self/fd /dev/fd
insmod /job/virtio_blk.ko
printf 'root:x:0:0::/root:/bin/sh\\nsshd:x:100:100::/run/sshd:/bin/false\\n' >/etc/passwd
hostname guest
ip link set lo up
ip link set eth0 up
ip address add {address}/24 dev eth0
ip route add default via {gateway}
export PATH=/usr/sbin:/usr/bin:/bin
# The shell of busybox-static would run its own tools ahead of those in PATH.
ln -sf /usr/bin/dash /bin/sh
/usr/sbin/sshd -f /job/sshd_config
until port=$(grep -l guest_agent /sys/class/virtio-ports/*/name); do sleep 0.1; done
port=${{port%/name}}
/usr/sbin/qemu-ga -t /run -f /run/qemu-ga.pid -p "/dev/${{port##*/}}" &
while :; do sleep 3600; done
"""

SSHD_CONFIG = """\
HostKey /job/key
AuthorizedKeysFile /job/key.pub
StrictModes no
"""

KERNEL_ARGUMENTS = (
    "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check tsc=reliable nosoftlockup "
    "cryptomgr.notests net.ifnames=0 init_on_alloc=0 rcupdate.rcu_cpu_stall_suppress=1"
)


class Domain:
    """A defined domain. `tap` names the host's end of its NIC."""

    def __init__(self, libvirtd: "Libvirtd", name: str, tap: str) -> None:
        self.libvirtd = libvirtd
        self.name = name
        self.tap = tap

    def virsh(self, command: str, *arguments: Word, check: bool = True) -> str:
        """Runs `virsh COMMAND DOMAIN ARGUMENTS`."""
        return self.libvirtd.virsh(command, self.name, *arguments, check=check)

    @property
    def pid(self) -> int:
        name = escape(self.name, {"'": "&apos;", '"': "&quot;"})
        return int((RUN_FOLDER / "qemu" / f"{name}.pid").read_text())

    def pinning(self) -> dict[str, str]:
        """CPU lists as libvirt has them: {"0": "0-1", "emulator": "1", "iothread1": "0"}."""
        pins = dict(self._rows("vcpupin"))
        pins["emulator"] = self._rows("emulatorpin")[0][1]
        io_threads = (row for row in self._rows("iothreadinfo") if row[0].isdigit())
        return pins | {f"iothread{number}": cpus for number, cpus in io_threads}

    def _rows(self, command: str) -> list[tuple[str, str]]:
        rows = (line.split() for line in self.virsh(command).splitlines())
        return [(row[0], row[-1]) for row in rows if row and row[-1][0].isdigit()]

    def affinities(self) -> dict[str, set[int]]:
        """The CPUs that the kernel allows each thread, by its name, such as "CPU 0/TCG"."""
        found = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                found[(task / "comm").read_text().strip()] = os.sched_getaffinity(int(task.name))
        return found

    def metadata(self, uri: str) -> str:
        """The live metadata element of that namespace, or "" if there is none."""
        return self.virsh("metadata", uri, "--live", check=False).strip()


class LinuxGuest(Domain):
    """Debian's kernel with the host's /usr, the guest agent, sshd, and `disk` as /dev/vda."""

    def __init__(self, libvirtd: "Libvirtd", name: str, tap: str, address: str) -> None:
        super().__init__(libvirtd, name, tap)
        self.address = address
        self.folder = libvirtd.host.folder / tap
        self.disk = self.folder / "disk.img"
        self.console = self.folder / "console"
        self.ssh_config = self.folder / "ssh_config"

    def agent(self, command: str, **arguments: object) -> Any:
        """Sends a command to the guest agent, and returns its answer."""
        request = json.dumps({"execute": command, "arguments": arguments})
        return json.loads(self.virsh("qemu-agent-command", "--timeout", 60, request))["return"]

    def booted(self) -> bool:
        if self.virsh("domstate").strip() != "running":
            raise LabError(f"{self.name} stopped")
        return "state='connected'" in self.virsh("dumpxml")

    def answers(self) -> bool:
        return "return" in self.virsh(
            "qemu-agent-command", '{"execute": "guest-ping"}', check=False
        )

    def execute(self, script: str, check: bool = True) -> Result:
        """Runs a shell script in the guest, to its end."""
        started = self.agent(
            "guest-exec", path="/bin/sh", arg=["-c", script], **{"capture-output": True}
        )

        def ended() -> Any:
            status = self.agent("guest-exec-status", pid=started["pid"])
            return status if status["exited"] else None

        status: Any = wait_for(ended, what=f"{script!r} to end in {self.name}")
        stdout, stderr = (
            base64.b64decode(status.get(stream, "")).decode(errors="backslashreplace")
            for stream in ("out-data", "err-data")
        )
        code = status.get("exitcode", -status.get("signal", 0))
        if check and code != 0:
            raise LabError(f"{script!r} exited with {code} in {self.name}\n{stdout}{stderr}")
        return subprocess.CompletedProcess(script, code, stdout, stderr)

    def write_files(self, modules: Path, disk_mib: int) -> None:
        self.folder.mkdir()
        shutil.copy(modules / "kernel/drivers/block/virtio_blk.ko", self.folder)
        (self.folder / "boot").write_text(BOOT.format(address=self.address, gateway=HOST_ADDRESS))
        self.disk.write_bytes(b"\xa5" * (disk_mib << 20))

        # One key stands for both the server and the client.
        key = self.folder / "key"
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        known_hosts = self.folder / "known_hosts"
        known_hosts.write_text(f"{self.address} {key.with_suffix('.pub').read_text()}")
        (self.folder / "sshd_config").write_text(SSHD_CONFIG)
        self.ssh_config.write_text(
            f"User root\nIdentityFile {key}\nUserKnownHostsFile {known_hosts}\n"
            "IdentitiesOnly yes\nKexAlgorithms curve25519-sha256\n"
        )

    def devices(self) -> str:
        shares = "".join(
            f"<filesystem><source dir={quoteattr(str(source))}/><target dir='{tag}'/>"
            "<readonly/></filesystem>"
            for tag, source in (("job", self.folder), ("usr", "/usr"))
        )
        return f"""{shares}
            <disk type='file'>
              <driver name='qemu' type='raw'/>
              <source file={quoteattr(str(self.disk))}/><target dev='vda' bus='virtio'/>
            </disk>
            <serial type='file'><source path={quoteattr(str(self.console))}/></serial>
            <channel type='unix'><target type='virtio' name='org.qemu.guest_agent.0'/></channel>"""


class Libvirtd:
    """The daemon, and the bridge BRIDGE at HOST_ADDRESS/24 that its domains are plugged into."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.process: Process
        self._count = 0
        self._folders = [folder for folder in PRIVATE_FOLDERS if Path(folder).is_dir()]
        for folder in self._folders:
            run("mount", "-t", "tmpfs", "-o", "mode=755", "libvirt", folder)
        Path("/etc/libvirt/qemu.conf").write_text(QEMU_CONF)
        Path("/etc/libvirt/libvirtd.conf").write_text('auth_unix_rw = "none"\n')
        host.ip(
            # Without a MAC of its own, a bridge changes it as taps come and go.
            f"link add {BRIDGE} address 52:54:00:00:00:01 type bridge",
            f"address add {HOST_ADDRESS}/24 dev {BRIDGE}",
            f"link set {BRIDGE} up",
        )
        self.start()

    def __enter__(self) -> "Libvirtd":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Starts the daemon again after stop(). It finds its domains still running."""
        self.process = self.host.spawn("sh", "-ec", START_DAEMON)
        self.process.wait_until(lambda: self.virsh("uri", check=False).strip(), "its socket")

    def stop(self, number: int = signal.SIGTERM) -> None:
        self.process.stop(number)

    def close(self) -> None:
        self.process.kill()
        # QEMU removes its pid file when it exits, and leaves its daemon's process group.
        for pid_file in RUN_FOLDER.glob("qemu/*.pid"):
            with contextlib.suppress(OSError, ValueError):
                pid = int(pid_file.read_text())
                if Path(f"/proc/{pid}/comm").read_text().startswith("qemu"):
                    os.kill(pid, signal.SIGKILL)
        shutil.rmtree(RUN_FOLDER, ignore_errors=True)
        run("umount", "--lazy", *self._folders)

    def virsh(self, *arguments: Word, check: bool = True) -> str:
        return run("virsh", "--quiet", "--connect", URI, *arguments, check=check).stdout

    @contextlib.contextmanager
    def peer(self) -> Iterator[str]:
        """Runs a second libvirtd, with a bridge of the same name, and gives its URI."""
        with tempfile.TemporaryDirectory(dir="/run") as folder:
            uri = f"qemu+unix:///system?socket={folder}/libvirt-sock"
            Path(folder, "qemu.conf").write_text(QEMU_CONF)
            Path(folder, "libvirtd.conf").write_text(
                f'auth_unix_rw = "none"\nunix_sock_dir = "{folder}"\nhost_uuid = "{uuid4()}"\n'
            )
            process = self.host.spawn(
                "unshare", "--mount", "--net", "sh", "-ec", START_PEER, "sh", folder
            )
            virsh = ("virsh", "--quiet", "--connect", uri)
            try:
                process.wait_until(lambda: run(*virsh, "uri", check=False).stdout.strip(), uri)
                yield uri
            finally:
                for domain in run(*virsh, "list", "--uuid", check=False).stdout.split():
                    run(*virsh, "destroy", domain, check=False)
                process.kill()

    def idle(
        self,
        name: str,
        vcpus: int = 1,
        memory_mib: int = 32,
        extra: str = "",
        devices: str = "",
        start: bool = True,
    ) -> Domain:
        """A domain with no disk, halted in its firmware. `extra` and `devices` are more XML.

        Its NIC needs no driver to drain the tap, so its counters follow what is sent to it.
        """
        domain = Domain(self, name, self._next_tap())
        self._define(domain, vcpus, memory_mib, "", "rtl8139", extra, devices)
        if start:
            domain.virsh("start")
        return domain

    def linux(
        self,
        name: str,
        vcpus: int = 1,
        memory_mib: int = 512,
        disk_mib: int = 64,
        extra: str = "",
        spare_vcpus: int = 0,
    ) -> LinuxGuest:
        """Boots Linux, and returns when its agent and sshd answer. Spare vCPUs are unplugged."""
        if EMULATED:
            raise SkipTest("Linux does not boot in time in an emulator that is itself emulated")
        image = Path(run(ROOT / "scripts/guest", "--cache-dir", timeout=900).stdout.strip())
        tap = self._next_tap()
        guest = LinuxGuest(self, name, tap, f"10.8.0.{self._count + 1}")
        guest.write_files(next(image.glob("lib/modules/*")), disk_mib)
        boot = (
            f"<kernel>{escape(str(image))}/vmlinux</kernel>"
            f"<initrd>{escape(str(image))}/initrd</initrd><cmdline>{KERNEL_ARGUMENTS}</cmdline>"
        )
        self._define(guest, vcpus, memory_mib, boot, "virtio", extra, guest.devices())
        if spare_vcpus:
            guest.virsh("setvcpus", vcpus + spare_vcpus, "--maximum", "--config")
        guest.virsh("start")
        try:
            wait_for(guest.booted, 5 * DEADLINE_S, f"{name} to boot")
            wait_for(guest.answers, what=f"the agent of {name}")
        except LabError as error:
            raise LabError(f"{error}\n{guest.console.read_text(errors='replace')}") from None
        return guest

    def _next_tap(self) -> str:
        self._count += 1
        return f"tap{self._count}"

    def _define(
        self,
        domain: Domain,
        vcpus: int,
        memory_mib: int,
        boot: str,
        nic: str,
        extra: str,
        devices: str,
    ) -> None:
        definition = f"""<domain type='qemu'>
          <name>{escape(domain.name)}</name>
          <memory unit='MiB'>{memory_mib}</memory>
          <vcpu>{vcpus}</vcpu>
          <os><type arch='x86_64' machine='pc'>hvm</type>{boot}</os>
          <features><acpi/></features>
          <on_reboot>destroy</on_reboot>
          {extra}
          <devices>
            <interface type='bridge'>
              <source bridge='{BRIDGE}'/><target dev='{domain.tap}'/>
              <model type='{nic}'/><rom enabled='no'/>
            </interface>
            <controller type='usb' model='none'/>
            <memballoon model='none'/>
            {devices}
          </devices>
        </domain>"""
        self.virsh("define", self.host.write(f"{domain.tap}.xml", definition))


def send_frames(sender: socket.socket, tap: str, count: int) -> None:
    """Offers frames to a domain. Its tap is full while QEMU stalls, and gone once it has ended."""
    frame = bytes.fromhex("020000000001 020000000002 88b5") + bytes(46)
    with contextlib.suppress(OSError):
        for _ in range(count):
            sender.sendto(frame, (tap, 0))
