# SPDX-License-Identifier: BSD-2-Clause
"""What a packet costs with the same classifiers at tcx, and as clsact filters."""

from scale import FREE_KBIT, addresses, blaster, route_to_peers
from shapers import Route, tcshape

from common import at_most, goals, interleave, median, pinned, ratio, table
from common.sections import Skipped
from lab import Lab, LabError, hooks

WAYS = ("ingress", "egress")
KINDS = ("clsact", "tcx")
# By the number of the address that sends. Only the first is listed.
TRAFFIC = {"limited": 0, "unlisted": 1}
PACKETS = 50_000


def shaped_at(lab: Lab, kind: str) -> Route:
    """tcshape stays behind another's earlier filter, and does not move once that is gone."""
    route = route_to_peers(lab)
    host, held_back = route.shaper, WAYS if kind == "clsact" else ()
    host.run("tc", "qdisc", "add", "dev", "eth0", "clsact")
    for way in held_back:
        host.run("tc", *f"filter add dev eth0 {way} prio 1 bpf bytecode".split(), "1,6 0 0 0")
    tcshape(host, addresses(1), FREE_KBIT)
    for way in held_back:
        host.run("tc", *f"filter del dev eth0 {way} prio 1".split())
    for way in WAYS:
        if host.call(hooks.running, "eth0", way)[0].kind != kind:
            raise LabError(f"the {way} classifier is not at {kind}")
    return route


def cost_table(rounds: int) -> str:
    if not hooks.has_tcx():
        raise Skipped("tcx came with Linux 6.6")
    cases = [(way, traffic) for way in WAYS for traffic in TRAFFIC]
    with Lab() as lab, pinned():
        routes = {kind: shaped_at(lab, kind) for kind in KINDS}
        blasters = {
            (way, traffic, kind): blaster(routes[kind], way, TRAFFIC[traffic], 1, PACKETS)
            for way, traffic in cases
            for kind in KINDS
        }
        samples = interleave(blasters, rounds)
    rows, judged = [], []
    for way, traffic in cases:
        clsact, tcx = (samples[way, traffic, kind] for kind in KINDS)
        costs = [f"{median(each).value:,.0f} ns" for each in (clsact, tcx)]
        rows.append([way, traffic, *costs, ratio(tcx, clsact).text(".3f", "×")])
        what = f"cost of a packet at tcx over clsact: {way}, {traffic}"
        judged.append(at_most(what, 1, ratio(tcx, clsact)))
    return table(["way", "traffic", *KINDS, "ratio"], rows) + "\n" + goals(*judged)
