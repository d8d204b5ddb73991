# SPDX-License-Identifier: BSD-2-Clause
"""examples/lbd-vrrp with real keepalived: one of two balancers holds the service address."""

import shutil

import pytest
from lbd_cluster import Cluster, Traffic

from lab import ROOT, program, wait_for

SERVICE = "10.2.0.100"


def start_keepalived(balancer):
    folder = balancer.host.folder
    # keepalived runs no script from a folder that others than root can write to.
    lbd = shutil.copy(program("lbd"), folder)
    text = (ROOT / "examples/lbd-vrrp/keepalived.conf").read_text()
    text = text.replace("/usr/bin/lbd", lbd).replace("/etc/vnfkit/lb.conf", str(balancer.path))
    return balancer.host.spawn(
        *("keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp"),
        *("--use-file", balancer.host.write("keepalived.conf", text)),
        *("--pid", folder / "keepalived.pid", "--vrrp_pid", folder / "vrrp.pid"),
    )


def holds_address(balancer):
    return bool(balancer.host.ip(f"address show to {SERVICE}/32"))


def wait_for_master(cluster, balancer):
    wait_for(
        lambda: [b for b in cluster.balancers if holds_address(b)] == [balancer],
        what=f"{balancer.host.name} alone to hold the address",
    )


@pytest.fixture
def cluster(lab, datapath):
    """The first balancer is the master."""
    made = Cluster(lab, "lbd-vrrp", SERVICE, datapath)
    first, second = made.balancers
    first.keepalived = start_keepalived(first)
    wait_for_master(made, first)
    second.keepalived = start_keepalived(second)
    second.keepalived.wait_log("Entering BACKUP STATE")
    return made


def test_no_connection_breaks_when_lbd_stops_or_the_master_dies(cluster):
    first, second = cluster.balancers
    with Traffic(cluster.site.client, SERVICE) as traffic:
        traffic.rounds()

        assert first.process.stop() == 0
        wait_for_master(cluster, second)
        traffic.rounds()
        assert second.scheduled() > 0

        successes = first.keepalived.stderr.count("succeeded")
        first.start()
        first.keepalived.wait_log("succeeded", successes + 1)
        before = first.scheduled()
        cluster.site.switch.host.ip(f"link set {second.switch_port} nomaster")
        wait_for(lambda: holds_address(first), what="the standby to take over")
        traffic.rounds()
        assert first.scheduled() > before


def test_the_standby_ignores_frames_for_the_master(lab, datapath):
    cluster = Cluster(lab, "lbd-vrrp", SERVICE, datapath)
    master, standby = cluster.balancers
    master.host.address("eth0", f"{SERVICE}/32")

    def frames_seen():
        link = standby.host.json("ip", "-json", "-stats", "link", "show", "eth0")[0]
        return link["stats64"]["rx"]["packets"]

    # A switch that forgets every address at once floods every frame.
    cluster.site.switch.host.ip("link set br0 type bridge ageing_time 0")
    before = frames_seen()
    with Traffic(cluster.site.client, SERVICE, connections=32) as traffic:
        traffic.rounds(20)
    assert frames_seen() - before > 32 * 20
    assert master.scheduled() > 32
    assert standby.scheduled() == 0
