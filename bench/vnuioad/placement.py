# SPDX-License-Identifier: BSD-2-Clause
"""Runs in the four-node guest: gives each placer a busy domain far from its NIC for SECONDS."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

from numa_host import ALL_CPUS, NIC_CPUS, NIC_NODE, Domain, Traffic, install, start_libvirtd, status

from lab import run, wait_for


def vcpu_is_beside_nic(domain: Domain) -> bool:
    for stat in Path(f"/proc/{domain.pid}/task").glob("*/stat"):
        if "(CPU 0/" in (text := stat.read_text()):
            return int(text.rpartition(")")[2].split()[36]) in NIC_CPUS
    return False


def watch(name: str, busy: Domain, others: list[Domain], seconds: int) -> None:
    def state() -> object:
        return [(os.sched_getaffinity(d.pid), d.allowed_nodes(), d.xml()) for d in others]

    before, traffic, start = state(), Traffic(busy, others[-1]), time.monotonic()
    held_s, seen = math.inf, []
    while (elapsed := time.monotonic() - start) < seconds:
        if elapsed < held_s and busy.allowed_cpus() == NIC_CPUS:
            held_s = elapsed
        seen.append(vcpu_is_beside_nic(busy))
        time.sleep(0.25)
    traffic.stop()
    shares = (sum(seen) / len(seen), busy.memory_share(NIC_NODE))
    print(json.dumps([name, held_s, *shares, "untouched" if state() == before else "changed"]))


def main(seconds: int) -> None:
    install()
    start_libvirtd()
    pins = "<cputune><vcpupin vcpu='0' cpuset='4'/></cputune>"
    busy, others = Domain("busy", 320), [Domain("quiet", 16), Domain("pinned", 16, pins)]

    busy.send_far_away()
    watch("the scheduler", busy, others, seconds)

    busy.send_far_away()
    run("systemctl", "start", "vnuioad")
    wait_for(lambda: bool(status("busy").get("state") == "quiet"))
    watch("vnuioad", busy, others, seconds)
    run("systemctl", "stop", "vnuioad")
    assert busy.allowed_cpus() == ALL_CPUS

    # numad does nothing in the first 300 s of uptime. -p makes it consider the domain at any load.
    busy.send_far_away()
    later = ["unshare", "-T", "--monotonic", "400", "--boottime", "400", "-f"]
    subprocess.run([*later, "numad", "-i", "5", "-p", str(busy.pid)], check=True)
    watch("numad", busy, others, seconds)
    print(Path("/var/log/numad.log").read_text(), file=sys.stderr)


if __name__ == "__main__":
    main(int(sys.argv[1]))
