# SPDX-License-Identifier: BSD-2-Clause
"""Weights that follow the backends' load, read from real snmpd."""

import os
import socket
from collections import Counter

import pytest
from lbd_rig import VIP6, Lbd, ask, connect, service, spread
from lbd_snmpd import AUTH_PASSPHRASE, COMMUNITY, PRIV_PASSPHRASE, Snmpd

from lab import EMULATED, wait_for

SNMP = {"check": "none", "load": "snmp", "snmp_interval": "100ms"}
V2C = {**SNMP, "snmp_community": COMMUNITY}


def loads(lbd, index=0):
    return [backend["load"] for backend in lbd.backends(index)]


def wait_weights(lbd, *weights):
    wait_for(
        lambda: [b["effective_weight"] for b in lbd.backends()] == pytest.approx(weights, rel=0.03),
        what=f"the weights {weights}",
    )


def finished_request(client):
    """The backend closes first, so the flow is over, and no backlog, when the next begins."""
    with connect(client) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return connection.makefile("rb").read().split()[-1].decode()


def assert_shares(client, count, *shares):
    answers = Counter(finished_request(client) for _ in range(count))
    found = [answers[f"backend{n + 1}"] for n in range(len(shares))]
    assert found == pytest.approx([count * s / sum(shares) for s in shares], abs=count * 0.05)


def test_shares_are_weight_times_free_cores(site, lbd, servers, v4):
    first, second, third = v4.backends()
    agents = [
        Snmpd(site.backends[0], cores=2, busy=50),
        Snmpd(site.backends[1], cores=8, busy=25),
        Snmpd(site.backends[2], cores=4, busy=75, counters=False),
    ]
    lbd.start(service("web", v4.web, [first, second, f"{third} weight=3"], **V2C))
    wait_weights(lbd, 1, 6, 3)
    assert [load["source"] for load in loads(lbd)] == ["counters", "counters", "hrProcessorLoad"]
    assert_shares(site.client, 100, 1, 6, 3)

    with connect(site.client) as lasting:
        backend = ask(lasting)
        agents[0].report(cores=2, busy=0)
        agents[1].report(cores=8, busy=100)
        wait_weights(lbd, 2, 0.4, 3)
        assert_shares(site.client, 100, 2, 0.4, 3)
        assert ask(lasting) == backend


def test_shares_hold_when_the_weights_change_between_any_two_connections(site, lbd, servers, v4):
    """A scheduler that began afresh with each change would pick the same backend every time."""
    agents = [Snmpd(host, cores=10, busy=50) for host in site.backends]
    lbd.start(service("web", v4.web, v4.backends(), **V2C))
    wait_weights(lbd, 5, 5, 5)
    answers = Counter()
    for turn in range(12):
        before = lbd.backends()[0]["effective_weight"]
        agents[0].report(cores=10, busy=48 if turn % 2 else 52)
        wait_for(lambda old=before: lbd.backends()[0]["effective_weight"] != old)
        answers[finished_request(site.client)] += 1
    assert len(answers) == 3
    assert max(answers.values()) <= 5


def test_the_load_average_on_request(site, lbd, v4):
    Snmpd(site.backends[0], cores=4, busy=99, loadavg=1.5)
    Snmpd(site.backends[1], cores=4, busy=0, loadavg=40)
    lbd.start(service("web", v4.web, v4.backends()[:2], snmp_measure="loadavg", **V2C))
    wait_weights(lbd, 2.5, 0.2)


def test_a_silent_agent_keeps_its_weight_and_then_gets_a_neutral_one(site, lbd, servers, v4):
    agents = [Snmpd(host, cores=n) for host, n in zip(site.backends, (1, 2, 6), strict=True)]
    lbd.start(service("web", v4.web, v4.backends(), snmp_hold="1h", **V2C))
    wait_weights(lbd, 1, 2, 6)

    agents[0].stop()
    wait_for(lambda: "no agent listens" in (loads(lbd)[0]["reason"] or ""))
    assert "load stale: no agent listens on UDP port 161" in lbd.run("status").stdout
    wait_weights(lbd, 1, 2, 6)

    lbd.reload(service("web", v4.web, v4.backends(), snmp_hold="100ms", **V2C))
    wait_weights(lbd, 4, 2, 6)
    assert loads(lbd)[0]["state"] == "silent"
    assert lbd.backends()[0]["state"] == "up"
    assert spread(site.client, 12)["backend1"] > 0

    agents[0].start()
    wait_weights(lbd, 1, 2, 6)


def test_a_restart_keeps_the_weights(site, lbd, v4):
    agents = [Snmpd(host, cores=n) for host, n in zip(site.backends, (1, 2, 6), strict=True)]
    lbd.start(service("web", v4.web, v4.backends(), snmp_hold="1h", **V2C))
    wait_weights(lbd, 1, 2, 6)
    lbd.process.kill()
    for agent in agents:
        agent.stop()
    lbd.start()
    assert [backend["effective_weight"] for backend in lbd.backends()] == [1, 2, 6]


def test_v3_over_ipv6_with_secrets_from_files_that_show_nowhere(site, lbd):
    backend = [f"[{site.addresses6[0]}]:8080"]
    agent = Snmpd(site.backends[0], cores=4, busy=25)
    auth = site.router.write("auth", "not-the-passphrase\n")
    priv = site.router.write("priv", f"\ufeff{PRIV_PASSPHRASE}\r\n")
    keys = {"snmp_auth_passphrase_file": auth, "snmp_priv_passphrase_file": priv}
    lbd.start(
        service("v3", f"[{VIP6}]:80", backend, snmp_user="lbd", snmp_auth="SHA256", **keys, **SNMP),
        service("v2c", f"[{VIP6}]:81", backend, snmp_community="not-the-community", **SNMP),
        metrics="127.0.0.1:9100",
    )
    wait_for(lambda: "authentication failed" in (loads(lbd)[0]["reason"] or ""))
    shown = lbd.run("status").stdout + lbd.run("status", "--json").stdout

    auth.write_text(AUTH_PASSPHRASE)
    lbd.run("reload")
    wait_weights(lbd, 3)

    agent.stop()
    agent.report(cores=8, busy=25)
    agent.start()
    wait_weights(lbd, 6)

    wait_for(lambda: "community is wrong" in (loads(lbd, 1)[0]["reason"] or ""))
    shown += lbd.run("status").stdout + lbd.process.stderr
    shown += site.router.run("curl", "--silent", "--fail", "http://127.0.0.1:9100/metrics").stdout
    assert "not-the-" not in shown
    assert "change-this" not in shown
    assert "MIB" not in shown


@pytest.mark.slow
def test_snmpd_with_its_own_figures_and_with_the_view_that_it_ships_with(site, v4):
    """snmpd takes some 10 s to have two sets of counters, so this runs in one datapath."""
    Snmpd(site.backends[0])
    Snmpd(
        site.backends[1],
        f"view systemonly included .1.3.6.1.2.1.1\nrocommunity {COMMUNITY} default -V systemonly\n",
    )
    lbd = Lbd(site.router).start(service("web", v4.web, v4.backends()[:2], **V2C))
    wait_for(lambda: loads(lbd)[0]["state"] == "fresh", what="a reading")
    real = loads(lbd)[0]
    assert real["source"] == "counters"
    assert real["cores"] == os.cpu_count()
    assert 0 < real["free_cores"] <= real["cores"]
    wait_for(lambda: "exposes no CPU object" in (loads(lbd)[1]["reason"] or ""))


def test_a_thousand_agents_of_which_a_tenth_are_silent(site, lbd, servers, v4):
    """One snmpd answers for 900 addresses. The rest reach a socket that nobody reads."""
    site.backends[0].ip("route add local 10.64.0.0/16 dev lo")
    site.backends[1].ip("route add local 10.65.0.0/16 dev lo")
    site.router.route("10.64.0.0/16", site.addresses[0])
    site.router.route("10.65.0.0/16", site.addresses[1])
    Snmpd(
        site.backends[0],
        f"dontLogTCPWrappersConnects yes\ncreateUser lbd SHA {AUTH_PASSPHRASE}\nrouser lbd\n"
        "override .1.3.6.1.4.1.2021.11.67.0 integer 8\n"
        "override .1.3.6.1.4.1.2021.10.1.5.1 integer 200\n",
    )
    # An emulated snmpd cannot answer 900 requests a second.
    interval = "30s" if EMULATED else "1s"
    keys = {**SNMP, "snmp_interval": interval, "snmp_measure": "loadavg", "snmp_user": "lbd"}
    keys["snmp_auth_passphrase"] = AUTH_PASSPHRASE
    pools = [[f"10.{65 if m % 10 == 0 else 64}.{n}.{m}:8080" for m in range(250)] for n in range(4)]
    with site.backends[1].socket(kind=socket.SOCK_DGRAM) as deaf:
        deaf.bind(("0.0.0.0", 161))
        lbd.start(*(service(f"web{n}", f"{v4.vip}:{80 + n}", pools[n], **keys) for n in range(4)))
        read = set()

        def settled():
            """On a busy machine, that snmpd cannot answer all 900 within one interval."""
            backends = [b for s in lbd.status()["services"] for b in s["backends"]]
            silent = [b for b in backends if b["address"].startswith("10.65.")]
            read.update(b["address"] for b in backends if b["load"]["state"] == "fresh")
            return (
                len(read) == 900
                and all("no answer" in (b["load"]["reason"] or "") for b in silent)
                and all(b["effective_weight"] == 6 for b in backends)
            )

        # Were discovery to block, as net-snmp's own does, a round would take ten minutes.
        wait_for(settled, 240, what="900 readings, and a neutral weight for the rest")
        assert set(spread(site.client, 50)) == {"backend1", "backend2"}
