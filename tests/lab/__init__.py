# SPDX-License-Identifier: BSD-2-Clause
"""Hosts as network namespaces, for system tests, benchmarks and the demo.

    with Lab() as lab:
        client, server = lab.host("client"), lab.host("server")
        lab.link(client.port("eth0", "10.0.0.1/24"), server.port("eth0", "10.0.0.2/24"))
        Nginx(server, port=80)
        assert client.run("curl", "-s", "http://10.0.0.2/").stdout == "server\\n"

Every call takes effect before it returns. A lab works only under scripts/isolate, which also puts
this package on Python's path.
"""

from .host import Host, Port
from .machine import EMULATED
from .network import Lab, Switch
from .nginx import Nginx
from .paths import BUILD, ROOT, program, public_data
from .process import LabError, Process, run, wait_for
from .site import Site

__all__ = [
    "BUILD",
    "EMULATED",
    "ROOT",
    "Host",
    "Lab",
    "LabError",
    "Nginx",
    "Port",
    "Process",
    "Site",
    "Switch",
    "program",
    "public_data",
    "run",
    "wait_for",
]
