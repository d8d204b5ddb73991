# SPDX-License-Identifier: BSD-2-Clause
"""The four daemons behind one interface, so that each meets the same faults.

Each has two configurations, 0 and 1, and runs on a host that also holds things of someone else's.
"""

import contextlib
import json
import os
import signal
import socket
from pathlib import Path

import lbd_rig
from lbd_rig import VIP, ask, connect, get, service
from two_nodes import RECORD, cpus_of, is_unpinned

from lab import Nginx, Site, hooks, program, wait_for
from lab.process import DEADLINE_S

METRICS = ("127.0.0.1", 9400)
METRICS_KEY = "{}:{}".format(*METRICS)


class Subject:
    """Each has a `name`, a `config` file and a `control` socket. `UNFIT` is a line for the file's
    first section that a reload refuses as late as it can, and words of that refusal. Within
    `hindered()` it cannot work, and its fault has the word that this gives."""

    process = None
    is_variant = False  # of another subject, with most of the same steps

    def spawn(self, version, prefix=()):
        self.configure(version)
        self.process = self.host.spawn(*prefix, *self.command)
        return self.process

    def start(self, version, prefix=()):
        self.spawn(version, prefix)
        self.wait_in_force(version)

    def reload(self, version):
        self.configure(version)
        self.process.signal(signal.SIGHUP)

    def crash(self):
        """Returns when its children have gone too."""

        def gone():
            try:
                os.killpg(self.process.pid, 0)
            except ProcessLookupError:
                return True
            return False

        self.process.kill()
        wait_for(gone, what="its children to end")

    def wait_in_force(self, version):
        self.process.wait_until(lambda: self.in_force(version), f"configuration {version}")

    def in_force(self, version):
        """Whether the daemon itself answers, and its configuration has its effect."""
        try:
            return self.scrape().startswith("HTTP/1.0 200") and self.has_effect(version)
        except OSError:
            return False

    def scrape(self, address=METRICS):
        with self.host.socket() as client:
            client.connect(address)
            client.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            with client.makefile() as reply:
                return reply.read()

    def status(self):
        return self.answer({"command": "status"})["result"]

    def answer(self, request):
        with socket.socket(socket.AF_UNIX) as client:
            client.settimeout(DEADLINE_S)
            client.connect(str(self.control))
            client.sendall(json.dumps(request).encode() + b"\n")
            with client.makefile() as reply:
                if line := reply.readline():
                    return json.loads(line)
        raise ConnectionResetError("closed without an answer")

    def hold_traffic(self):
        """Opens what must outlive a crash, now that the daemon serves."""

    def drop_traffic(self):
        """The daemon is about to be stopped for good."""

    def assert_all_undone(self):
        self.assert_traffic_flows()
        assert self.state() == self.untouched

    def stop(self, status=0):
        self.drop_traffic()
        assert self.process.stop() == status, self.process.stderr
        self.assert_all_undone()


class OnRouter(Subject):
    """`front` has no qdisc, and `back` has someone else's clsact and filter."""

    def __init__(self, lab):
        self.lab = lab
        self.site = Site(lab, backends=2)
        self.host, self.client = self.site.router, self.site.client
        for backend in self.site.backends:
            Nginx(backend)
        self.host.ip("link add theirs type ifb", "route add blackhole 10.9.9.9 table 100 metric 7")
        self.tc(
            "qdisc add dev back clsact",
            "filter add dev back ingress prio 7 protocol ip u32 match ip dst 192.0.2.1 flowid 1:1",
        )
        # From a port that no balanced flow to the same backend can have.
        self.held = [connect(self.client, "10.2.0.11", 8080, source=("", 4000))]
        self.untouched = self.state()

    def tc(self, *commands):
        return self.host.run("tc", "-batch", "-", input="\n".join(commands) + "\n").stdout

    def state(self):
        places = (
            f"dev {d} {hook}" for d in ("lo", "front", "back") for hook in ("ingress", "egress")
        )
        shown = self.tc("qdisc show", *(f"filter show {hook}" for hook in places))
        shown += self.host.run("ip", "-4", "route", "show", "table", "all").stdout
        links = [(link["ifname"], "xdp" in link) for link in self.host.json("ip", "-json", "link")]
        return sorted(shown.splitlines()), sorted(links), self.host.call(hooks.all_at_tcx)

    def assert_traffic_flows(self):
        assert all(ask(connection) == "backend1" for connection in self.held)
        assert get(self.client, "10.2.0.12", 8080) == "backend2"

    @contextlib.contextmanager
    def hindered(self):
        """`front` comes back with filters that it shares, where the kernel refuses ours."""
        self.process.signal(signal.SIGSTOP)
        self.remake_interface()
        self.tc("qdisc add dev front ingress_block 7 egress_block 8 clsact")
        self.process.signal(signal.SIGCONT)
        yield "front"
        self.tc("qdisc del dev front clsact")

    def remake_interface(self):
        self.host.ip("link del front")
        self.lab.link(
            self.client.port("eth0", "10.1.0.2/24", "fd00:1::2/64"),
            self.host.port("front", "10.1.0.1/24", "fd00:1::1/64"),
        )
        self.client.gateway("10.1.0.1", "fd00:1::1")


class Lbd(OnRouter):
    name, UNFIT = "lbd", ("interfaces = lo", "only loopback")

    def __init__(self, lab, **settings):
        super().__init__(lab)
        self.is_variant = bool(settings)
        self.lbd = lbd_rig.Lbd(
            self.host, metrics=METRICS_KEY, route_table=100, withdraw_delay="0s", **settings
        )
        self.config, self.control = self.lbd.path, self.lbd.settings["control"]
        self.command = (program("lbd"), "-c", self.lbd.path)

    def configure(self, version):
        backend = [f"{self.site.addresses[version]}:8080"]
        self.lbd.write(
            service("web", f"{VIP}:80", backend, check="none", deny=f"192.0.2.{version}"),
            service("dns", f"10.9.8.{version + 1}:53", backend, protocol="udp"),
        )

    def has_effect(self, version):
        return get(self.client) == f"backend{version + 1}"

    def hold_traffic(self):
        self.held.append(connect(self.client))

    def drop_traffic(self):
        while len(self.held) > 1:
            self.held.pop().close()

    def assert_traffic_flows(self):
        super().assert_traffic_flows()
        if len(self.held) > 1:
            assert get(self.client) in ("backend1", "backend2")


class LbdAtXdp(Lbd):
    def __init__(self, lab):
        super().__init__(lab, hook="xdp")
        lbd_rig.prepare_for_xdp(self.site)


class Dpid(OnRouter):
    name, UNFIT = "dpid", ("interfaces = missing", "missing")

    def __init__(self, lab):
        super().__init__(lab)
        self.control = self.host.folder / "dpid.sock"
        self.config = self.host.folder / "dpid.conf"
        self.command = (program("dpid"), "-c", self.config)

    def configure(self, version):
        self.host.write(
            "dpid.conf",
            f"[dpid]\ninterfaces = {('front', 'front, back')[version]}\ncontrol = {self.control}\n"
            f"metrics = {METRICS_KEY}\nworkers = 1\nmax_flows = 10000\nclosed_timeout = 500ms\n"
            "overload = pass\n"  # or new flows would wait 30 s after each crash
            f"[rule no]\nport = {7000 + version}\naction = drop\n",
        )

    def has_effect(self, version):
        before = self.status()["dropped_packets"]
        with self.client.socket(kind=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"?", ("10.2.0.11", 7000 + version))
            get(self.client, "10.2.0.11", 8080)
            sender.sendto(b"?", ("10.2.0.11", 7000 + version))
        return self.status()["dropped_packets"] > before


class Tcshape(OnRouter):
    """The client, AS 1, stays. Of the other peers one goes, and one comes on another interface."""

    name, UNFIT = "tcshape", ("max_rate = 0", "cannot be 0")
    PEERS = (
        {1: ("10.1.0.2", "front", 50000), 2: ("10.1.0.3", "front", 500)},
        {1: ("10.1.0.2", "front", 60000), 3: ("10.2.0.64/26", "back", 700)},
    )

    def __init__(self, lab):
        super().__init__(lab)
        self.control = self.host.folder / "tcshape.sock"
        self.config = self.host.write(
            "tcshape.conf", f"[tcshape]\ncontrol = {self.control}\nmetrics = {METRICS_KEY}\n"
        )
        self.file = self.host.folder / "peers" / "link_info.json"
        self.file.parent.mkdir()
        self.command = (program("tcshape"), "apply", self.file, "--watch", "-c", self.config)
        self.must_limit = False

    def configure(self, version):
        entries = {
            as_id: {"AS_ID": as_id, "IP-Address": address, "Interface": device, "Bandwidth": kbit}
            for as_id, (address, device, kbit) in self.PEERS[version].items()
        }
        self.host.write("draft", json.dumps(entries)).rename(self.file)

    def limits(self):
        shown = self.host.run(program("tcshape"), "show", "--json", "--interval", 0, check=False)
        return {
            peer["as_id"]: (peer["ingress"]["rate_kbit"], peer["egress"]["rate_kbit"])
            for peer in json.loads(shown.stdout or "{}").get("peers", [])
        }

    def has_effect(self, version):
        wanted = {as_id: (kbit, kbit) for as_id, (_, _, kbit) in self.PEERS[version].items()}
        return "vnfkit_tcshape_fault 0" in self.scrape() and self.limits() == wanted

    def hold_traffic(self):
        self.must_limit = True

    def drop_traffic(self):
        self.must_limit = False

    def assert_traffic_flows(self):
        super().assert_traffic_flows()
        if self.must_limit:
            assert set(self.limits()[1]) <= {50000, 60000}


class Vnuioad(Subject):
    """Configuration 0 places the guest `busy`, and 1 lets it go. Its owner has pinned `theirs`."""

    name, UNFIT = "vnuioad", ("cpus = 1000", "none of those CPUs")

    def __init__(self, hv):
        self.hv, self.host, self.config = hv, hv.host, hv.config
        self.control = hv.config.with_name("vnuioad.sock")
        self.command = (program("vnuioad"), "-c", hv.config, "--root", hv.machine.root)
        self.busy = hv.busy(extra="<iothreads>1</iothreads>")
        self.theirs = hv.busy("theirs", extra="<cputune><vcpupin vcpu='0' cpuset='0'/></cputune>")
        self.untouched = self.state()

    def configure(self, version):
        sections = "[guest busy]\nmanage = no\n" if version else ""
        self.hv.configure(sections, control=self.control, metrics=METRICS_KEY)

    def state(self):
        theirs = self.theirs.pinning(), self.theirs.metadata(RECORD)
        return is_unpinned(self.busy), self.busy.metadata(RECORD), theirs

    def has_effect(self, version):
        states = {guest["name"]: guest["state"] for guest in self.status()["guests"]}
        if version:
            return states.get("busy") == "opted_out" and self.state()[:2] == (True, "")
        return states.get("busy") == "at_nic" and cpus_of(self.busy) == {1}

    def assert_traffic_flows(self):
        def delivered():
            table = self.host.call(Path("/proc/thread-self/net/dev").read_text)
            return next(r.split()[10] for r in table.splitlines() if f"{self.busy.tap}:" in r)

        before = delivered()
        wait_for(lambda: delivered() != before, what="the guest to take packets")

    @contextlib.contextmanager
    def hindered(self):
        self.hv.libvirtd.stop()
        try:
            yield "libvirt"
        finally:
            self.hv.libvirtd.start()

    def remake_interface(self):
        self.host.ip(
            "link del eth0",
            "link add eth0 type veth peer name wire",
            "link set wire up",
            "link set eth0 master virbr0 up",
        )


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))
