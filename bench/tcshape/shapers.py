# SPDX-License-Identifier: BSD-2-Clause
"""The contenders, and the path on which each is measured.

peer eth0 ---- eth0 shaper back ---- eth0 inner
"""

import json
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from lab import Host, Lab, program, public_data

Shaper = Callable[[Host, Sequence[str], int], None]

PEER = {4: "10.1.0.2", 6: "fd00:1::2"}
SHAPER = {4: "10.1.0.1", 6: "fd00:1::1"}
INNER = {4: "10.2.0.2", 6: "fd00:2::2"}
WAYS = ("ingress", "egress", "forwarded egress")
# Forwarded, from a sender whose packets do not reach the shaper joined into larger ones.
WIRE_SIZE_WAY = "forwarded egress, no GSO"
# On a busy machine, tc takes minutes over 10,000 peers.
SETUP_S = 1800


class Route:
    """Traffic from `sender` to `address`, which is `receiver`'s, crosses the shaper's eth0."""

    def __init__(self, lab: Lab, way: str, version: int = 4) -> None:
        number = len(lab.hosts)
        self.shaper = lab.host(f"shaper{number}", forward=True)
        self.peer = lab.host(f"peer{number}")
        lab.link(
            self.peer.port("eth0", "10.1.0.2/24", "fd00:1::2/64"),
            self.shaper.port("eth0", "10.1.0.1/24", "fd00:1::1/64"),
        )
        self.peer.gateway(*SHAPER.values())
        self.sender, self.receiver, self.address = self.shaper, self.peer, PEER[version]
        if way == "ingress":
            self.sender, self.receiver, self.address = self.peer, self.shaper, SHAPER[version]
        elif way != "egress":
            self.sender = lab.host(f"inner{number}")
            lab.link(
                self.sender.port("eth0", "10.2.0.2/24", "fd00:2::2/64"),
                self.shaper.port("back", "10.2.0.1/24", "fd00:2::1/64"),
            )
            self.sender.gateway("10.2.0.1", "fd00:2::1")
            if way == WIRE_SIZE_WAY:
                self.sender.offload("eth0", False)


def link_info(host: Host, addresses: Sequence[str], kbit: int) -> Path:
    entries = {
        str(n): {"AS_ID": n, "IsUserAS": True, "Bandwidth": kbit, "IP-Address": address}
        for n, address in enumerate(addresses, 1)
    }
    return host.write("link_info.json", json.dumps(entries, indent=4))


def tcshape(host: Host, addresses: Sequence[str], kbit: int) -> None:
    host.run(program("tcshape"), "apply", link_info(host, addresses, kbit))


def tcshape_under_parent(host: Host, addresses: Sequence[str], kbit: int) -> None:
    """The peers may have four times the rate, which their parent then holds them to."""
    file = link_info(host, addresses, 4 * kbit)
    entries = {n: entry | {"Parent": "site"} for n, entry in json.loads(file.read_text()).items()}
    file.write_text(json.dumps(entries | {"site": {"AS_ID": "site", "Bandwidth": kbit}}))
    host.run(program("tcshape"), "apply", file)


def hashed_htb(host: Host, addresses: Sequence[str], kbit: int) -> None:
    """An HTB class for each peer, found by two levels of u32 hash tables. For one IPv4 /16."""
    add_ifb(host)
    lines = [
        "qdisc add dev eth0 handle ffff: ingress",
        "filter add dev eth0 parent ffff: protocol ip u32 match u32 0 0 "
        "action mirred egress redirect dev ifb0",
    ]
    octets = [[int(octet) for octet in address.split(".")[2:]] for address in addresses]
    for device, end, at in (("eth0", "dst", 16), ("ifb0", "src", 12)):
        u32 = f"filter add dev {device} parent 1: prio 1 protocol ip"
        lines += [
            f"qdisc add dev {device} root handle 1: htb",
            f"{u32} handle 1: u32 divisor 256",
            f"{u32} u32 ht 800:: match u32 0 0 hashkey mask 0xff00 at {at} link 1:",
        ]
        for third in sorted({third for third, _ in octets}):
            link = f"hashkey mask 0xff at {at} link {third + 2:x}:"
            lines += [
                f"{u32} handle {third + 2:x}: u32 divisor 256",
                f"{u32} u32 ht 1:{third:x}: match u32 0 0 {link}",
            ]
        for n, (address, (third, fourth)) in enumerate(zip(addresses, octets, strict=True), 1):
            rates = f"rate {kbit}kbit burst 1m cburst 1m quantum 1514"
            lines += [
                f"class add dev {device} parent 1: classid 1:{n:x} htb {rates}",
                f"{u32} u32 ht {third + 2:x}:{fourth:x}: match ip {end} {address} flowid 1:{n:x}",
            ]
    host.run("tc", "-batch", host.write("htb.batch", "\n".join(lines) + "\n"), timeout=SETUP_S)


def thesis_batch(host: Host, addresses: Sequence[str], kbit: int) -> Path:
    """The thesis's layout: an HTB class and a u32 filter for each peer, and a default class.

    Its filters state no protocol or priority. These do, so that IPv6 matches and that 10,000 fit:
    u32 holds at most 4,095 filters at one priority.
    """
    lines = ["qdisc add dev eth0 handle ffff: ingress"]
    for protocol, everyone in (("ip", "ip src 0.0.0.0/0"), ("ipv6", "ip6 src ::/0")):
        lines.append(
            f"filter add dev eth0 parent ffff: protocol {protocol} u32 match {everyone} "
            "action mirred egress redirect dev ifb0"
        )
    for device, major, end in (("eth0", 1, "dst"), ("ifb0", 2, "src")):
        lines.append(f"qdisc add dev {device} root handle {major}: htb default 9999")
        add_class = (
            f"class add dev {device} parent {major}:0 classid {major}:{{0:x}} htb "
            "rate {1}kbit ceil {1}kbit burst 5k mtu 1500"
        )
        lines.append(add_class.format(0x9999, 1000))
        for n, address in enumerate(addresses, 1):
            protocol, match = ("ipv6", "ip6") if ":" in address else ("ip", "ip")
            lines.append(add_class.format(n, kbit))
            lines.append(
                f"filter add dev {device} parent {major}: protocol {protocol} "
                f"prio {1 + n // 2000} u32 match {match} {end} {address} flowid {major}:{n:x}"
            )
    return host.write("thesis.batch", "\n".join(lines) + "\n")


def add_ifb(host: Host) -> None:
    host.ip("link add ifb0 type ifb", "link set ifb0 up")


def thesis(host: Host, addresses: Sequence[str], kbit: int) -> None:
    add_ifb(host)
    host.run("tc", "-batch", thesis_batch(host, addresses, kbit), timeout=SETUP_S)


def wondershaper(host: Host, _addresses: Sequence[str], kbit: int) -> None:
    """Where the kernel lacks SFQ, the script goes on, and its classes keep HTB's own queues."""
    add_ifb(host)
    host.run("bash", str(wondershaper_script()), "-a", "eth0", "-u", kbit, "-d", kbit, check=False)
    for device in ("eth0", "ifb0"):
        if "htb" not in host.run("tc", "class", "show", "dev", device).stdout:
            raise RuntimeError(f"wondershaper made no class on {device}")


def wondershaper_script() -> Path | None:
    """Version 1.4. Debian's 1.1 needs CBQ, which Linux dropped in 6.3."""
    for path in (public_data("wondershaper/wondershaper"), shutil.which("wondershaper")):
        if path and b'VERSION="1.4' in Path(path).read_bytes():
            return Path(path)
    return None


def contenders() -> dict[str, Shaper]:
    found: dict[str, Shaper] = {"tcshape": tcshape, "thesis": thesis}
    if wondershaper_script():
        found["wondershaper"] = wondershaper
    return found
