# SPDX-License-Identifier: BSD-2-Clause
"""Where the fast path cannot do what the kernel would for a local server, a slower way does."""

import os
import signal
import socket

import pytest
from lbd_rig import (
    VIP,
    Lbd,
    ask,
    ask_udp,
    connect,
    connect_udp,
    endpoint,
    family,
    get,
    leftovers,
    service,
)
from test_firewall import WALL, is_served, meddling, nft, tracked

from lab import wait_for

FAR = {4: "192.0.2.7", 6: "fd00:77::7"}
SECOND = {4: "10.3.0.2", 6: "fd00:3::2"}
AT_TC_AND_XDP = pytest.mark.parametrize("any_lbd", ["kernel", "xdp"], indirect=True)

# The usual way to answer by the uplink that a client came by, under a strict firewall.
BY_CONNMARK = """
flush ruleset
table inet wall {
    chain pre { type filter hook prerouting priority mangle; iifname front ct mark set 7; }
    chain in {
        type filter hook input priority 0; policy drop;
        ct state established,related accept
        ct state invalid drop
        iif lo accept
        meta l4proto { icmp, ipv6-icmp } accept
        th dport { 53, 80 } accept
    }
    chain through { type filter hook forward priority 0; policy drop; }
    chain remark { type route hook output priority mangle; meta mark set ct mark; }
    chain out {
        type filter hook output priority 0; policy drop;
        ct state established,related accept
        oif lo accept
        meta l4proto { icmp, ipv6-icmp } accept
    }
}
"""


def services(ip, **keys):
    return (
        service("web", ip.web, ip.backends(), check="none", **keys),
        service("dns", ip.dns, ip.backends(5353), protocol="udp", check="none", **keys),
    )


class Uplinks:
    """A client that calls by `front`, while the balancer's default route leads by `second`."""

    def __init__(self, lab, site, ip):
        self.site, self.ip, self.far = site, ip, (FAR[ip.number], 0)
        lab.link(
            site.client.port("eth1", "10.3.0.2/24", "fd00:3::2/64"),
            site.router.port("second", "10.3.0.1/24", "fd00:3::1/64"),
        )
        site.client.address("lo", f"{self.far[0]}/{32 if ip.number == 4 else 128}")
        self.change(f"route add default via {SECOND[ip.number]}")
        self.change(f"route add default via {ip.client} table 7")
        match = f"ip{'6' * (ip.number == 6)} saddr {ip.vip} counter"
        rules = f"iif eth0 {match}; iif eth1 {match}"
        chain = f"chain c {{ type filter hook prerouting priority 0; {rules}; }}"
        self.counters = f"flush ruleset; table inet t {{ {chain}; }}"

    def change(self, command):
        self.site.router.run("ip", f"-{self.ip.number}", *command.split())

    def used(self, connections=1):
        """The uplinks by which the answers to TCP and UDP come."""
        client = self.site.client
        nft(client, self.counters)
        for _ in range(connections):
            assert get(client, self.ip.vip, source=self.far).startswith("backend")
            with connect_udp(client, self.ip.vip, source=self.far) as udp:
                for size in (10, 4000):
                    assert ask_udp(udp, os.urandom(size)).startswith("backend")
        counts = client.run("nft", "list", "ruleset").stdout.split("packets ")[1:]
        return [n for n, c in zip(("front", "second"), counts, strict=True) if c[0] != "0"]


@pytest.fixture
def uplinks(lab, site, servers, echoes, ip):
    return Uplinks(lab, site, ip)


def test_replies_follow_a_connection_mark(site, any_lbd, uplinks, ip):
    uplinks.change("rule add fwmark 7 table 7")
    nft(site.router, BY_CONNMARK)
    any_lbd.start(*services(ip))
    assert "routes its own packets by marks" in any_lbd.process.stderr
    assert uplinks.used() == ["front"]
    for hook in ("prerouting", "input", "output", "postrouting"):
        nft(site.router, meddling(hook).replace("meta mark set 1;", ""))
    wait_for(lambda: "retag_input" in site.router.run("nft", "list", "ruleset").stdout)
    assert uplinks.used() == ["front"]
    assert any_lbd.drops() == {}

    with connect(site.client, ip.vip, source=uplinks.far) as live:
        name = ask(live)
        saved = site.router.run("nft", "list", "ruleset").stdout
        any_lbd.process.stop(signal.SIGKILL)
        nft(site.router, f"flush ruleset\n{saved}")
        assert ask(live) == name
        any_lbd.start()
        nft(site.router, BY_CONNMARK)
        assert ask(live) == name
    assert any_lbd.process.stop() == 0
    assert leftovers(site.router) == []


@pytest.mark.parametrize("flavour", ["nft", "legacy"])
def test_a_mark_that_iptables_sets_later(site, uplinks, ip, flavour):
    uplinks.change("rule add fwmark 7 table 7")
    lbd = Lbd(site.router).start(*services(ip))
    assert uplinks.used() == ["second"]
    assert "slow way" not in lbd.process.stderr
    rule = f"-t mangle -A OUTPUT -s {ip.vip} -j MARK --set-mark 7"
    site.router.run(f"ip{'6' * (ip.number == 6)}tables-{flavour}", *rule.split())
    lbd.process.wait_log("slow way")
    assert uplinks.used() == ["front"]


def test_a_marked_route_with_a_smaller_mtu(site, servers, uplinks, ip):
    uplinks.change(f"route replace default via {ip.client} table 7 mtu lock 1300")
    uplinks.change("rule add fwmark 7 table 7")
    nft(site.router, BY_CONNMARK)
    site.offload(False)
    Lbd(site.router).start(service("big", ip.web, [endpoint(ip.addresses[0], 9000)], check="none"))
    with site.backends[0].socket(family(ip.vip)) as server:
        server.bind(("", 9000))
        server.listen()
        with connect(site.client, ip.vip, source=uplinks.far) as client, server.accept()[0] as peer:
            sent = os.urandom(10000)
            peer.sendall(sent)
            assert client.makefile("rb").read(len(sent)) == sent


@pytest.mark.parametrize("rule", ["from {vip}", "from {vip} iif lo", "sport 53-80"])
def test_replies_follow_other_rules(site, uplinks, ip, rule):
    uplinks.change(f"rule add {rule.format(vip=ip.vip)} table 7")
    Lbd(site.router).start(*services(ip))
    assert uplinks.used() == ["front"]


def test_rules_for_forwarded_packets_do_not_apply(site, servers, ip):
    site.router.sysctl({"net.ipv4.ip_forward": 1, "net.ipv6.conf.all.forwarding": 1})
    nft(site.router, WALL)
    lbd = Lbd(site.router).start(*services(ip))
    # With no priority given, each comes before all others.
    for device in ("front", "back"):
        site.router.run("ip", f"-{ip.number}", "rule", "add", "iif", device, "prohibit")
    wait_for(lambda: is_served(site.client, ip.vip, ip.client))
    assert get(site.client, ip.vip).startswith("backend")
    assert "slow way" not in lbd.process.stderr
    assert lbd.process.stop() == 0
    assert leftovers(site.router) == []


@AT_TC_AND_XDP
def test_replies_spread_over_a_multipath_route(site, any_lbd, uplinks, ip):
    site.router.sysctl({f"net.ipv{ip.number}.fib_multipath_hash_policy": 1})
    uplinks.change(f"route replace default nexthop via {ip.client} nexthop via {SECOND[ip.number]}")
    any_lbd.start(*services(ip))
    assert uplinks.used(connections=16) == ["front", "second"]


@AT_TC_AND_XDP
def test_an_encap_route(site, any_lbd, servers, v4):
    for host, remote in ((site.router, ""), (site.client, "id 5 remote 10.1.0.1")):
        host.ip(f"link add vx up type vxlan dstport 4789 {remote or 'external'}")
    site.client.address("vx", f"{FAR[4]}/32")
    site.router.ip(
        f"neighbour add {FAR[4]} lladdr {site.client.mac('vx')} dev vx",
        f"route add {FAR[4]} encap ip id 5 dst {v4.client} dev vx",
    )
    any_lbd.start(*services(v4))
    assert get(site.client, source=(FAR[4], 0)).startswith("backend")
    assert any_lbd.drops() == {}


@pytest.mark.parametrize("flavour", ["nftables", "iptables-nft", "iptables-legacy"])
def test_connlimit_counts_the_connections(site, servers, v4, flavour):
    if flavour == "nftables":
        rule = "tcp dport 80 ct state new add @n { ip saddr ct count over 2 } reject with tcp reset"
        chain = f"chain c {{ type filter hook input priority 0; {rule}; }}"
        nft(site.router, f"table ip t {{ set n {{ type ipv4_addr; flags dynamic; }}; {chain}; }}")
    else:
        rule = "-p tcp --syn --dport 80 -m connlimit --connlimit-above 2 -j REJECT"
        site.router.run(flavour, "-A", "INPUT", *rule.split())
    other = service("other", f"{VIP}:81", v4.backends(), check="none")
    Lbd(site.router).start(*services(v4), other)

    def has_room():
        with site.client.socket() as made:
            return made.connect_ex((VIP, 80)) == 0

    with connect(site.client) as first, connect(site.client) as second:
        assert ask(first) and ask(second)
        assert not has_room()
        assert get(site.client, port=81)
    wait_for(has_room)
    before = tracked(site.router)
    assert get(site.client, port=81)
    assert tracked(site.router) <= before


def test_a_nat_rule_may_lead_to_a_service(site, servers, echoes, ip):
    own = "10.1.0.1" if ip.number == 4 else "fd00:1::1"
    local = service("local", endpoint(own, 90), ip.backends(), check="none")
    nft(site.router, WALL + "add rule inet wall input tcp dport 90 accept")
    lbd = Lbd(site.router).start(*services(ip), local)
    version, layer = "6" * (ip.number == 6), "ip6" if ip.number == 6 else "ip"
    for flavour in ("nft", "legacy"):
        for port, action in ((91, "REDIRECT --to-ports 90"), (81, f"DNAT --to {ip.web}")):
            rule = f"-t nat -A PREROUTING -p tcp --dport {port} -j {action}"
            site.router.run(f"ip{version}tables-{flavour}", *rule.split())
            wait_for(lambda port=port: is_served(site.client, own, ip.client, port))
            assert get(site.client, own, port, "/peer") == ip.client
        site.router.run(f"ip{version}tables-{flavour}", "-t", "nat", "-F")
        wait_for(lambda: "redirected" not in site.router.run("nft", "list", "ruleset").stdout)

    rules = f"tcp dport 91 redirect to 90; udp dport 54 dnat to {ip.dns}"
    chain = f"chain c {{ type nat hook prerouting priority dstnat; {rules}; }}"
    nft(site.router, f"table {layer} t {{ {chain}; }}")
    wait_for(lambda: is_served(site.client, own, ip.client, 91))
    assert get(site.client, own, 91) and get(site.client, own, 90) and get(site.client, ip.vip)
    with connect_udp(site.client, own, 54) as udp:
        assert ask_udp(udp) == ask_udp(udp)
    nft(site.router, "insert rule inet wall input tcp dport 90 drop")
    assert not is_served(site.client, own, ip.client, 91)
    saved = site.router.run("nft", "list", "ruleset").stdout
    site.router.run("nft", "--check", "-f", "-", input=f"flush ruleset\n{saved}")
    lbd.run("status", "--check")


def test_a_udp_server_of_the_host_gets_no_copy(site, uplinks, ip):
    uplinks.change("rule add fwmark 7 table 7")
    nft(site.router, BY_CONNMARK)
    with site.router.socket(family(ip.vip), socket.SOCK_DGRAM) as server:
        server.bind(("", 53))
        server.setblocking(False)
        Lbd(site.router).start(*services(ip))
        assert ask_udp(connect_udp(site.client, ip.vip, source=uplinks.far)).startswith("backend")
        with pytest.raises(BlockingIOError):
            server.recv(100)


@pytest.mark.parametrize(
    "cause", ["SYNPROXY", "dsr", "NAT rule", "on this host", "tcp_fwmark_accept"]
)
def test_what_no_way_can_do_is_named(site, v4, cause):
    backends = [f"{v4.back}:8080"] if cause == "on this host" else v4.backends(80)
    keys = {"forward": "dsr" if cause in ("dsr", "NAT rule") else "nat", "check": "none"}
    lbd = Lbd(site.router).start(service("web", v4.web, backends, **keys))
    if cause == "SYNPROXY":
        for rule in (
            "-t raw -A PREROUTING -p tcp --dport 80 --syn -j CT --notrack",
            "-A INPUT -p tcp -m state --state INVALID,UNTRACKED -j SYNPROXY --mss 1460",
        ):
            site.router.run("iptables-nft", *rule.split())
    elif cause == "NAT rule":
        rule = f"-t nat -A PREROUTING -p tcp --dport 81 -j DNAT --to {v4.web}"
        site.router.run("iptables-nft", *rule.split())
    elif cause != "tcp_fwmark_accept":
        site.router.ip(f"xfrm policy add dst {v4.client} dir out tmpl proto esp")
    else:
        site.router.ip("rule add fwmark 7 table 7")
        site.router.sysctl({"net.ipv4.tcp_fwmark_accept": 1})
    lbd.process.wait_log(rf"\[service web\]: .*{cause}")
    assert lbd.run("status", "--check", check=False).returncode == 1
    if cause == "dsr":
        with site.client.socket() as made:
            made.setblocking(False)
            made.connect_ex((VIP, 80))
        wait_for(lambda: lbd.drops().get("firewall"))
        assert lbd.status()["flows_total"] == 0


@pytest.mark.parametrize("sender", ["client", "backend"])
@AT_TC_AND_XDP
def test_a_new_policy_stops_an_open_flow_in_clear(site, any_lbd, echoes, ip, sender):
    any_lbd.start(service("dns", ip.dns, ip.backends(5353)[:1], protocol="udp", check="none"))
    with connect_udp(site.client, ip.vip) as udp:
        assert ask_udp(udp) == "backend1"
        source = ip.client if sender == "client" else ip.addresses[0]
        site.router.ip(f"xfrm policy add src {source} proto udp dir in tmpl proto esp")
        any_lbd.process.wait_log("slow way")
        udp.send(b"?")
        wait_for(lambda: any_lbd.drops() == {"firewall": 1})
        site.router.ip("xfrm policy flush")
        any_lbd.process.wait_log("now carries nothing")
        assert ask_udp(udp, b"again") == "backend1"
