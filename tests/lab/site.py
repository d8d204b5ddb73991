# SPDX-License-Identifier: BSD-2-Clause
"""The usual topology: a client, a router and servers.

    client eth0 ---- front  router  back ---- switch ---- eth0 backend1, backend2, ...
    10.1.0.2         10.1.0.1   10.2.0.1                  10.2.0.11,  10.2.0.12, ...
    fd00:1::2        fd00:1::1  fd00:2::1                 fd00:2::11, fd00:2::12, ...

The router is everyone's gateway, so traffic for a service address such as 10.9.9.9 reaches it.
"""

from .network import Lab


class Site:
    def __init__(self, lab: Lab, backends: int = 3) -> None:
        self.client = lab.host("client")
        self.router = lab.host("router", forward=True)
        self.backends = [lab.host(f"backend{n + 1}") for n in range(backends)]
        self.addresses = [f"10.2.0.{n + 11}" for n in range(backends)]
        self.addresses6 = [f"fd00:2::{n + 11}" for n in range(backends)]

        lab.link(
            self.client.port("eth0", "10.1.0.2/24", "fd00:1::2/64"),
            self.router.port("front", "10.1.0.1/24", "fd00:1::1/64"),
        )
        self.client.gateway("10.1.0.1", "fd00:1::1")
        self.switch = lab.switch(self.router.port("back", "10.2.0.1/24", "fd00:2::1/64"))
        for backend, v4, v6 in zip(self.backends, self.addresses, self.addresses6, strict=True):
            self.switch.plug(backend.port("eth0", f"{v4}/24", f"{v6}/64"))
            backend.gateway("10.2.0.1", "fd00:2::1")

    def offload(self, on: bool) -> None:
        """Sets offload on every device, the switch's too."""
        for host in (self.client, *self.backends):
            host.offload("eth0", on)
        for device in ("front", "back"):
            self.router.offload(device, on)
        for device in self.switch.devices:
            self.switch.host.offload(device, on)
