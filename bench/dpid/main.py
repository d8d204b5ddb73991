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

from handshakes import handshakes, live_handshakes
from long_flow import LongFlow
from watchers import (
    NOTHING,
    PEER,
    Dpid,
    EmptyFilter,
    Maker,
    NdpiReader,
    Watcher,
    settle,
    timing_ebpf,
)

from common import (
    Estimate,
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


def replay(lab: Lab, quick: bool, fresh: bool) -> str:
    title = "replay, new addresses each pass" if fresh else "replay, the same each pass"
    path, packets = merged(lab)
    loops, rounds = (5, 3) if quick else (20, 6 if fresh else 5)
    makers: dict[str, Maker] = {
        NOTHING: lambda _: Watcher(),
        "dpid": lambda host: Dpid(host, "eth0"),
        PEER: lambda host: NdpiReader(host, "eth0"),
    }
    if not fresh:
        makers["dpid --no-expiry"] = lambda host: Dpid(host, "eth0", "--no-expiry")
    sender, host = mirror(lab)
    lost = dict.fromkeys(makers, 0)

    def measure(name: str) -> float:
        watcher = makers[name](host)
        rate = replay_rate(sender, watcher, "--loop", loops, *["--unique-ip"] * fresh, path)
        if isinstance(watcher, Dpid):
            lost[name] += watcher.status()["lost_copies"]
        watcher.stop()
        if isinstance(watcher, NdpiReader):
            read = re.findall(r"of (\d+) packets total", watcher.process.stdout)
            lost[name] += loops * packets - int(read[-1])
        return rate

    with pinned():
        rates = interleave({name: partial(measure, name) for name in makers}, rounds, warm_up=0)
    text = table(
        [title, "packets/s", "over ndpiReader's", "rate lost", "packets missed"],
        [
            [
                name,
                median(rate).text(",.0f"),
                ratio(rate, rates[PEER]).text(".2f", "×"),
                loss(rate, rates[NOTHING]).text(".1f", "%"),
                f"{lost[name]:,} of {rounds * loops * packets:,}",
            ]
            for name, rate in rates.items()
        ],
    )
    gain = ratio(rates["dpid"], rates[PEER])
    judged = goals(
        at_least(f"{title}: packets/s over ndpiReader's", 1.38, gain),
        never(f"{title}: packets missed", lost["dpid"]),
    )
    return f"{text}\n{judged}"


BOTH, FAR = "dpid, both interfaces", "dpid, the flow in the far part"
EMPTY, NO_BYPASS = "a filter that does nothing", "dpid --no-bypass"
CROWD = 200_000  # flows, which leave no slot in the near part


def start_long_flow(lab: Lab, name: str) -> tuple[LongFlow, Watcher]:
    makers: dict[str, Maker] = {
        NOTHING: lambda _: Watcher(),
        EMPTY: lambda host: EmptyFilter(host, "front"),
        "dpid": lambda host: Dpid(host, "front"),
        BOTH: lambda host: Dpid(host, "front,back"),
        NO_BYPASS: lambda host: Dpid(host, "front", "--no-bypass"),
        PEER: lambda host: NdpiReader(host, "front"),
    }
    flow = LongFlow(lab)
    if name == FAR:
        return flow, start_in_a_crowd(flow)
    watcher = makers[name](flow.router)
    flow.start()
    return flow, watcher


def start_in_a_crowd(flow: LongFlow) -> Dpid:
    """The crowd then expires, or dpid's work on it would fall into the others' turns."""
    path = flow.client.folder / "crowd.pcap"
    path.write_bytes(pcap(map(dns_answer, range(CROWD))))
    config = flow.router.write("dpid.conf", "[dpid]\nudp_timeout = 1h\nbuffer_mib = 128\n")
    dpid = Dpid(flow.router, "front", "-c", config)
    flow.client.run("tcpreplay", "-qt", "-i", "eth0", path)
    flow.start()
    wait_for(lambda: int(dpid.status()["active_flows"]) >= CROWD)
    config.write_text(config.read_text().replace("1h", "1s"))
    flow.router.run(program("dpid"), "reload", *dpid.control)
    wait_for(lambda: int(dpid.status()["active_flows"]) < 10)
    return dpid


def long_flow(lab: Lab, quick: bool, names: list[str], turns: int) -> str:
    with pinned():
        flows = {name: start_long_flow(lab, name)[0].turn for name in (NOTHING, *names)}
        rates = interleave(flows, 20 if quick else turns)
    losses = {name: loss(rate, rates[NOTHING]) for name, rate in rates.items()}
    text = table(
        ["one long flow", "Gbit/s", "throughput lost"],
        [[n, median(r).text(".2f"), losses[n].text(".1f", "%")] for n, r in rates.items()],
    )
    if "dpid" not in names:
        return text
    goal = at_most("throughput lost by a long flow", 5, losses["dpid"], ".1f", "%")
    return f"{text}\n{goals(goal)}"


def long_flow_cpu(lab: Lab, quick: bool) -> str:
    def clocks(flow: LongFlow, watcher: Watcher) -> tuple[float, float, int]:
        return watcher.seconds(), watcher.ebpf_seconds(), flow.received_bytes()

    with pinned(), timing_ebpf():
        started = {n: start_long_flow(lab, n) for n in (FAR, "dpid", BOTH, NO_BYPASS, PEER)}
        before = {name: clocks(*each) for name, each in started.items()}
        interleave({name: flow.turn for name, (flow, _) in started.items()}, 20 if quick else 120)
        costs = {}
        for name, each in started.items():
            *seconds, size = (b - a for a, b in zip(before[name], clocks(*each), strict=True))
            costs[name] = [1e12 * part / size for part in seconds]
    shares = {name: 100 * sum(parts) / sum(costs[PEER]) for name, parts in costs.items()}
    text = table(
        ["ms of CPU for each GB", "processes", "eBPF", "together", "of ndpiReader's"],
        [
            [
                name,
                *(f"{ms:.1f}" for ms in (*costs[name], sum(costs[name]))),
                f"{shares[name]:.0f}%",
            ]
            for name in ("dpid", BOTH, FAR, NO_BYPASS, PEER)
        ],
    )
    goal = at_most("a long flow's CPU with eBPF, of ndpiReader's", 2, shares["dpid"], ".0f", "%")
    return f"{text}\n{goals(goal)}"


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


def read_file(lab: Lab, quick: bool, fresh: bool) -> str:
    path, packets = lab.folder / "long.pcap", 500_000 if quick else 5_000_000

    def seconds(*command: str | Path) -> float:
        start = time.perf_counter()
        run(*command)
        return time.perf_counter() - start

    name = "new flows each pass" if fresh else "the same flows again"
    write_long_file(path, packets, fresh)
    contenders = {
        "dpid": partial(seconds, program("dpid"), "--no-expiry", "-r", path),
        PEER: partial(seconds, "ndpiReader", "-e", "0", "-i", path),
    }
    with pinned():
        times = interleave(contenders, 3, warm_up=0)
    row = [name, *(median(times[who]).text(".2f", " s") for who in contenders)]
    speed = ratio(times[PEER], times["dpid"])
    goal = at_least(f"speed on a file, over ndpiReader's: {name}", 2, speed)
    return table([f"a file of {packets:,} packets", "dpid", PEER], [row]) + "\n" + goals(goal)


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


SECTIONS: dict[str, Callable[[Lab, bool], str]] = {
    "verdicts": verdicts,
    "replay": partial(replay, fresh=True),
    "replay-same": partial(replay, fresh=False),
    "long-flow": partial(long_flow, names=[EMPTY, "dpid"], turns=400),
    "long-flow-copied": partial(long_flow, names=[NO_BYPASS, PEER], turns=200),
    "long-flow-harder": partial(long_flow, names=[FAR, BOTH], turns=300),
    "long-flow-cpu": long_flow_cpu,
    "file": partial(read_file, fresh=True),
    "file-same": partial(read_file, fresh=False),
    "handshakes": handshakes,
    "quic-live": partial(live_handshakes, kind="QUIC"),
    "dns-live": partial(live_handshakes, kind="DNS"),
    "memory": memory,
}


def section(name: str, quick: bool) -> str:
    if name.startswith(("verdicts", "replay", "file")) and not public_captures():
        raise Skipped("VNFKIT_TEST_DATA names no folder with captures/ in it")
    with Lab() as lab:
        return SECTIONS[name](lab, quick)


if __name__ == "__main__":
    options = section_parser(__doc__, SECTIONS).parse_args()
    sys.exit(run_sections({n: partial(section, n, options.quick) for n in SECTIONS}, options))
