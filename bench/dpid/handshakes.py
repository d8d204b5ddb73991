# SPDX-License-Identifier: BSD-2-Clause
"""What a QUIC handshake and a DNS lookup cost, from a file and live."""

import re
import struct
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

from watchers import PEER, Dpid, Maker, NdpiReader, settle, timing_ebpf

from common import goals, interleave, median, never, pinned, ratio, table
from lab import Lab, program, run
from lab.captures import mirror, pcap
from lab.quic import CLASSIC, client_hello, initials

CLIENT, SERVER = 0x0B000000, 0x0A000001
DROP_RULE = "[rule blocked]\nhost = *.blocked.test\naction = drop\n"
PACKETS_A_SECOND = 10_000
LIBPCAP_TIMEOUT_S = 1  # ndpiReader gets its last packets only after this long


def frame(ends: tuple[int, int], ports: tuple[int, int], payload: bytes) -> bytes:
    ip = struct.pack("!BBHIBBHII", 0x45, 0, 28 + len(payload), 0, 64, 17, 0, *ends)
    udp = struct.pack("!4H", *ports, 8 + len(payload), 0)
    return b"\2\0\0\0\0\1\2\0\0\0\0\2\x08\0" + ip + udp + payload


def host(number: int) -> str:
    return f"host{number:07}.example.org"


def quic(number: int, key_bytes: int) -> list[bytes]:
    packets = initials(client_hello(host(number), key_bytes), key_id=number.to_bytes(8, "big"))
    return [frame((CLIENT + number, SERVER), (40000, 443), packet) for packet in packets]


def lookup(number: int, one_socket: bool) -> list[bytes]:
    ends = (CLIENT + (0 if one_socket else number), SERVER)
    labels = b"".join(bytes([len(label)]) + label.encode() for label in host(number).split("."))
    question = labels + b"\0\0\1\0\1"
    query = struct.pack("!6H", number % 65536, 0x0100, 1, 0, 0, 0) + question
    answer = struct.pack("!6H", number % 65536, 0x8180, 1, 1, 0, 0) + question
    answer += struct.pack("!HHHIHI", 0xC00C, 1, 1, 60, 4, number)
    return [frame(ends, (40000, 53), query), frame(ends[::-1], (53, 40000), answer)]


WORKLOADS: dict[str, Callable[[int], list[bytes]]] = {
    "QUIC, one datagram": partial(quic, key_bytes=CLASSIC),
    "QUIC, post-quantum, two datagrams": partial(quic, key_bytes=1216),
    "DNS, a socket for each lookup": partial(lookup, one_socket=False),
    "DNS, one socket for all": partial(lookup, one_socket=True),
}


def child_seconds(*command: str | int | Path) -> float:
    before = getrusage(RUSAGE_CHILDREN)
    run(*command)
    after = getrusage(RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def names_in(*command: str | int | Path) -> int:
    return len(set(re.findall(r"host\d{7}\.example\.org", run(*command).stdout)))


def from_file(path: Path, count: int, rounds: int) -> tuple[list[str], int]:
    """A row's cells, and how many names dpid missed. Starting up is taken off."""
    empty = path.with_name("empty.pcap")
    empty.write_bytes(pcap([]))
    commands = {"dpid": (program("dpid"), "-r"), PEER: ("ndpiReader", "-e", "0", "-i")}

    def cost(name: str) -> float:
        command = commands[name]
        return 1e6 * (child_seconds(*command, path) - child_seconds(*command, empty)) / count

    costs = interleave({name: partial(cost, name) for name in commands}, rounds, warm_up=0)
    ours = names_in(*commands["dpid"], path, "--json")
    theirs = names_in(*commands[PEER], path, "-v", "2")
    cells = [median(each).text(".1f") for each in costs.values()]
    cells.append(ratio(costs["dpid"], costs[PEER]).text(".2f", "×"))
    return [*cells, f"{ours:,}", f"{theirs:,}"], count - ours


def live(lab: Lab, path: Path, count: int, rounds: int) -> list[str]:
    sender, watching = mirror(lab, str(len(lab.hosts)))
    rules = watching.write("dpid.conf", DROP_RULE)
    makers: dict[str, Maker] = {
        "dpid": lambda at: Dpid(at, "eth0"),
        "rule": lambda at: Dpid(at, "eth0", "-c", rules),
        PEER: lambda at: NdpiReader(at, "eth0"),
    }

    def cost(name: str) -> float:
        watcher = makers[name](watching)
        before = watcher.seconds() + watcher.ebpf_seconds()
        sender.run("tcpreplay", "-q", "-T", "nano", "--pps", PACKETS_A_SECOND, "-i", "eth0", path)
        time.sleep(LIBPCAP_TIMEOUT_S)
        settle(watcher)
        seconds = watcher.seconds() + watcher.ebpf_seconds() - before
        watcher.stop()
        return 1e6 * seconds / count

    costs = interleave({name: partial(cost, name) for name in makers}, rounds, warm_up=0)
    cells = [median(each).text(".1f") for each in costs.values()]
    return [*cells, ratio(costs["dpid"], costs[PEER]).text(".2f", "×")]


def handshakes(lab: Lab, quick: bool) -> str:
    count, rounds = (2000, 1) if quick else (40_000, 3)
    path = lab.folder / "handshakes.pcap"
    rows, missed = [], 0
    for name, make in WORKLOADS.items():
        path.write_bytes(pcap((f for n in range(count) for f in make(n)), seconds_apart=0.0001))
        with pinned():
            cells, unnamed = from_file(path, count, rounds)
        rows.append([name, *cells])
        missed += unnamed
    heading = ["dpid", PEER, "ratio", f"dpid's names, of {count:,}", "ndpiReader's"]
    text = table(["µs of CPU each, from a file", *heading], rows)
    return text + "\n" + goals(never("names that dpid missed", missed))


def live_handshakes(lab: Lab, quick: bool, kind: str) -> str:
    count, rounds = (500, 1) if quick else (5000, 3)
    path = lab.folder / "handshakes.pcap"
    rows = []
    for name, make in WORKLOADS.items():
        if name.startswith(kind):
            path.write_bytes(pcap(f for number in range(count) for f in make(number)))
            with pinned(), timing_ebpf():
                rows.append([name, *live(lab, path, count, rounds)])
    return table(["µs of CPU each, live", "dpid", "with a drop rule", PEER, "dpid's ratio"], rows)
