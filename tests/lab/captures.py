# SPDX-License-Identifier: BSD-2-Clause
"""Capture files: writing them, the public ones, and ndpiReader's verdicts on those."""

import struct
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, SupportsBytes

from .host import Host
from .network import Lab
from .paths import public_data
from .process import run

ETHERNET = 1
NAME_BYTES = 31  # ndpiReader cuts names here

Verdicts = Counter[tuple[int | str, ...]]


def pcap(
    frames: Iterable[SupportsBytes],
    link_type: int = ETHERNET,
    seconds_apart: float = 0.001,
    snap: int = 1 << 18,
) -> bytes:
    parts = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, link_type)]
    for number, frame in enumerate(map(bytes, frames)):
        seconds, us = divmod(round(number * seconds_apart * 1e6), 10**6)
        kept = frame[:snap]
        parts += [struct.pack("<IIII", 1700000000 + seconds, us, len(kept), len(frame)), kept]
    return b"".join(parts)


def public_captures() -> list[Path]:
    folder = public_data("captures")
    return sorted(folder.glob("*.pcap*")) if folder else []


def ethernet_frames(paths: Iterable[Path], *expression: str) -> Iterator[bytes]:
    """The frames of those captures whose link type is Ethernet. It takes tcpdump's filter."""
    for path in paths:
        command = ["tcpdump", "-r", str(path), "-w", "-", *expression]
        data = subprocess.run(command, capture_output=True, check=True).stdout
        at = 24
        while at < len(data) and struct.unpack_from("=I", data, 20)[0] == ETHERNET:
            (size,) = struct.unpack_from("=I", data, at + 8)
            yield data[at + 16 : at + 16 + size]
            at += 16 + size


def reference_verdicts(path: Path, scratch: Path) -> Verdicts:
    """ndpiReader's IPv6 text is unreliable, so flows are told apart by ports and counts."""
    out = scratch / "reference.csv"
    run("ndpiReader", "-q", "-v", 2, "-w", "/dev/null", "-C", out, "-i", path)
    heading, *lines = out.read_text(errors="replace").splitlines()
    rows = (dict(zip(heading.split(","), line.split(","), strict=False)) for line in lines)
    return Counter(
        (
            *(int(row[key]) for key in ("protocol", "src_port", "dst_port")),
            int(row["c_to_s_pkts"]) + int(row["s_to_c_pkts"]),
            int(row["c_to_s_bytes"]) + int(row["s_to_c_bytes"]),
            row["ndpi_proto"],
        )
        for row in rows
    )


def dpid_verdicts(records: Iterable[Mapping[str, Any]]) -> Verdicts:
    keys = ("ip_proto", "src_port", "dst_port", "packets", "bytes")
    return Counter((*(r[key] for key in keys), r["protocol"][:NAME_BYTES]) for r in records)


def mirror(lab: Lab, name: str = "") -> tuple[Host, Host]:
    """A sender, and a host that only listens to it: neither has an address on its eth0."""
    sender, watcher = lab.host(f"sender{name}"), lab.host(f"watcher{name}")
    lab.link(sender.port("eth0"), watcher.port("eth0"), mtu=65535)
    for host in (sender, watcher):
        host.sysctl({"net.ipv6.conf.eth0.disable_ipv6": 1})
    return sender, watcher
