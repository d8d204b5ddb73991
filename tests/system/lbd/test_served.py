# SPDX-License-Identifier: BSD-2-Clause
"""lbd serves wherever it can, and does not look healthy where it cannot."""

import contextlib
import signal
import socket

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
    filters,
    get,
    service,
    spread,
)

from lab import Nginx, hooks, wait_for

TCP_REPAIR = 19

# As Docker publishes a port, with no docker-proxy.
PUBLISH = """
flush ruleset
table inet docker {{
    chain publish {{
        iifname != docker0 meta l4proto {{ tcp, udp }} th dport 9000 dnat ip to 172.17.0.{0}:8080
        iifname != docker0 meta l4proto {{ tcp, udp }} th dport 9000 dnat ip6 to [fd17::{0}]:8080
    }}
    chain pre {{ type nat hook prerouting priority -100; fib daddr type local jump publish; }}
    chain out {{ type nat hook output priority -100; fib daddr type local jump publish; }}
    chain forward {{ type filter hook forward priority 0; policy drop; }}
}}
"""
# Every check of conntrack's comes before loopback is let in.
STRICT = """
table inet wall {
    chain sane {
        ct state invalid drop
        tcp flags != syn ct state new drop
        ct state established,related accept
        meta l4proto { icmp, ipv6-icmp } accept
    }
    chain input { type filter hook input priority 0; policy drop; jump sane; iif lo accept; }
    chain output { type filter hook output priority 0; jump sane; }
    chain forward { type filter hook forward priority 0; policy drop; }
}
"""
LIKE_UFW = """*filter
:INPUT DROP
:ufw-not-local -
-A INPUT -i lo -j ACCEPT
-A INPUT -m conntrack --ctstate ESTABLISHED,RELATED -j ACCEPT
-A INPUT -j ufw-not-local
-A INPUT -p tcp --dport 80 -j ACCEPT
-A ufw-not-local -m addrtype --dst-type LOCAL -j RETURN
-A ufw-not-local -j DROP
COMMIT
"""


@pytest.fixture
def lbd(site):
    return Lbd(site.router)


def nft(host, rules):
    host.run("nft", "-f", "-", input=rules)


def complaint(lbd, *names):
    """Why `status --check` fails; empty if it passes."""
    result = lbd.run("status", "--check", *names, check=False)
    assert bool(result.stderr) == bool(result.returncode)
    return result.stderr


def wait_served(lbd, device):
    wait_for(lambda: device in lbd.status()["interfaces"], what=f"lbd to serve {device}")


def start_container(lab, site, number):
    container = lab.host(f"container{number}")
    addresses = f"172.17.0.{number}/16", f"fd17::{number}/64"
    lab.link(container.port("eth0", *addresses), site.router.port(f"veth{number}"))
    site.router.ip(f"link set veth{number} master docker0")
    wait_for(lambda: site.router.settled("docker0"))
    container.gateway("172.17.0.1", "fd17::1")
    Nginx(container)
    nft(site.router, PUBLISH.format(number))
    return container


def test_a_published_port_serves_and_follows_its_container(lab, site, lbd, ip):
    site.router.sysctl({"net.ipv4.conf.all.rp_filter": 1})
    site.router.ip("link add docker0 address 2:0:0:0:0:1 type bridge", "link set docker0 up")
    site.router.address("docker0", "172.17.0.1/16", "fd17::1/64")
    first = start_container(lab, site, 2)
    published = endpoint(ip.back, 9000)
    lbd.start(
        service("web", ip.web, [published]),
        service("dns", ip.dns, [published], forward="fullnat", protocol="udp"),
        service("direct", endpoint(ip.vip, 9000), [published], forward="dsr"),
    )
    with UdpEcho([first], port=8080):
        for client in (site.client, site.router, first):
            assert get(client, ip.vip) == ask_udp(connect_udp(client, ip.vip)) == "container2"
    assert "direct return cannot follow" in complaint(lbd, "direct")

    lbd.run("drain", "dns", published)
    with connect(site.client, ip.vip) as lasting:
        assert ask(lasting) == "container2"
        start_container(lab, site, 3)
        lbd.process.wait_log(r"leads to \S*3\]?:8080", 3)
        assert lbd.backends()[0]["address"] == published
        assert get(site.client, ip.vip) == "container3"
        assert lbd.backends(1)[0]["state"] == "drained"
        lbd.process.kill()
        lbd.start()
        assert (ask(lasting), get(site.client, ip.vip)) == ("container2", "container3")


def test_a_server_on_the_host_never_sees_the_search_for_nat_rules(site, lbd, v4):
    with site.router.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("", 5353))
        lbd.start(service("dns", v4.dns, [f"{v4.back}:5353"], protocol="udp"))
        lbd.run("reload")
        connect_udp(site.client).send(b"first")
        assert server.recv(99) == b"first"


@pytest.mark.parametrize("named", [{}, {"interfaces": "front, vrrp.52"}], ids=["found", "named"])
def test_a_macvlan_that_comes_later_is_served_before_it_has_an_address(site, lbd, servers, named):
    """As with keepalived's use_vmac."""
    lbd.start(service("web", "10.1.0.100:80", ["10.2.0.11:8080"]), **named)
    site.router.ip("link add vrrp.51 link front type macvlan", "link set vrrp.51 up")
    wait_served(lbd, "vrrp.51")
    site.router.address("vrrp.51", "10.1.0.100/32")
    site.client.ip(f"neighbour add 10.1.0.100 lladdr {site.router.mac('vrrp.51')} dev eth0")
    assert get(site.client, "10.1.0.100") == "backend1"
    assert complaint(lbd) == ""


def test_an_unnumbered_link_is_served(lab, site, lbd, servers, v4):
    peer = lab.host("peer")
    lab.link(peer.port("eth0", "10.5.0.2/32"), site.router.port("uplink"))
    peer.ip("route add default via 10.1.0.1 dev eth0 onlink")
    site.router.ip("route add 10.5.0.2 dev uplink")
    site.router.ip("link add tcw-9 up type veth peer tcr-9", "link set tcr-9 up")  # as tcshape's
    lbd.start(service("web", v4.web, v4.backends()[:1]))
    assert get(peer) == "backend1"
    assert lbd.status()["interfaces"] == ["front", "back", "uplink"]


def test_no_client_is_served_on_an_interface_that_only_leads_to_backends(site, lbd, servers, v4):
    site.router.address("back", f"{VIP}/32")
    lbd.start(service("web", v4.web, v4.backends()[:1]), interfaces="front")
    assert "its address is on back" in lbd.process.stderr
    assert get(site.client) == "backend1"
    assert lbd.status()["interfaces"] == ["front"]
    with pytest.raises(ConnectionRefusedError):
        get(site.backends[1])


def test_without_its_clients_interface_lbd_waits_and_says_so(lab, site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()[:1]), interfaces="wan, back", route_table=100)
    assert 'no interface "wan"' in lbd.process.stderr
    assert "does not exist" in complaint(lbd)
    assert "blackhole" not in site.router.ip("route show table all")

    peer = lab.host("peer")
    lab.link(peer.port("eth0", "10.5.0.2/24"), site.router.port("wan", "10.5.0.1/24"))
    peer.gateway("10.5.0.1")
    wait_for(lambda: not complaint(lbd))
    assert get(peer) == "backend1"


def test_a_backend_with_no_route_costs_only_itself(site, lbd, servers, v4):
    site.backends[1].address("lo", "10.77.0.1/32")
    lbd.start(service("web", v4.web, [v4.backends()[0], "10.77.0.1:8080"], check="none"))
    assert spread(site.client, 4) == {"backend1": 4}
    assert lbd.backends()[1]["state"] == "down"
    assert "ip route add 10.77.0.1" in lbd.run("status").stdout

    site.router.route("10.77.0.1", site.addresses[1])
    wait_for(lambda: lbd.backends()[1]["effective_weight"])
    assert spread(site.client, 4) == {"backend1": 2, "backend2": 2}


def test_a_check_comes_from_the_services_source(site, lbd, servers, v4):
    site.router.address("lo", "10.3.0.1/32")
    site.backends[1].ip("route del default")
    keys = {"forward": "fullnat", "source": "10.3.0.1", "check_timeout": "500ms"}
    lbd.start(service("web", v4.web, v4.backends()[:2], **keys))
    wait_for(lambda: [backend["state"] for backend in lbd.backends()] == ["up", "down"])
    assert spread(site.client, 2) == {"backend1": 2}


def test_replies_that_never_come_back_fail_the_status(site, lbd, servers, v4):
    site.backends[0].ip("route del default")
    lbd.start(service("web", v4.web, v4.backends()[:1]))
    with contextlib.ExitStack() as stack:
        for _ in range(3):
            caller = stack.enter_context(site.client.socket())
            caller.setblocking(False)
            caller.connect_ex((VIP, 80))
        wait_for(lambda: "no reply of its backends" in complaint(lbd))
    site.backends[0].gateway("10.2.0.1")
    wait_for(lambda: lbd.backends()[0]["state"] == "up")
    assert get(site.client) == "backend1"
    wait_for(lambda: not complaint(lbd))


@pytest.mark.parametrize("placed", ["routed", "held", "under ufw"])
def test_the_host_uses_its_services_under_a_strict_firewall(site, lbd, servers, ip, placed):
    site.router.sysctl({"net.ipv4.conf.all.rp_filter": 1})
    if placed == "held":
        site.router.address("lo", ip.vip)
    if placed == "under ufw":
        site.router.run("iptables-restore", input=LIKE_UFW)
    nft(site.router, STRICT)
    Nginx(site.router)
    both = [ip.backends()[0], endpoint(ip.back, 8080)]
    lbd.start(
        service("nat", ip.web, both),
        service("fullnat", endpoint(ip.vip, 81), both, forward="fullnat"),
    )
    for port in (80, 81):
        assert spread(site.router, 4, ip.vip, port) == {"backend1": 2, "router": 2}


def resets_sent(host):
    return host.json("nstat", "-azsj", "TcpOutRsts")["kernel"]["TcpOutRsts"]


@pytest.mark.parametrize("devices", [["front"], ["back"], ["front", "back"]], ids="+".join)
@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_a_removed_hook_resets_no_connection(site, lbd, v4, forward, devices):
    """lbd is stopped, so that the gap lasts until a packet of each side has fallen into it."""
    site.router.address("lo", f"{VIP}/32")
    with site.backends[0].socket() as listener:
        listener.bind(("", 9000))
        listener.listen()
        lbd.start(service("raw", v4.web, v4.backends(9000)[:1], forward=forward, check="none"))
        with connect(site.client) as client, listener.accept()[0] as server:
            lbd.process.signal(signal.SIGSTOP)
            for device in devices:
                site.router.call(hooks.remove, device, "ingress", "lbd_ingress")
            client.send(b"request")
            server.send(b"reply")
            wait_for(lambda: resets_sent(site.router) + resets_sent(site.client) >= len(devices))
            lbd.process.signal(signal.SIGCONT)
            assert (server.recv(99), client.recv(99)) == (b"request", b"reply")
    assert filters(site.router, devices[0]) == ["lbd_ingress"]


@pytest.mark.parametrize("way", ["direct", "balanced", "to the host", "from the host"])
def test_a_true_reset_still_passes(site, lbd, way):
    host, address = (site.router, "10.2.0.1") if "host" in way else (site.backends[0], "10.2.0.11")
    with host.socket() as listener:
        listener.bind(("", 9000))
        listener.listen()
        lbd.start(service("raw", f"{VIP}:9000", [address], check="none"))
        ends = [
            connect(site.client, address if way == "direct" else VIP, 9000),
            listener.accept()[0],
        ]
        forgetful, other = reversed(ends) if way == "from the host" else ends
        forgetful.setsockopt(socket.IPPROTO_TCP, TCP_REPAIR, 1)  # so it closes without a word
        forgetful.close()
        with other, pytest.raises(ConnectionResetError):
            other.send(b"anyone?")
            other.recv(1)


def test_a_former_master_under_ufw_does_not_claim_the_address_by_arp(site, lbd, servers, v4):
    site.router.run("iptables-restore", input=LIKE_UFW)
    site.router.address("front", f"{VIP}/32")
    lbd.start(service("web", v4.web, v4.backends()[:1]))
    with connect(site.client) as lasting:
        assert ask(lasting) == "backend1"
        site.router.ip(f"address del {VIP}/32 dev front")
        wait_for(lambda: "proto 118" in site.router.ip("route show table local"))
        lbd.status()  # lbd has finished with that change
        site.router.ip("neighbour flush all")
        assert ask(lasting) == "backend1"
    assert site.client.ip(f"neighbour show {VIP}") == ""
