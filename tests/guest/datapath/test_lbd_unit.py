# SPDX-License-Identifier: BSD-2-Clause
"""lbd.service under a real systemd. It changes the machine, and so runs in the guest only."""

import json
import os
import re
import shutil
from pathlib import Path

from lbd_rig import VIP, VIP6, UdpEcho, ask_udp, connect_udp, endpoint, service

from lab import BUILD, Host, program, run, wait_for

WALL = """flush ruleset
table inet wall { chain input {
    type filter hook input priority 0
    udp sport 4000 drop
}; }"""
UNPRIVILEGED = """#!/bin/sh
exec /usr/bin/awk '/^(Uid|Gid):/ && $2 $3 $4 $5 == "65534655346553465534" { n++ }
    /^Cap(Inh|Prm|Eff|Amb):\\t0+$/ || /^NoNewPrivs:\\t1/ { n++ }
    END { exit n != 7 }' /proc/self/status
"""
MAIN = """[lbd]
max_flows = 1000
log_file = /var/log/vnfkit/flows.json
[defaults]
log = on
check = exec /usr/bin/unprivileged
check_interval = 10s
check_timeout = 5m
"""


def forwarding():
    return {path: path.read_text() for path in Path("/proc/sys/net").glob("ipv?/conf/*/forwarding")}


def test_the_unit_runs_checks_and_obeys_the_firewall_with_forwarding_off(tmp_path):
    assert os.environ.get("VNFKIT_IN_GUEST"), "run this with tests/guest/run-part datapath"
    client, backend = Host("client", tmp_path), Host("backend", tmp_path)
    for n, (host, device) in enumerate(((client, "front"), (backend, "back")), 1):
        run("ip", "netns", "add", host.name)
        run("ip", "link", "add", device, "up", "type", "veth", "peer", "eth0", "netns", host.name)
        run("ip", "address", "add", f"10.{n}.0.1/24", "dev", device)
        run("ip", "address", "add", f"fd00:{n}::1/64", "dev", device, "nodad")
        host.ip("link set eth0 up")
        host.address("eth0", f"10.{n}.0.2/24", f"fd00:{n}::2/64")
        host.gateway(f"10.{n}.0.1", f"fd00:{n}::1")
        host.run("ping", "-c1", "-w20", f"fd00:{n}::1")
    unit = (BUILD / "daemons/lbd/lbd.service").read_text()
    shutil.copy(program("lbd"), re.search(r"ExecStart=(\S+)", unit)[1])
    Path("/run/systemd/system/lbd.service").write_text(f"{unit}[Service]\nTimeoutSec=600\n")
    Path("/etc/vnfkit").mkdir(exist_ok=True)
    sections = [
        service(name, endpoint(vip, 53), [endpoint(address, 5353)], protocol="udp")
        for name, vip, address in (("four", VIP, "10.2.0.2"), ("six", VIP6, "fd00:2::2"))
    ]
    Path("/etc/vnfkit/lb.conf").write_text("".join([MAIN, *sections]))
    Path("/usr/bin/unprivileged").write_text(UNPRIVILEGED)
    Path("/usr/bin/unprivileged").chmod(0o755)
    run("nft", "-f", "-", input=WALL)
    before = forwarding()
    run("systemctl", "daemon-reload")
    started = run("systemctl", "start", "lbd", check=False)
    assert started.returncode == 0, run("journalctl", "-u", "lbd").stdout
    wait_for(lambda: run("lbd", "status", "--check", "four", "six", check=False).returncode == 0)
    assert Path("/var/log/vnfkit/flows.json").exists()

    with UdpEcho([backend]):
        for vip in (VIP, VIP6):
            assert ask_udp(connect_udp(client, vip)) == "backend"
            connect_udp(client, vip, source=("", 4000)).send(b"?")
    wait_for(lambda: json.loads(run("lbd", "status", "--json").stdout)["drops"]["firewall"] == 2)
    assert before.items() <= forwarding().items()
    run("systemctl", "stop", "lbd")
    assert forwarding() == before
    assert "vnfkit" not in run("nft", "list", "tables").stdout
    run("nft", "flush", "ruleset")
