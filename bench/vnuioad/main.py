# SPDX-License-Identifier: BSD-2-Clause
"""vnuioad's policy, its cost, and its placement beside numad's and the scheduler's."""

import json
import math
import socket
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from common import (
    Goal,
    at_least,
    at_most,
    cpus,
    goals,
    never,
    process_seconds,
    run_sections,
    section_parser,
    table,
)
from lab import ROOT, Lab, program, run, wait_for
from lab.libvirt import Libvirtd, send_frames

BATCH_SEEDS = 20
# The policy was tuned, and is unit-tested, on seeds below 1,000.
FIRST_SEED = 100_000
WAIT_RULE = 0.02
PLACERS = ("no daemon", "static binding", "greedy", "vnuioad")


def run_trials(seeds: int, noise: float) -> list[Any]:
    def batch(first: int) -> Any:
        output = run(
            program("vnuioad_policy"), "trials", first, BATCH_SEEDS, str(noise), timeout=600
        ).stdout
        return json.loads(output)["trials"]

    firsts = range(FIRST_SEED, FIRST_SEED + seeds, BATCH_SEEDS)
    with ThreadPoolExecutor(len(cpus())) as pool:
        return [trial for each in pool.map(batch, firsts) for trial in each]


def local_share(trials: list[Any], placer: str, span: str = "") -> float:
    local = sum(trial[placer][f"{span}local"] for trial in trials)
    return float(local / sum(trial[f"{span}best"] for trial in trials))


def placer_row(trials: list[Any], placer: str) -> list[object]:
    results = [trial[placer] for trial in trials]
    return [
        placer,
        sum(result["harm"] > WAIT_RULE for result in results),
        f"{max(result['harm'] for result in results):.1%}",
        f"{local_share(trials, placer):.1%}",
        f"{local_share(trials, placer, 'mean_'):.1%}",
        sum(result["late_moves"] > 0 for result in results),
        f"{statistics.mean(result['moved_bytes'] for result in results) / 2**30:.0f} GiB",
    ]


def scenarios(quick: bool) -> str:
    seeds = BATCH_SEEDS if quick else 1000
    rows, details, judged = [], [], []
    for noise in (0, 0.1):
        trials = run_trials(seeds, noise)
        title = f"±{noise:.0%} noise" if noise else "no noise"
        ours = [trial["vnuioad"] for trial in trials]
        rows += [[title, *placer_row(trials, placer)] for placer in PLACERS]
        settling = [result["settled_s"] for result in ours]
        times = f"{statistics.median(settling):.0f} s, {max(settling)} s"
        good = sum(trial["vnuioad"]["local"] >= 0.95 * trial["best"] for trial in trials)
        fullest = max(result["fullest_cpu"] for result in ours)
        details.append([title, times, f"{good} of {seeds:,}", f"{fullest:.0%}"])
        harm, share = max(result["harm"] for result in ours), local_share(trials, "vnuioad")
        judged += [
            at_most(f"the most extra wait: {title}", 100 * WAIT_RULE, 100 * harm, ".1f", "%"),
            at_least(f"NIC-local traffic, of the bound: {title}", 95, 100 * share, ".1f", "%"),
            never(f"scenarios with a late move: {title}", sum(r["late_moves"] > 0 for r in ours)),
            never(f"moves that overfill memory: {title}", sum(r["overfills"] for r in ours)),
        ]
    header = ["modelled", "placer", "scenarios with harm", "most extra wait", "local, settled"]
    header += ["local, whole run", "scenarios with a late move", "pages moved"]
    ours_header = ["vnuioad", "to the last move: median, longest", "scenarios at 95% by themselves"]
    ours_header += ["most CPU load after a move"]
    return "\n".join([table(header, rows), table(ours_header, details), goals(*judged)])


def decisions(_quick: bool) -> str:
    results = json.loads(run(program("vnuioad_policy"), "decide").stdout)
    rows = [
        [nodes, r["guests"], f"{statistics.median(r['ms']):.2f} ms", f"{max(r['ms']):.2f} ms"]
        for nodes, r in results.items()
    ]
    slowest = max(max(r["ms"]) for r in results.values())
    text = table(["nodes", "guests", "median decision", "slowest"], rows)
    return text + "\n" + goals(at_most("the slowest decision", 10, slowest, ".2f", " ms"))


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


def sampling(quick: bool) -> str:
    count, seconds = (4, 5) if quick else (40, 30)
    with (
        Lab() as lab,
        Libvirtd(lab.host("host")) as libvirtd,
        tempfile.TemporaryDirectory() as root,
    ):
        make_two_nodes(Path(root))
        limits = "cpu_limit = 100%\ncpu_overload = 100%\nwait_limit = 100%\nburst_share = 0\n"
        limits += "memory = off"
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
    text = table(header, [[count, *(f"{share:.4%}" for share in (*shares, sum(shares)))]])
    cost = at_most("sampling, of a core for each guest", 0.05, 100 * sum(shares), ".3f", "%")
    return text + "\n" + goals(cost)


def placement(quick: bool) -> str:
    script = Path(__file__).with_name("placement.py")
    path = f"PYTHONPATH={ROOT}/tests:{ROOT}/tests/guest/vnuioad"
    guest = (ROOT / "scripts/guest", "--nodes", 4, "--memory", 768, "--systemd", "--")
    result = run(*guest, "env", path, sys.executable, script, 15 if quick else 30, timeout=1800)
    print(result.stderr, file=sys.stderr)
    placers = {name: rest for name, *rest in map(json.loads, result.stdout.splitlines())}
    rows = [
        [
            name,
            "never" if math.isinf(held_s) else f"after {held_s:.1f} s",
            f"{seen:.0%}",
            f"{memory:.1%}",
            others,
        ]
        for name, (held_s, seen, memory, others) in placers.items()
    ]
    header = ["placed by", "threads held on the NIC's node", "vCPU seen there", "memory there"]
    held_s, _, memory, others = placers["vnuioad"]
    judged = goals(
        at_most("until the threads are on the NIC's node", 10, held_s, ".1f", " s"),
        at_least("anonymous memory there", 95, 100 * memory, ".1f", "%"),
        Goal("a quiet and a pinned domain", "untouched", others, others == "untouched"),
    )
    return table([*header, "quiet and pinned domains"], rows) + "\n" + judged


SECTIONS = {section.__name__: section for section in (scenarios, decisions, sampling, placement)}

if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(s, options.quick) for n, s in SECTIONS.items()}, options))
