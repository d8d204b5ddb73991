# SPDX-License-Identifier: BSD-2-Clause
"""The programs under comparison, each watching an interface of a host."""

import contextlib
import ctypes
import os
import platform
import re
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from common import process_seconds
from lab import Host, Process, program, wait_for

NOTHING = "nothing"
PEER = "ndpiReader -e 0"
SYS_BPF = {"x86_64": 321, "aarch64": 280}
BPF_ENABLE_STATS = 32


@contextlib.contextmanager
def timing_ebpf() -> Iterator[None]:
    """The kernel times each run of a program meanwhile, which slows every packet."""
    libc, kind = ctypes.CDLL(None, use_errno=True), ctypes.c_uint32(0)
    fd = libc.syscall(SYS_BPF[platform.machine()], BPF_ENABLE_STATS, ctypes.byref(kind), 4)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "cannot have eBPF programs timed")
    try:
        yield
    finally:
        os.close(fd)


class Watcher:
    """Nothing at all, for the baseline."""

    process: Process | None = None

    def pids(self) -> list[int]:
        if not self.process:
            return []
        pid = self.process.pid
        return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]

    def seconds(self) -> float:
        """The CPU time of its processes, system calls included."""
        return sum(map(process_seconds, self.pids()))

    def ebpf_seconds(self) -> float:
        """The time of its programs, under timing_ebpf(). No process is charged for it as such."""
        if not self.process:
            return 0
        links = Path(f"/proc/{self.process.pid}/fd").iterdir()
        programs = [link.name for link in links if "bpf-prog" in os.path.realpath(link)]
        texts = (Path(f"/proc/{self.process.pid}/fdinfo/{fd}").read_text() for fd in programs)
        return sum(int(ns) for t in texts for ns in re.findall(r"run_time_ns:\s+(\d+)", t)) / 1e9

    def stop(self) -> None:
        if self.process:
            self.process.stop(signal.SIGINT)


class EmptyFilter(Watcher):
    """What any program pays for being at the tc hooks."""

    def __init__(self, host: Host, interface: str) -> None:
        host.run("tc", "qdisc", "add", "dev", interface, "clsact")
        for hook in ("ingress", "egress"):
            host.run("tc", "filter", "add", "dev", interface, hook, "bpf", "bytecode", "1,6 0 0 0")


class Dpid(Watcher):
    process: Process

    def __init__(self, host: Host, interfaces: str, *flags: str | int | Path) -> None:
        self.host = host
        self.control = ("--control", host.folder / "dpid.sock")
        self.process = host.daemon(program("dpid"), "-i", interfaces, *self.control, *flags)

    def status(self) -> Any:
        return self.host.json(program("dpid"), "status", "--json", *self.control)


class NdpiReader(Watcher):
    process: Process

    def __init__(self, host: Host, interface: str) -> None:
        self.process = host.spawn("ndpiReader", "-e", 0, "-i", interface)
        wait_for(lambda: "ndpiReader" in host.run("ss", "-H0p").stdout)
        settle(self)


def settle(watcher: Watcher) -> None:
    """Waits until it has finished its work, so that none runs into the next measurement."""
    readings = [watcher.seconds()]

    def is_idle() -> bool:
        time.sleep(0.05)
        readings.append(watcher.seconds())
        return readings[-1] - readings[-2] < 0.002

    wait_for(is_idle)


Maker = Callable[[Host], Watcher]
