# SPDX-License-Identifier: BSD-2-Clause
"""All daemons on one router, under churn. Run it through scripts/soak.

Every round brings services, rules, peers and a guest that no earlier round had, other backends and
a link, and takes the last round's away. Whatever remembers the past therefore grows.
"""

import contextlib
import json
import signal
import socket
import struct
import sys
import time
from collections import Counter
from pathlib import Path

import gauges
from lbd_rig import VIP, Lbd, UdpEcho, ask, ask_udp, connect, connect_udp, service
from two_nodes import Hypervisor

from lab import Lab, Nginx, Site, program, wait_for
from lab.libvirt import Libvirtd

ROUND_S = 5
CONNECTIONS, EXCHANGES, SERVICES, PEERS = 200, 50, 20, 50
METRICS = {"lbd": 9401, "dpid": 9402, "tcshape": 9403, "vnuioad": 9404}
UDP = {"protocol": "udp", "idle_timeout": "5s"}
PRIORITIES = {"dpid": 110, "tcshape": 120, "lbd": 130}


class Soak:
    def __init__(self, lab, stack, seconds):
        self.lab = lab
        self.site = Site(lab)
        self.host, self.client = self.site.router, self.site.client
        self.servers = [Nginx(backend) for backend in self.site.backends]
        self.site.backends[0].ip("route add local 10.64.0.0/10 dev lo")
        self.host.route("10.64.0.0/10", self.site.addresses[0])
        self.flapping = Nginx(self.site.backends[2], port=8081)
        self.visitor = lab.host("visitor")
        stack.enter_context(UdpEcho(self.site.backends))
        libvirtd = stack.enter_context(Libvirtd(self.host))
        self.host.ip("link add eth0 type veth", "link set eth0 master virbr0 up")
        self.hv = Hypervisor(libvirtd, self.host.folder, seconds + 600)
        stack.callback(self.hv.close)
        self.lbd = Lbd(self.host, route_table=100, withdraw_delay="0s", metrics=endpoint("lbd"))
        self.peers = self.host.folder / "link_info.json"
        self.done = Counter()
        self.configure(0)
        self.daemons = self.start()
        self.hv.daemon = None  # or closing would print its log
        self.held = stack.enter_context(connect(self.client))
        self.stalled = []

    def start(self):
        shaping = self.host.write("tcshape.conf", f"[tcshape]\nmetrics = {endpoint('tcshape')}\n")
        unread = ("sh", "-c", 'exec "$@" >/dev/null', "sh")
        return {
            "lbd": self.lbd.start().process,
            "dpid": self.host.daemon(*unread, program("dpid"), "-c", self.rules, "--json"),
            "tcshape": self.host.daemon(
                program("tcshape"), "apply", self.peers, "--watch", "-c", shaping
            ),
            "vnuioad": self.hv.start(),
        }

    def configure(self, number):
        net = f"{64 + number // 256 % 64}.{number % 256}"
        # dpid's top remembers each address that lbd checks, up to a limit that takes long to reach.
        pool = f"10.64.{number % 4}"
        real = self.site.addresses
        self.lbd.write(
            service("web", f"{VIP}:80", [f"{a}:8080" for a in (*real, f"{pool}.200")]),
            service("dns", f"{VIP}:53", [f"{a}:5353" for a in real], **UDP),
            service("flaps", f"{VIP}:81", [f"{real[2]}:8081"], check_interval="200ms"),
            *(
                service(
                    f"s{number}-{n}",
                    f"11.{net}.{n + 1}:80",
                    [f"{pool}.{2 * n + k}:8080" for k in (1, 2)],
                    scheduler="maglev" if n == 0 else ("wrr", "leastconn")[n % 2],
                    check="http /",
                    deny=f"12.{net}.{n}",
                )
                for n in range(SERVICES)
            ),
        )
        self.rules = self.host.write(
            "dpid.conf",
            f"[dpid]\ninterfaces = front, back\nmetrics = {endpoint('dpid')}\nworkers = 2\n"
            "max_flows = 10000\ntcp_timeout = 20s\nudp_timeout = 5s\n"
            f"[rule no-{number}]\ndst = 12.{net}.0/24\naction = drop\n"
            f"[rule web-{number}]\nprotocol = HTTP\naction = dscp {number % 64}\n",
        )
        addresses = {1: "10.1.0.2"} | {
            (number + 1) * PEERS + n: f"13.{net}.{4 * n}/{30 + n % 2 * 2}" for n in range(PEERS)
        }
        entries = {
            as_id: {"AS_ID": as_id, "IP-Address": address, "Interface": "front", "Bandwidth": 50000}
            for as_id, address in addresses.items()
        }
        self.host.write("draft", json.dumps(entries)).rename(self.peers)
        self.hv.configure(f"[guest x{number}]\nmanage = no\n", metrics=endpoint("vnuioad"))

    def reload(self, number):
        self.configure(number)
        for daemon in self.daemons.values():
            daemon.signal(signal.SIGHUP)
        for daemon in self.daemons.values():
            daemon.wait_log(r"\breloaded\b", count=number)
            self.done["reloads"] += 1

    def send_traffic(self):
        """Any request that fails ends the soak."""
        assert ask(self.held).startswith("backend")
        for n in range(CONNECTIONS):
            with connect(self.client) as connection:
                assert ask(connection).startswith("backend")
                if n % 4 == 0:
                    connection.setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
        for _ in range(EXCHANGES):
            with connect_udp(self.client) as exchange:
                ask_udp(exchange)
        self.done.update({"connections": CONNECTIONS, "UDP exchanges": EXCHANGES})

    def query(self):
        for client in self.stalled:
            client.close()
        self.stalled = [connect(self.host, "127.0.0.1", port) for port in METRICS.values()]
        for name, port in METRICS.items():
            with connect(self.host, "127.0.0.1", port) as scraper:
                assert f"vnfkit_{name}_" in ask(scraper, "/metrics")
        self.lbd.flows()
        self.host.run(program("dpid"), "top", "--once")

    def flap(self, state):
        wait_for(lambda: self.lbd.backends(2)[0]["state"] == state, what=f"a backend {state}")

    def play_round(self, number):
        guest = self.hv.busy(f"guest{number}")
        self.lab.link(self.visitor.port("eth0"), self.host.port("side", "10.3.0.1/24"))
        self.flapping.stop()
        self.reload(number)
        self.send_traffic()
        self.flap("down")
        self.flapping.start()
        self.hv.wait_state(guest, "at_nic")
        self.query()
        self.flap("up")
        self.host.ip("link del side")
        self.hv.taps.clear()
        guest.virsh("destroy")
        guest.virsh("undefine")
        self.done.update(guests=1, services=SERVICES, backends=2 * SERVICES + 1, peers=PEERS)

    def measure(self):
        pids = {name: daemon.pid for name, daemon in self.daemons.items()}
        dpid = pids["dpid"]
        pids["dpid-keeper"] = int(Path(f"/proc/{dpid}/task/{dpid}/children").read_text())
        sample = {}
        for name, pid in pids.items():
            sample |= gauges.of_process(name, pid)
        for name, priority in PRIORITIES.items():
            sample[f"{name}: map entries"] = gauges.map_entries(self.host, "front", priority)
        lbd = self.lbd.status()
        return sample | {
            "lbd: flows": lbd["flows"],
            "lbd: backends": sum(len(each["backends"]) for each in lbd["services"]),
            "lbd: routes": self.host.ip("route show table all proto 118").count("\n"),
            "tcshape: devices": self.host.ip("link show").count(": tc"),
            "vnuioad: guests": len(self.hv.status()["guests"]),
        }

    def stop(self):
        for daemon in self.daemons.values():
            assert daemon.stop() == 0, daemon.stderr
        assert "clsact" not in self.host.run("tc", "qdisc").stdout


def endpoint(name):
    return f"127.0.0.1:{METRICS[name]}"


def run_rounds(seconds, least):
    """Returns a sample for each round, and counts of what was done."""
    samples, end = [], time.monotonic() + seconds
    with Lab() as lab, contextlib.ExitStack() as stack:
        try:
            soak = Soak(lab, stack, seconds)
            while time.monotonic() < end or len(samples) < least:
                began = time.monotonic()
                soak.play_round(len(samples) + 1)
                time.sleep(max(0, began + ROUND_S - time.monotonic()))
                samples.append(soak.measure())
                print(f"round {len(samples)}", *samples[-1].values(), file=sys.stderr)
            soak.stop()
        except Exception:
            print(lab.logs(), file=sys.stderr)
            raise
    return samples, soak.done


def judge(samples):
    """Rows of a gauge, its least value in the second and in the last third, and whether it grew.

    The first third warms up. A leak raises the least value; work in progress does not.
    """
    third = len(samples) // 3
    for name in sorted(samples[0]):
        values = [sample[name] for sample in samples]
        before, after = min(values[third : 2 * third]), min(values[-third:])
        if "memory" in name:
            slack = 128  # KiB, which is what malloc takes from the kernel at a time
        elif name.endswith(("entries", "flows", "backends")):
            slack = before // 4  # These expire by the clock, and so follow the pace of the rounds.
        else:
            slack = 1
        yield name, before, after, after > before + slack


def main(minutes):
    samples, done = run_rounds(60 * minutes, least=3)
    rows = list(judge(samples))
    counts = ", ".join(f"{count:,} {what}" for what, count in done.items())
    print(f"{minutes} minutes, {len(samples)} rounds: {counts}.\n")
    print("| least of | the second third | the last third | |\n|---|---|---|---|")
    for name, before, after, grew in rows:
        print(f"| {name} | {before:,} | {after:,} | {'**grew**' if grew else 'flat'} |")
    return any(grew for *_, grew in rows)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
