# SPDX-License-Identifier: BSD-2-Clause
"""apply and reset: what they change, what they refuse, and what they leave alone."""

import re
import signal
import struct

import pytest
from shaping import INNER, OTHER_PEER, PEER, Datagrams, entry

from lab import hooks, program, public_data, run, wait_for

IFB = "tcs-1001"


def program_id(gateway, device):
    return gateway.host.call(hooks.running, device, "egress")[0].id


def map_id(gateway, device, name):
    ids = gateway.host.json("bpftool", "-j", "prog", "show", "id", program_id(gateway, device))[
        "map_ids"
    ]
    return next(
        i for i in ids if gateway.host.json("bpftool", "-j", "map", "show", "id", i)["name"] == name
    )


def test_a_second_run_changes_nothing_and_reset_leaves_nothing(gateway):
    pristine = gateway.state()
    first = gateway.apply(entry(1, PEER[4]), entry(2, INNER[6], "20mbit"))
    assert "unlisted traffic is not limited" in first.stderr
    assert gateway.limits() == {1: ("eth0", 500, 500), 2: ("back", 20_000, 20_000)}
    applied = gateway.state()
    assert gateway.tcshape("apply", gateway.file).stdout == "no changes\n"
    assert gateway.state() == applied

    gateway.file.unlink()
    gateway.tcshape("reset", "--dev", "back")
    assert list(gateway.limits()) == [1]
    gateway.tcshape("reset")
    assert gateway.state() == pristine
    assert gateway.tcshape("reset").stdout == "no limits to remove\n"


def test_a_dry_run_prints_the_difference_that_apply_then_makes(gateway):
    gateway.apply(entry(1, PEER[4]), entry(2, OTHER_PEER), entry(3, "10.1.0.4"))
    before = gateway.state()
    gateway.write(entry(4, PEER[6], Egress="2mbit"), entry(2, OTHER_PEER, 750), entry(1, PEER[4]))
    assert gateway.tcshape("apply", gateway.file, "--dry-run").stdout.splitlines() == [
        "~ eth0: AS 2: 10.1.0.3 500 kbit/s -> 10.1.0.3 750 kbit/s",
        "- eth0: AS 3: 10.1.0.4 500 kbit/s",
        "+ eth0: AS 4: fd00:1::2 500 kbit/s in, 2 Mbit/s out",
        "eth0: 3 peers (1 to add, 1 to change, 1 to remove)",
    ]
    assert gateway.state() == before
    gateway.tcshape("apply", gateway.file)
    assert gateway.limits() == {
        1: ("eth0", 500, 500),
        2: ("eth0", 750, 750),
        4: ("eth0", 500, 2000),
    }
    assert gateway.state() == before


def test_it_runs_no_other_program(gateway):
    gateway.host.run(
        "env", "PATH=/nonexistent", program("tcshape"), "apply", gateway.write(entry(1, PEER[4]))
    )
    assert gateway.limits() == {1: ("eth0", 500, 500)}


def test_a_failure_half_way_rolls_back(gateway):
    gateway.apply(entry(1, PEER[4]), entry(2, INNER[4]), entry(3, OTHER_PEER))
    limits = gateway.limits()
    # eth0 is done first, then the classes of back, and only then does the frozen map refuse.
    gateway.host.run("bpftool", "map", "freeze", "id", map_id(gateway, "back", "exact"))
    gateway.write(
        entry(1, PEER[4], 900), entry(2, INNER[4], 900), entry(4, INNER[6]), entry(5, PEER[6])
    )
    message = gateway.refusal("apply", gateway.file)
    assert "cannot update the eBPF maps of back" in message and "rolled back" in message
    assert gateway.limits() == limits
    assert Datagrams(*gateway.ends("ingress"), source=OTHER_PEER).is_held_to(500)


def test_a_failure_takes_back_an_interface_that_was_new(gateway):
    gateway.apply(entry(2, INNER[4]))
    gateway.host.run("bpftool", "map", "freeze", "id", map_id(gateway, "back", "classes"))
    assert "rolled back" in gateway.refusal(
        "apply", gateway.write(entry(1, PEER[4]), entry(2, INNER[4], 9))
    )


def test_a_bad_file_leaves_the_limits_in_force(gateway):
    gateway.apply(entry(1, PEER[4]))
    message = gateway.refusal(
        "apply", gateway.write(entry(1, PEER[4], 900), entry(2, "10.1.0.300"))
    )
    assert 'entry "2": IP-Address: "10.1.0.300" is not an address' in message


def test_maps_of_a_later_format_are_refused_and_can_be_reset(gateway):
    pristine = gateway.state()
    gateway.apply(entry(1, PEER[4]))
    value = struct.pack("I44x", 3)
    gateway.host.run(
        "bpftool",
        "map",
        "update",
        "id",
        map_id(gateway, "eth0", "settings"),
        "key",
        0,
        0,
        0,
        0,
        "value",
        *value,
    )
    assert "newer tcshape" in gateway.refusal("apply", gateway.file)
    gateway.tcshape("reset")
    assert gateway.state() == pristine


@pytest.mark.parametrize(
    "damage",
    [
        f"tc qdisc del dev {IFB} root",
        "tc qdisc del dev eth0 clsact",
        "tcshape_ingress",
        "tc qdisc del dev tcw-1001 clsact",
        f"tc class change dev {IFB} parent 7665:1 classid 7665:2 htb rate 500kbit",
        "ip link del tcr-1001",
        "ip link set tcw-1001 down",
        f"ip link del {IFB}",
        f"ip link set {IFB} down",
    ],
)
def test_apply_repairs_damage(gateway, damage):
    pristine = gateway.state()
    gateway.apply(entry(1, PEER[4]))
    if damage.startswith("tcshape_"):
        gateway.host.call(hooks.remove, "eth0", "ingress", damage)
    else:
        gateway.host.run(*damage.split())
    assert gateway.tcshape("apply", gateway.file).stdout != "no changes\n"
    for way in ("ingress", "egress"):
        assert Datagrams(*gateway.ends(way)).is_held_to(500)
    gateway.tcshape("reset")
    assert gateway.state() == pristine


@pytest.mark.parametrize("root", ["handle 1: htb", "tbf rate 1mbit burst 10k latency 1s"])
def test_the_device_keeps_its_own_qdisc(gateway, root):
    gateway.tc(f"qdisc add dev eth0 root {root}")
    before = gateway.state()
    gateway.apply(entry(1, PEER[4]))
    assert set(before) <= set(gateway.state())
    assert Datagrams(*gateway.ends("egress")).is_held_to(500)
    gateway.tcshape("reset")
    assert gateway.state() == before


def test_someone_elses_qdisc_on_the_ifb_is_replaced_only_by_force(gateway):
    gateway.apply(entry(1, PEER[4]))
    gateway.tc(f"qdisc replace dev {IFB} root handle 1: pfifo")
    assert "--force" in gateway.refusal("apply", gateway.file)
    gateway.tcshape("apply", gateway.file, "--force")
    assert Datagrams(*gateway.ends("egress")).is_held_to(500)


def test_another_tools_clsact_filters_and_ifb_are_left_alone(gateway):
    gateway.host.ip("link add ifb0 type ifb", "link add tcs-77 type ifb")
    gateway.tc("qdisc add dev ifb0 root handle 1: htb")
    gateway.tc("qdisc add dev eth0 clsact")
    for hook in ("ingress", "egress"):
        gateway.tc(
            f"filter add dev eth0 {hook} prio 500 protocol ip u32 match ip src 10.99.0.1 flowid 1:1"
        )
        # Each chain has priorities of its own.
        gateway.tc(f"filter add dev eth0 {hook} chain 5 prio 120 u32 match u32 0 0 flowid 1:1")
    theirs = gateway.state()
    gateway.apply(entry(1, PEER[4]))
    assert {line for line in theirs if "noqueue" not in line} <= set(gateway.state())
    gateway.tcshape("reset")
    assert gateway.state() == theirs


def test_what_stands_in_the_way_is_named(gateway):
    file = gateway.write(entry(1, PEER[4]))
    gateway.tc("qdisc add dev eth0 ingress")
    assert "tc qdisc del dev eth0 ingress" in gateway.refusal("apply", file, "--force")
    gateway.tc("qdisc del dev eth0 ingress")
    gateway.host.ip(f"link add {IFB} type ifb")
    assert f"needs the name {IFB}" in gateway.refusal("apply", file)
    gateway.tc("qdisc add dev eth0 clsact")
    gateway.tc("filter add dev eth0 ingress prio 120 protocol ip u32 match u32 0 0 flowid 1:1")
    assert "priority 120" in gateway.refusal("apply", file)
    assert "no interface eth9" in gateway.refusal("apply", file, "--dev", "eth9")


def test_reset_misses_nothing_if_a_link_is_deleted_while_it_lists_qdiscs(gateway):
    # eth0 is to come right after the filler, by age and by index.
    gateway.host.ip("link del eth0", "link del back", "link add filler index 999 type ifb")
    gateway.plug_peer()
    gateway.apply(entry(1, PEER[4]))
    # So many that the kernel is still among them when it has made the list's second part.
    batch = ["qdisc add dev filler root handle 1: htb"]
    for n in range(1, 900):
        batch += [f"class add dev filler parent 1: classid 1:{n} htb rate 1mbit"]
        batch += [f"qdisc add dev filler parent 1:{n} bfifo"]
    gateway.host.run("tc", "-batch", "-", input="\n".join(batch) + "\n")
    pause = ("strace", "-D", "-e", "trace=recvfrom", "-e", "inject=recvfrom:signal=STOP:when=1")
    reset = gateway.host.spawn(*pause, "-s0", program("tcshape"), "reset")
    reset.wait_log("stopped by SIGSTOP")
    gateway.host.ip("link del filler")
    reset.signal(signal.SIGCONT)
    assert reset.wait() == 0
    assert not re.search("htb|clsact", gateway.tc("qdisc show"))


def test_a_trie_is_never_filled_to_its_last_entry(gateway):
    """Early Linux 6.1 could not then give a prefix to another peer."""
    prefixes = [f"10.64.{n}.0/24" for n in range(256)]
    gateway.apply(entry(0, prefixes[0], Interface="eth0"))
    first = program_id(gateway, "eth0")
    gateway.apply(entry(0, prefixes[:-1], Interface="eth0"))
    assert program_id(gateway, "eth0") == first
    gateway.apply(entry(0, prefixes, Interface="eth0"))
    assert program_id(gateway, "eth0") != first


def test_reset_cleans_up_after_a_device_that_is_gone(gateway):
    gateway.apply(entry(1, PEER[4]))
    gateway.host.ip("link del eth0")
    assert gateway.limits() == {}
    gateway.tcshape("reset")
    assert not {IFB, "tcw-1001", "tcr-1001"} & set(gateway.state())


def test_rates_from_8_kbit_to_past_32_bits_read_back(gateway):
    rates = [8, 500, 12.4, 900_000, 10_000_000, 40_960_000]
    gateway.apply(*(entry(n, f"10.1.0.{n + 10}", rate) for n, rate in enumerate(rates)))
    assert gateway.limits() == {n: ("eth0", rate, rate) for n, rate in enumerate(rates)}


def test_any_as_id_is_taken_and_stays_text(gateway):
    ids = [0, -1, 9999, 65536, 2**63 - 1, "17-ffaa:1:2", 'a"b\\\x1b[2J']
    gateway.apply(*(entry(as_id, f"10.1.0.{n + 10}") for n, as_id in enumerate(ids)))
    assert set(gateway.limits()) == set(ids)
    assert "\x1b" not in gateway.tcshape("show", "--interval", 0).stdout
    assert "\x1b" not in gateway.apply(flags=["--dry-run"]).stdout


def test_the_originals_edge_cases(gateway):
    warnings = gateway.apply(
        entry(1, "10.1.0.11", IsUserAS=False),
        entry(2, "10.1.0.12", 0),
        entry(3, "10.1.0.13", None),
        entry(4, "10.1.0.14", 100),
        entry(5, "10.1.0.14", 200),
        entry(6, "10.1.0.16", 300),
        entry(6, "10.1.0.17", 400),
        entry(8, None),
        flags=["--default-rate", "1mbit"],
    ).stderr
    assert {as_id: limit[1] for as_id, limit in gateway.limits().items()} == {
        2: 1000,
        3: 1000,
        5: 200,
        6: 300,
    }
    assert gateway.peers()[6]["addresses"] == ["10.1.0.16", "10.1.0.17"]
    for words in (
        "AS 2: Bandwidth is 0",
        "AS 3: Bandwidth is 0",
        "10.1.0.14 is listed twice",
        "AS 6 is listed twice",
        "skipping AS 8",
    ):
        assert words in warnings


@pytest.mark.skipif(not public_data("link-info"), reason="VNFKIT_TEST_DATA has no link-info")
def test_the_originals_own_sample(gateway):
    gateway.host.address("eth0", "192.168.17.1/24")
    result = gateway.tcshape("apply", public_data("link-info/link_info.json"))
    assert "chose eth0 for the link-local fe80::20c:29ff:fe08:993c" in result.stderr
    assert gateway.limits() == {1: ("eth0", 500, 500), 2: ("eth0", 500, 500)}


def test_a_link_local_peer_takes_a_zone_or_dev_or_is_found(gateway):
    gateway.apply(entry(1, "fe80::5%back"), entry(2, "fe80::5%eth0", 600))
    assert gateway.limits() == {1: ("back", 500, 500), 2: ("eth0", 600, 600)}
    assert "chose" not in gateway.apply(entry(1, "fe80::6"), flags=["--dev", "back"]).stderr
    assert gateway.limits() == {1: ("back", 500, 500)}
    gateway.host.ip("neigh add fe80::7 lladdr 02:00:00:00:00:07 dev back")
    assert "chose back" in gateway.apply(entry(1, "fe80::7"), entry(2, PEER[4])).stderr


def test_a_default_rate_is_refused_on_the_uplink_unless_it_is_named(gateway):
    gateway.host.gateway(INNER[4])
    default = ["--default-rate", "1mbit"]
    file = gateway.write(entry(1, "10.8.0.2"), entry(2, PEER[4]))
    assert "refusing a default rate on back" in gateway.refusal("apply", file, *default)
    gateway.tcshape("apply", file)
    assert gateway.limits()[1][0] == "back"

    gateway.apply(entry(1, "10.8.0.2"), flags=[*default, "--dev", "back"])
    assert [unlisted["interface"] for unlisted in gateway.show()["unlisted"]] == ["back"]

    waiting = gateway.apply(
        entry(1, "10.8.0.2", Interface="tun0"), entry(2, PEER[4]), flags=default
    )
    assert "AS 1 (10.8.0.2) is waiting for the interface tun0" in waiting.stderr
    assert list(gateway.limits()) == [2]
    assert [unlisted["interface"] for unlisted in gateway.show()["unlisted"]] == ["eth0"]


def test_unusual_routes(gateway):
    gateway.host.ip(f"route add 10.9.0.0/24 nexthop via {PEER[4]} nexthop via {INNER[4]}")
    notes = gateway.apply(entry(1, "10.9.0.1"), entry(2, "10.1.0.1"), entry(3, "fd00:9::1")).stderr
    assert sorted(peer["interface"] for peer in gateway.show()["peers"]) == ["back", "eth0"]
    assert "this host's own address" in notes and "waiting for a route to fd00:9::1" in notes
    gateway.host.gateway(INNER[4])
    gateway.apply(entry(3, "fd00:9::1"))
    assert gateway.limits() == {3: ("back", 500, 500)}


def test_runs_at_the_same_time_take_turns(gateway):
    file = gateway.write(entry(1, PEER[4]))
    runs = [gateway.host.spawn(program("tcshape"), "apply", file) for _ in range(4)]
    assert [each.wait() for each in runs] == [0] * 4
    assert sum(each.stdout == "no changes\n" for each in runs) == 3


def test_a_killed_run_is_finished_by_the_next(gateway):
    gateway.host.route("10.64.0.0/16", PEER[4])
    file = gateway.write(*(entry(n, f"10.64.{n // 256}.{n % 256}") for n in range(3000)))
    victim = gateway.host.spawn(program("tcshape"), "apply", file)
    wait_for(lambda: IFB in gateway.host.ip("link show"))
    victim.kill()
    gateway.tcshape("apply", file)
    assert gateway.limits() == dict.fromkeys(range(3000), ("eth0", 500, 500))


def test_past_the_limit_on_peers_nothing_changes(gateway):
    entries = [entry(n, f"10.64.{n // 256}.{n % 256}") for n in range(60_001)]
    assert "the limit is 60000" in gateway.refusal("apply", gateway.write(*entries))
    planned = gateway.apply(*entries[:-1], flags=["--dev", "eth0", "--dry-run"])
    assert planned.stdout.endswith("eth0: 60000 peers (60000 to add, 0 to change, 0 to remove)\n")
    assert planned.stderr.count("\n") < 10


def test_without_privileges_check_works_and_apply_names_the_cure(gateway):
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", program("tcshape")]
    assert "1 peer" in run(*powerless, "check", gateway.write(entry(1, PEER[4]))).stdout
    refused = gateway.host.run(*powerless, "apply", gateway.file, check=False)
    assert refused.returncode == 1 and "run as root" in refused.stderr
