# SPDX-License-Identifier: BSD-2-Clause
"""A backend of limited capacity, and the extension through which snmpd reports its use.

    worker.py serve METER PORT NAME
    worker.py report METER

Each request costs real CPU time. Capacity is emulated: a backend's "core" is a fixed share of a
real one, and the server holds each answer until its cores could have done the work.
"""

import ctypes
import hashlib
import mmap
import select
import socket
import sys
import time
from pathlib import Path

WORK_S = 0.0002
CORE_SHARE = 0.02
REQUESTS_PER_CORE_S = CORE_SHARE / WORK_S

SYSTEM_STATS = ".1.3.6.1.4.1.2021.11"
RAW_USER, RAW_NICE, RAW_SYSTEM, RAW_IDLE, NUM_CPUS = 50, 51, 52, 53, 67
TICKS_PER_S = 100


class Meter(ctypes.Structure):
    """Shared through a file. The benchmark sets `cores`; the server counts core-seconds."""

    _fields_ = [("cores", ctypes.c_int), ("busy", ctypes.c_double), ("idle", ctypes.c_double)]


def open_meter(path: Path) -> Meter:
    with path.open("a+b") as file:
        file.truncate(ctypes.sizeof(Meter))
        return Meter.from_buffer(mmap.mmap(file.fileno(), 0))


def work() -> float:
    """Hashes for WORK_S of CPU time, and returns what it really took."""
    start = time.thread_time()
    while (spent := time.thread_time() - start) < WORK_S:
        hashlib.sha256(bytes(4096)).digest()
    return spent


def serve(meter: Meter, port: int, name: str) -> None:
    listener = socket.create_server(("", port), backlog=4096)
    print("ready", file=sys.stderr, flush=True)
    accounted = time.monotonic()
    while True:
        if not select.select([listener], [], [], 0)[0]:
            select.select([listener], [], [], 0.02)
            now = time.monotonic()
            meter.idle += (now - accounted) * meter.cores
            accounted = now
            continue
        with listener.accept()[0] as connection:
            if connection.recv(4096):
                core_seconds = work() / CORE_SHARE
                meter.busy += core_seconds
                accounted += core_seconds / meter.cores
                time.sleep(max(0, accounted - time.monotonic()))
                connection.sendall(f"HTTP/1.0 200 OK\r\n\r\n{name}".encode())


def report(meter: Meter) -> None:
    """Speaks snmpd's pass_persist protocol."""
    while command := sys.stdin.readline().strip():
        if command == "PING":
            print("PONG", flush=True)
            continue
        name = sys.stdin.readline().strip()
        ticks = {RAW_USER: meter.busy, RAW_NICE: 0, RAW_SYSTEM: 0, RAW_IDLE: meter.idle}
        values = {
            f"{SYSTEM_STATS}.{n}.0": ("counter", int(s * TICKS_PER_S)) for n, s in ticks.items()
        }
        values[f"{SYSTEM_STATS}.{NUM_CPUS}.0"] = ("integer", meter.cores)
        answer = (name, *values[name]) if command == "get" and name in values else ("NONE",)
        print(*answer, sep="\n", flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(open_meter(Path(sys.argv[2])), int(sys.argv[3]), sys.argv[4])
    else:
        report(open_meter(Path(sys.argv[2])))
