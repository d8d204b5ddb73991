# SPDX-License-Identifier: BSD-2-Clause
"""The eBPF programs at an interface's tc hooks, whether they run at tcx or as clsact filters.

Debian 12's bpftool and tc know nothing of tcx, so this makes the system calls itself. Each function
acts in the caller's network namespace: use host.call(running, "eth0").
"""

import ctypes
import errno
import json
import os
import platform
import socket
import struct
from dataclasses import dataclass

from .process import run

SYS_BPF = {"x86_64": 321, "aarch64": 280}[platform.machine()]
PROG_LOAD, PROG_ATTACH, PROG_DETACH, PROG_GET_FD, GET_INFO, PROG_QUERY = 5, 8, 9, 13, 15, 16
TCX = {"ingress": 46, "egress": 47}
SCHED_CLS, BEFORE = 3, 8
NEXT, PASS, DROP = -1, 0, 2

_libc = ctypes.CDLL(None, use_errno=True)


def _bpf(command: int, fields: bytes) -> tuple[int, bytes]:
    attributes = ctypes.create_string_buffer(fields, 128)
    result = _libc.syscall(SYS_BPF, command, attributes, 128)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result, attributes.raw


@dataclass(frozen=True)
class Hook:
    name: str
    id: int
    tag: str
    kind: str  # "tcx" or "clsact"


def _open(program_id: int) -> int:
    return _bpf(PROG_GET_FD, struct.pack("I", program_id))[0]


def _describe(program_id: int) -> Hook:
    info, fd = ctypes.create_string_buffer(80), _open(program_id)
    _bpf(GET_INFO, struct.pack("IIQ", fd, len(info), ctypes.addressof(info)))
    os.close(fd)
    return Hook(info.raw[64:].rstrip(b"\0").decode(), program_id, info.raw[8:16].hex(), "tcx")


def _query(ifindex: int, direction: str) -> list[int]:
    ids = (ctypes.c_uint32 * 64)()
    fields = struct.pack("II8xQI", ifindex, TCX[direction], ctypes.addressof(ids), len(ids))
    return list(ids[: struct.unpack_from("I", _bpf(PROG_QUERY, fields)[1], 24)[0]])


def has_tcx() -> bool:
    try:
        _query(1, "ingress")
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return False
    return True


def at_tcx(device: str, direction: str = "ingress") -> list[Hook]:
    while has_tcx():
        try:
            return [_describe(i) for i in _query(socket.if_nametoindex(device), direction)]
        except FileNotFoundError:
            pass  # one was unloaded meanwhile
    return []


def all_at_tcx() -> list[tuple[str, str, Hook]]:
    """What no listing of tc's would show to be left: [(device, direction, hook)]."""
    places = [(device, direction) for _, device in socket.if_nameindex() for direction in TCX]
    return [(*place, hook) for place in places for hook in at_tcx(*place)]


def _filters(device: str, direction: str) -> list[tuple[int, Hook]]:
    listed = json.loads(run("tc", "-json", "filter", "show", "dev", device, direction).stdout)
    return [
        (each["pref"], Hook(program["name"], program["id"], program["tag"], "clsact"))
        for each in listed
        if not each["chain"] and (program := each.get("options", {}).get("prog"))
    ]


def running(device: str, direction: str = "ingress") -> list[Hook]:
    """In the order that a packet meets them."""
    return at_tcx(device, direction) + [hook for _, hook in _filters(device, direction)]


def remove(device: str, direction: str, name: str) -> None:
    """Stops the named program from running there, as another tool might."""
    (hook,) = (hook for hook in running(device, direction) if hook.name == name)
    if hook.kind == "clsact":
        (priority,) = (priority for priority, each in _filters(device, direction) if each == hook)
        run("tc", "filter", "del", "dev", device, direction, "prio", priority)
        return
    fd = _open(hook.id)
    _bpf(PROG_DETACH, struct.pack("III", socket.if_nametoindex(device), fd, TCX[direction]))
    os.close(fd)


def add_foreign(device: str, direction: str, action: int, name: str = "theirs") -> None:
    """Puts a tcx program that only returns `action` in front of all others."""
    code = ctypes.create_string_buffer(struct.pack("B3xiB7x", 0xB7, action, 0x95))
    licence = ctypes.create_string_buffer(b"BSD")
    pointers = ctypes.addressof(code), ctypes.addressof(licence)
    fd, _ = _bpf(PROG_LOAD, struct.pack("IIQQ24x16s", SCHED_CLS, 2, *pointers, name.encode()))
    ifindex = socket.if_nametoindex(device)
    _bpf(PROG_ATTACH, struct.pack("IIII", ifindex, fd, TCX[direction], BEFORE))
    os.close(fd)
