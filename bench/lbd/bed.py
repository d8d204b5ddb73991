# SPDX-License-Identifier: BSD-2-Clause
"""The test bed: one client and three backends, joined by a lane for each contender.

                  lane N: its service address is 10.9.N.9
    client laneN ---- front  balancerN  back1 ---- laneN backend1   10.21.N.2
    10.1.N.2                            back2 ---- laneN backend2   10.22.N.2
                                        back3 ---- laneN backend3   10.23.N.2

Contenders share the client and the servers, so that they differ in nothing but the balancer, and
have a namespace each, so that none pays for another's hooks.
"""

from collections.abc import Callable
from dataclasses import dataclass

from common import cpus
from lab import Host, Lab, Nginx

SERVICE_PORT = 80
BACKEND_PORT = 8080
LARGE_BYTES = 1 << 20
CPU = cpus()[-1]


@dataclass(frozen=True)
class Options:
    quick: bool
    only: list[str]
    workloads: list[str]
    chosen_rounds: int
    profile: bool
    # Of the packet benchmarks.
    rows: list[str]
    families: list[str]
    other_lbd: str

    @property
    def usual(self) -> bool:
        """Whether all that the goals speak of is measured."""
        return not (self.only or self.workloads or self.rows or self.families)

    def rounds(self, usual: int) -> int:
        return self.chosen_rounds or (2 if self.quick or self.profile else usual)


class Lane:
    def __init__(self, bed: "Bed", number: int) -> None:
        self.bed = bed
        self.device = f"lane{number}"
        self.balancer = bed.host(f"balancer{number}", forward=True)
        self.client_address = f"10.1.{number}.2"
        self.service = f"10.9.{number}.9"
        self.port = SERVICE_PORT
        self.backends: list[str] = []
        self.devices = ["front"]

        self._join(bed.client, "front", f"10.1.{number}", f"10.9.{number}.0/24")
        for index, backend in enumerate(bed.backends, 1):
            subnet = f"10.{20 + index}.{number}"
            self._join(backend, f"back{index}", subnet, f"10.1.{number}.0/24")
            self.backends.append(f"{subnet}.2")
            self.devices.append(f"back{index}")

    def _join(self, host: Host, device: str, subnet: str, beyond: str) -> None:
        self.bed.lab.link(
            host.port(self.device, f"{subnet}.2/24"), self.balancer.port(device, f"{subnet}.1/24")
        )
        host.route(beyond, via=f"{subnet}.1")

    @property
    def url(self) -> str:
        return f"http://{self.service}:{self.port}/"


class Bed:
    def __init__(self, lab: Lab, prefix: str = "") -> None:
        self.lab = lab
        self._prefix = prefix
        self._lanes = 0
        self.client = self.host("client")
        self.backends = [self.host(f"backend{n}") for n in (1, 2, 3)]

    def host(self, name: str, forward: bool = False) -> Host:
        host = self.lab.host(self._prefix + name, forward)
        # Or a run with a connection for each request would time the search for a free port.
        host.sysctl({"net.ipv4.tcp_max_tw_buckets": 0})
        return host

    def serve(self) -> None:
        for backend in self.backends:
            nginx = Nginx(backend, BACKEND_PORT, extra="location = /large { sendfile on; }")
            (nginx.files / "large").write_bytes(bytes(LARGE_BYTES))

    def lane(self, set_up: Callable[[Lane], object] | None = None) -> Lane:
        self._lanes += 1
        lane = Lane(self, self._lanes)
        if set_up:
            set_up(lane)
        return lane
