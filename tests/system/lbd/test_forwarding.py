# SPDX-License-Identifier: BSD-2-Clause
"""Real connections through each forwarding mode."""

import hashlib
import os
import select
import socket
from collections import Counter

import pytest
from lbd_rig import (
    VIP,
    Lbd,
    UdpEcho,
    ask,
    ask_udp,
    connect,
    connect_udp,
    endpoint,
    family,
    get,
    leftovers,
    service,
    spread,
)
from scapy.layers.inet import IP, TCP

from lab import Nginx, wait_for

EVEN = {"backend1": 2, "backend2": 2, "backend3": 2}


def download(host, address, servers):
    content = os.urandom(3_000_000)
    for server in servers:
        (server.files / "big").write_bytes(content)
    target = host.folder / "big"
    host.run("curl", "-sSfg", "-m", 60, "-o", target, f"http://{endpoint(address, 80)}/big")
    assert hashlib.sha256(target.read_bytes()).digest() == hashlib.sha256(content).digest()


def test_weights_give_exact_shares(site, any_lbd, servers, ip):
    weighted = [f"{b} weight={w}" for b, w in zip(ip.backends(), (1, 1, 2), strict=True)]
    any_lbd.start(service("web", ip.web, weighted))
    assert spread(site.client, 40, ip.vip) == {"backend1": 10, "backend2": 10, "backend3": 20}
    assert get(site.client, ip.vip, path="/peer") == ip.client
    download(site.client, ip.vip, servers)

    any_lbd.wait_flows(0)
    status = any_lbd.status()
    assert status["flows_total"] == sum(status["scheduled"].values()) == 42
    assert status["bytes_out"] > 3_000_000
    assert status["established"] == 0
    assert (status["scheduled"]["user"] > 0) == (status["datapath"] == "hybrid")
    assert any_lbd.process.stop() == 0
    assert leftovers(site.router) == []


def test_udp(site, any_lbd, echoes, ip):
    any_lbd.start(service("dns", ip.dns, ip.backends(5353), protocol="udp"))
    sockets = [connect_udp(site.client, ip.vip) for _ in range(6)]
    first = [ask_udp(s) for s in sockets]
    assert Counter(first) == EVEN
    assert [ask_udp(s) for s in sockets] == first
    wait_for(
        lambda: [ask_udp(s) for s in sockets] == first and any_lbd.status()["established"] == 6
    )


@pytest.mark.parametrize("offload", [True, False], ids=["offload", "software"])
@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_checksums_and_large_packets(site, servers, echoes, ip, offload, forward):
    site.offload(offload)
    site.router.run("ethtool", "-K", "back", "gro", "on")
    lbd = Lbd(site.router).start(
        service("web", ip.web, ip.backends(), forward=forward),
        service("dns", ip.dns, ip.backends(5353), forward=forward, protocol="udp"),
    )
    download(site.client, ip.vip, servers)
    assert ask_udp(connect_udp(site.client, ip.vip), b"odd").startswith("backend")
    assert lbd.drops() == {}


@pytest.mark.parametrize("offload", [True, False], ids=["offload", "software"])
def test_service_without_a_backend_refuses_at_once(site, lbd, ip, offload):
    site.router.offload("front", offload)
    site.client.run("ethtool", "-K", "eth0", "rx", "on" if offload else "off")
    idle = [f"{ip.backends()[0]} weight=0"]
    lbd.start(
        service("web", ip.web, idle, check="none"), service("dns", ip.dns, idle, protocol="udp")
    )
    with pytest.raises(ConnectionRefusedError):
        connect(site.client, ip.vip)
    with pytest.raises(ConnectionRefusedError):
        ask_udp(connect_udp(site.client, ip.vip), b"some odd payload.")
    assert lbd.drops() == {"no_backend": 2}


def test_other_traffic_passes_untouched(site, any_lbd, servers, ip):
    site.router.address("front", f"{ip.vip}/{32 if ip.number == 4 else 128}")
    Nginx(site.router, port=81)
    any_lbd.start(service("web", ip.web, ip.backends()))
    assert get(site.client, ip.vip, 81) == "router"
    assert get(site.client, ip.addresses[1], 8080) == "backend2"
    site.client.run("ping", "-c1", "-W30", ip.vip)
    assert any_lbd.status()["packets"] == 0
    assert spread(site.client, 6, ip.vip) == EVEN


def test_host_as_docker_leaves_it_with_strict_rp_filter(site, lbd, servers, v4):
    rules = """
        table ip docker {
            chain forward { type filter hook forward priority 0; policy drop; }
            chain post {
                type nat hook postrouting priority 100;
                ip saddr 10.2.0.0/24 oifname != "back" masquerade
            }
        }"""
    site.router.gateway(v4.client)
    site.router.run("nft", "-f", "-", input=rules)
    site.router.sysctl({f"net.ipv4.conf.{d}.rp_filter": 1 for d in ("all", "front", "back", "lo")})
    lbd.start(service("web", v4.web, v4.backends()))
    assert spread(site.client, 6) == EVEN
    assert get(site.client, path="/peer") == v4.client
    assert spread(site.router, 6) == EVEN


def test_allow_and_deny_go_by_the_longest_prefix(site, any_lbd, servers, v4):
    site.client.address("eth0", "10.1.0.130/24", "10.1.0.131/24", "10.7.0.1/32")
    site.router.route("10.7.0.1", "10.1.0.2")
    any_lbd.start(
        service("web", v4.web, v4.backends(), allow="10.1.0.0/24, 10.1.0.131", deny="10.1.0.128/25")
    )
    for source in ("10.1.0.2", "10.1.0.131"):
        assert get(site.client, path="/peer", source=(source, 0)) == source
    for source in ("10.1.0.130", "10.7.0.1"):
        before = any_lbd.drops().get("denied", 0)
        with site.client.socket() as denied:
            denied.bind((source, 0))
            denied.setblocking(False)
            denied.connect_ex((VIP, 80))
            wait_for(lambda before=before: any_lbd.drops().get("denied", 0) > before)
    assert any_lbd.status()["flows_total"] == 2


def test_a_reload_replaces_the_prefixes_and_deny_wins_a_tie(site, servers, v4):
    site.client.address("eth0", "10.1.0.130/24", "10.1.0.131/24")
    lbd = Lbd(site.router).start(
        service("web", v4.web, v4.backends(), allow="10.1.0.0/16, 10.1.0.131", deny="10.1.0.130")
    )
    lbd.write(
        service("web", v4.web, v4.backends(), deny="10.1.0.131", allow="10.1.0.0/24, 10.1.0.131")
    )
    lbd.run("reload")
    assert get(site.client, path="/peer", source=("10.1.0.130", 0)) == "10.1.0.130"
    with site.client.socket() as denied:
        denied.bind(("10.1.0.131", 0))
        denied.setblocking(False)
        denied.connect_ex((VIP, 80))
        wait_for(lambda: lbd.drops().get("denied"))


def test_fullnat_needs_no_route_back(site, any_lbd, servers, echoes, ip):
    for backend in site.backends:
        backend.run("ip", f"-{ip.number}", "route", "del", "default")
    any_lbd.start(
        service("web", ip.web, ip.backends(), forward="fullnat"),
        service("dns", ip.dns, ip.backends(5353), forward="fullnat", protocol="udp"),
    )
    assert spread(site.client, 6, ip.vip) == EVEN
    assert get(site.client, ip.vip, path="/peer") == ip.back
    assert ask_udp(connect_udp(site.client, ip.vip)).startswith("backend")
    (flow,) = any_lbd.flows("dns", "--all")
    assert 1024 <= int(flow["source"].rpartition(":")[2]) < 32768


def test_fullnat_uses_every_source_and_reports_running_out(site, lbd, echoes):
    site.router.address("back", "10.2.0.2/24")
    site.router.sysctl({"net.ipv4.ip_local_port_range": "2048 65535"})
    lbd.start(
        service(
            "dns",
            f"{VIP}:53",
            ["10.2.0.11:5353"],
            protocol="udp",
            forward="fullnat",
            source="10.2.0.1, 10.2.0.2",
        )
    )
    with pytest.raises(ConnectionRefusedError):
        for port in range(10000, 10001 + 2 * 1024):
            with connect_udp(site.client, source=("", port)) as client:
                for _ in range(4):  # which makes it a stream
                    ask_udp(client)
    sources = Counter(flow["source"].split(":")[0] for flow in lbd.flows())
    # One client may have 16 of 17.
    assert sources.keys() == {"10.2.0.1", "10.2.0.2"} and sources.total() > 1900
    assert lbd.drops() == {"no_source_port": 1}
    lbd.process.wait_log("out of source ports")


def test_one_interface(site, lbd, servers, v4):
    client = site.backends[2]
    lbd.start(service("web", v4.web, v4.backends()[:2]), interfaces="back")
    assert "set forward = fullnat" in lbd.process.stderr
    lbd.reload(service("web", v4.web, v4.backends()[:2], forward="fullnat"))
    assert spread(client, 4) == {"backend1": 2, "backend2": 2}


def test_a_backend_and_its_subnet_reach_the_service(site, any_lbd, servers, ip):
    any_lbd.start(service("web", ip.web, ip.backends()))
    assert spread(site.backends[0], 6, ip.vip) == EVEN
    assert {flow["forward"] for flow in any_lbd.flows("--all")} == {"fullnat"}


@pytest.mark.parametrize("forward", ["nat", "fullnat"])
@pytest.mark.parametrize("address", ["local", "default route", "no route"])
def test_the_host_as_client_and_as_backend(site, servers, ip, address, forward):
    if address == "local":
        site.router.address("front", f"{ip.vip}/{32 if ip.number == 4 else 128}")
    elif address == "default route":
        site.router.gateway(ip.client)
    servers.append(Nginx(site.router))
    backends = [*ip.backends()[:2], endpoint(ip.back, 8080)]
    lbd = Lbd(site.router).start(
        service("web", ip.web, backends, forward=forward),
        service("none", endpoint(ip.vip, 81), [f"{backends[0]} weight=0"]),
    )
    for host in (site.client, site.router):
        assert spread(host, 6, ip.vip) == {"backend1": 2, "backend2": 2, "router": 2}
    for _ in range(3):
        download(site.router, ip.vip, servers)
    with pytest.raises(ConnectionRefusedError):
        connect(site.router, ip.vip, 81)
    assert lbd.process.stop() == 0
    assert leftovers(site.router) == []


def test_the_host_as_udp_backend_in_each_datapath(site, any_lbd, ip):
    with UdpEcho([site.router], address=ip.back):
        any_lbd.start(service("dns", ip.dns, [endpoint(ip.back, 5353)], protocol="udp"))
        for host in (site.client, site.router):
            assert ask_udp(connect_udp(host, ip.vip), bytes(4000)) == "router"


def test_dsr_on_the_segment(site, any_lbd, ip):
    servers = [Nginx(backend, port=80) for backend in site.backends]
    for backend in site.backends:
        backend.address("lo", f"{ip.vip}/{32 if ip.number == 4 else 128}")
        backend.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})
    any_lbd.start(service("web", ip.web, ip.addresses, forward="dsr"))
    assert spread(site.client, 6, ip.vip) == EVEN
    assert spread(site.router, 6, ip.vip) == EVEN
    assert get(site.client, ip.vip, path="/peer") == ip.client
    download(site.client, ip.vip, servers)
    any_lbd.wait_flows(0)
    assert any_lbd.status()["packets_out"] == 0


def test_leastconn_fills_the_emptiest(site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends(), scheduler="leastconn"))
    held = [(ask(c), c) for c in (connect(site.client) for _ in range(9))]
    assert Counter(name for name, _ in held) == {"backend1": 3, "backend2": 3, "backend3": 3}
    for name, connection in held:
        if name == "backend2":
            connection.close()
    lbd.wait_flows(6)
    newcomers = [connect(site.client) for _ in range(3)]
    assert [ask(connection) for connection in newcomers] == ["backend2"] * 3


@pytest.mark.parametrize("scheduler", ["wrr", "leastconn", "maglev"])
def test_affinity_keeps_a_client_until_its_backend_is_drained(site, lbd, servers, v4, scheduler):
    sources = [f"10.1.0.{n}" for n in range(20, 40)]
    site.client.address("eth0", *(f"{source}/24" for source in sources))
    lbd.start(service("web", v4.web, v4.backends(), scheduler=scheduler, affinity="10m"))

    def choices():
        return [get(site.client, source=(source, 0)) for source in sources]

    first = choices()
    assert len(set(first)) > 1
    assert choices() == first
    lbd.run("drain", "web", "10.2.0.11")
    moved = choices()
    assert "backend1" not in moved
    assert all(now == then for now, then in zip(moved, first, strict=True) if then != "backend1")


def test_maglev_chooses_alike_in_any_order_and_datapath(site, echoes, v4):
    def choices(backends, **settings):
        lbd = Lbd(site.router, **settings)
        lbd.start(service("dns", v4.dns, backends, protocol="udp", scheduler="maglev"))
        names = []
        for port in range(20000, 20060):
            with connect_udp(site.client, source=("", port)) as client:
                names.append(ask_udp(client))
        lbd.process.stop()
        return names

    first = choices(v4.backends(5353))
    assert len(set(first)) == 3
    assert choices(v4.backends(5353)[::-1], datapath="hybrid") == first


def test_neighbours_are_found_and_followed(site, any_lbd, servers, v4):
    site.router.sysctl(
        {
            "net.ipv4.neigh.back.base_reachable_time_ms": 200,
            "net.ipv4.neigh.back.delay_first_probe_time": 1,
            "net.ipv4.neigh.back.retrans_time_ms": 100,
        }
    )
    # The backend never asks, so only the balancer's own traffic can find the new address.
    pin = f"neigh replace 10.2.0.1 lladdr {site.router.mac('back')} dev eth0 nud permanent"
    site.backends[0].ip(pin)
    any_lbd.start(service("web", v4.web, v4.backends()[:1], check="none"))
    site.router.ip("neigh flush all")
    assert get(site.client) == "backend1"
    site.backends[0].ip("link set eth0 address 02:00:00:00:00:99", pin)

    def answers():
        with site.client.socket() as attempt:
            attempt.settimeout(0.3)
            return attempt.connect_ex((VIP, 80)) == 0

    wait_for(answers, what="the new MAC address to be found")


def test_a_link_with_no_ethernet_header(site, lbd, servers, v4):
    """The client's end of a tun device, played by the test."""
    with site.router.tun("tun0", "10.5.0.1/24") as tun:
        lbd.start(
            service("web", v4.web, v4.backends()),
            service("none", f"{VIP}:81", ["10.2.0.11 weight=0"]),
        )
        for port, flags in ((80, "SA"), (81, "RA")):
            tun.write(bytes(IP(src="10.5.0.2", dst=VIP) / TCP(sport=4000, dport=port)))
            answer = next(
                p
                for p in map(IP, iter(lambda: read_tun(tun), None))
                if p.version == 4 and p.proto == socket.IPPROTO_TCP and p.sport == port
            )
            assert (answer.src, answer.dst, str(answer[TCP].flags)) == (VIP, "10.5.0.2", flags)


def read_tun(tun):
    assert select.select([tun], [], [], 60)[0], "no packet came"
    return tun.read(2000)


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_the_host_need_not_be_a_router(site, any_lbd, servers, ip, forward, when):
    def stop_routing():
        site.router.sysctl({"net.ipv4.ip_forward": 0, "net.ipv6.conf.all.forwarding": 0})

    if when == "before":
        stop_routing()
    any_lbd.start(service("web", ip.web, ip.backends(), forward=forward))
    if when == "after":
        stop_routing()
    assert spread(site.client, 6, ip.vip) == EVEN
    assert get(site.router, ip.vip).startswith("backend")
    with site.client.socket(family(ip.vip)) as direct:
        direct.settimeout(0.2)
        assert direct.connect_ex((ip.addresses[0], 8080)) != 0
