# SPDX-License-Identifier: BSD-2-Clause
"""lbd takes over from the kernel's IPVS, and IPVS from lbd."""

import os
from pathlib import Path

import pytest
from lbd_group import DIRECT, Group
from lbd_rig import VIP, VIP6, ask, connect, get, service

from lab import program, run, wait_for

TARGETS = [(VIP, 80), (DIRECT, 8080), (VIP6, 80)]
RULES = f"""\
-A -t {VIP}:80 -s rr
-A -t {DIRECT}:8080 -s rr
-A -t [{VIP6}]:80 -s rr
-A -t {VIP}:82 -s rr -p 3600
"""
SERVER = f"""\
-a -t {VIP}:80 -r 10.2.0.{{0}}:8080 -m
-a -t {DIRECT}:8080 -r 10.2.0.{{0}}:8080 -g
-a -t [{VIP6}]:80 -r [fd00:2::{{0}}]:8080 -m
-a -t {VIP}:82 -r 10.2.0.{{0}}:8080 -m
"""
WALL = "table inet wall { chain input { type filter hook input priority 0; tcp dport 23 drop; }; }"


def hold(client):
    made = [connect(client, *target) for target in TARGETS for _ in range(2)]
    return {connection: ask(connection) for connection in made}


def assert_alive(held):
    assert {connection: ask(connection) for connection in reversed(held)} == held


def table(director):
    return director.call(Path("/proc/thread-self/net/ip_vs_conn").read_text)


@pytest.mark.skipif(not os.uname().release.startswith("6.1."), reason="one kernel's IPVS will do")
def test_no_connection_is_lost_from_ipvs_to_lbd_and_back_and_in_place(lab):
    run("modprobe", "--all", "ip_vs", "ip_vs_rr")
    group = Group(lab, backends=2)
    client = group.client
    in_place, lbd = group.balancers
    director = in_place.host
    director.address("lo", f"{VIP}/32", f"{DIRECT}/32", f"{VIP6}/128")
    director.sysctl({"net.ipv4.conf.all.accept_local": 1})
    director.run("ipvsadm", "--restore", input=RULES + SERVER.format(11) + SERVER.format(12))
    group.steer(in_place)
    client.address("eth0", "10.1.0.20/24", "10.1.0.21/24")
    services = (
        service("nat", f"{VIP}:80", group.backends(), check="none"),
        service("dsr", f"{DIRECT}:8080", group.backends(), check="none", forward="dsr"),
        service("six", f"[{VIP6}]:80", group.backends(version=6), check="none"),
        service("sticky", f"{VIP}:82", group.backends(), check="none", affinity="1h"),
    )

    def sticky(*ends):
        return {end: get(client, VIP, 82, source=(f"10.1.0.{end}", 0)) for end in ends}

    def load_table():
        lbd.host.run(program("lbd"), "import", "-", "-c", lbd.path, input=table(director))

    # IPVS never announces these, which are idle from before lbd's start.
    idle = hold(client)
    lbd.start(*services, sync_id=7)
    director.run("ipvsadm", "--start-daemon", "master", "--mcast-interface", "eth1", "--syncid", 7)
    chosen = sticky(20, 21)
    announced = hold(client)
    assert len(set(chosen.values())) == len(set(announced.values())) == 2
    lbd.wait_flows(len(announced))
    load_table()

    # Nor one that has sent nothing yet. Its first request finds no flow, and is sent again.
    late = connect(client)
    wait_for(lambda: table(director).count("ESTABLISHED") == len(idle | announced) + 1)
    group.steer(lbd)
    late.sendall(b"\r\n")
    wait_for(lambda: "no_flow" in lbd.drops())
    load_table()
    idle[late] = ask(late)
    assert sticky(21, 20) == chosen
    assert_alive(idle | announced)

    director.run("ipvsadm", "--start-daemon", "backup", "--mcast-interface", "eth1", "--syncid", 7)
    ours = hold(client)
    wait_for(lambda: table(director).count("ESTABLISHED") == len(idle | announced | ours))
    assert not any(lbd.status()["sync"]["messages_ignored"].values())
    lbd.process.kill()
    group.steer(in_place)
    assert_alive(idle | announced | ours)

    # Under a firewall, IPVS goes on taking the new connections until it is cleared.
    director.run("nft", "-f", "-", input=WALL)
    in_place.start(*services)
    in_place.process.wait_log(r"took over \d+ entries from IPVS")
    beside = hold(client)
    in_place.run("import", "/proc/net/ip_vs_conn")
    beside |= hold(client)
    director.run("ipvsadm", "--clear")
    in_place.run("import", "/proc/net/ip_vs_conn")
    assert sticky(21, 20) == chosen
    assert_alive(idle | announced | ours | beside)
