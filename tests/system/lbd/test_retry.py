# SPDX-License-Identifier: BSD-2-Clause
"""No client sees a dead server, although no check has found it."""

import contextlib

import pytest
from lbd_rig import Lbd, UdpEcho, ask, ask_udp, connect, connect_udp, counter, get, service, spread

from lab import wait_for


def reject(backend, verdict):
    backend.run(
        "nft",
        "add table inet t; add chain inet t i { type filter hook input priority 0; };"
        f"add rule inet t i tcp dport 8080 {verdict}",
    )


@pytest.mark.parametrize(
    ("forward", "scheduler"), [("nat", "leastconn"), ("fullnat", "maglev"), ("nat", "wrr")]
)
def test_a_refused_syn_goes_to_another_backend(site, servers, ip, forward, scheduler):
    keys = {"forward": forward, "scheduler": scheduler, "check_interval": "1h"}
    lbd = Lbd(site.router).start(service("web", ip.web, ip.backends(), **keys))
    servers[0].stop()
    assert set(spread(site.client, 60, ip.vip)) == {"backend2", "backend3"}
    dead = lbd.backends()[0]
    assert 3 <= dead["retries"] == dead["flows_total"]
    assert not lbd.drops()
    servers[0].start()
    wait_for(lambda: get(site.client, ip.vip) == "backend1")


@pytest.mark.parametrize(
    ("any_lbd", "verdict"),
    [("xdp", "reject with tcp reset"), ("hybrid", "reject"), ("kernel", "drop")],
    indirect=["any_lbd"],
)
def test_a_connection_that_moved_is_whole(site, servers, any_lbd, ip, verdict):
    """It goes to a backup, which takes no other flow."""
    first, backup = ip.backends()[:2]
    (servers[1].files / "big").write_text("x" * 3_000_000)
    any_lbd.start(service("web", ip.web, [first, f"{backup} backup"], check="none"))
    reject(site.backends[0], verdict)
    with connect(site.client, ip.vip) as connection:
        assert len(ask(connection, "/big")) == 3_000_000
        details = site.backends[1].run("ss", "-Htnio", "sport = :8080").stdout
        assert "sack" in details and "wscale:" in details and " mss:14" in details
    if verdict == "drop":
        assert counter(site.client, "TcpExtTCPSynRetrans") >= 3
    assert any_lbd.backends()[0]["retries"] == 1


def test_with_every_backend_dead_the_client_is_refused(site, v4):
    lbd = Lbd(site.router).start(service("web", v4.web, v4.backends(), check="none"))

    def fails_the_check():
        with pytest.raises(ConnectionRefusedError):
            connect(site.client)
        return "has failed the last clients" in lbd.run("status", "--check", check=False).stderr

    wait_for(fails_the_check)
    assert lbd.status()["flows"] == 0
    lbd.process.wait_log("10.2.0.11:8080 refuses clients")


def test_one_banned_client_moves_no_other(site, servers, v4):
    site.client.address("eth0", "10.1.0.66/24")
    Lbd(site.router).start(service("web", v4.web, v4.backends(), affinity="1h"))
    own = get(site.client)
    for backend in site.backends:
        reject(backend, "ip saddr 10.1.0.66 reject with tcp reset")
    for _ in range(10):
        with pytest.raises(ConnectionRefusedError):
            connect(site.client, source=("10.1.0.66", 0))
        assert get(site.client) == own


@pytest.mark.parametrize(("forward", "offload"), [("nat", True), ("fullnat", False)])
def test_a_refused_datagram_goes_to_another_backend(site, ip, forward, offload):
    site.offload(offload)
    lbd = Lbd(site.router)
    lbd.start(service("dns", ip.dns, ip.backends(5353)[:2], protocol="udp", forward=forward))
    with UdpEcho(site.backends[1:]):
        for size in range(301, 321):
            with connect_udp(site.client, ip.vip) as client:
                assert ask_udp(client, b"q" * size) == "backend2"
        assert 1 <= lbd.backends()[0]["retries"] < 10

        def answer():
            with connect_udp(site.client, ip.vip) as client:
                return ask_udp(client)

        with UdpEcho(site.backends[:1]):
            wait_for(lambda: answer() == "backend1")


def test_each_datagram_under_way_to_a_dead_backend_is_sent_again(site, v4):
    """Both wait for the answer to ARP, and so are refused only after the second has passed."""
    first, backup = v4.backends(5353)[:2]
    Lbd(site.router).start(service("dns", v4.dns, [first, f"{backup} backup"], protocol="udp"))
    site.backends[0].ip("link set eth0 arp off")
    site.router.ip("neigh flush all")
    with UdpEcho(site.backends[1:]), connect_udp(site.client) as client:
        client.send(b"A")
        client.send(b"AAAA")
        site.backends[0].ip("link set eth0 arp on")
        assert {client.recv(99), client.recv(99)} == {b"backend2 A", b"backend2 AAAA"}


def test_a_silent_dns_server_is_avoided(site, echoes, v4):
    lbd = Lbd(site.router).start(service("dns", v4.dns, v4.backends(5353)[:2], protocol="udp"))
    site.backends[0].ip("link set eth0 down")

    def is_avoided():
        with connect_udp(site.client) as client:
            client.send(b"?")
        return [backend["state"] for backend in lbd.backends()] == ["down", "up"]

    wait_for(is_avoided)


def test_a_steady_udp_flow_leaves_a_drained_backend_but_not_the_last(site, echoes, v4):
    lbd = Lbd(site.router)
    lbd.start(service("log", v4.dns, v4.backends(5353)[:2], protocol="udp", idle_timeout="4s"))
    with contextlib.closing(connect_udp(site.client)) as client:
        first = ask_udp(client)
        lbd.run("drain", "log", f"10.2.0.1{first[-1]}")
        wait_for(lambda: ask_udp(client) != first)
        second = ask_udp(client)
        lbd.run("drain", "log", f"10.2.0.1{second[-1]}")
        wait_for(
            lambda: (
                ask_udp(client)
                and max(
                    f["age_seconds"]
                    for f in lbd.flows("--all")
                    if f["backend"].startswith(f"10.2.0.1{second[-1]}")
                )
                > 5
            )
        )
        assert ask_udp(client) == second
