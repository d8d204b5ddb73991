# SPDX-License-Identifier: BSD-2-Clause
"""dpid beside ndpiReader. The parts that use public captures need VNFKIT_TEST_DATA."""

import argparse
import json
import re
import struct
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from long_flow import LongFlow
from watchers import NOTHING, PEER, Dpid, EmptyFilter, Maker, NdpiReader, Watcher, settle

from common import interleave, machine, median, pinned, ratio, table
from lab import Host, Lab, program, run, wait_for
from lab.captures import (
    dpid_verdicts,
    ethernet_frames,
    mirror,
    pcap,
    public_captures,
    reference_verdicts,
)


def records(text: str) -> Iterator[dict[str, object]]:
    return map(json.loads, text.splitlines())


def loss(ours: list[float], baseline: list[float]) -> str:
    rounds = zip(ours, baseline, strict=True)
    return median([100 * (1 - a / b) for a, b in rounds if b]).text(".1f", "%")


def merged(lab: Lab) -> tuple[Path, int]:
    """The public Ethernet captures as one file, and its number of packets."""
    frames = list(ethernet_frames(public_captures()))
    path = lab.folder / "merged.pcap"
    path.write_bytes(pcap(frames))
    return path, len(frames)


def verdicts(lab: Lab, _quick: bool) -> str:
    same = total = 0
    for path in public_captures():
        theirs = reference_verdicts(path, lab.folder)
        ours = run(program("dpid"), "-r", path, "--json", "--no-expiry").stdout
        same += (theirs & dpid_verdicts(records(ours))).total()
        total += theirs.total()

    path, packets = merged(lab)
    sender, host = mirror(lab)

    def replay(*flags: str) -> list[dict[str, object]]:
        dpid = Dpid(host, "eth0", "--json", "--no-expiry", *flags)
        sender.run("tcpreplay", "-q", "--pps", 20000, "-i", "eth0", path)
        wait_for(lambda: int(dpid.status()["packets"]) >= packets)
        dpid.stop()
        return list(records(dpid.process.stdout))

    bypassed, copied = dpid_verdicts(replay()), dpid_verdicts(replay("--no-bypass"))
    return table(
        ["verdicts and counts", "flows", "identical"],
        [
            ["from the files, against ndpiReader", total, same],
            ["replayed, against --no-bypass", copied.total(), (bypassed & copied).total()],
        ],
    )


def replay_rate(sender: Host, watcher: Watcher, *words: str | int | Path) -> float:
    out = sender.run("tcpreplay", "-qtK", "-i", "eth0", *words).stdout
    settle(watcher)
    return float(re.findall(r"([\d.]+) pps", out)[-1])


def replay_table(lab: Lab, title: str, flags: list[str], quick: bool) -> str:
    path, packets = merged(lab)
    loops, rounds = (5, 3) if quick else (20, 7)
    makers: dict[str, Maker] = {
        NOTHING: lambda _: Watcher(),
        "dpid": lambda host: Dpid(host, "eth0"),
        "dpid --no-expiry": lambda host: Dpid(host, "eth0", "--no-expiry"),
        PEER: lambda host: NdpiReader(host, "eth0"),
    }
    sender, host = mirror(lab, str(len(lab.hosts)))
    lost = dict.fromkeys(makers, 0)

    def measure(name: str) -> float:
        watcher = makers[name](host)
        rate = replay_rate(sender, watcher, "--loop", loops, *flags, path)
        if isinstance(watcher, Dpid):
            lost[name] += watcher.status()["lost_copies"]
        watcher.stop()
        if isinstance(watcher, NdpiReader):
            read = re.findall(r"of (\d+) packets total", watcher.process.stdout)
            lost[name] += loops * packets - int(read[-1])
        return rate

    rates = interleave({name: partial(measure, name) for name in makers}, rounds, warm_up=0)
    return table(
        [title, "packets/s", "rate lost", "packets missed"],
        [
            [
                name,
                median(rate).text(",.0f"),
                loss(rate, rates[NOTHING]),
                f"{lost[name]:,} of {rounds * loops * packets:,}",
            ]
            for name, rate in rates.items()
        ],
    )


def replay(lab: Lab, quick: bool) -> str:
    with pinned():
        fresh = replay_table(lab, "replay, new addresses each pass", ["--unique-ip"], quick)
        return fresh + "\n" + replay_table(lab, "replay, the same each pass", [], quick)


def long_flow(lab: Lab, quick: bool) -> str:
    makers: dict[str, Maker] = {
        NOTHING: lambda _: Watcher(),
        "a filter that does nothing": lambda host: EmptyFilter(host, "front"),
        "dpid": lambda host: Dpid(host, "front"),
        "dpid, both interfaces": lambda host: Dpid(host, "front,back"),
        "dpid --no-bypass": lambda host: Dpid(host, "front", "--no-bypass"),
        PEER: lambda host: NdpiReader(host, "front"),
    }

    def contender(make: Maker) -> Callable[[], tuple[float, float, int]]:
        flow = LongFlow(lab)
        watcher = make(flow.router)
        flow.start()

        def measure() -> tuple[float, float, int]:
            seconds, received = watcher.seconds(), flow.received_bytes()
            rate = flow.turn()
            return rate, watcher.seconds() - seconds, flow.received_bytes() - received

        return measure

    with pinned():
        samples = interleave({n: contender(m) for n, m in makers.items()}, 20 if quick else 400)
    rates = {name: [row[0] for row in rows] for name, rows in samples.items()}
    # A mean, since dpid works only once a second, and a turn is far shorter.
    costs = {
        name: 1e12 * sum(row[1] for row in rows) / sum(row[2] for row in rows)
        for name, rows in samples.items()
    }
    return table(
        ["one long flow", "Gbit/s", "throughput lost", "its CPU, ms/GB", "of ndpiReader's"],
        [
            [
                name,
                median(rate).text(".2f"),
                loss(rate, rates[NOTHING]),
                f"{costs[name]:.2f}",
                f"1/{costs[PEER] / costs[name]:.1f}" if costs[name] else "",
            ]
            for name, rate in rates.items()
        ],
    )


def write_long_file(path: Path, packets: int, fresh: bool) -> None:
    """The captures over and over. If `fresh`, IPv4 flows have new addresses each time."""
    frames = list(ethernet_frames(public_captures()))
    data, at, addresses = bytearray(pcap(frames, seconds_apart=0)), 24, []
    for frame in frames:
        if fresh and frame[12:14] == b"\x08\x00":
            addresses += [at + 16 + 29, at + 16 + 33]
        at += 16 + len(frame)
    with path.open("wb") as out:
        out.write(data[:24])
        for _ in range(-(-packets // len(frames))):
            out.write(memoryview(data)[24:])
            for at in addresses:
                data[at] = (data[at] + 1) % 256


def read_file(lab: Lab, quick: bool) -> str:
    path, packets = lab.folder / "long.pcap", 500_000 if quick else 5_000_000

    def seconds(*command: str | Path) -> float:
        start = time.perf_counter()
        run(*command)
        return time.perf_counter() - start

    rows = []
    for name, fresh in (("the same flows again", False), ("new flows each pass", True)):
        write_long_file(path, packets, fresh)
        contenders = {
            "dpid": partial(seconds, program("dpid"), "--no-expiry", "-r", path),
            PEER: partial(seconds, "ndpiReader", "-e", "0", "-i", path),
        }
        with pinned():
            times = interleave(contenders, 3, warm_up=0)
        speed = ratio(times[PEER], times["dpid"]).text(".2f", "×")
        rows.append([name, *(median(times[who]).text(".2f", " s") for who in contenders), speed])
    return table([f"a file of {packets:,} packets", "dpid", PEER, "dpid's speed"], rows)


def dns_answer(number: int) -> bytes:
    """One packet that makes a flow of its own, with a verdict and a host name."""
    name = b"\x0bhost%07d\x07example\x03org\0" % number
    answer = struct.pack("!HHHIHI", 0xC00C, 1, 1, 60, 4, number)
    dns = struct.pack("!6H", 1, 0x8180, 1, 1, 0, 0) + name + b"\0\1\0\1" + answer
    ip = struct.pack(
        "!BBHIBBHII", 0x45, 0, 28 + len(dns), 0, 64, 17, 0, 0x0A000001, 0x0B000000 + number
    )
    return (
        b"\2\0\0\0\0\1\2\0\0\0\0\2\x08\0" + ip + struct.pack("!4H", 53, 9999, 8 + len(dns), 0) + dns
    )


def memory(lab: Lab, quick: bool) -> str:
    flows = 100_000 if quick else 1_000_000
    path = lab.folder / "flows.pcap"
    path.write_bytes(pcap(map(dns_answer, range(flows))))
    sender, host = mirror(lab)
    dpid = Dpid(host, "eth0", "--no-expiry")
    sender.run("tcpreplay", "-q", "--pps", 50000, "-i", "eth0", path)
    wait_for(
        lambda: int(dpid.status()["inspected_packets"] + dpid.status()["lost_copies"]) >= flows
    )
    if dpid.status()["lost_copies"]:
        return "memory: no figure, since the machine was too busy for dpid to keep up\n"

    def total(pattern: str, files: list[Path]) -> int:
        return sum(int(n) for file in files for n in re.findall(pattern, file.read_text()))

    processes = [Path(f"/proc/{pid}") for pid in dpid.pids()]
    # The rings are mapped, but memlock has them already.
    user = 1024 * total(r"Pss_Anon:\s+(\d+)", [path / "smaps_rollup" for path in processes])
    kernel = total(r"memlock:\s+(\d+)", list((processes[0] / "fdinfo").iterdir()))
    return table(
        [f"bytes a flow, at {flows:,}", "kernel", "user space", "together"],
        [["all that dpid holds", *(round(part / flows) for part in (kernel, user, kernel + user))]],
    )


PARTS = {
    "verdicts": verdicts,
    "replay": replay,
    "long-flow": long_flow,
    "file": read_file,
    "memory": memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    parser.add_argument("--only", action="append", choices=PARTS, help="run just this part")
    options = parser.parse_args()
    print(machine(), end="\n\n")
    for name in options.only or PARTS:
        if PARTS[name] in (verdicts, replay, read_file) and not public_captures():
            print(f"{name}: skipped, since VNFKIT_TEST_DATA has no captures/\n")
            continue
        with Lab() as lab:
            print(PARTS[name](lab, options.quick), flush=True)


if __name__ == "__main__":
    main()
