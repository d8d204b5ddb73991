# SPDX-License-Identifier: BSD-2-Clause
"""`sync` of flows through ranges, across IP versions, with a PROXY header, and by datagram."""

import json

from lbd_group import Group, ties, wait_in_step
from lbd_rig import VIP, VIP6, UdpEcho, ask_udp, connect_udp, service
from lbd_ways import TcpEcho, assert_echoes, greeted, proxy_header, receive

from lab import wait_for


def test_such_flows_outlive_their_balancer(lab):
    group = Group(lab)
    site, client = group.site, group.client
    full = {"forward": "fullnat", "source": "10.8.0.1, fd00:8::1"}
    mixed = [*group.backends(7000)[:2], group.backends(7000, 6)[2]]
    sections = (
        service(
            "range",
            f"{VIP}:6000-8000, 10.9.9.8:7000",
            site.addresses,
            protocol="tcp, udp",
            check_port=7000,
        ),
        service("mixed", f"{VIP}:80, [{VIP6}]:80", mixed, protocol="tcp, udp", **full),
        service("proxy", f"{VIP}:81, [{VIP6}]:81", mixed, proxy_protocol="v2", log="on", **full),
        service("each", f"{VIP}:53", mixed, protocol="udp", schedule_by="datagram", **full),
    )
    targets = [(VIP, 7000), (VIP, 7500), ("10.9.9.8", 7000), (VIP, 80), (VIP6, 80)] * 3
    with (
        TcpEcho(site.backends, 7000, 7500),
        UdpEcho(site.backends, 7000),
        UdpEcho(site.backends, 7500),
    ):
        first, second = (lbd.start(*sections) for lbd in group.balancers)
        wait_in_step(first, second)
        group.steer(first)
        held = [greeted(client, *target) for target in targets]
        proxied = [greeted(client, vip, 81) for vip in (VIP, VIP6) * 3]
        for connection in proxied:
            assert receive(connection, len(proxy_header(connection))) == proxy_header(connection)
        udp = {each: ask_udp(each) for each in [connect_udp(client, *target) for target in targets]}
        spread = connect_udp(client)
        assert len({ask_udp(spread) for _ in range(3)}) == 3

        def shared(lbd):
            return [ties(lbd, name, "--all") for name in ("range", "mixed", "proxy")]

        wait_for(lambda: shared(first) == shared(second), what="the copies")
        group.plug(first, data=False, sync=False)
        group.steer(second)
        for connection in held + proxied:
            assert_echoes(connection, 5000)
        assert {each: ask_udp(each) for each in reversed(udp)} == udp
        assert len({ask_udp(spread) for _ in range(3)}) == 3
    for connection in proxied:
        connection.close()
    wait_for(lambda: second.process.stdout.count("\n") == len(proxied), what="their lines")
    assert {json.loads(line)["reason"] for line in second.process.stdout.splitlines()} == {"closed"}
