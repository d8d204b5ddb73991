# SPDX-License-Identifier: BSD-2-Clause
"""NSD as the only DNS server of a lab, and an lbd that has its own resolv.conf and hosts."""

import os
import signal

from lbd_rig import Lbd

from lab import program, wait_for

SETTINGS = """
server:
  ip-address: {address}
  port: {port}
  username: ""
  chroot: ""
  database: ""
  pidfile: ""
  zonesdir: "{folder}"
  zonelistfile: "{folder}/zone.list"
  xfrdfile: ""
  xfrdir: "{folder}"
  rrl-ratelimit: 0
  minimal-responses: {minimal}
remote-control:
  control-enable: no
zone:
  name: "."
  zonefile: "root.zone"
"""
OWN_FILES = (
    'mount --bind "$0/resolv.conf" /etc/resolv.conf && '
    'mount --bind "$0/hosts" /etc/hosts && exec "$@"'
)


class Nsd:
    """Serves the root zone, so it answers for every name. A record's TTL is 1 s by default."""

    def __init__(self, host, address, port=53, minimal=False):
        self.host, self.port = host, port
        self.folder = host.folder / f"nsd-{port}"
        self.folder.mkdir()
        self.serial = 0
        self.process = None
        self.settings = self.folder / "nsd.conf"
        self.settings.write_text(
            SETTINGS.format(
                address=address, port=port, folder=self.folder, minimal="yes" if minimal else "no"
            ),
        )

    def serve(self, *records):
        """Starts the server, or has it serve these records soon."""
        self.serial += 1
        head = f"$TTL 1\n. SOA ns.test. root.test. {self.serial} 1 1 1 1\n"
        zone = self.folder / "root.zone.new"
        zone.write_text(head + "\n".join(records) + "\n")
        os.utime(zone, (self.serial, self.serial))  # NSD reads a file whose time has changed
        zone.replace(self.folder / "root.zone")
        if self.process:
            self.process.signal(signal.SIGHUP)
            return
        self.start()

    def start(self):
        self.process = self.host.spawn("nsd", "-d", "-c", self.settings)
        self.process.wait_log("nsd started")

    def fail(self):
        """Without its zone it answers SERVFAIL, until it is given records again."""
        self.process.kill()
        wait_for(lambda: not any(self.host.listening(self.port, kind) for kind in ("tcp", "udp")))
        (self.folder / "root.zone").unlink()
        self.start()


class ResolvingLbd(Lbd):
    """In the mount namespace of `ip netns exec`, its host's folder supplies both files."""

    def __init__(self, host, nameserver, **settings):
        super().__init__(host, **settings)
        self.resolv_conf = host.write("resolv.conf", f"nameserver {nameserver}\n")
        self.hosts = host.write("hosts", "")

    def inside(self, *words):
        return ["sh", "-c", OWN_FILES, self.host.folder, program("lbd"), *words, "-c", self.path]

    def start(self, *sections, **settings):
        if sections:
            self.write(*sections, **settings)
        self.process = self.host.daemon(*self.inside())
        return self

    def serving(self, index=0):
        """The addresses of the backends that take new flows."""
        return {b["address"] for b in self.backends(index) if b["effective_weight"]}

    def name(self, index=0):
        return self.status()["names"][index]
