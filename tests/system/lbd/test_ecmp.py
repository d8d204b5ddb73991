# SPDX-License-Identifier: BSD-2-Clause
"""examples/lbd-ecmp with real BIRD: a router spreads one address over two balancers."""

import pytest
from lbd_cluster import Cluster, Traffic

from lab import ROOT, wait_for

SERVICE = "10.9.9.9"


def start_bird(host, config):
    path = ROOT / "examples/lbd-ecmp" / config
    return host.spawn("bird", "-f", "-c", path, "-s", host.folder / "bird.ctl")


def next_hops(router):
    routes = router.json("ip", "-json", "route", "show", f"{SERVICE}/32")
    return {hop["gateway"] for route in routes for hop in route.get("nexthops", [route])}


def wait_for_paths(cluster, *balancers):
    wanted = {balancer.address for balancer in balancers}
    wait_for(lambda: next_hops(cluster.site.router) == wanted, what=f"a route by {wanted}")


@pytest.fixture
def cluster(lab, datapath):
    made = Cluster(lab, "lbd-ecmp", SERVICE, datapath)
    made.site.router.sysctl({"net.ipv4.fib_multipath_hash_policy": 1})
    start_bird(made.site.router, "router-bird.conf")
    for balancer in made.balancers:
        start_bird(balancer.host, "bird.conf")
    wait_for_paths(made, *made.balancers)
    return made


def test_no_connection_breaks_when_a_balancer_stops_returns_or_dies(cluster):
    first, second = cluster.balancers
    with Traffic(cluster.site.client, SERVICE) as traffic:
        traffic.rounds()
        assert first.scheduled() > 0
        assert second.scheduled() > 0
        assert len(traffic.backends) == 3

        assert first.process.stop() == 0
        wait_for_paths(cluster, second)
        traffic.rounds()

        first.start()
        wait_for_paths(cluster, first, second)
        traffic.rounds()
        wait_for(first.scheduled, what="new connections to reach the balancer again")

        # With its cable pulled, a machine withdraws nothing: BFD has to notice.
        cluster.site.switch.host.ip(f"link set {second.switch_port} nomaster")
        wait_for_paths(cluster, first)
        traffic.rounds()


def test_an_address_is_announced_only_while_a_backend_is_up(cluster):
    for server in cluster.servers:
        server.stop()
    wait_for_paths(cluster)

    cluster.servers[0].start()
    wait_for_paths(cluster, *cluster.balancers)
    with Traffic(cluster.site.client, SERVICE) as traffic:
        traffic.rounds(1)
    assert traffic.backends == {"backend1"}
