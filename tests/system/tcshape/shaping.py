# SPDX-License-Identifier: BSD-2-Clause
"""A shaping gateway between two peers and an inner host, and ways to load and inspect it.

    peer eth0 ---- eth0  shaper  back ---- eth0 inner
    10.1.0.2, .3       10.1.0.1   10.2.0.1      10.2.0.2        (also fd00:1:: and fd00:2::)

No test times anything against a deadline. A limit is checked from above, which a busy machine only
makes easier, and by counting what arrives.
"""

import json
import os
import socket
import time

from lab import hooks, program, wait_for

PEER = {4: "10.1.0.2", 6: "fd00:1::2"}
OTHER_PEER = "10.1.0.3"
SHAPER = {4: "10.1.0.1", 6: "fd00:1::1"}
INNER = {4: "10.2.0.2", 6: "fd00:2::2"}
SO_RCVBUFFORCE, SO_SNDBUFFORCE = 33, 32


def entry(as_id, address, bandwidth=500, **more):
    return {"AS_ID": as_id, "IsUserAS": True, "Bandwidth": bandwidth, "IP-Address": address, **more}


class Gateway:
    def __init__(self, lab):
        self.lab = lab
        self.host = lab.host("shaper", forward=True)
        self.peer, self.inner = lab.host("peer"), lab.host("inner")
        self.file = self.host.folder / "link_info.json"
        self.plug_peer()
        lab.link(
            self.inner.port("eth0", "10.2.0.2/24", "fd00:2::2/64"),
            self.host.port("back", "10.2.0.1/24", "fd00:2::1/64"),
        )
        self.inner.gateway("10.2.0.1", "fd00:2::1")

    def plug_peer(self):
        self.lab.link(
            self.peer.port("eth0", "10.1.0.2/24", "10.1.0.3/24", "fd00:1::2/64"),
            self.host.port("eth0", "10.1.0.1/24", "fd00:1::1/64"),
        )
        self.peer.gateway(*SHAPER.values())

    def write(self, *entries):
        """Replaces the file in one step."""
        draft = self.host.write("draft", json.dumps({str(n): e for n, e in enumerate(entries, 1)}))
        os.replace(draft, self.file)
        return self.file

    def tcshape(self, *words, check=True):
        return self.host.run(program("tcshape"), *words, check=check)

    def apply(self, *entries, flags=(), check=True):
        return self.tcshape("apply", self.write(*entries), *flags, check=check)

    def refusal(self, *words):
        """The message of a run that must fail and change nothing."""
        before = self.state()
        result = self.tcshape(*words, check=False)
        assert result.returncode == 1, result.stderr
        assert self.state() == before
        return result.stderr

    def watch(self, *entries, flags=()):
        return self.host.daemon(
            program("tcshape"), "apply", self.write(*entries), "--watch", *flags
        )

    def show(self):
        return json.loads(self.tcshape("show", "--json", "--interval", 0).stdout)

    def peers(self):
        return {peer["as_id"]: peer for peer in self.show()["peers"]}

    def limits(self):
        """{as_id: (interface, ingress kbit/s, egress kbit/s)}"""
        return {
            as_id: (peer["interface"], peer["ingress"]["rate_kbit"], peer["egress"]["rate_kbit"])
            for as_id, peer in self.peers().items()
        }

    def tc(self, command):
        return self.host.run("tc", *command.split()).stdout

    def state(self):
        """Every device, qdisc, class and filter, without counters."""
        lines = []
        for link in self.host.json("ip", "-json", "link"):
            name = link["ifname"]
            batch = [f"{kind} show dev {name}" for kind in ("qdisc", "class", "filter")]
            batch += [f"filter show dev {name} {hook}" for hook in ("ingress", "egress")]
            shown = self.host.run("tc", "-batch", "-", input="\n".join(batch) + "\n").stdout
            lines += [name, *sorted(x.split(" direct_packets")[0] for x in shown.splitlines())]
        return lines + [str(each) for each in self.host.call(hooks.all_at_tcx)]

    def ends(self, way, version=4):
        """The sender, the receiver and the receiver's address."""
        return {
            "ingress": (self.peer, self.host, SHAPER[version]),
            "egress": (self.host, self.peer, PEER[version]),
            "forwarded ingress": (self.peer, self.inner, INNER[version]),
            "forwarded egress": (self.inner, self.peer, PEER[version]),
        }[way]


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Datagrams:
    """A UDP flow whose sockets hold all that a test sends."""

    def __init__(self, sender, receiver, address, source=None, port=0):
        self.sink = receiver.socket(family_of(address), socket.SOCK_DGRAM)
        self.source = sender.socket(family_of(address), socket.SOCK_DGRAM)
        for end in (self.sink, self.source):
            for option in (SO_RCVBUFFORCE, SO_SNDBUFFORCE):
                end.setsockopt(socket.SOL_SOCKET, option, 64 << 20)
        self.sink.bind((address, port))
        if source:
            self.source.bind((source, 0))
        self.source.connect(self.sink.getsockname())
        self.drain()

    def send(self, count, size=1000):
        for _ in range(count):
            self.source.send(bytes(size))

    def offer(self, kbit, size, count):
        """At most that fast. Catching up after a stall would crowd all into a shorter time."""
        for _ in range(count):
            time.sleep(size * 8 / (kbit * 1000))
            self.send(1, size)

    def drain(self):
        """Counts what arrives before a marker, which waits in the same queue."""
        marker, count = os.urandom(8), 0
        self.sink.settimeout(0.1)

        def marker_arrived():
            nonlocal count
            self.source.send(marker)
            try:
                while (data := self.sink.recv(65536)) != marker:
                    count += len(data) != len(marker)
            except TimeoutError:
                return False
            return True

        wait_for(marker_arrived, what="the queue to drain")
        return count

    def is_held_to(self, kbit):
        """Whether, of far too many datagrams, only as many arrive as the limit allows."""
        start = time.monotonic()
        self.send(1000)
        arrived = self.drain()
        assert arrived > 0
        return arrived < 1000 and arrived <= allowance_bytes(kbit, start) / 1000

    def is_free(self):
        self.send(1000)
        return self.drain() == 1000


def allowance_bytes(kbit, since):
    """The most that a class may have sent since then: its rate, its bucket, and one more frame."""
    return kbit * 125 * (time.monotonic() - since + 0.01) + 2 * 1514
