# SPDX-License-Identifier: BSD-2-Clause
"""apply --watch."""

import signal

import pytest
from shaping import INNER, OTHER_PEER, PEER, Datagrams, entry

from lab import hooks, program, wait_for


def wait_limits(gateway, expected):
    wait_for(lambda: gateway.limits() == expected, what=f"the limits {expected}")


def test_it_follows_the_file_survives_a_bad_one_and_cleans_up(gateway):
    pristine = gateway.state()
    watcher = gateway.watch(entry(1, PEER[4]))
    assert gateway.limits() == {1: ("eth0", 500, 500)}
    gateway.write(entry(1, PEER[4], 600))
    wait_limits(gateway, {1: ("eth0", 600, 600)})

    gateway.file.write_text('{"1": ')
    watcher.wait_log("not valid JSON")
    gateway.file.unlink()
    watcher.wait_log("No such file")
    assert gateway.limits() == {1: ("eth0", 600, 600)}

    gateway.write(entry(2, OTHER_PEER))
    wait_limits(gateway, {2: ("eth0", 500, 500)})
    assert watcher.stderr.count("unlisted traffic is not limited") == 1
    assert watcher.stop() == 0
    assert gateway.state() == pristine


def test_limits_return_with_a_recreated_link_even_while_the_file_is_bad(gateway):
    watcher = gateway.watch(entry(1, PEER[4], Interface="eth0"))
    gateway.file.write_text("{")
    watcher.wait_log("not valid JSON")
    gateway.host.ip("link del eth0")
    watcher.wait_log("waiting for the interface eth0")
    gateway.plug_peer()
    wait_limits(gateway, {1: ("eth0", 500, 500)})
    for way in ("ingress", "egress"):
        assert Datagrams(*gateway.ends(way)).is_held_to(500)
    assert sum(line.startswith("tcs-") for line in gateway.state()) == 1


def test_a_peer_follows_its_route_and_the_default_rate_stays_off_the_uplink(gateway):
    gateway.host.gateway(INNER[4])
    gateway.host.route("10.8.0.0/24", PEER[4])
    watcher = gateway.watch(entry(1, "10.8.0.2"), flags=["--default-rate", "1mbit"])
    assert gateway.show()["unlisted"][0]["interface"] == "eth0"
    gateway.host.ip("route del 10.8.0.0/24")
    wait_limits(gateway, {1: ("back", 500, 500)})
    watcher.wait_log("withholding the default rate on back")
    assert gateway.show()["unlisted"] == []


@pytest.mark.parametrize(
    ("device", "name"), [("eth0", "tcshape_ingress"), ("tcr-1001", "tcshape_return")]
)
def test_it_puts_back_a_filter_that_someone_removed(gateway, device, name):
    watcher = gateway.watch(entry(1, PEER[4]))
    gateway.host.call(hooks.remove, device, "ingress", name)
    watcher.wait_log("renewed")
    assert Datagrams(*gateway.ends("ingress")).is_held_to(500)


def test_sighup_rereads_the_config_and_limits_can_outlive_it(gateway):
    config = gateway.host.write("tcshape.conf", "[tcshape]\n")
    watcher = gateway.watch(entry(1, PEER[4]), flags=["-c", config])
    config.write_text("[tcshape]\nmax_rate = 200\non_exit = keep\n")
    watcher.signal(signal.SIGHUP)
    wait_limits(gateway, {1: ("eth0", 200, 200)})
    assert watcher.stop() == 0
    assert gateway.limits() == {1: ("eth0", 200, 200)}


def test_a_refusal_of_the_kernel_is_told_and_logged_once(gateway):
    def tcshape(*words):
        return gateway.host.run(program("tcshape"), *words, check=False)

    watcher = gateway.watch(entry(1, PEER[4]))
    gateway.tc("qdisc add dev back ingress")
    gateway.write(entry(1, PEER[4]), entry(2, "10.8.0.2", Interface="back"))
    for _ in range(2):
        refused = tcshape("reload")
        assert (refused.returncode, "reloaded, but" in refused.stderr) == (1, True)
    assert "will keep trying" in tcshape("status").stderr
    assert watcher.stderr.count("will keep trying") == 1

    gateway.tc("qdisc del dev back ingress")
    watcher.wait_log("all is in order again")
    assert set(gateway.limits()) == {1, 2}
    assert tcshape("status").stdout.split()[2:] == [str(gateway.file), "2"]


def test_metrics(gateway):
    config = gateway.host.write("tcshape.conf", "[tcshape]\nmetrics = 127.0.0.1:9633\n")
    watcher = gateway.watch(entry('a"b', PEER[4]), flags=["-c", config])

    def scrape():
        text = gateway.host.run(
            "curl", "-sf", "--noproxy", "*", "http://127.0.0.1:9633/metrics"
        ).stdout
        return dict(line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#")

    assert Datagrams(*gateway.ends("ingress")).is_held_to(500)
    samples, counted = scrape(), gateway.peers()['a"b']["ingress"]
    labels = r'{as_id="a\"b",interface="eth0",direction="ingress"}'
    assert samples[f"vnfkit_tcshape_peer_limit_bytes_per_second{labels}"] == "62500"
    dropped = samples[f"vnfkit_tcshape_peer_dropped_packets_total{labels}"]
    assert int(dropped) == counted["drops"] > 0
    assert samples["vnfkit_tcshape_fault"] == "0"
    gateway.file.write_text("[]")
    watcher.wait_log("must be an object")
    assert scrape()["vnfkit_tcshape_fault"] == "1"
