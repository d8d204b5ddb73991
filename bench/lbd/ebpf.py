# SPDX-License-Identifier: BSD-2-Clause
"""The few calls of libbpf that the packet benchmarks need. What they load lasts until the exit."""

import contextlib
import ctypes
import os
import re
import socket
import struct
from collections.abc import Iterator, Sequence
from ctypes import c_size_t, c_uint64, c_void_p
from pathlib import Path

from lab import BUILD, ROOT, Host, LabError

LRU_HASH = 9
XDP_FLAGS_DRV_MODE = 4

_libbpf = ctypes.CDLL("libbpf.so.1", use_errno=True)
CPUS: int = _libbpf.libbpf_num_possible_cpus()


def _call(name: str, *arguments: object) -> int:
    result: int = getattr(_libbpf, name)(*arguments)
    if result < 0:
        raise LabError(f"{name}: {os.strerror(-result)}")
    return result


def _handle(name: str, *arguments: object) -> c_void_p:
    function = getattr(_libbpf, name)
    function.restype = c_void_p
    if not (pointer := function(*arguments)):
        raise LabError(f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")
    return c_void_p(pointer)


def _fdinfo(descriptor: int) -> dict[str, int]:
    text = Path(f"/proc/self/fdinfo/{descriptor}").read_text()
    return {key: int(value) for key, value in re.findall(r"(\w+):\s+(\d+)$", text, re.MULTILINE)}


def u32(number: int) -> bytes:
    return struct.pack("I", number)


class Map:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        info = _fdinfo(descriptor)
        self.key_bytes, self.value_bytes = info["key_size"], info["value_size"]
        self.entries = info["max_entries"]
        self._cpu_bytes = -(-self.value_bytes // 8) * 8

    @classmethod
    def create(cls, kind: int, key_bytes: int, value_bytes: int, entries: int) -> "Map":
        return cls(_call("bpf_map_create", kind, None, key_bytes, value_bytes, entries, None))

    def _update(self, key: bytes, values: Sequence[bytes], room: int) -> None:
        if len(key) != self.key_bytes or any(len(value) != self.value_bytes for value in values):
            raise LabError(
                f"a map has keys of {self.key_bytes} bytes, values of {self.value_bytes}"
            )
        joined = b"".join(value.ljust(room, b"\0") for value in values)
        _call("bpf_map_update_elem", self.descriptor, key, joined, c_uint64(0))

    def set(self, key: bytes, value: bytes) -> None:
        self._update(key, [value], self.value_bytes)

    def set_each(self, key: bytes, values: Sequence[bytes]) -> None:
        """Takes a value for each possible CPU."""
        self._update(key, values, self._cpu_bytes)

    def get_each(self, key: bytes) -> list[bytes]:
        values = ctypes.create_string_buffer(CPUS * self._cpu_bytes)
        _call("bpf_map_lookup_elem", self.descriptor, key, values)
        return [values.raw[cpu * self._cpu_bytes :][: self.value_bytes] for cpu in range(CPUS)]


class Program:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    @classmethod
    def on(cls, host: Host, device: str) -> "Program":
        """The XDP program of a device."""
        link = host.json("ip", "-json", "link", "show", "dev", device)[0]
        return cls(_call("bpf_prog_get_fd_by_id", link["xdp"]["prog"]["id"]))

    def attach(self, host: Host, device: str) -> None:
        with host.enter():
            index = socket.if_nametoindex(device)
            _call("bpf_xdp_attach", index, self._descriptor, XDP_FLAGS_DRV_MODE, None)

    def counters(self) -> tuple[int, int]:
        """The nanoseconds and the runs that the kernel has counted under counting()."""
        info = _fdinfo(self._descriptor)
        return info["run_time_ns"], info["run_cnt"]


class Object:
    """`constants` are the whole of its read-only data."""

    def __init__(self, path: Path, constants: bytes = b"") -> None:
        self._object = _handle("bpf_object__open_file", bytes(path), None)
        if constants:
            data = _handle("bpf_object__find_map_by_name", self._object, b".rodata")
            _call("bpf_map__set_initial_value", data, constants, c_size_t(len(constants)))
        _call("bpf_object__load", self._object)

    @classmethod
    def built(cls, name: str, constants: bytes = b"") -> "Object":
        """One of kernel/bpf/bench. VNFKIT_BUILD may be a build of lbd alone."""
        for build in (BUILD, ROOT / "build"):
            if (path := build / f"bench/lbd/{name}_bpf/{name}.bpf.o").exists():
                return cls(path, constants)
        raise LabError(f"{name}.bpf.o is not in {BUILD}: build the target lbd_bench_objects")

    def map(self, name: str) -> Map:
        return Map(_call("bpf_object__find_map_fd_by_name", self._object, name.encode()))

    def program(self, name: str) -> Program:
        program = _handle("bpf_object__find_program_by_name", self._object, name.encode())
        return Program(_call("bpf_program__fd", program))


@contextlib.contextmanager
def counting() -> Iterator[None]:
    """Has the kernel time every eBPF program meanwhile."""
    descriptor = _call("bpf_enable_stats", 0)
    try:
        yield
    finally:
        os.close(descriptor)
