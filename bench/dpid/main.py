# SPDX-License-Identifier: BSD-2-Clause
"""dpid beside ndpiReader. The parts that use public captures need VNFKIT_TEST_DATA."""

import json
import re
import struct
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from handshakes import handshakes
from long_flow import LongFlow
from watchers import NOTHING, PEER, Dpid, EmptyFilter, Maker, NdpiReader, Watcher, settle

from common import (
    Estimate,
    Goal,
    Skipped,
    at_least,
    at_most,
    goals,
    interleave,
    median,
    never,
    pinned,
    ratio,
    run_sections,
    section_parser,
    table,
)
from lab import Host, Lab, LabError, program, run, wait_for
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


def loss(ours: list[float], baseline: list[float]) -> Estimate:
    rounds = zip(ours, baseline, strict=True)
    return median([100 * (1 - a / b) for a, b in rounds if b])


def merged(lab: Lab) -> tuple[Path, int]:
    """The public Ethernet captures as one file, and its number of packets."""
    frames = list(ethernet_frames(public_captures()))
    path = lab.folder / "merged.pcap"
    path.write_bytes(pcap(frames))
    return path, len(frames)


def verdicts(lab: Lab, _quick: bool) -> str:
    same = renamed = total = 0
    for path in public_captures():
        theirs = reference_verdicts(path, lab.folder)
        command = (program("dpid"), "-r", path, "--json", "--no-expiry")
        same += (theirs & dpid_verdicts(records(run(*command, "--domains", "none").stdout))).total()
        renamed += (theirs - dpid_verdicts(records(run(*command).stdout))).total()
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
    text = table(
        ["verdicts and counts", "flows", "identical"],
        [
            ["from the files with --domains none, against ndpiReader", total, same],
            ["the same with the list of domains", total, total - renamed],
            ["replayed, against --no-bypass", copied.total(), (bypassed & copied).total()],
        ],
    )
    return (
        text
        + "\n"
        + goals(
            never("flows that differ from ndpiReader's", total - same),
            never("flows that differ from `--no-bypass`", (copied - bypassed).total()),
        )
    )


def replay_rate(sender: Host, watcher: Watcher, *words: str | int | Path) -> float:
    out = sender.run("tcpreplay", "-qtK", "-i", "eth0", *words).stdout
    settle(watcher)
    return float(re.findall(r"([\d.]+) pps", out)[-1])


def replay_table(lab: Lab, title: str, flags: list[str], quick: bool) -> tuple[str, list[Goal]]:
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
    text = table(
        [title, "packets/s", "rate lost", "packets missed"],
        [
            [
                name,
                median(rate).text(",.0f"),
                loss(rate, rates[NOTHING]).text(".1f", "%"),
                f"{lost[name]:,} of {rounds * loops * packets:,}",
            ]
            for name, rate in rates.items()
        ],
    )
    ours, theirs = (loss(rates[name], rates[NOTHING]).value for name in ("dpid", PEER))
    return text, [
        at_most(f"{title}: rate lost, over ndpiReader's loss", 0.5, ours / theirs),
        never(f"{title}: packets missed", lost["dpid"]),
    ]


def replay(lab: Lab, quick: bool) -> str:
    with pinned():
        fresh, first = replay_table(lab, "replay, new addresses each pass", ["--unique-ip"], quick)
        same, second = replay_table(lab, "replay, the same each pass", [], quick)
    return "\n".join([fresh, same, goals(*first, *second)])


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
    text = table(
        ["one long flow", "Gbit/s", "throughput lost", "its CPU, ms/GB", "of ndpiReader's"],
        [
            [
                name,
                median(rate).text(".2f"),
                loss(rate, rates[NOTHING]).text(".1f", "%"),
                f"{costs[name]:.2f}",
                f"1/{costs[PEER] / costs[name]:.1f}" if costs[name] else "",
            ]
            for name, rate in rates.items()
        ],
    )
    return (
        text
        + "\n"
        + goals(
            at_most(
                "throughput lost by a long flow", 5, loss(rates["dpid"], rates[NOTHING]), ".1f", "%"
            ),
            at_most("its CPU, of ndpiReader's", 2, 100 * costs["dpid"] / costs[PEER], ".2f", "%"),
        )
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

    rows, judged = [], []
    for name, fresh in (("the same flows again", False), ("new flows each pass", True)):
        write_long_file(path, packets, fresh)
        contenders = {
            "dpid": partial(seconds, program("dpid"), "--no-expiry", "-r", path),
            PEER: partial(seconds, "ndpiReader", "-e", "0", "-i", path),
        }
        with pinned():
            times = interleave(contenders, 3, warm_up=0)
        speed = ratio(times[PEER], times["dpid"])
        rows.append([name, *(median(times[who]).text(".2f", " s") for who in contenders)])
        judged.append(at_least(f"speed on a file, over ndpiReader's: {name}", 2, speed))
    return table([f"a file of {packets:,} packets", "dpid", PEER], rows) + "\n" + goals(*judged)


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
        raise LabError("the machine was too busy for dpid to keep up")

    def total(pattern: str, files: list[Path]) -> int:
        return sum(int(n) for file in files for n in re.findall(pattern, file.read_text()))

    processes = [Path(f"/proc/{pid}") for pid in dpid.pids()]
    # The rings are mapped, but memlock has them already.
    user = 1024 * total(r"Pss_Anon:\s+(\d+)", [path / "smaps_rollup" for path in processes])
    kernel = total(r"memlock:\s+(\d+)", list((processes[0] / "fdinfo").iterdir()))
    text = table(
        [f"bytes a flow, at {flows:,}", "kernel", "user space", "together"],
        [["all that dpid holds", *(round(part / flows) for part in (kernel, user, kernel + user))]],
    )
    each = (kernel + user) / flows
    return text + "\n" + goals(at_most("memory for each flow", 600, each, ".0f", " bytes"))


SECTIONS = {
    "verdicts": verdicts,
    "replay": replay,
    "long-flow": long_flow,
    "file": read_file,
    "handshakes": handshakes,
    "memory": memory,
}


def section(measure: Callable[[Lab, bool], str], quick: bool) -> str:
    if measure in (verdicts, replay, read_file) and not public_captures():
        raise Skipped("VNFKIT_TEST_DATA names no folder with captures/ in it")
    with Lab() as lab:
        return measure(lab, quick)


if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(
        run_sections({n: partial(section, s, options.quick) for n, s in SECTIONS.items()}, options)
    )
