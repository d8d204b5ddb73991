# SPDX-License-Identifier: BSD-2-Clause
"""The host's firewall judges each new flow as it would one to a local server."""

import os
import signal
import socket
from pathlib import Path

import pytest
import test_packets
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
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.inet6 import IPv6

from lab import Nginx, wait_for

BANNED = {4: "10.1.0.66", 6: "fd00:1::66"}
ETH_P_ALL = 3

# Every policy drops, and nothing opens the forward hook or a backend's port.
WALL = """
flush ruleset
table inet wall {
    chain input {
        type filter hook input priority 0; policy drop;
        ct state established,related accept
        ct state invalid drop
        iif lo accept
        meta l4proto { icmp, ipv6-icmp } accept
        ip saddr 10.1.0.66 drop
        ip6 saddr fd00:1::66 drop
        iifname front tcp dport 80 accept
        iifname front udp dport 53 accept
    }
    chain forward { type filter hook forward priority 0; policy drop; }
    chain output {
        type filter hook output priority 0; policy drop;
        ct state established,related accept
        oif lo accept
        meta l4proto { icmp, ipv6-icmp } accept
    }
}
"""
# With no connection tracking, nothing is reassembled before routing.
STATELESS = """
table inet wall {
    chain input {
        type filter hook input priority 0;
        ip saddr 10.1.0.66 drop
        ip6 saddr fd00:1::66 drop
    }
}
"""


def nft(host, rules):
    host.run("nft", "-f", "-", input=rules)


def meddling(hook, name=None):
    """A chain that overwrites all that lbd could know a packet by."""
    kind = "route" if hook == "output" else "filter"
    rules = "meta priority set 0x10010; meta mark set 1; ip dscp set af21; ip6 dscp set af21"
    chain = f"type {kind} hook {hook} priority -140; {rules}"
    return f"table inet qos {{ chain at_{name or hook} {{ {chain}; }}; }}"


@pytest.fixture(autouse=True)
def second_client_address(site):
    site.client.address("eth0", f"{BANNED[4]}/24")
    site.client.ip(f"address add {BANNED[6]}/64 dev eth0 nodad preferred_lft 0")


def services(ip, **keys):
    direct = keys.get("forward") == "dsr"
    return (
        service("web", ip.web, ip.backends(80 if direct else 8080), check="none", **keys),
        service("dns", ip.dns, ip.backends(53 if direct else 5353), protocol="udp", **keys),
    )


def knock(host, address, source, port=80, kind=socket.SOCK_STREAM):
    """Sends a flow's first packet, and no other."""
    with host.socket(family(address), kind) as made:
        made.bind((source, 0))
        made.setblocking(False)
        made.connect_ex((address, port))
        if kind == socket.SOCK_DGRAM:
            made.send(b"?")


def assert_shut(lbd, host, address, source, port=80, kind=socket.SOCK_STREAM):
    before = lbd.status()
    knock(host, address, source, port, kind)
    wait_for(lambda: lbd.status()["drops"]["firewall"] > before["drops"]["firewall"])
    assert lbd.status()["flows_total"] == before["flows_total"]


def wait_shut(lbd, host, address, source):
    """Until lbd has seen a first firewall."""

    def is_dropped():
        knock(host, address, source)
        return lbd.drops().get("firewall")

    wait_for(is_dropped, what="a drop by the firewall")


def is_served(host, address, source, port=80):
    with host.socket(family(address)) as made:
        made.bind((source, 0))
        made.settimeout(0.3)
        return made.connect_ex((address, port)) == 0


def own_tables(host):
    return [line for line in host.run("nft", "list", "tables").stdout.splitlines() if "vnf" in line]


def tracked(host):
    table = host.call(Path("/proc/thread-self/net/stat/nf_conntrack").read_text)
    return int(table.splitlines()[1].split()[0], 16)


@pytest.mark.parametrize("forward", ["nat", "fullnat"])
def test_an_open_port_serves_and_a_ban_holds(site, any_lbd, servers, echoes, ip, forward):
    nft(site.router, WALL)
    shut = service("shut", endpoint(ip.vip, 81), ip.backends(), check="none")
    any_lbd.start(*services(ip, forward=forward), shut)
    assert get(site.client, ip.vip, path="/peer") == (ip.client if forward == "nat" else ip.back)
    assert ask_udp(connect_udp(site.client, ip.vip)).startswith("backend")
    assert_shut(any_lbd, site.client, ip.vip, BANNED[ip.number])
    assert_shut(any_lbd, site.client, ip.vip, BANNED[ip.number], 53, socket.SOCK_DGRAM)
    assert_shut(any_lbd, site.client, ip.vip, ip.client, 81)
    assert any_lbd.drops() == {"firewall": 3}
    assert [each["drops"]["firewall"] for each in any_lbd.status()["services"]] == [1, 1, 1]
    assert any_lbd.process.stop() == 0
    assert leftovers(site.router) == []


@pytest.mark.parametrize("scheduler", ["wrr", "maglev"])
def test_direct_return(lab, site, any_lbd, ip, scheduler):
    backend, bits = site.backends[0], 32 if ip.number == 4 else 128
    backend.address("lo", f"{ip.vip}/{bits}")
    lab.link(
        backend.port("out", "10.3.0.1/24", "fd00:3::1/64"),
        site.client.port("in", "10.3.0.2/24", "fd00:3::2/64"),
    )
    backend.ip("route add 10.1.0.0/24 via 10.3.0.2", "route add fd00:1::/64 via fd00:3::2")
    Nginx(backend, port=80)
    nft(site.router, WALL)
    keys = {"forward": "dsr", "scheduler": scheduler, "check": "none"}
    any_lbd.start(service("web", ip.web, ip.backends(80)[:1], **keys))
    assert get(site.client, ip.vip) == "backend1"
    assert_shut(any_lbd, site.client, ip.vip, BANNED[ip.number])


def test_a_packet_from_the_middle_of_a_flow_is_judged_too(site, v4):
    """Under dsr with maglev it would open a flow, and otherwise it would be answered."""
    nft(site.router, WALL)
    lbd = Lbd(site.router).start(*services(v4, forward="dsr", scheduler="maglev"))
    with site.client.socket(kind=socket.SOCK_RAW, protocol=socket.IPPROTO_RAW) as raw:
        for source in (BANNED[4], v4.client):
            raw.sendto(bytes(IP(src=source, dst=VIP) / TCP(dport=80, flags="A")), (VIP, 0))
    wait_for(lambda: lbd.drops() == {"firewall": 1})
    assert [flow["client"] for flow in lbd.flows()] == [f"{v4.client}:20"]


@pytest.mark.parametrize("on_host", [True, False], ids=["on_host", "routed"])
@pytest.mark.parametrize("flavour", ["nft", "legacy"])
def test_iptables_that_comes_later(site, servers, ip, flavour, on_host):
    iptables = f"ip{'6' if ip.number == 6 else ''}tables-{flavour}"
    if on_host:
        site.router.address("front", f"{ip.vip}/{32 if ip.number == 4 else 128}")
    lbd = Lbd(site.router).start(*services(ip))
    banned = BANNED[ip.number]
    with connect(site.client, ip.vip, source=(banned, 0)) as admitted:
        name = ask(admitted)
        site.router.run(iptables, "-A", "INPUT", "-s", banned, "-p", "tcp", "-j", "DROP")
        site.router.run(iptables, "-P", "FORWARD", "DROP")
        wait_shut(lbd, site.client, ip.vip, banned)
        assert not is_served(site.client, ip.vip, banned)
        assert get(site.client, ip.vip).startswith("backend")
        assert ask(admitted) == name
    reset = ("-p", "tcp", "-j", "REJECT", "--reject-with", "tcp-reset")
    site.router.run(iptables, "-R", "INPUT", "1", "-s", banned, *reset)
    with pytest.raises(ConnectionRefusedError):
        connect(site.client, ip.vip, source=(banned, 0))
    site.router.run(iptables, "-F", "INPUT")
    assert get(site.client, ip.vip, source=(banned, 0)).startswith("backend")


@pytest.mark.parametrize(
    ("table", "hook"),
    [
        ("inet", "prerouting priority raw"),
        ("inet", "input priority 1000000"),
        ("inet", "ingress device front priority 0"),
        ("netdev", "ingress device front priority -500"),
    ],
)
def test_each_hook_on_the_way_in(site, servers, v4, table, hook):
    rules = f"ip saddr {BANNED[4]} tcp dport 80 drop; ip daddr {VIP} meta pkttype != host drop"
    nft(site.router, f"table {table} t {{ chain c {{ type filter hook {hook}; {rules}; }}; }}")
    lbd = Lbd(site.router).start(*services(v4))
    assert get(site.client).startswith("backend")
    assert_shut(lbd, site.client, VIP, BANNED[4])


def test_the_firewall_has_the_mark_to_itself(site, servers, ip):
    rules = """table inet t {
        chain pre { type filter hook prerouting priority 9; meta mark != 0 drop; meta mark set 7; }
        chain in { type filter hook input priority -300; tcp dport 80 meta mark != 7 drop; }
    }"""
    nft(site.router, rules)
    Lbd(site.router).start(*services(ip))
    assert get(site.client, ip.vip).startswith("backend")


@pytest.mark.parametrize("on_host", [True, False], ids=["on_host", "routed"])
def test_rules_may_set_priority_mark_and_dscp(site, servers, ip, on_host):
    if on_host:
        site.router.address("front", f"{ip.vip}/{32 if ip.number == 4 else 128}")
    nft(site.router, WALL + "add rule inet wall output tcp dport 80 accept")
    lbd = Lbd(site.router).start(*services(ip))
    for hook in ("postrouting", "output", "input", "prerouting"):
        nft(site.router, meddling(hook))
        if hook in ("input", "prerouting"):
            wait_for(lambda: is_served(site.client, ip.vip, ip.client))
        assert get(site.client, ip.vip).startswith("backend")
        if hook == "output":
            assert lbd.drops() == {}
            assert get(site.router, ip.vip).startswith("backend")
    before = lbd.status()["flows_total"]
    assert not is_served(site.client, ip.vip, BANNED[ip.number])
    assert lbd.status()["flows_total"] == before
    nft(site.router, "add rule inet wall input tcp dport 82 accept")
    with pytest.raises(ConnectionRefusedError):
        connect(site.client, ip.vip, 82)
    saved = site.router.run("nft", "list", "ruleset").stdout
    site.router.run("nft", "--check", "-f", "-", input=f"flush ruleset\n{saved}")
    lbd.run("status", "--check")

    nft(site.router, "add rule inet wall input meta pkttype broadcast drop")
    lbd.process.wait_log("another reads their pkttype")
    nft(site.router, meddling("ingress device front", "ingress"))
    lbd.process.wait_log("sets the priority in an ingress chain")
    assert lbd.run("status", "--check", check=False).returncode == 1


def test_a_redirect_takes_the_connection_as_from_a_local_server(site, servers, v4):
    Nginx(site.router, port=81)
    rule = f"ip saddr {BANNED[4]} tcp dport 80 redirect to 81"
    nft(
        site.router, f"table ip t {{ chain c {{ type nat hook prerouting priority 0; {rule}; }}; }}"
    )
    Lbd(site.router).start(*services(v4))
    assert get(site.client, source=(BANNED[4], 0)) == "router"
    assert get(site.client).startswith("backend")


def test_no_conntrack_entry_is_left(site, servers, echoes, v4):
    nft(site.router, WALL)
    Lbd(site.router).start(*services(v4))
    for _ in range(20):
        get(site.client)
        ask_udp(connect_udp(site.client))
    assert tracked(site.router) == 0


def test_a_syn_flood_through_the_firewall(site, servers, v4):
    nft(site.router, WALL)
    nft(site.router, "add rule inet wall forward th dport { 4000, 8080 } accept")
    nft(site.router, "add rule inet wall output tcp dport 8080 accept")
    flooded = test_packets.test_a_syn_flood_loses_no_flow_and_leaks_no_reply
    flooded(site, Lbd(site.router), servers, v4)
    assert tracked(site.router) < 1000


@pytest.mark.parametrize("rules", [WALL, STATELESS], ids=["stateful", "stateless"])
def test_a_first_datagram_in_fragments(site, lbd, echoes, ip, rules):
    nft(site.router, rules)
    lbd.start(*services(ip))
    for _ in range(3):
        assert ask_udp(connect_udp(site.client, ip.vip), os.urandom(5000)).startswith("backend")
    with connect_udp(site.client, ip.vip, source=(BANNED[ip.number], 0)) as banned:
        before = lbd.service(1)["packets_in"]
        banned.send(bytes(5000))
        wait_for(lambda: lbd.drops() == {"firewall": 1})
        assert lbd.service(1)["packets_in"] == before


@pytest.mark.parametrize("flags", ["", "DF"])
def test_the_detour_leaves_the_packet_as_it_was(site, ip, flags):
    nft(site.router, WALL)
    classify = "-t mangle -A POSTROUTING -j CLASSIFY --set-class 1:10"
    site.router.run(f"ip{'6' * (ip.number == 6)}tables-legacy", *classify.split())
    Lbd(site.router).start(service("dns", ip.dns, ip.backends(53)[:1], protocol="udp"))
    if ip.number == 4:
        sent = IP(src=ip.client, dst=ip.vip, ttl=9, tos=0x28, id=77, flags=flags)
        expected = IP(src=ip.client, dst=ip.addresses[0], ttl=8, tos=0x28, id=77, flags=flags)
    else:
        sent = IPv6(src=ip.client, dst=ip.vip, hlim=9, tc=0x28, fl=77)
        expected = IPv6(src=ip.client, dst=ip.addresses[0], hlim=8, tc=0x28, fl=77)
    datagram = UDP(sport=4000, dport=53) / b"unchanged"
    with (
        site.backends[0].socket(
            socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_ALL)
        ) as tap,
        site.client.socket(family(ip.vip), socket.SOCK_RAW, socket.IPPROTO_RAW) as raw,
    ):
        raw.sendto(bytes(sent / datagram), (ip.vip, 0))
        while not (seen := tap.recv(2000)).endswith(b"unchanged"):
            pass
    assert seen == bytes(expected / datagram)


def test_a_refusal_finds_its_way_back(site, any_lbd, ip):
    nft(site.router, WALL)
    idle = [f"{ip.backends()[0]} weight=0"]
    any_lbd.start(
        service("web", ip.web, idle, check="none"), service("dns", ip.dns, idle, protocol="udp")
    )
    with pytest.raises(ConnectionRefusedError):
        connect(site.client, ip.vip)
    with pytest.raises(ConnectionRefusedError):
        ask_udp(connect_udp(site.client, ip.vip))
    assert any_lbd.drops() == {"no_backend": 2}


def test_a_new_syn_on_a_live_flow_is_judged(site, any_lbd, servers, v4):
    nft(site.router, WALL)
    any_lbd.start(*services(v4))
    with (
        connect(site.client) as live,
        site.client.socket(kind=socket.SOCK_RAW, protocol=socket.IPPROTO_RAW) as raw,
    ):
        name = ask(live)
        nft(site.router, f"insert rule inet wall input ip saddr {v4.client} drop")
        syn = TCP(sport=live.getsockname()[1], dport=80, seq=1)
        raw.sendto(bytes(IP(src=v4.client, dst=VIP) / syn), (VIP, 0))
        wait_for(lambda: any_lbd.drops() == {"firewall": 1})
        assert ask(live) == name


def test_a_backend_on_this_host_needs_no_open_port(site, lbd, ip):
    Nginx(site.router)
    nft(site.router, WALL)
    lbd.start(service("web", ip.web, [endpoint(ip.back, 8080)]))
    assert get(site.client, ip.vip, path="/peer") == ip.client
    assert_shut(lbd, site.client, ip.vip, BANNED[ip.number])
    assert not is_served(site.client, ip.back, ip.client, 8080)


def test_a_firewall_that_shuts_loopback_fails_the_check(site, ip):
    def check_is(code):
        knock(site.client, ip.vip, ip.client)
        return lbd.run("status", "--check", check=False).returncode == code

    Nginx(site.router)
    nft(site.router, WALL)
    lbd = Lbd(site.router).start(service("web", ip.web, [endpoint(ip.back, 8080)]))
    assert get(site.client, ip.vip) == "router"
    for cure, stingy in (
        ("oif lo accept", "ct state new accept"),
        ("iif lo accept", "iif lo fib saddr type local accept"),
    ):
        nft(site.router, WALL.replace(cure, stingy))
        wait_for(lambda: check_is(1))
        lbd.process.wait_log(cure)
        nft(site.router, WALL)
        wait_for(lambda: check_is(0))
    saved = site.router.run("nft", "list", "ruleset").stdout
    site.router.run("nft", "--check", "-f", "-", input=f"flush ruleset\n{saved}")


def test_clients_on_a_bridge(lab, site, servers, ip):
    """Where the kernel has br_netfilter, the prerouting hook has run before lbd sees a packet."""
    site.router.ip(
        "address flush dev front scope global",
        "link add lan type bridge",
        f"link set lan address {site.router.mac('front')} up",
        "link set front master lan",
    )
    site.router.address("lan", "10.1.0.1/24", "fd00:1::1/64")
    wait_for(lambda: site.router.settled("lan"))
    nft(site.router, WALL.replace("front", "lan"))
    lbd = Lbd(site.router).start(*services(ip))
    assert get(site.client, ip.vip).startswith("backend")
    assert_shut(lbd, site.client, ip.vip, BANNED[ip.number])


def test_rp_filter_holds_with_no_firewall(site, any_lbd, servers, v4):
    site.client.address("eth0", "10.2.0.99/32")
    site.router.sysctl({"net.ipv4.conf.front.rp_filter": 1})
    any_lbd.start(*services(v4))
    assert get(site.client).startswith("backend")
    assert_shut(any_lbd, site.client, VIP, "10.2.0.99")


def test_with_no_firewall_a_flow_takes_no_detour(site, servers, v4):
    def delivered():
        lines = site.router.call(Path("/proc/thread-self/net/snmp").read_text).splitlines()
        return dict(zip(lines[0].split(), lines[1].split(), strict=True))["InReceives"]

    def is_direct():
        before = delivered()
        return get(site.client) and delivered() == before

    Lbd(site.router).start(*services(v4))
    wait_for(is_direct, what="a flow that the host's stack does not see")


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGUSR2], ids=["killed", "restarting"])
@pytest.mark.parametrize("first", ["firewall", "end"])
def test_it_holds_while_no_lbd_runs(site, any_lbd, servers, v4, first, end):
    if first == "firewall":
        nft(site.router, STATELESS)
    any_lbd.start(*services(v4))
    any_lbd.process.stop(end)
    if first == "end":
        nft(site.router, STATELESS)
        wait_for(lambda: not is_served(site.client, VIP, BANNED[4]))
    assert not is_served(site.client, VIP, BANNED[4])
    assert get(site.client).startswith("backend")
    any_lbd.start()
    wait_for(lambda: any_lbd.drops().get("firewall"))


def test_a_reload_of_the_firewall_opens_nothing_and_breaks_nothing(site, servers, ip):
    nft(site.router, WALL)
    lbd = Lbd(site.router).start(*services(ip))
    with connect(site.client, ip.vip) as live:
        name = ask(live)
        # A stopped lbd stretches the moment for which its table is gone.
        lbd.process.signal(signal.SIGSTOP)
        nft(site.router, WALL)
        assert own_tables(site.router) == []
        assert not is_served(site.client, ip.vip, BANNED[ip.number])
        with site.client.socket(family(ip.vip)) as waiting:
            waiting.setblocking(False)
            waiting.connect_ex((ip.vip, 80))
            assert ask(live) == name
            lbd.process.signal(signal.SIGCONT)
            waiting.settimeout(30)
            assert ask(waiting).startswith("backend")
        assert ask(live) == name
    assert_shut(lbd, site.client, ip.vip, BANNED[ip.number])
    assert not any(BANNED[ip.number] in flow["client"] for flow in lbd.flows("--all"))


def test_a_saved_rule_set_loads_again(site, servers, v4):
    nft(site.router, WALL)
    web6 = service("web6", "[fd00:9::9]:80", ["[fd00:2::11]:8080"], check="none")
    lbd = Lbd(site.router).start(*services(v4), web6)
    saved = site.router.run("nft", "list", "ruleset").stdout
    lbd.process.kill()
    nft(site.router, f"flush ruleset\n{saved}")
    assert site.router.run("nft", "list", "ruleset").stdout == saved
    assert get(site.client).startswith("backend")
    assert get(site.client, "fd00:9::9") == "backend1"
    lbd.run("detach")
    assert leftovers(site.router) == []


@pytest.mark.parametrize(
    "command",
    [
        "nft flush chain ip vnfkit_lbd admit",
        "nft add table ip vnfkit_lbd { flags dormant ; }",
        "ip rule del priority 118",
        "ip route flush table 7761510",
    ],
)
def test_what_is_removed_comes_back(site, servers, v4, command):
    nft(site.router, WALL)
    Lbd(site.router).start(*services(v4))
    site.router.run(*command.split())
    wait_for(lambda: is_served(site.client, VIP, v4.client))


def test_bypass_is_the_way_out(site, servers, v4):
    nft(site.router, WALL)
    lbd = Lbd(site.router).start(*services(v4), firewall="bypass")
    for _ in range(2):
        assert get(site.client, source=(BANNED[4], 0)).startswith("backend")
        assert own_tables(site.router) == []
        assert "118:" not in site.router.ip("rule")
        lbd.reload(*services(v4), firewall="host")
        assert_shut(lbd, site.client, VIP, BANNED[4])
        lbd.reload(*services(v4), firewall="bypass")


def test_only_a_service_that_is_wholly_shut_is_named(site, servers, v4):
    nft(site.router, WALL)
    lbd = Lbd(site.router).start(
        *services(v4), service("shut", f"{VIP}:81", v4.backends(), check="none")
    )
    get(site.client)
    assert_shut(lbd, site.client, VIP, BANNED[4])
    assert_shut(lbd, site.client, VIP, v4.client, 81)
    lbd.process.wait_log(rf"\[service shut\]: .* no client reach {VIP}:81.*ufw allow 81/tcp")
    assert "[service web]: the host's firewall" not in lbd.process.stderr


def test_loopback_must_be_up(site, v4):
    site.router.ip("link set lo down")
    lbd = Lbd(site.router)
    lbd.write(*services(v4))
    assert "ip link set lo up" in lbd.run(check=False).stderr
    assert leftovers(site.router) == []


def add_ufw_chain(host, iptables):
    """ufw drops whatever is for no address in the table `local`, before its users' rules."""
    for rule in (
        "-N ufw-not-local",
        "-A ufw-not-local -m addrtype --dst-type LOCAL -j RETURN",
        "-A ufw-not-local -j DROP",
        "-A INPUT -j ufw-not-local",
        f"-A INPUT -s {BANNED[4]} -j DROP",
    ):
        host.run(iptables, *rule.split())


def answers_arp(site, address):
    site.client.ip(f"route replace {address} dev eth0", "neighbour flush dev eth0")
    site.client.run("ping", "-c1", "-W0.3", address, check=False)
    known = "lladdr" in site.client.ip(f"neighbour show {address}")
    site.client.ip(f"route del {address}")
    return known


@pytest.mark.parametrize("wall", ["none", "plain", "iptables-nft", "iptables-legacy"])
def test_a_routed_address_is_local_for_its_services_alone(site, servers, v4, wall):
    Nginx(site.router, port=81)
    lbd = Lbd(site.router).start(*services(v4))
    if wall == "plain":
        nft(site.router, STATELESS)
    elif wall != "none":
        add_ufw_chain(site.router, wall)
    if wall != "none":
        wait_shut(lbd, site.client, VIP, BANNED[4])
    assert get(site.client).startswith("backend")
    assert get(site.router).startswith("backend")
    for killed in (False, True):
        if killed:
            lbd.process.kill()
        assert get(site.client, "10.1.0.1", 81) == "router"
        assert not is_served(site.client, VIP, v4.client, 81)
        assert not answers_arp(site, VIP)
        assert get(site.client).startswith("backend")

    lbd.start()
    site.router.address("front", f"{VIP}/32")
    wait_for(lambda: answers_arp(site, VIP))
    assert get(site.client, VIP, 81) == "router"
    assert get(site.client).startswith("backend")
    site.router.ip(f"address del {VIP}/32 dev front")
    wait_for(lambda: is_served(site.client, VIP, v4.client))
    assert lbd.process.stop() == 0
    assert leftovers(site.router) == []


@pytest.mark.parametrize("direction", ["in", "out"])
def test_a_client_under_an_ipsec_policy_is_not_served_in_clear(site, servers, ip, direction):
    def policy(clients, *words, port=""):
        ends, which = ("src", "dst"), "dport"
        if direction == "out":
            ends, which = ends[::-1], "sport"
        selector = f"{ends[0]} {clients} {ends[1]} {ip.vip}"
        selector += f" proto tcp {which} {port}" if port else ""
        site.router.ip(f"xfrm policy add {selector} dir {direction} {' '.join(words)}")

    covered = BANNED[ip.number]
    web2 = service("web2", endpoint(ip.vip, 81), ip.backends(), check="none")
    lbd = Lbd(site.router).start(*services(ip), web2)
    policy(f"{covered}/{30 if ip.number == 4 else 126}", "priority 9", "tmpl proto esp")
    lbd.process.wait_log("the slow way.* an IPsec policy covers")
    assert not is_served(site.client, ip.vip, covered)
    assert get(site.client, ip.vip).startswith("backend")

    policy(covered, "priority 5", port=81)
    wait_for(lambda: is_served(site.client, ip.vip, covered, 81))
    assert not is_served(site.client, ip.vip, covered)
    saved = site.router.run("nft", "list", "ruleset").stdout
    site.router.run("nft", "--check", "-f", "-", input=f"flush ruleset\n{saved}")
    site.router.ip("xfrm policy flush")
    wait_for(lambda: is_served(site.client, ip.vip, covered))


def test_ipsec_that_blocks_by_default(site, servers, v4):
    site.router.ip("xfrm policy setdefault in block")
    lbd = Lbd(site.router).start(*services(v4))
    assert_shut(lbd, site.client, VIP, v4.client)
    site.router.ip("xfrm policy setdefault in accept")
    wait_for(lambda: is_served(site.client, VIP, v4.client))


@pytest.mark.parametrize("route", ["none", "back_to_the_sender"])
def test_other_ports_of_a_routed_address_answer_as_a_host(site, servers, ip, route):
    Nginx(site.router, port=81)
    site.offload(False)
    if route != "none":
        site.router.gateway(ip.client)
    lbd = Lbd(site.router).start(*services(ip))
    with pytest.raises(ConnectionRefusedError):
        connect(site.client, ip.vip, 81)
    with pytest.raises(ConnectionRefusedError):
        ask_udp(connect_udp(site.client, ip.vip, 81))
    site.client.run("ping", "-c1", "-W30", "-s57", ip.vip)

    nft(site.router, STATELESS)
    banned = ("ping", "-c1", "-W0.3", "-I", BANNED[ip.number], ip.vip)
    assert site.client.run(*banned, check=False).returncode == 1
    assert lbd.drops() == {}


@pytest.mark.parametrize("ufw", [False, True])
def test_nat_rules_keep_the_other_ports_of_a_routed_address(site, servers, v4, ufw):
    site.router.gateway(v4.client)
    if ufw:
        add_ufw_chain(site.router, "iptables-nft")
    rule = f"PREROUTING -d {VIP} -p tcp --dport 81 -j DNAT --to {v4.backends()[1]}"
    site.router.run("iptables-nft", "-t", "nat", "-A", *rule.split())
    Lbd(site.router).start(*services(v4))
    assert get(site.client, VIP, 81) == "backend2"


def test_a_real_host_keeps_its_other_ports(site, servers, ip):
    lbd = Lbd(site.router).start(service("web", endpoint(ip.addresses[2], 80), ip.backends()[:1]))
    assert get(site.client, ip.addresses[2]) == "backend1"
    assert get(site.client, ip.addresses[2], 8080) == "backend3"
    assert lbd.status()["flows_total"] == 1
