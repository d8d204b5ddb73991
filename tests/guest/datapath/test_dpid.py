# SPDX-License-Identifier: BSD-2-Clause
"""dpid on a VLAN device, which needs a module."""

import json
import socket

from lab import Lab, program, wait_for

QUERY = b"\0\1\1\0\0\1\0\0\0\0\0\0\3%s\4test\0\0\1\0\1"


def test_held_packets_are_judged_and_return_with_their_tag():
    with Lab() as lab:
        client, server = lab.host("client"), lab.host("server")
        lab.link(client.port("eth0"), server.port("eth0"))
        for number, host in enumerate((client, server), 1):
            host.ip(
                "link add link eth0 name tagged type vlan id 7",
                f"address add 10.0.0.{number}/24 dev tagged",
                "link set tagged up",
            )
        config = server.write("dpid.conf", "[rule bad]\nhost = bad.test\naction = drop\n")
        dpid = server.daemon(
            program("dpid"), "-c", config, "-i", "eth0,tagged", "--json", "--workers", 1
        )
        with server.socket(kind=socket.SOCK_DGRAM) as dns:
            dns.bind(("10.0.0.2", 53))
            for name in (b"bad", b"www"):
                with client.socket(kind=socket.SOCK_DGRAM) as resolver:
                    resolver.sendto(QUERY % name, ("10.0.0.2", 53))
            # An emulated worker may be too slow to hold the first.
            while dns.recv(99) != QUERY % b"www":
                pass
        # A packet that is still held when dpid detaches could count again on the second device.
        wait_for(lambda: "bad.test" in server.run(program("dpid"), "top").stdout)
        assert dpid.stop() == 0

        records = [r for r in map(json.loads, dpid.stdout.splitlines()) if r["dst_port"] == 53]
        assert [(r["host"], r["action"], r["vlan"], r["packets"]) for r in records] == [
            ("bad.test", "drop", 7, 1),
            ("www.test", None, 7, 1),
        ]
