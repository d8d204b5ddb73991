# SPDX-License-Identifier: BSD-2-Clause
"""What needs no libvirt: topology, check, simulate, calibrate, and a host with one node."""

import json
import shutil

import pytest
from two_nodes import Machine, write

from lab import ROOT, program, public_data, run

EXAMPLE = ROOT / "examples/vnuioad-scenario.ini"
XEON = "32intel64-2p8co2t+8ve"
OLD_XEON = "40intel64-2g2n4c+pcilocality"
ARM = "128arm-2pa2n8cluster4co"
POWER = "nvidiagpunumanodes"
SPLIT = "fakememinitiators-1np2c+1npp+gi"


def vnuioad(*arguments, check=True):
    return run(program("vnuioad"), *arguments, check=check)


def ask(*arguments):
    return json.loads(vnuioad(*arguments, "--json").stdout)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Unpacks one of hwloc's sysfs snapshots of real machines."""
    roots = {}

    def unpack(name):
        archive = public_data(f"topologies/{name}.tar.bz2")
        if not archive:
            pytest.skip("VNFKIT_TEST_DATA has no topologies")
        if name not in roots:
            folder = tmp_path_factory.mktemp("machine")
            run("tar", "-xf", archive, "-C", folder, "--exclude=memory[0-9]*", "--exclude=cache")
            roots[name] = next(folder.iterdir())
        return roots[name]

    return unpack


def test_ordinary_host(machine):
    topology = ask("topology", "--root", machine(XEON))
    assert topology["nodes"][0] == {
        "id": 0,
        "cpus": [*range(8), *range(16, 24)],
        "memory_bytes": 47925628 * 1024,
        "distances": {"0": 10, "1": 21},
    }
    assert topology["nics"] == [{"name": f"enp96s0f{i}", "node": 0} for i in (0, 1)]


@pytest.mark.parametrize(("name", "cores", "socket"), [(XEON, "8", "0"), (ARM, "32", "0-1")])
def test_cores_and_sockets(machine, name, cores, socket):
    first = vnuioad("topology", "--root", machine(name)).stdout.splitlines()[1].split()
    assert (first[2], first[5]) == (cores, socket)


def test_nics_of_unknown_node(machine):
    nics = ask("topology", "--root", machine(OLD_XEON))["nics"]
    assert [nic["node"] for nic in nics] == [None] * 4 + [2]
    assert "unknown" in vnuioad("topology", "--root", machine(OLD_XEON)).stdout


def test_sparse_ids_and_nodes_without_cpus(machine):
    nodes = ask("topology", "--root", machine(POWER))["nodes"]
    assert [node["id"] for node in nodes] == [0, 8, *range(250, 256)]
    assert [node["cpus"] for node in nodes[1:3]] == [list(range(88, 104)), []]
    assert (nodes[0]["distances"]["8"], nodes[0]["distances"]["250"]) == (40, 80)


@pytest.mark.parametrize(
    ("name", "nic_node", "vcpus", "memory", "expected"),
    [
        (XEON, 1, 4, "4GiB", [1]),
        (ARM, 3, 40, "4GiB", [2, 3]),
        (POWER, 8, 4, "4GiB", [8]),
        (POWER, 250, 4, "4GiB", [0]),
        (SPLIT, 0, 2, "16MiB", [0, 5]),
    ],
)
def test_simulation_on_real_machines(machine, tmp_path, name, nic_node, vcpus, memory, expected):
    scenario = tmp_path / "scenario"
    scenario.write_text(
        f"[nic fast]\nnode = {nic_node}\n"
        f"[guest g]\nvcpus = {vcpus}\nmemory = {memory}\ntraffic = 9000 on fast\n"
    )
    assert ask("simulate", scenario, "--root", machine(name))["guests"][0]["nodes"] == expected


def test_machine_without_node_0(tmp_path):
    made = Machine(tmp_path)
    shutil.move(made.node(0), made.node(7))
    assert [node["id"] for node in ask("topology", "--root", tmp_path)["nodes"]] == [1, 7]


def test_example_scenario():
    result = ask("simulate", EXAMPLE)
    assert [guest["nodes"] for guest in result["guests"]] == [[], [1], []]
    assert result["local_pps"] == 300000


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "up to version 1"),
        ("40000 on eth0", "40000 on eth9", "no NIC eth9"),
        ("40000 on eth0", "40000", "name the NIC"),
        ("memory = 4GiB", "memory = 4", "such as 512MiB"),
        ("runs_on = 0", "runs_on = 5", "no node 5"),
        ("cpus = 16", "cpus = 16\ncores = 17", "17 cores need at least as many cpus"),
        ("cpus = 16", "socket = 0-2", "no node 2"),
        ("runs_on = 0", "range = 4", "name the node"),
        ("vcpus", "vcpu", 'did you mean "vcpus"'),
    ],
)
def test_bad_scenario(tmp_path, old, new, cause):
    write(tmp_path / "bad", EXAMPLE.read_text().replace(old, new))
    result = vnuioad("simulate", tmp_path / "bad", check=False)
    assert result.returncode == 1 and cause in result.stderr and f"{tmp_path}/bad:" in result.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cpu_limit = 80", "such as 80%"),
        ("memory = bind\nmemory_limit = 95%", "must be above memory_limit"),
        ("cooldown = 5", "cooldown"),
        ("guests = xen", "processes"),
        ("uri = qemu+ssh://other/system", "this host"),
        ("local_event = x", "go together"),
        ("cpus = 4095", "none of those CPUs"),
        ("[nic eth0]\nnode = 63", "no node 63"),
        ("[guest a]\nnic = eth0\nnode = 1", "not both"),
    ],
)
def test_bad_configuration(tmp_path, text, cause):
    write(tmp_path / "bad", f"[vnuioad]\n{text}")
    result = vnuioad("check", "-c", tmp_path / "bad", check=False)
    assert result.returncode == 1 and cause in result.stderr


def test_empty_scenario(tmp_path):
    write(tmp_path / "empty", "")
    result = vnuioad("simulate", tmp_path / "empty", check=False)
    assert result.returncode == 1 and "no [guest NAME]" in result.stderr


def test_example_configuration():
    assert "valid" in vnuioad("check", "-c", ROOT / "examples/vnuioad.conf").stdout


def test_one_node_host_idles(lab, tmp_path):
    shutil.rmtree(Machine(tmp_path).node(1))
    daemon = lab.host("host").daemon(program("vnuioad"), "--root", tmp_path)
    assert "one NUMA node" in daemon.stderr and "one NUMA node" in vnuioad("status").stdout
    assert daemon.stop() == 0
    assert "not running" in vnuioad("status", check=False).stderr


def test_calibration_is_saved_and_used(lab, tmp_path):
    saved, config = tmp_path / "state/distances.json", tmp_path / "conf"
    write(config, f"[vnuioad]\ncalibration = {saved}")
    assert " ns" in vnuioad("calibrate", "-c", config).stdout
    assert max(json.loads(saved.read_text())["nodes"][0]["latency_ns"]) > 1

    rows = [{"id": 0, "latency_ns": [80, 136]}, {"id": 1, "latency_ns": [144, 80]}]
    write(saved, json.dumps({"version": 1, "nodes": rows}))
    lab.host("host").daemon(program("vnuioad"), "-c", config, "--root", Machine(tmp_path).root)
    distances = [node["distances"] for node in ask("status")["nodes"]]
    assert distances == [{"0": 10, "1": 17}, {"0": 18, "1": 10}]


def test_memory_short_limits_nothing_unless_memory_is_bound(tmp_path):
    write(tmp_path / "full", "[vnuioad]\nmemory_limit = 100%")
    assert vnuioad("check", "-c", tmp_path / "full", check=False).returncode == 0
