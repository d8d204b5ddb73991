# SPDX-License-Identifier: BSD-2-Clause
"""Two balancers with direct return, and a client that keeps them busy.

client ---- router ---- switch ---- lb1, lb2, backend1, backend2, backend3
10.1.0.2    10.2.0.1                10.2.0.2, 10.2.0.3, 10.2.0.11, ...
"""

import contextlib
import threading

from lbd_rig import Lbd, ask, connect, get

from lab import ROOT, Nginx, Site, wait_for


class Balancer(Lbd):
    """lbd on a host of its own, set up by an example's file."""

    def __init__(self, lab, site, number, example, datapath):
        super().__init__(lab.host(f"lb{number}", forward=True), datapath=datapath)
        self.address = f"10.2.0.{number + 1}"
        self.switch_port = site.switch.plug(self.host.port("eth0", f"{self.address}/24"))
        self.host.gateway("10.2.0.1")
        text = (ROOT / "examples" / example / "lb.conf").read_text().replace("[lbd]\n", "")
        self.write(text, "check_interval = 100ms\ncheck_timeout = 1m\n")

    def scheduled(self):
        return sum(self.status()["scheduled"].values())


class Cluster:
    def __init__(self, lab, example, service_address, datapath):
        self.site = Site(lab)
        self.servers = []
        for backend in self.site.backends:
            backend.sysctl({"net.ipv4.conf.all.arp_ignore": 1, "net.ipv4.conf.all.arp_announce": 2})
            backend.address("lo", f"{service_address}/32")
            self.servers.append(Nginx(backend, port=80))
        self.balancers = [Balancer(lab, self.site, n, example, datapath) for n in (1, 2)]
        for balancer in self.balancers:
            balancer.start()


class Traffic:
    """In each round, a request on every lasting connection, and one on a new connection.

    It stops at the first failure, which rounds() and the end of `with` then raise.
    """

    def __init__(self, client, address, connections=32):
        self._client = client
        self._address = address
        self._count = connections
        self._rounds = 0
        self._error = None
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)
        self.backends = set()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        if self._error:
            raise self._error

    def rounds(self, count=20):
        """Waits until this many whole rounds have begun and ended."""
        goal = self._rounds + 1 + count
        wait_for(lambda: self._rounds >= goal or self._error, what="traffic to flow")
        if self._error:
            raise self._error

    def _run(self):
        try:
            with contextlib.ExitStack() as stack:
                lasting = [
                    stack.enter_context(connect(self._client, self._address))
                    for _ in range(self._count)
                ]
                while not self._stop.is_set():
                    self.backends.update(ask(connection) for connection in lasting)
                    self.backends.add(get(self._client, self._address))
                    self._rounds += 1
        except OSError as error:
            self._error = error
