# SPDX-License-Identifier: BSD-2-Clause
"""The ceiling, set, and the original's flags."""

import json
import re

import pytest
from shaping import INNER, OTHER_PEER, PEER, entry

from lab import program


def rates(gateway):
    return {as_id: limit[1:] for as_id, limit in gateway.limits().items()}


def test_no_entry_escapes_the_ceiling(gateway):
    entries = [
        entry(1, PEER[4], "1gbit"),
        entry(2, OTHER_PEER, 0),
        entry(3, PEER[6], None),
        entry(4, "10.1.0.4", 100, Egress="1gbit"),
        {"AS_ID": 5, "IP-Address": "10.1.0.5", "Ingress": 100},
    ]
    top = (5000, 5000)
    assert "gets the ceiling" in gateway.apply(*entries, flags=["--max-rate", "5mbit"]).stderr
    assert rates(gateway) == {1: top, 2: top, 3: top, 4: (100, 5000), 5: (100, 5000)}
    for default, expected in (("1mbit", (1000, 1000)), ("9mbit", top)):
        gateway.apply(*entries, flags=["--max-rate", "5mbit", "--default-rate", default])
        assert rates(gateway)[2] == expected


def test_the_config_file_holds_both_rates_and_flags_override_it(gateway):
    config = gateway.host.write(
        "tcshape.conf", "[tcshape]\nMax_Rate = 2mbit\n default_rate = 700\n"
    )
    entries = entry(1, PEER[4], "1gbit"), entry(2, OTHER_PEER, 0)
    gateway.apply(*entries, flags=["-c", config])
    assert rates(gateway) == {1: (2000, 2000), 2: (700, 700)}
    gateway.apply(*entries, flags=["-c", config, "--max-rate", "3mbit", "--default-rate", 0])
    assert rates(gateway) == {1: (3000, 3000), 2: (3000, 3000)}
    config.write_text("[tcshape]\nmaxrate = 2mbit\n")
    assert re.search(
        "tcshape.conf:2.*max_rate", gateway.refusal("apply", gateway.file, "-c", config)
    )


def test_set_changes_the_file_and_the_kernel(gateway):
    entries = [entry(1, PEER[4], Egress=9, Owner="ann"), entry("x", OTHER_PEER), entry(1, PEER[6])]
    gateway.apply(*entries)
    gateway.file.chmod(0o640)
    link = gateway.host.folder / "link"
    link.symlink_to(gateway.file)
    inode = gateway.file.stat().st_ino
    gateway.tcshape("set", link, 1, "20mbit")
    assert rates(gateway) == {1: (20_000, 20_000), "x": (500, 500)}
    assert json.loads(gateway.file.read_text()) == {
        "1": entry(1, PEER[4], 20_000, Owner="ann"),
        "2": entries[1],
        "3": entry(1, PEER[6], 20_000),
    }
    assert link.is_symlink() and gateway.file.stat().st_ino != inode
    assert gateway.file.stat().st_mode & 0o777 == 0o640


def test_set_carries_on_the_flags_in_force_and_cannot_raise_the_ceiling(gateway):
    gateway.apply(
        entry(1, PEER[4]), flags=["--max-rate", "5mbit", "--default-rate", 800, "--dev", "back"]
    )
    text = gateway.file.read_text()
    for more in ([], ["--max-rate", "1gbit"]):
        assert "above the ceiling of 5 Mbit/s" in gateway.refusal(
            "set", gateway.file, 1, "6mbit", *more
        )
    assert "AS_ID 2" in gateway.refusal("set", gateway.file, 2, "1mbit")
    assert gateway.file.read_text() == text
    gateway.tcshape("set", gateway.file, 1, 0)
    assert gateway.limits() == {1: ("back", 800, 800)}


def test_set_carries_on_a_config_file_that_only_apply_was_given(gateway):
    config = gateway.host.write("own.conf", "[tcshape]\nmax_rate = 2mbit\ndefault_rate = 700\n")
    entries = entry(1, PEER[4]), entry(2, OTHER_PEER, "1gbit"), entry(3, PEER[6], 0)
    gateway.apply(*entries, flags=["-c", config])
    assert "above the ceiling of 2 Mbit/s" in gateway.refusal("set", gateway.file, 1, "3mbit")
    gateway.tcshape("set", gateway.file, 1, 900)
    assert rates(gateway) == {1: (900, 900), 2: (2000, 2000), 3: (700, 700)}


def test_set_cannot_escape_the_systems_ceiling_with_another_config_file(gateway):
    etc = gateway.host.folder / "etc"
    (etc / "vnfkit").mkdir(parents=True)
    (etc / "vnfkit/tcshape.conf").write_text("[tcshape]\nmax_rate = 2mbit\n")
    other = gateway.host.write("other.conf", "[tcshape]\nmax_rate = 1gbit\n")
    with_etc = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc && exec "$@"', etc]
    command = [program("tcshape"), "set", gateway.write(entry(1, PEER[4])), 1, "3mbit", "-c", other]
    assert "above the ceiling of 2" in gateway.host.run(*with_etc, *command, check=False).stderr
    assert rates(gateway) == {}


def test_a_ceiling_of_0_in_the_config_file_is_refused(gateway):
    config = gateway.host.write("tcshape.conf", "[tcshape]\nmax_rate = 0\n")
    assert re.search("tcshape.conf:2.*cannot be 0", gateway.refusal("check", "-c", config))


def test_set_leaves_the_file_alone_if_the_kernel_cannot_follow(gateway):
    text = gateway.write(entry(1, PEER[4])).read_text()
    gateway.tc("qdisc add dev eth0 ingress")
    gateway.refusal("set", gateway.file, 1, 900)
    assert gateway.file.read_text() == text
    assert list(gateway.host.folder.glob("link_info.json?*")) == []


def test_sets_at_the_same_time_lose_no_change(gateway):
    gateway.apply(*(entry(n, f"10.1.0.{n + 10}") for n in range(6)))
    sets = [
        gateway.host.spawn(program("tcshape"), "set", gateway.file, n, 100 + n) for n in range(6)
    ]
    assert [each.wait() for each in sets] == [0] * 6
    assert rates(gateway) == {n: (100 + n, 100 + n) for n in range(6)}


def test_the_original_flags(gateway, monkeypatch):
    monkeypatch.chdir(gateway.host.folder)
    stored = gateway.host.folder / "config_files/config.json"
    gateway.host.gateway(INNER[4])
    pristine = gateway.state()
    gateway.write(entry(1, "10.8.0.2"))
    assert "-p PATH" in gateway.refusal("-l")
    assert "missing.json" in gateway.refusal("-p", "missing.json")

    gateway.tcshape("-p", "link_info.json")
    assert json.loads(stored.read_text()) == {
        "PathToLinkInfo": "link_info.json",
        "DefaultBandwidth": 1000,
    }
    assert gateway.state() == pristine
    assert "back carries the default route" in gateway.tcshape("-l").stderr
    assert gateway.show()["unlisted"][0]["ingress"]["rate_kbit"] == 1000
    gateway.tcshape("-b", 2500, "-l")
    gateway.tcshape("set", gateway.file, 1, 600)
    assert re.search(r"2\.5 Mbit/s.*all unlisted", gateway.tcshape("-s").stdout)

    gateway.tcshape("apply", gateway.file)
    assert gateway.show()["unlisted"] == []
    gateway.tcshape("-r")
    assert gateway.state() == pristine


@pytest.mark.parametrize(
    "words",
    [
        "",
        "-l -r",
        "-b fast",
        "apply",
        "apply f --max-rate 0",
        "apply f --default-rate 1mbps",
        "apply f --watch --dry-run",
        "set f 1 fast",
        "check",
        "show --force",
    ],
)
def test_misuse_exits_with_2(lab, words):
    result = lab.host("idle").run(program("tcshape"), *words.split(), check=False)
    assert result.returncode == 2 and "--help" in result.stderr
