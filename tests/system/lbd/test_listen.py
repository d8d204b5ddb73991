# SPDX-License-Identifier: BSD-2-Clause
"""Services with several addresses, ranges of ports, `*`, and both protocols."""

import signal
import socket
from collections import Counter

import pytest
from lbd_rig import VIP, VIP6, Lbd, UdpEcho, ask_udp, connect, connect_udp, leftovers, service
from lbd_ways import (
    TcpEcho,
    assert_echoes,
    balancer,
    call,
    greeted,
    greeting,
    knock,
    nft,
    restart,
    ways,
)
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from lab import wait_for

SECOND, THIRD, DIRECT = "10.9.9.8", "10.9.9.7", "10.9.9.10"


def at(addresses, port):
    return [f"{address}:{port}" for address in addresses]


def elements(host, name):
    listed = host.json("nft", "-j", "list", "set", "ip", "vnfkit_lbd", f"tcp_{name}")
    return [element["concat"] for element in listed["nftables"][1]["set"]["elem"]]


def is_refused(host, address, port):
    try:
        call(host, address, port)
    except ConnectionRefusedError:
        return True
    return False


@ways("xdp-firewall", "hybrid")
def test_a_service_has_one_pool_and_one_affinity(site, way):
    clients = [f"10.1.0.{n}" for n in (20, 21, 22)]
    site.client.address("eth0", *(f"{address}/24" for address in clients))
    listens = [f"{VIP}:21", f"{VIP}:30000-40000", f"{SECOND}:21"]
    targets = [(VIP, 21), (VIP, 30000), (VIP, 31234), (VIP, 40000), (SECOND, 21)]
    with (
        TcpEcho(site.backends, 21, 30000, 31234, 40000),
        UdpEcho(site.backends, 21),
        UdpEcho(site.backends, 31234),
    ):
        lbd = balancer(site, way).start(
            service("ftp", ", ".join(listens), site.addresses, protocol="tcp, udp", affinity="1h"),
            service("one", f"{THIRD}:80, {THIRD}:90-99", at(site.addresses, 21), forward="fullnat"),
        )
        chosen = set()
        for client in clients:
            greetings = [call(site.client, *target, client) for target in targets]
            assert [(each.port, each.peer) for each in greetings] == [
                (port, client) for _, port in targets
            ]
            names = {each.name for each in greetings}
            for target in ((VIP, 31234), (SECOND, 21)):
                names.add(ask_udp(connect_udp(site.client, *target, (client, 0))))
            assert len(names) == 1
            chosen |= names
        assert len(chosen) == 3

        # One port of the client calls three of the service's, which all lead to one of a backend's.
        held = [connect(site.client, THIRD, port, (clients[0], 5000)) for port in (80, 90, 99)]
        assert sorted(greeting(each)[:2] for each in held) == [(b.name, 21) for b in site.backends]
        for port in (22, 29999, 40001):
            assert is_refused(site.client, VIP, port)

    assert sorted(flow["listen"] for flow in lbd.flows("one")) == [
        f"{THIRD}:{port}" for port in (80, 90, 99)
    ]
    datagrams = [flow for flow in lbd.flows("ftp", "--all") if flow["protocol"] == "udp"]
    assert {flow["listen"] for flow in datagrams} == {f"{VIP}:31234", f"{SECOND}:21"}
    status = lbd.service()
    assert (status["listen"], status["protocol"]) == (f"{VIP}:21", "tcp")
    assert (status["listens"], status["protocols"]) == (listens, ["tcp", "udp"])
    assert [backend["address"] for backend in status["backends"]] == site.addresses
    assert f"ftp tcp,udp {VIP}:21 +2 nat" in lbd.run("status").stdout
    assert lbd.process.stop() == 0
    assert leftovers(site.router) == []


@ways("xdp")
def test_direct_return_serves_a_range(site, way):
    for backend in site.backends:
        backend.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})
        backend.address("lo", f"{DIRECT}/32", f"{SECOND}/32")
    with TcpEcho(site.backends, 7000, 7999):
        lbd = balancer(site, way)
        if way.endswith("firewall"):
            nft(site.router, "add rule inet wall forward iifname back accept")
        lbd.start(
            service("dsr", f"{DIRECT}:7000-7999, {SECOND}:7999", site.addresses, forward="dsr")
        )
        targets = [(DIRECT, 7000), (DIRECT, 7999), (SECOND, 7999)]
        greetings = [call(site.client, *target) for target in targets]
    assert [each[1:3] for each in greetings] == [(port, "10.1.0.2") for _, port in targets]
    assert len({each.name for each in greetings}) == 3


@ways("tc", "xdp-firewall")
def test_a_star_follows_the_hosts_addresses(site, servers, way):
    router = site.router
    with TcpEcho(site.backends, 7000, 7001):
        lbd = balancer(site, way).start(
            service("all", "*:81-83", at(site.addresses, 7000)),
            service("named", "10.1.0.1:82", at(site.addresses, 7001)),
            service("web", "*:80", at(site.addresses, 8080)),
            route_table=100,
        )
        assert lbd.service()["listen"] == "*:81"
        assert [call(site.client, "10.1.0.1", port)[1:3] for port in (81, 82, 83)] == [
            (port, "10.1.0.2") for port in (7000, 7001, 7000)
        ]
        assert call(site.client, "10.2.0.1", 82).port == 7000
        assert call(site.client, "fd00:1::1", 82)[1:3] == (7000, "10.2.0.1")
        for name in ("localhost", "127.0.0.1", "[::1]", "10.1.0.1", "[fd00:2::1]"):
            assert router.run("curl", "-sSm30", f"http://{name}/").stdout.startswith("backend")
        announced = router.json("ip", "-json", "route", "show", "table", "100")
        assert [route["dst"] for route in announced] == ["10.1.0.1"]

        router.address("front", "10.1.0.100/24", "fd00:1::100/64")
        for address in ("10.1.0.100", "fd00:1::100"):
            wait_for(lambda a=address: not is_refused(site.client, a, 81), what="the new address")

    # Once it is another host's, the balancer only routes to it.
    router.ip("address del 10.1.0.100/24 dev front", "route add 10.1.0.100 via 10.2.0.11")
    site.client.route("10.1.0.100", "10.1.0.1")
    site.backends[0].address("lo", "10.1.0.100/32")
    if way.endswith("firewall"):
        nft(router, "add rule inet wall forward accept")
    wait_for(lambda: "10.1.0.100" not in [each[0] for each in elements(router, "services")])
    with TcpEcho(site.backends[:1], 81):
        wait_for(lambda: not is_refused(site.client, "10.1.0.100", 81), what="the other host")


def test_loopback_addresses_are_served_only_to_the_host(site):
    with TcpEcho(site.backends, 7000):
        lbd = Lbd(site.router).start(
            service("all", "*:80", at(site.addresses, 7000)), firewall="bypass"
        )
        frame = Ether(src=site.client.mac("eth0"), dst=site.router.mac("front"))
        with site.client.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
            for address in ("127.0.0.1", "10.1.0.1"):
                syn = IP(src="10.1.0.2", dst=address) / TCP(sport=5000, dport=80)
                raw.sendto(bytes(frame / syn), ("eth0", 0))
        wait_for(lambda: "10.1.0.1:80" in [flow["listen"] for flow in lbd.flows("--all")])
        assert lbd.status()["flows_total"] == 1
        assert call(site.router, "127.0.0.1", 80).peer == "10.2.0.1"


@ways("tc-firewall")
def test_a_star_may_have_the_hosts_own_server_for_a_backend(site, way):
    with TcpEcho(site.backends[:1], 80):
        with TcpEcho([site.router], 80):
            lbd = balancer(site, way).start(
                service("all", "*:80", ["10.2.0.1", site.addresses[0]], check_interval="100ms")
            )
            for way_in in (
                (site.client, "10.2.0.1"),
                (site.client, "10.1.0.1"),
                (site.router, "10.1.0.1"),
            ):
                names = Counter(call(*way_in, 80).name for _ in range(4))
                assert names == {"router": 2, "backend1": 2}
            assert {call(site.router, "10.2.0.1", 80).name for _ in range(2)} == {"router"}
        wait_for(lambda: lbd.backends()[0]["health"]["up"] is False, what="its check to fail")


@ways("tc-firewall", "xdp")
def test_a_range_leaves_the_hosts_own_connections_alone(site, way):
    router, server = site.router, site.addresses[0]
    nft(
        router,
        "table ip nat { chain out { type nat hook postrouting priority 100;"
        " ip saddr 10.1.0.2 tcp dport 7000 masquerade; }; }",
    )
    lbd = balancer(site, way)
    if way.endswith("firewall"):
        nft(router, "add rule inet wall forward accept")
    with TcpEcho([*site.backends, router], 7000), UdpEcho([*site.backends, router]):
        lbd.start(
            service(
                "wide",
                "*:30000-61000",
                at(site.addresses, 7000),
                protocol="tcp, udp",
                forward="fullnat",
                allow="10.1.0.0/24",
            ),
            service(
                "low", "*:1024-1100, *:1102, *:1104", at(site.addresses, 7000), forward="fullnat"
            ),
        )
        assert [backend["state"] for backend in lbd.backends()] == ["up"] * 3
        for address in (server, site.addresses6[0], "127.0.0.1"):
            assert_echoes(greeted(router, address, 7000), 100_000)
            assert ask_udp(connect_udp(router, address, 5353))
        with router.socket(kind=socket.SOCK_DGRAM) as unconnected:
            unconnected.sendto(b"?", (server, 5353))
            assert unconnected.recv(100) == b"backend1 ?"
        assert call(site.client, server, 7000).peer == "10.2.0.1"
        assert (lbd.status()["flows_total"], lbd.drops()) == (0, {})

        ports = {call(site.client, "10.1.0.1", 45000).peer_port for _ in range(15)}
        assert not ports & {*range(1024, 1101), 1102, 1104, *range(30000, 61001)}


@ways("tc-firewall")
def test_flows_outlive_reloads_and_restarts_that_change_the_addresses(site, way):
    def listening(*listens):
        return service("echo", ", ".join(listens), site.addresses, forward="fullnat", check="none")

    def assert_all_echo():
        for connection in held:
            assert_echoes(connection)

    lbd = balancer(site, way)
    with TcpEcho(site.backends, 7000, 7500, 8000):
        lbd.start(listening(f"{VIP}:7000-7999"))
        held = [greeted(site.client, VIP, port) for port in (7000, 7500)]
        lbd.run("drain", "echo", site.addresses[0])

        lbd.reload(listening(f"{SECOND}:8000", f"{VIP}:7000-7999", f"[{VIP6}]:7000"))
        held += [greeted(site.client, SECOND, 8000), greeted(site.client, VIP6, 7000)]
        assert_all_echo()

        lbd.reload(listening(f"{VIP}:7400-7600", f"{THIRD}:7000"))
        held += [greeted(site.client, THIRD, 7000)]
        assert is_refused(site.client, VIP, 7000)
        assert_all_echo()
        assert [each["name"] for each in lbd.status()["services"]] == ["echo"]
        assert lbd.backends()[0]["state"] in ("draining", "drained")

        lbd.process.stop(signal.SIGKILL)
        held += [greeted(site.client, VIP, 7500)]
        other = service("other", f"{VIP}:7500", at(site.addresses, 8000), check="none")
        restart(lbd, signal.SIGKILL, listening(f"{THIRD}:7000", f"{SECOND}:7000-8000"), other)
        assert call(site.client, VIP, 7500).port == 8000
        assert call(site.client, SECOND, 7500).port == 7500
        assert_all_echo()
    for connection in held:
        connection.close()
    lbd.wait_flows(0)


def test_a_range_is_one_element_in_a_rule_set_that_can_be_saved(site):
    nft(
        site.router,
        f"""table ip wall {{
            chain nat {{ type nat hook prerouting priority 0; tcp dport 81 dnat to {SECOND}:80; }}
            chain input {{ type filter hook input priority 0; drop; }}
        }}""",
    )
    site.router.address("lo", f"{SECOND}/32")
    site.router.ip(
        "xfrm policy add src 10.5.0.0/24 dst 0.0.0.0/0 dir in tmpl proto esp mode transport"
    )
    lbd = Lbd(site.router).start(
        service(
            "a", f"{VIP}:30000-40000, [{VIP6}]:1-9", site.addresses, forward="fullnat", check="none"
        ),
        service("b", f"{SECOND}:35000-45000", site.addresses[:1], check="none"),
        service("c", f"{SECOND}:80", at(site.addresses[:1], 36000), check="none"),
    )
    assert len(elements(site.router, "services")) == 3
    assert [site.addresses[0], {"range": [30000, 45000]}] in elements(site.router, "backends")
    nft(site.router, "flush ruleset\n" + site.router.run("nft", "list", "ruleset").stdout)
    knock(site.client, VIP, 31000).close()
    lbd.process.wait_log(f'reach {VIP}:30000-40000: .* "ufw allow 30000:40000/tcp"')


def test_rules_that_count_redirect_or_publish_apply_within_a_range(site):
    site.router.address("lo", f"{VIP}/32")
    nft(
        site.router,
        f"""table ip wall {{
            chain nat {{
                type nat hook prerouting priority -100; tcp dport 80 dnat to {VIP}:7333
            }}
            chain published {{
                type nat hook output priority -100
                ip daddr 10.1.0.1 tcp dport 9000-9001 dnat to {site.addresses[1]}
            }}
            chain input {{
                type filter hook input priority 0
                tcp dport 8001-8999 ct state new ct count over 2 reject with tcp reset
            }}
        }}""",
    )
    with TcpEcho(site.backends, 7333, 8001, 8765, 8999, 9000, 9001):
        Lbd(site.router).start(
            service("range", f"{VIP}:7001-8999", site.addresses, check="none"),
            service("container", f"{VIP}:9000-9001", ["10.1.0.1"]),
        )
        assert call(site.client, VIP, 9001)[:3] == ("backend2", 9001, "10.1.0.2")
        assert call(site.client, VIP, 80).port == 7333
        held = [greeted(site.client, VIP, port) for port in (8001, 8999)]
        assert is_refused(site.client, VIP, 8765)
        for connection in held:
            assert_echoes(connection)


def test_a_service_may_wait_for_its_first_backend(site):
    lbd = Lbd(site.router).start(service("later", f"{VIP}:80", []))
    assert (lbd.service()["available"], lbd.backends()) == (False, [])
    assert "no backend" in lbd.run("status").stdout
    assert lbd.run("status", "--check", check=False).returncode == 1
    with pytest.raises(ConnectionRefusedError):
        call(site.client, VIP, 80)
    with TcpEcho(site.backends, 7000):
        lbd.reload(service("later", f"{VIP}:80", at(site.addresses, 7000)))
        assert call(site.client, VIP, 80).port == 7000
    assert lbd.drops() == {"no_backend": 1}
