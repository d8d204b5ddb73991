# SPDX-License-Identifier: BSD-2-Clause
"""The Debian packages under systemd, from installing to purging. The tests run in order."""

import json
import re
import shlex
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import machine
import pytest
from machine import (
    BACKEND,
    PATIENCE,
    connect,
    dpkg,
    echoes,
    filters,
    footprint,
    packages,
    shown,
    systemctl,
    unit,
)

from lab import ROOT, Process, run, wait_for

sys.path.append(str(ROOT / "tests/guest/vnuioad"))
import numa_host  # noqa: E402

ETC = Path("/etc/vnfkit")
NETWORK_UNITS = ("lbd", "dpid", "tcshape")
UNITS = (*NETWORK_UNITS, "vnuioad")

LB_CONF = """\
[lbd]
max_flows = 1000
{more}
[service web]
listen = 10.9.9.9:80
check = none
backend = 10.2.0.11:8080 weight={weight}
"""
# What else a sandbox could break: the tap device, TLS, SNMP and the metrics' socket.
BUSY_LB_CONF = """\
metrics = 127.0.0.1:401
[service dns]
listen = 10.9.9.9:53
protocol = udp
backend = 10.2.0.11
[service probed]
listen = 10.9.9.9:443
check = https /
load = snmp
backend = 10.2.0.11
"""
DPID_CONF = """\
[dpid]
interfaces = {interfaces}
max_flows = 1000
[rule no-ssh]
protocol = SSH
action = drop
"""


def lb_conf(weight=1, more=""):
    return LB_CONF.format(weight=weight, more=more)


def link_info(kbit, interface="front"):
    peer = {"AS_ID": 1, "Bandwidth": kbit, "IP-Address": "10.1.0.2", "Interface": interface}
    return json.dumps({"1": peer})


def rates():
    peers = shown("tcshape", "show", "--interval", 0)["peers"]
    return [peer[way]["rate_kbit"] for peer in peers for way in ("ingress", "egress")]


def weight():
    (web,) = (each for each in shown("lbd", "status")["services"] if each["name"] == "web")
    return web["backends"][0]["weight"]


def journal(units):
    return run("journalctl", "--output=short-monotonic", *(f"--unit={u}" for u in units)).stdout


def override(units, line):
    path = Path(f"/run/systemd/system/{units}.d/{line.split('=')[0]}.conf")
    path.parent.mkdir(parents=True)
    path.write_text(f"[Service]\n{line}\n")


@pytest.fixture(scope="module")
def host():
    machine.prepare()
    made = SimpleNamespace(client=machine.plug("client", "front", "10.1.0.2"))
    machine.Echo(machine.plug("server", "back", BACKEND[0]))
    # Their own watchdogs would keep the test waiting for minutes.
    override("tcshape.service", "WatchdogSec=60")
    override("vnuioad.service", "WatchdogSec=60")
    override("dpid.service", "Restart=no")
    override("service", f"TimeoutSec={PATIENCE}")
    yield made
    print(journal(UNITS))


def test_installing_starts_and_enables_nothing(host):
    before = footprint()
    dpkg("--install", *packages().values())
    assert systemctl("is-active", *UNITS, check=False).stdout.split() == ["inactive"] * 4
    assert systemctl("is-enabled", *UNITS, check=False).stdout.split() == ["disabled"] * 4
    assert footprint() == before
    run("getent", "passwd", "vnfkit-dpid", "vnfkit-check")
    assert list(Path("/var/lib/dkms/vnf-halo").glob("*/source/dkms.conf"))


def test_start_vnuioad(host):
    numa_host.start_libvirtd()
    host.domain = numa_host.Domain("guest", 16)
    host.clean = footprint()
    systemctl("start", "vnuioad")
    wait_for(lambda: shown("vnuioad", "status")["guests"], PATIENCE, "vnuioad to see the guest")

    (ETC / "vnuioad.conf").write_text("[vnuioad]\nbusy_pps = many\n")
    assert systemctl("reload", "vnuioad", check=False).returncode != 0
    (ETC / "vnuioad.conf").write_text("[vnuioad]\nbusy_pps = 400\n")
    systemctl("reload", "vnuioad")


def test_lbd_and_tcshape_by_hand(host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lb.conf").write_text(lb_conf())
    Path("link_info.json").write_text(link_info(500))
    lbd = Process(["lbd", "-c", "lb.conf"], tmp_path / "lbd", None)
    lbd.wait_log(r"\bready\b", deadline=PATIENCE)
    run("tcshape", "apply", "link_info.json")
    with connect(host.client) as connection:
        assert echoes(connection)
    (peer,) = shown("tcshape", "show", "--interval", 0)["peers"]
    assert all(
        peer[way]["rate_kbit"] == 500 and peer[way]["packets"] for way in ("ingress", "egress")
    )
    assert lbd.stop() == 0
    run("tcshape", "reset")
    assert footprint() == host.clean


def test_units_start_in_their_sandboxes(host):
    (ETC / "lb.conf").write_text(lb_conf(more=BUSY_LB_CONF))
    (ETC / "dpid.conf").write_text(DPID_CONF.format(interfaces="front"))
    # As at boot, the interface comes after the unit.
    (ETC / "link_info.json").write_text(link_info(800, "late"))
    systemctl("enable", "--now", *NETWORK_UNITS)
    assert {f"{name}.service" for name in NETWORK_UNITS} <= set(
        unit("multi-user.target")["Wants"].split()
    )
    assert rates() == []
    run("ip", "link", "add", "late", "up", "type", "veth")
    wait_for(lambda: rates() == [800, 800], PATIENCE, "limits on the new interface")

    with connect(host.client) as connection:
        assert echoes(connection)
    wait_for(lambda: shown("dpid", "status")["flows"], PATIENCE, "dpid to see the flow")
    example = Path(ROOT, "examples/lbd-vrrp/keepalived.conf").read_text()
    run(*shlex.split(re.findall(r'script "(.*)"', example)[0]))
    assert "vnfkit_lbd_" in run("curl", "-sS", "--noproxy", "*", "127.0.0.1:401/metrics").stdout
    assert not re.findall(
        "(?i).*(?:not permitted|permission denied|read-only).*", journal(NETWORK_UNITS)
    )


def test_units_reload(host):
    before = filters().count("pref")
    (ETC / "dpid.conf").write_text(DPID_CONF.format(interfaces="front, back"))
    systemctl("reload", "dpid")
    assert filters().count("pref") > before

    (ETC / "lb.conf").write_text(lb_conf(weight=3))
    (ETC / "link_info.json").write_text(link_info(9000))
    (ETC / "tcshape.conf").write_text("[tcshape]\nmax_rate = 5000\n")
    systemctl("reload", "lbd", "tcshape")
    assert weight() == 3
    wait_for(lambda: rates() == [5000, 5000], PATIENCE, "the ceiling")
    run("ip", "link", "delete", "late")

    (ETC / "lb.conf").write_text(lb_conf(weight="heavy"))
    assert systemctl("reload", "lbd", check=False).returncode != 0
    assert weight() == 3
    (ETC / "lb.conf").write_text(lb_conf())


@pytest.mark.parametrize("name", UNITS)
def test_watchdog_is_fed(host, name):
    def fed():
        now = unit(name)
        started = int(now["ActiveEnterTimestampMonotonic"])
        return int(now["WatchdogTimestampMonotonic"]) > started + 5_000_000 or time.sleep(1)

    assert (unit(name)["Type"], unit(name)["NRestarts"]) == ("notify", "0")
    wait_for(fed, PATIENCE, "a sign of life")


def test_upgrade_loses_no_connection_and_no_limit(host):
    pids = {name: unit(name)["MainPID"] for name in ("lbd", "tcshape")}
    links = {
        path.name: (path / "ifindex").read_text() for path in Path("/sys/class/net").glob("tcs-*")
    }
    assert links
    rounds = 0
    with connect(host.client) as held, ThreadPoolExecutor() as pool:
        upgrade = pool.submit(dpkg, "--install", *(packages()[f"vnfkit-{name}"] for name in pids))
        while not upgrade.done():
            with connect(host.client) as new:
                assert echoes(held) and echoes(new)
            rounds += 1
            time.sleep(1)
        upgrade.result()
        assert echoes(held)
    assert rounds > 1
    for name, pid in pids.items():
        assert unit(name)["MainPID"] not in (pid, "0")
    assert {name: Path("/sys/class/net", name, "ifindex").read_text() for name in links} == links
    assert rates() == [5000, 5000]


def test_dpid_takes_over_its_filters_after_the_watchdog_and_a_stop_removes_them(host):
    systemctl("kill", f"--signal={unit('dpid')['WatchdogSignal']}", "dpid")
    wait_for(lambda: unit("dpid")["ActiveState"] == "failed", PATIENCE, "dpid to end")
    assert "pref 110" in filters()
    systemctl("start", "dpid")
    wait_for(lambda: "took over" in run("journalctl", "-u", "dpid").stdout, PATIENCE, "its log")
    systemctl("stop", "dpid")
    assert "pref 110" not in filters()
    systemctl("start", "dpid")


def restart_libvirtd(domain):
    systemctl("restart", "libvirtd")
    assert run("virsh", "domstate", domain.name, timeout=PATIENCE).stdout.strip() == "running"
    assert domain.allowed_cpus() == {0, 1, 2, 3}
    assert "<vnuioad:placement" not in domain.xml()


def test_removing_vnuioad_leaves_the_guests_unharmed(host):
    traffic = numa_host.Traffic(host.domain)
    try:
        wait_for(lambda: host.domain.allowed_cpus() == numa_host.NIC_CPUS, PATIENCE, "its move")
    finally:
        traffic.stop()
    dpkg("--remove", "vnfkit", "vnfkit-vnuioad")
    assert numa_host.HOOK.exists() and not Path("/usr/bin/vnuioad").exists()
    restart_libvirtd(host.domain)


def test_purging_leaves_nothing(host):
    # Even what a stop would keep.
    (ETC / "lb.conf").write_text(lb_conf(more="on_exit = keep"))
    (ETC / "tcshape.conf").write_text("[tcshape]\non_exit = keep\n")
    systemctl("reload", "lbd", "tcshape")
    assert footprint() != host.clean
    dpkg("--purge", *packages())
    assert footprint() == host.clean
    assert run("pgrep", "-l", "^(lbd|dpid|tcshape|vnuioad)", check=False).stdout == ""
    assert not [link for name in UNITS for link in Path("/etc/systemd/system").rglob(f"{name}.*")]
    assert not Path("/var/lib/dkms/vnf-halo").exists()
    assert not numa_host.HOOK.exists()
    restart_libvirtd(host.domain)
