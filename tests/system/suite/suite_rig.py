# SPDX-License-Identifier: BSD-2-Clause
"""lbd, dpid and tcshape on one interface: eth0 of the gateway that tcshape's tests use.

The peer is the client. The inner host has two web servers and one UDP backend.
"""

import json

from lab import Nginx, program
from system.lbd.lbd_rig import connect, endpoint
from system.tcshape.shaping import INNER, PEER, Datagrams, Gateway, entry

VIP = {4: "10.9.9.9", 6: "fd00:9::9"}
KBIT = 4000
UDP_PORT = 5353


class Flow(Datagrams):
    """From the client to the UDP backend, by way of `address`."""

    def __init__(self, rig, address):
        super().__init__(rig.peer, rig.inner, INNER[rig.version], port=UDP_PORT)
        self.source.connect((address, UDP_PORT))
        self.drain()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.source.close()
        self.sink.close()

    def turn(self):
        """From now on, the backend sends."""
        self.source.send(b"hello...")
        self.sink.settimeout(60)
        self.sink.connect(self.sink.recvfrom(100)[1])
        self.source, self.sink = self.sink, self.source


class Rig(Gateway):
    def __init__(self, lab, forward="nat", version=4, **lbd_keys):
        super().__init__(lab)
        self.forward, self.version, self.lbd_keys = forward, version, lbd_keys
        self.vip = VIP[version]
        self.running = {}
        self.check = "none"

    def serve_web(self, ports=(8080, 8081)):
        return [Nginx(self.inner, port, f"web{port}") for port in ports]

    def lbd_config(self):
        keys = {"interfaces": "eth0, back", "max_flows": 1000, **self.lbd_keys}
        text = "[lbd]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
        services = [("udp", UDP_PORT, [UDP_PORT])]
        if self.forward != "dsr":
            services.append(("tcp", 80, [8080, 8081]))
        for protocol, port, backends in services:
            text += f"[service {protocol}]\nlisten = {endpoint(self.vip, port)}\n"
            text += f"protocol = {protocol}\nforward = {self.forward}\n"
            text += f"check = {self.check}\n" if protocol == "tcp" else ""
            text += "".join(f"backend = {endpoint(INNER[self.version], p)}\n" for p in backends)
        return self.host.write("lb.conf", text)

    def start_lbd(self):
        return self.host.daemon(program("lbd"), "-c", self.lbd_config())

    def start_dpid(self, interfaces="eth0", settings=""):
        text = f"[dpid]\ninterfaces = {interfaces}\nworkers = 1\nmax_flows = 1000\n{settings}"
        config = self.host.write("dpid.conf", text)
        return self.host.daemon(program("dpid"), "-c", config, "--json", "--events")

    def start_tcshape(self):
        return self.watch(entry(1, PEER[self.version], KBIT))

    def start(self, name, **options):
        self.running[name] = getattr(self, f"start_{name}")(**options)
        return self.running[name]

    def stop(self, name):
        assert self.running.pop(name).stop() == 0

    def wait_verdict(self, **wanted):
        dpid = self.running["dpid"]

        def found():
            records = map(json.loads, dpid.stdout.split("\n")[:-1])
            return [r for r in records if (wanted | {"event": "verdict"}).items() <= r.items()]

        dpid.wait_until(found, f"a verdict with {wanted}")
        return found()[0]

    def connect(self, address, port):
        return connect(self.peer, address, port)

    def counted(self, way):
        """The bytes that the first limit has let through."""
        return self.peers()[1][way]["bytes"]
