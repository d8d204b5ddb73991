# SPDX-License-Identifier: BSD-2-Clause
"""Ending flows: by `lbd kill`, and by a reload that denies their client."""

import json

import pytest
from lbd_rig import Lbd, ask, ask_udp, connect, connect_udp, endpoint, service

from lab import wait_for

OTHER = {4: "10.1.0.66", 6: "fd00:1::66"}


@pytest.fixture(autouse=True)
def second_client_address(site):
    site.client.address("eth0", f"{OTHER[4]}/24")
    site.client.ip(f"address add {OTHER[6]}/64 dev eth0 nodad preferred_lft 0")


def services(ip, **keys):
    return (
        service("web", ip.web, ip.backends()[:1], check="none", **keys),
        service("dns", ip.dns, ip.backends(5353), protocol="udp", **keys),
    )


def open_flows(site, ip, address):
    tcp = connect(site.client, ip.vip, source=(address, 0))
    udp = connect_udp(site.client, ip.vip, source=(address, 0))
    assert ask(tcp) and all(ask_udp(udp) for _ in range(8))
    return tcp, udp


def assert_reset(connection):
    with pytest.raises(ConnectionResetError):
        connection.recv(1)


def wait_connections(backend, count):
    listing = ("ss", "-Htn", "state", "established", "sport = :8080")
    wait_for(lambda: len(backend.run(*listing).stdout.splitlines()) == count)


@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_kill_resets_both_ends_and_spares_the_rest(site, servers, echoes, ip, forward):
    def kill(*words):
        return json.loads(lbd.run("kill", "--json", "--client", *words).stdout)["ended"]

    lbd = Lbd(site.router).start(*services(ip, forward=forward))
    first, second, third = (open_flows(site, ip, a) for a in (ip.client, *[OTHER[ip.number]] * 2))
    assert kill(endpoint(*second[0].getsockname()[:2]), "web") == 1
    assert_reset(second[0])
    assert ask(third[0])
    assert kill(OTHER[ip.number], "dns") == 2
    assert kill(f"{OTHER[ip.number]}/{30 if ip.number == 4 else 126}") == 1
    assert_reset(third[0])
    wait_connections(site.backends[0], 1)
    assert lbd.status()["flows"] == 2
    assert ask(first[0])
    assert lbd.run("kill", "--client", "192.0.2.1").stdout == "ended 0 flows\n"


def test_kill_refuses_what_it_cannot_read(site, servers, echoes, v4):
    lbd = Lbd(site.router).start(*services(v4))
    flows = open_flows(site, v4, v4.client)
    for words, cause in (([""], '""'), (["10.1.0/24"], "10.1.0"), ([v4.client, "wbe"], "wbe")):
        result = lbd.run("kill", "--client", *words, check=False)
        assert result.returncode == 1 and cause in result.stderr
    assert lbd.status()["flows"] == len(flows)


@pytest.mark.parametrize("key", ["deny", "allow"])
def test_a_reload_that_denies_a_client_ends_its_flows(site, servers, echoes, ip, key):
    lbd = Lbd(site.router).start(*services(ip))
    kept, ended = (open_flows(site, ip, a) for a in (ip.client, OTHER[ip.number]))
    lbd.reload(*services(ip, **{key: OTHER[ip.number] if key == "deny" else ip.client}))
    assert_reset(ended[0])
    lbd.wait_flows(2)
    wait_connections(site.backends[0], 1)
    ended[1].send(b"?")
    wait_for(lambda: lbd.drops().get("denied"))
    assert ask(kept[0]) and ask_udp(kept[1])
    assert lbd.status()["flows_total"] == 4
