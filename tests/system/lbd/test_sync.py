# SPDX-License-Identifier: BSD-2-Clause
"""`sync`: connections and affinity outlive the balancer that took them."""

import signal
import socket
import struct
import urllib.request

import pytest
from lbd_group import DIRECT, DIRECT6, Group, ties, wait_in_step, wait_same_flows
from lbd_rig import VIP, VIP6, Lbd, UdpEcho, ask, ask_udp, connect, connect_udp, get, service
from test_vrrp import holds_address, start_keepalived

from lab import ROOT, program, wait_for

GROUP = ("224.0.0.81", 8848)
TARGETS = [(VIP, 80), (VIP, 81), (DIRECT, 8080), (VIP6, 80), (VIP6, 81), (DIRECT6, 8080)]


def every_mode(group):
    four, six = group.backends(), group.backends(version=6)
    return (
        service("nat", f"{VIP}:80", four),
        service("full", f"{VIP}:81", four, forward="fullnat", source="10.8.0.1"),
        service("dsr", f"{DIRECT}:8080", four, forward="dsr", scheduler="leastconn"),
        service("nat6", f"[{VIP6}]:80", six),
        service("full6", f"[{VIP6}]:81", six, forward="fullnat", source="fd00:8::1"),
        service("dsr6", f"[{DIRECT6}]:8080", six, forward="dsr"),
        service("udp", f"{VIP}:53", group.backends(5353), protocol="udp", check="none"),
        service("sticky", f"{VIP}:82", four, affinity="1h"),
    )


def hold(client, targets, each=3):
    """Open connections, with the backend that each has."""
    made = [connect(client, *target) for target in targets for _ in range(each)]
    return {connection: ask(connection) for connection in made}


def assert_alive(held):
    assert {connection: ask(connection) for connection in held} == held


def start_pair(group, *sections):
    for lbd in group.balancers:
        lbd.start(*sections)
    wait_in_step(*group.balancers)
    group.steer(group.balancers[0])
    return group.balancers


def test_flows_and_affinity_survive_in_every_mode_and_come_back(lab, datapath):
    group = Group(lab, datapath=datapath)
    first, second = start_pair(group, *every_mode(group))
    addresses = [f"10.1.0.{n}" for n in range(20, 25)]
    group.client.address("eth0", *(f"{address}/24" for address in addresses))

    def sticky(order):
        return {a: get(group.client, VIP, 82, source=(a, 0)) for a in order}

    with UdpEcho(group.site.backends):
        held = hold(group.client, TARGETS)
        udp = {each: ask_udp(each) for each in (connect_udp(group.client) for _ in range(5))}
        chosen = sticky(addresses)
        assert len(set(held.values())) == len(set(udp.values())) == len(set(chosen.values())) == 3
        wait_for(lambda: ties(first, "--all") == ties(second, "--all"), what="the copies")
        assert all(flow["copy"] for flow in second.flows())

        group.plug(first, data=False, sync=False)
        first.process.kill()
        first.run("detach")
        group.steer(second)
        assert {each: ask_udp(each) for each in reversed(udp)} == udp
        assert sticky(addresses[1:] + addresses[:1]) == chosen
        busy = dict(list(held.items())[::2])
        assert_alive(busy)
        held |= hold(group.client, TARGETS, each=1)

        # It comes back with empty tables, and also learns the flows that have been idle.
        group.plug(first, data=True, sync=True)
        first.start()
        wait_in_step(first, second)
        group.plug(second, data=False, sync=False)
        group.steer(first)
        assert_alive(held)
        assert {each: ask_udp(each) for each in udp} == udp
        assert sticky(addresses[2:] + addresses[:2]) == chosen

    for connection in held:
        connection.close()
    wait_for(lambda: all(f["protocol"] == "udp" for f in first.flows()), what="the flows to close")
    assert first.drops() == {}


def test_the_example_with_keepalived_loses_no_connection(lab):
    group = Group(lab)
    text = (ROOT / "examples/lbd-sync/lb.conf").read_text().replace("[lbd]\n", "")
    for lbd in group.balancers:
        del lbd.settings["interfaces"], lbd.settings["sync"]
        lbd.start(text)
    for backend in group.site.backends:
        backend.gateway("10.2.0.100")
    wait_in_step(*group.balancers)
    for lbd in group.balancers:
        start_keepalived(lbd)

    def sole_master():
        masters = [lbd for lbd in group.balancers if holds_address(lbd)]
        return len(masters) == 1 and masters[0]

    master = wait_for(sole_master, what="one master")
    (standby,) = set(group.balancers) - {master}
    held = hold(group.client, [("10.2.0.100", 80), ("10.2.0.100", 81)], each=10)
    wait_same_flows(master, standby)
    group.plug(master, data=False, sync=False)
    wait_for(lambda: holds_address(standby), what="the standby to take over")
    assert_alive(held)
    assert not any(flow["copy"] for flow in standby.flows())


def test_behind_ecmp_a_balancer_joins_and_another_dies(lab):
    group = Group(lab)
    first, second = group.balancers
    router = group.site.router
    router.sysctl({"net.ipv4.fib_multipath_hash_policy": 1})
    # Or the backends would be told to go on sending replies to the balancer that dies.
    router.sysctl({f"net.ipv4.conf.{name}.send_redirects": 0 for name in ("all", "back")})

    def start(lbd, source):
        lbd.start(
            service("full", f"{VIP}:81", group.backends(), forward="fullnat", source=source),
            service("dsr", f"{DIRECT}:8080", group.backends(), forward="dsr"),
            route_table=100,
        )
        router.route(source, lbd.addresses[0])
        wait_for(lambda: lbd.host.run("ip", "route", "show", "table", 100, check=False).stdout)

    def spread_over(*balancers):
        hops = " ".join(f"nexthop via {lbd.addresses[0]}" for lbd in balancers)
        router.ip(f"route replace 10.9.9.0/24 {hops}")

    targets = [(VIP, 81), (DIRECT, 8080)]
    start(first, "10.8.0.1")
    spread_over(first)
    held = hold(group.client, targets, each=24)

    start(second, "10.8.0.2")
    assert ties(second) == ties(first), "it offered its routes before it had the flows"
    spread_over(first, second)
    assert_alive(held)
    assert all(each["packets_in"] for each in second.status()["services"])

    # Some of these have their requests pass one balancer, and their replies the other.
    closing = dict(list(held.items())[:12])
    for connection in closing:
        connection.close()
        del held[connection]
    held |= hold(group.client, targets, each=12)
    for lbd in group.balancers:
        lbd.wait_flows(len(held))
    wait_same_flows(first, second)
    for _ in range(20):
        assert_alive(held)
        assert first.status()["sync"]["entries_sent"] < 10 * len(held), "packets are announced"

    group.plug(first, data=False, sync=False)
    spread_over(second)
    router.route("10.8.0.1", second.addresses[0])
    assert_alive(held)


def test_a_master_that_is_cut_off_from_its_backends_ends_no_flow_of_the_other(lab):
    group = Group(lab)
    web = service("web", f"{VIP}:80", group.backends())
    first, second = start_pair(group, web)
    first.reload(web + "check_interval = 100ms\ncheck_timeout = 100ms\n")
    wait_in_step(first, second)
    held = hold(group.client, [(VIP, 80)], each=6)
    wait_same_flows(first, second)

    # It can still reach the clients, and must not reset them.
    for address in group.site.addresses:
        first.host.ip(f"neighbour replace {address} lladdr 02:00:00:00:00:01 dev eth0")
    group.steer(second)
    wait_for(
        lambda: [flow["copy"] for flow in second.flows()] == [False] * len(held),
        what="the standby to inherit the flows",
    )
    assert_alive(held)


def assert_reset(connection):
    with pytest.raises(ConnectionResetError):
        connection.recv(1)


def test_idle_clients_are_reset_when_both_agree_and_after_a_failover(lab):
    group = Group(lab)
    web = service("web", f"{VIP}:80", group.backends(), check_interval="200ms", on_down="reset")
    first, second = start_pair(group, web)
    idle = {name: each for each, name in hold(group.client, [(VIP, 80)]).items()}
    wait_same_flows(first, second)

    def silence(number):
        group.site.backends[number - 1].ip("address flush dev eth0")

    silence(1)
    assert_reset(idle["backend1"])

    group.plug(first, data=False, sync=False)
    group.site.router.route("10.9.9.0/24", second.addresses[0])
    for backend in group.site.backends[1:]:
        backend.gateway(second.addresses[0])
    silence(2)
    wait_for(lambda: second.backends()[1]["state"] == "down")
    assert get(group.client) == "backend3"
    assert_reset(idle["backend2"])

    assert [flow["copy"] for flow in second.flows()] == [True]
    second.reload(web + "deny = 10.1.0.2\n")
    second.wait_flows(0)


def test_what_was_missed_is_made_good(lab):
    group = Group(lab)
    web = service("web", f"{VIP}:80", group.backends())
    first, second = start_pair(group, web)
    early = list(hold(group.client, [(VIP, 80)], each=4))
    wait_same_flows(first, second)

    first.run("kill", "--client", f"10.1.0.2:{early[0].getsockname()[1]}")
    second.wait_flows(3)

    group.plug(second, sync=False)
    first.run("kill", "--client", f"10.1.0.2:{early[1].getsockname()[1]}")
    early[2].close()
    held = hold(group.client, [(VIP, 80)], each=2)
    first.wait_flows(3)
    assert ties(first) != ties(second)
    group.plug(second, sync=True)
    wait_same_flows(first, second)
    assert second.status()["sync"]["peers"][0]["gaps"] > 0

    # While no daemon runs, and on a link that is made anew.
    first.process.stop(signal.SIGUSR2)
    held |= hold(group.client, [(VIP, 80)], each=2)
    second.host.ip("link delete eth1")
    second.process.wait_log('sync: there is no interface "eth1"')
    assert second.run("status", "--check").returncode == 0
    group.sync_switch.plug(second.host.port("eth1", "10.3.0.2/24"))
    first.start()
    wait_same_flows(first, second)
    group.steer(second)
    assert_alive(held)


def test_shifted_sequence_numbers_survive_in_a_table_that_has_grown(lab):
    group = Group(lab, backends=1, max_flows=300)
    for lbd in group.balancers:
        lbd.host.sysctl({"net.ipv4.ip_local_port_range": "2048 65535"})  # leaves 1,024 ports
    web = service("web", f"{VIP}:80", group.backends(), forward="fullnat", source="10.8.0.1")
    first, second = start_pair(group, web)
    for lbd in group.balancers:
        lbd.reload(web, max_flows=20000)

    # The backend closes first, and so holds each port in TIME_WAIT when its turn comes again.
    for _ in range(1100):
        with connect(group.client) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            while connection.recv(4096):
                pass
    held = hold(group.client, [(VIP, 80)], each=400)
    wait_same_flows(first, second)

    # By a list too.
    first.process.stop()
    group.steer(second)
    assert_alive(held)
    first.start()
    wait_in_step(first, second)
    group.steer(first)
    assert_alive(held)


def test_a_copy_lasts_while_the_flow_has_packets_and_no_longer(lab):
    group = Group(lab, backends=1)
    udp = service("udp", f"{VIP}:53", group.backends(5353), protocol="udp", check="none")
    first, second = start_pair(group, udp + "idle_timeout = 1s\n")
    with UdpEcho(group.site.backends):
        client = connect_udp(group.client)

        def outlives_its_first_timeout():
            ask_udp(client)
            return any(flow["age_seconds"] >= 3 for flow in second.flows("--all"))

        wait_for(outlives_its_first_timeout)
    wait_for(lambda: not second.flows("--all"), what="the copy to expire")
    assert first.status()["sync"]["lists_sent"] <= 2


def ipvs_message(client_port, backend="10.2.0.11", sync_id=0):
    """An established TCP connection under NAT, as IPVS announces it."""
    entry = struct.pack("!BBHIHHHHII", 0, 6, 36, 0, 1, client_port, 80, 8080, 0, 900)
    entry += b"".join(map(socket.inet_aton, ("10.1.0.2", VIP, backend)))
    return struct.pack("!BBHBBH", 0, sync_id, 8 + len(entry), 1, 1, 0) + entry


def send(host, device, message, to=GROUP):
    with host.socket(kind=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
        sender.sendto(message, to)


def test_only_sound_messages_on_the_named_link_count(lab):
    group = Group(lab, backends=1)
    lbd, other = group.balancers
    web = service("web", f"{VIP}:80", group.backends(), check="none")
    del lbd.settings["sync"]
    lbd.start(web, metrics="127.0.0.1:9100")
    assert lbd.status()["sync"] is None
    assert not lbd.host.listening(GROUP[1], "udp")
    lbd.reload(web, sync="eth1", sync_id=7)

    # Another program's membership makes the host accept the group on the other link too.
    with lbd.host.socket(kind=socket.SOCK_DGRAM) as member:
        request = socket.inet_aton(GROUP[0]) + socket.inet_aton(lbd.addresses[0])
        member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        send(other.host, "eth0", ipvs_message(1, sync_id=7))
        send(other.host, "eth1", ipvs_message(2, sync_id=7), to=("10.3.0.1", GROUP[1]))
        send(lbd.host, "eth1", ipvs_message(3, sync_id=7))
        send(other.host, "eth1", ipvs_message(4, sync_id=8))
        send(other.host, "eth1", ipvs_message(5, sync_id=7)[:-1])
        send(other.host, "eth1", b"\x01" + ipvs_message(6, sync_id=7)[1:])
        send(other.host, "eth1", ipvs_message(7, backend="10.2.0.99", sync_id=7))
        send(other.host, "eth1", ipvs_message(8, sync_id=7))
        lbd.wait_flows(1)
    assert [flow["client"] for flow in lbd.flows()] == ["10.1.0.2:8"]
    status = lbd.status()["sync"]
    assert status["messages_from_ipvs"] == status["messages_received"] == 2
    assert status["messages_ignored"] == {"malformed": 1, "other_version": 1, "other_id": 1}
    assert "sync on eth1: no other lbd heard; 2 messages from IPVS" in lbd.run("status").stdout
    lbd.process.wait_log("refused, because their service lacks their backend")
    with lbd.host.enter():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = opener.open("http://127.0.0.1:9100/metrics").read().decode()
    assert 'vnfkit_lbd_sync_entries_received_total{result="unknown_backend"} 1\n' in metrics
    assert "vnfkit_lbd_sync_peers_current 0\n" in metrics

    lbd.write(web, sync="eth7")
    assert 'sync: there is no interface "eth7"' in lbd.run("reload", check=False).stderr
    assert lbd.status()["sync"]["interface"] == "eth1"
    del lbd.settings["sync"], lbd.settings["sync_id"]
    lbd.reload(web)
    assert not lbd.host.listening(GROUP[1], "udp")


def test_full_nat_needs_a_source_that_can_move(lab):
    lbd = Lbd(lab.host("lb"), sync="eth1")
    lbd.write(service("web", f"{VIP}:80", ["10.2.0.11"], forward="fullnat"))
    assert "[service web]: with sync, forward = fullnat" in lbd.run("check", check=False).stderr


HEADING = "Pro FromIP   FPrt ToIP     TPrt DestIP   DPrt State       Expires PEName PEData\n"
LINE = "TCP 0A010002 {:04X} 0A090909 0050 0A02000B 1F90 ESTABLISHED     899\n"


def test_an_imported_table_reaches_the_peers_and_a_faulty_one_changes_nothing(lab):
    group = Group(lab, backends=1)
    first, second = start_pair(group, service("web", f"{VIP}:80", group.backends()))
    table = HEADING + "".join(LINE.format(port) for port in range(1, 2001))

    def load(text):
        command = (program("lbd"), "import", "-", "-c", first.path)
        return first.host.run(*command, input=text, check=False)

    for text, complaint in (
        (table + LINE.format(1).replace("1F90", "8080x"), ':2002: "8080x" is not a port'),
        ("TCP 14:59  ESTABLISHED 10.1.0.2:4 10.9.9.9:80 10.2.0.11:8080\n", ":1: this is not"),
        ("", "is empty"),
    ):
        result = load(text)
        assert result.returncode == 1
        assert complaint in result.stderr
    assert first.status()["flows"] == 0

    assert load("\ufeff" + table.lower().replace("\n", "\r\n")).stdout == "accepted 2000\n"
    second.wait_flows(2000)
    result = load(LINE.format(1).replace("0A02000B", "0A020063"))
    assert (result.returncode, result.stdout) == (1, "accepted 0, unknown_backend 1\n")
