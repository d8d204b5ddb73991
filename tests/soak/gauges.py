# SPDX-License-Identifier: BSD-2-Clause
"""What a process and a host's eBPF programs hold, as the kernel tells it."""

import ctypes
import json
import os
import time
from pathlib import Path

from lab import run

KEYED_MAPS = ("hash", "percpu_hash", "lru_hash", "lru_percpu_hash", "lpm_trie")
libbpf = ctypes.CDLL("libbpf.so.1")


def status(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def cpu_seconds(pid):
    """Of all its threads. The clock's id is what clock_getcpuclockid() gives."""
    return time.clock_gettime(~pid << 3 | 2)


def of_process(name, pid):
    return {
        f"{name}: memory, KiB": status(pid, "RssAnon") + status(pid, "VmSwap"),
        f"{name}: descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        f"{name}: threads": status(pid, "Threads"),
    }


def bpftool(*words):
    return json.loads(run("bpftool", "--json", *words).stdout)


def count_keys(map_id, key_bytes):
    """A walk starts again when its key is deleted, so keys can come twice."""
    descriptor = libbpf.bpf_map_get_fd_by_id(map_id)
    assert descriptor >= 0
    key, keys = ctypes.create_string_buffer(key_bytes), set()
    while libbpf.bpf_map_get_next_key(descriptor, key if keys else None, key) == 0:
        keys.add(key.raw)
    os.close(descriptor)
    return len(keys)


def map_entries(host, device, priority):
    """In all keyed maps of the ingress filter at that priority."""
    filters = host.json("tc", "-json", "filter", "show", "dev", device, "ingress", "prio", priority)
    (program_id,) = (f["options"]["prog"]["id"] for f in filters if "options" in f)
    ids = bpftool("prog", "show", "id", program_id)["map_ids"]
    maps = (bpftool("map", "show", "id", map_id) for map_id in ids)
    return sum(count_keys(m["id"], m["bytes_key"]) for m in maps if m["type"] in KEYED_MAPS)
