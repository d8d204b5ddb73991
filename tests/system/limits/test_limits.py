# SPDX-License-Identifier: BSD-2-Clause
"""Each limit that the docs state: what is at it is taken, and what is past it refused by name.

Every run has a cap on its CPU time and on its memory.
"""

import json
import re

import pytest

from lab import EMULATED, program, run

CAPS = ("prlimit", f"--cpu={400 if EMULATED else 20}", f"--data={768 << 20}")


def address(number):
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def lines(count, line):
    return "".join(f"{line(n)}\n" for n in range(count))


def service(number=0, keys="backend = 10.255.0.1\n", name=None):
    return f"[service {name or number}]\nlisten = 11.0.{number >> 8}.{number & 255}:80\n{keys}"


def backends(count):
    return lines(count, lambda n: f"backend = {address(n + 1)}")


def spread(count, most, keys):
    """Services that share out `count` things."""
    return "".join(service(n, keys(min(most, count - n * most))) for n in range(-(-count // most)))


def prefixes(count):
    return backends(1) + lines(count, lambda n: f"deny = {address(n)}")


def interfaces(count):
    return "interfaces = " + " ".join(f"e{n}" for n in range(count)) + "\n"


def combinations(count):
    """Rules of 100 by 100 addresses, and one of a single address for each that is left."""
    wide, single = divmod(count, 10000)

    def hundred(n):
        return " ".join(address(n * 100 + k) for k in range(100))

    return lines(
        wide, lambda n: f"[rule w{n}]\nsrc = {hundred(n)}\ndst = {hundred(n)}\naction = drop"
    ) + lines(single, lambda n: f"[rule s{n}]\nsrc = {address(n)}\naction = drop")


def peers(count, **keys):
    entry = {"AS_ID": 1, "Bandwidth": 500, "IP-Address": "10.0.0.1"}
    return json.dumps(
        {n: entry | {"AS_ID": n, "IP-Address": address(n)} | keys for n in range(count)}
    )


def scenario(nodes=2, cpus=1, guests=1):
    text = f"[scenario]\nduration = 1s\nnodes = 0-{nodes - 1}\n"
    text += lines(nodes, lambda n: f"[node {n}]\ncpus = {1 if n else cpus}\nmemory = 1GiB")
    return text + lines(guests, lambda n: f"[guest g{n}]\nmemory = 1MiB")


LBD, DPID = ("lbd", "check"), ("dpid", "check", "-c")
TCSHAPE, VNUIOAD = ("tcshape", "check"), ("vnuioad", "simulate")

# The command, the limit, a file of a given size, and what a refusal says.
LIMITS = {
    "lbd services": (LBD, 8192, lambda n: lines(n, service), "8192"),
    "lbd maglev": (
        LBD,
        512,
        lambda n: lines(n, lambda k: service(k, backends(1) + "scheduler = maglev")),
        "512",
    ),
    "lbd backends of a service": (LBD, 4096, lambda n: service(0, backends(n)), "4096"),
    "lbd backends": (LBD, 32768, lambda n: spread(n, 4096, backends), "32768"),
    "lbd weight": (LBD, 65535, lambda n: service(0, f"backend = 10.0.0.1 weight={n}"), "65535"),
    "lbd flows": (LBD, 16_000_000, lambda n: f"[lbd]\nmax_flows = {n}\n{service()}", "16000000"),
    "lbd prefixes of a service": (LBD, 262144, lambda n: service(0, prefixes(n)), "262144"),
    "lbd prefixes": (LBD, 262144, lambda n: spread(n, 100000, prefixes), "262144"),
    "lbd sources": (
        LBD,
        16,
        lambda n: (
            service(0, "forward = fullnat\n" + backends(1))
            + lines(n, lambda k: f"source = 12.0.0.{k + 1}")
        ),
        "16",
    ),
    "lbd interfaces": (LBD, 256, lambda n: f"[lbd]\n{interfaces(n)}{service()}", "256"),
    "lbd name": (LBD, 64, lambda n: service(name="x" * n), "64"),
    "line": (LBD, 4096, lambda n: ";" * n + "\n" + service(), "4096"),
    "dpid interfaces": (DPID, 256, lambda n: f"[dpid]\n{interfaces(n)}", "256"),
    "dpid rules": (
        DPID,
        100_000,
        lambda n: lines(n, lambda k: f"[rule {k}]\nsrc = {address(k)}\naction = drop"),
        "100000",
    ),
    "dpid combinations": (DPID, 1_000_000, combinations, "1000000"),
    "tcshape peers": (TCSHAPE, 60000, peers, "60000"),
    "tcshape addresses": (
        TCSHAPE,
        250_000,
        lambda n: peers(1, **{"IP-Address": [address(k) for k in range(n)]}),
        "250000",
    ),
    "tcshape values": (TCSHAPE, 1_500_000, lambda n: peers(1, Remarks=[0] * (n - 5)), "1500000"),
    "tcshape file": (TCSHAPE, 32 << 20, lambda n: peers(1).ljust(n), str(32 << 20)),
    "tcshape rate": (TCSHAPE, 10**9, lambda n: peers(1, Bandwidth=n), "1 ?T"),
    "tcshape id": (TCSHAPE, 63, lambda n: peers(1, AS_ID="x" * n), "63"),
    "vnuioad nodes": (VNUIOAD, 64, lambda n: scenario(nodes=n), "64"),
    "vnuioad CPUs": (VNUIOAD, 4096, lambda n: scenario(cpus=n), "4096"),
    "vnuioad guests": (VNUIOAD, 10000, lambda n: scenario(guests=n), "10000"),
}


def capped(command, path):
    return run(*CAPS, program(command[0]), *command[1:], path, check=False)


@pytest.mark.parametrize("name", LIMITS)
def test_at_and_past(name, tmp_path):
    command, limit, make, cause = LIMITS[name]
    path = tmp_path / "input"
    path.write_text(make(limit))
    taken = capped(command, path)
    assert taken.returncode == 0, taken.stderr
    path.write_text(make(limit + 1))
    refused = capped(command, path)
    assert refused.returncode == 1
    assert re.search(rf"\b{cause}", refused.stderr.replace(str(path), "")), refused.stderr


@pytest.mark.parametrize("command", [LBD, DPID, TCSHAPE, VNUIOAD], ids=lambda words: words[0])
def test_a_file_without_end(command):
    refused = capped(command, "/dev/zero")
    assert refused.returncode == 1 and "larger than the limit" in refused.stderr


@pytest.mark.parametrize("item", ["{}", "0"])
def test_the_largest_file_of_the_smallest_things(item, tmp_path):
    path = tmp_path / "input"
    path.write_text('{"1": [' + f"{item}," * ((32 << 20) // (len(item) + 1) - 10) + "0]}")
    refused = capped(TCSHAPE, path)
    assert refused.returncode == 1 and "limit" in refused.stderr, refused.stderr


def test_a_machine_of_too_many_nodes(tmp_path):
    for node in range(65):
        (tmp_path / f"sys/devices/system/node/node{node}").mkdir(parents=True)
    (tmp_path / "sys/devices/system/cpu").mkdir()
    (tmp_path / "sys/devices/system/cpu/online").write_text("0\n")
    refused = capped(("vnuioad", "topology", "--root"), tmp_path)
    assert refused.returncode == 1 and "at most 64" in refused.stderr
