# SPDX-License-Identifier: BSD-2-Clause
"""Services of several addresses and protocols, as reloads and checks take them apart."""

import pytest
from lbd_rig import VIP, UdpEcho, ask_udp, connect_udp, endpoint, service
from lbd_ways import TcpEcho, assert_echoes, balancer, greeted

from lab import wait_for

OTHER = "10.9.9.8"
LONG = b"x" * 3000


@pytest.fixture
def backends(site):
    with UdpEcho(site.backends, 7000), TcpEcho(site.backends, 7000):
        yield [endpoint(address, 7000) for address in site.addresses[:2]]


def states(lbd, name):
    (found,) = (each for each in lbd.status()["services"] if each["name"] == name)
    return [backend["state"] for backend in found["backends"]]


def test_a_flow_is_judged_by_the_service_that_has_its_address_now(site, backends):
    lbd = balancer(site, "tc")
    first, second = (f"{VIP}:{port}, {OTHER}:{port}" for port in (80, 90))
    lbd.start(service("a", first, backends), service("c", second, backends))
    lbd.run("drain", "a", backends[1])
    with greeted(site.client, OTHER, 80) as allowed, greeted(site.client, OTHER, 90):
        lbd.reload(
            service("a", f"{OTHER}:80", backends),
            service("b", f"{VIP}:80", backends, allow="10.77.0.0/16"),
            service("c", f"{VIP}:90", backends),
            service("d", f"{OTHER}:90", backends, deny="10.1.0.0/24"),
        )
        wait_for(lambda: [flow["listen"] for flow in lbd.flows()] == [f"{OTHER}:80"])
        assert_echoes(allowed)
    assert states(lbd, "a") == ["up", "drained"]


def test_datagrams_leave_a_backend_that_keeps_its_connections(site, backends):
    checked = [host.socket() for host in site.backends[:2]]
    for server in checked:
        server.bind(("", 7100))
        server.listen(4096)
    lbd = balancer(site, "tc")
    keys = {"check_port": 7100, "check_interval": "200ms", "check_timeout": "10s"}
    lbd.start(service("dns", f"{VIP}:53", backends, protocol="tcp, udp", **keys))
    with connect_udp(site.client) as client:
        name = ask_udp(client)
        checked[int(name[-1]) - 1].close()
        wait_for(lambda: ask_udp(client) != name)

    # Its key is still that of TCP.
    lbd.reload(service("dns", f"{VIP}:53", backends, protocol="udp", check="none"))
    with connect_udp(site.client) as client:
        assert ask_udp(client, LONG).startswith("backend")


def test_a_datagram_that_is_cut_up_keeps_to_one_backend(site, backends):
    mixed = [backends[0], endpoint(site.addresses6[1], 7000)]
    keys = {"protocol": "udp", "forward": "fullnat", "schedule_by": "datagram"}
    balancer(site, "tc").start(service("log", f"{VIP}:53", mixed, **keys))
    with connect_udp(site.client) as client:
        assert len({ask_udp(client, LONG) for _ in range(8)}) == 2
