# SPDX-License-Identifier: BSD-2-Clause
"""vnuioad's policy, its cost, and its placement beside numad's and the scheduler's."""

import argparse
import json
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import machine, process_seconds, table
from lab import ROOT, Lab, program, run, wait_for
from lab.libvirt import Libvirtd, send_frames


def scenarios(quick: bool) -> None:
    rows = []
    for noise, seeds in ((0, 50 if quick else 1000), (0.1, 20 if quick else 1000)):
        output = run(program("vnuioad_policy"), "trials", seeds, str(noise), timeout=3600).stdout
        trials = json.loads(output)["trials"]
        small = [trial for trial in trials if trial["best"]]
        share = sum(t["local"] for t in small) / sum(t["best"] for t in small)
        good = sum(t["local"] >= 0.95 * t["best"] for t in small)
        rows.append(
            [
                f"{seeds}, ±{noise:.0%} noise",
                sum(t["overfills"] for t in trials),
                sum(t["late_moves"] > 0 for t in trials),
                f"{statistics.median(t['settled_s'] for t in trials):.0f} s",
                f"{share:.1%}",
                f"{good} of {len(small)}",
            ]
        )
    header = ["scenarios", "overfills", "moved late", "median settling", "of best", "at ≥ 95%"]
    print(table(header, rows))


def decisions(_quick: bool) -> None:
    rows = [
        [nodes, r["guests"], f"{statistics.median(r['ms']):.2f} ms", f"{max(r['ms']):.2f} ms"]
        for nodes, r in json.loads(run(program("vnuioad_policy"), "decide").stdout).items()
    ]
    print(table(["nodes", "guests", "median decision", "slowest"], rows))


def make_two_nodes(root: Path) -> None:
    """The daemon idles on one node, so it is shown CPUs 0 and 1 as two."""
    files = {"cpu/online": "0-1"}
    for node in (0, 1):
        files[f"node/node{node}/cpumap"] = str(1 << node)
        files[f"node/node{node}/meminfo"] = "Node MemTotal: 99999999 kB\nNode MemFree: 99999999 kB"
    for name, text in files.items():
        path = root / "sys/devices/system" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (root / "proc").symlink_to("/proc")


def sampling(quick: bool) -> None:
    count, seconds = (4, 5) if quick else (40, 30)
    with (
        Lab() as lab,
        Libvirtd(lab.host("host")) as libvirtd,
        tempfile.TemporaryDirectory() as root,
    ):
        make_two_nodes(Path(root))
        limits = "cpu_limit = 100%\ncpu_overload = 100%\nmemory = off"
        config = libvirtd.host.write("conf", f"[vnuioad]\n{limits}\n[nic virbr0]\nnode = 1\n")
        taps = [libvirtd.idle(f"guest{i}").tap for i in range(count)]
        sender = libvirtd.host.socket(socket.AF_PACKET, socket.SOCK_RAW)
        daemon = libvirtd.host.daemon(program("vnuioad"), "-c", config, "--root", root)

        def send(duration: float) -> None:
            start, sent = time.monotonic(), 0
            while (elapsed := time.monotonic() - start) < duration:
                for tap in taps:
                    send_frames(sender, tap, min(int(700 * elapsed) - sent, 300))
                sent = int(700 * elapsed)
                time.sleep(0.1)

        def placed() -> int:
            send(1)
            status = json.loads(run(program("vnuioad"), "status", "--json").stdout)
            return sum(bool(guest["nodes"]) for guest in status["guests"])

        wait_for(lambda: placed() == count, what="every guest to be placed")
        send(3)
        pids = (daemon.pid, libvirtd.process.pid)
        before = [process_seconds(pid) for pid in pids]
        send(seconds)
        shares = [
            (process_seconds(p) - b) / seconds / count for p, b in zip(pids, before, strict=True)
        ]
    header = ["busy, placed domains", "vnuioad, of a core per guest", "libvirtd", "together"]
    print(table(header, [[count, *(f"{share:.4%}" for share in (*shares, sum(shares)))]]))


def placement(quick: bool) -> None:
    script = Path(__file__).with_name("placement.py")
    path = f"PYTHONPATH={ROOT}/tests:{ROOT}/tests/guest/vnuioad"
    guest = (ROOT / "scripts/guest", "--nodes", 4, "--memory", 768, "--systemd", "--")
    result = run(*guest, "env", path, sys.executable, script, 15 if quick else 30, timeout=1800)
    print(result.stderr, file=sys.stderr)
    rows = [json.loads(line) for line in result.stdout.splitlines()]
    header = ["placed by", "threads held on the NIC's node", "vCPU seen there", "memory there"]
    print(table([*header, "quiet and pinned domains"], rows))


PARTS = {part.__name__: part for part in (scenarios, decisions, sampling, placement)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    print(machine(), end="\n\n")
    for name in options.only or PARTS:
        PARTS[name](options.quick)
        sys.stdout.flush()
