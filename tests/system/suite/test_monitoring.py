# SPDX-License-Identifier: BSD-2-Clause
"""The shipped config, dashboard and alerts, in a real Prometheus that scrapes all four daemons.

Intervals are shortened, and the alerts lose their `for`. Each alert's cause really happens.
"""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
from urllib.parse import urlencode

import pytest
from suite_rig import INNER, KBIT, PEER, Flow, Rig, entry

from lab import ROOT, Lab, program, run, wait_for
from lab.libvirt import Libvirtd
from system.vnuioad.two_nodes import Hypervisor

FOLDER = ROOT / "packaging/monitoring"
CONFIG = (FOLDER / "prometheus.yml").read_text()
RULES = (FOLDER / "alerts.yml").read_text()
DASHBOARD = json.loads((FOLDER / "dashboard.json").read_text())
TARGETS = {name: address for address, name in re.findall(r"- (\S+:\d+) # (\w+)", CONFIG)}
LABELS = {"version", "interface", "direction", "state", "reason"}
OWN_LABELS = {
    "lbd": {"service", "backend", "datapath", "hook", "by", "source"},
    "dpid": {"protocol", "subscriber"},
    "tcshape": {"as_id"},
    "vnuioad": {"node", "domain", "action", "nic"},
}
MAX_FLOWS = 20
PROMETHEUS = "127.0.0.1:9090"


def get(host, address, path):
    with host.enter(), contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as web:
        web.request("GET", path)
        return web.getresponse().read().decode()


class Watched(Rig):
    def __init__(self, lab):
        super().__init__(lab, metrics=TARGETS["lbd"], max_flows=MAX_FLOWS)
        self.check = "tcp\ncheck_interval = 200ms"
        self.servers = self.serve_web()
        self.start("lbd")
        self.host.ip("link add spare type veth")
        settings = f"metrics = {TARGETS['dpid']}\nbuffer_mib = 1\nlocal = 10.0.0.0/8\n"
        self.start("dpid", interfaces="eth0, spare", settings=settings)
        config = self.host.write("tcshape.conf", f"[tcshape]\nmetrics = {TARGETS['tcshape']}\n")
        self.running["tcshape"] = self.watch(entry(1, PEER[4], KBIT), flags=["-c", config])

    def start_vnuioad(self, libvirtd):
        """On a host of its own, whose NIC is eth0 too. Prometheus reaches it over a link."""
        self.lab.link(
            self.host.port("manage", "10.3.0.1/24"), libvirtd.host.port("manage", "10.3.0.2/24")
        )
        libvirtd.host.ip(
            "link add eth0 type veth peer name wire",
            "link set wire up",
            "link set eth0 master virbr0 up",
        )
        self.targets = TARGETS | {"vnuioad": TARGETS["vnuioad"].replace("127.0.0.1", "10.3.0.2")}
        self.hv.configure(metrics=self.targets["vnuioad"])
        return self.hv.start()

    def start_prometheus(self):
        self.host.write("alerts.yml", re.sub(r"\n +for: \w+", "", RULES))
        text = CONFIG.replace("15s", "1s").replace(TARGETS["vnuioad"], self.targets["vnuioad"])
        server = self.host.spawn(
            "prometheus",
            f"--config.file={self.host.write('prometheus.yml', text)}",
            f"--storage.tsdb.path={self.host.folder}/data",
            f"--web.listen-address={PROMETHEUS}",
        )
        server.wait_log("Server is ready")
        return server

    def api(self, path, **parameters):
        answer = json.loads(get(self.host, PROMETHEUS, f"/api/v1/{path}?{urlencode(parameters)}"))
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def query(self, expression):
        return self.api("query", query=expression)["result"]

    def is_quiet(self):
        rules = [rule for group in self.api("rules")["groups"] for rule in group["rules"]]
        return {(rule["health"], rule["state"]) for rule in rules} == {("ok", "inactive")}

    def wait_alerts(self, **summaries):
        """Each must fire with a summary that has these words."""

        def all_fire():
            alerts = self.api("alerts")["alerts"]
            return all(
                any(
                    (a["labels"]["alertname"], a["state"]) == (name, "firing")
                    and words in a["annotations"]["summary"]
                    for a in alerts
                )
                for name, words in summaries.items()
            )

        wait_for(all_fire, what=f"the alerts {summaries}")
        return set(summaries)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("vnuioad's made-up machine needs CPUs 0 and 1")
    with Lab() as lab, Libvirtd(lab.host("hypervisor")) as libvirtd:
        made = Watched(lab)
        made.hv = Hypervisor(libvirtd, tmp_path_factory.mktemp("machine"))
        with contextlib.closing(made.hv):
            made.start("vnuioad", libvirtd=libvirtd)
            made.start("prometheus")
            made.hv.placed()
            made.peer.run("curl", "-sSf", "--noproxy", "*", f"http://{made.vip}/")
            made.wait_verdict(protocol="HTTP")
            yield made
            print(lab.logs())


def test_promtool_accepts_the_files_as_shipped():
    report = run("promtool", "check", "config", FOLDER / "prometheus.yml").stdout
    assert f"SUCCESS: {RULES.count('alert:')} rules" in report


@pytest.mark.parametrize("name", TARGETS)
def test_the_example_config_has_the_port_that_is_scraped(name):
    example = ROOT / "examples" / ("lb.conf" if name == "lbd" else f"{name}.conf")
    assert f"metrics = {TARGETS[name]}" in example.read_text()


@pytest.mark.parametrize("name", TARGETS)
def test_names_follow_the_scheme(rig, name):
    text = get(rig.host, rig.targets[name], "/metrics")
    run("promtool", "check", "metrics", input=text)
    version = run(program(name), "--version").stdout.split()[-1]
    assert f'vnfkit_{name}_build_info{{version="{version}"}} 1\n' in text
    for family in re.findall(r"^# TYPE (\S+)", text, re.MULTILINE):
        assert family.startswith(f"vnfkit_{name}_")
        assert not {"drops", "in", "out", "ingress", "egress"} & set(family.split("_"))
    assert set(re.findall(r'[{,](\w+)="', text)) <= LABELS | OWN_LABELS[name]
    assert set(re.findall(r'direction="(\w+)"', text)) <= {"ingress", "egress"}


def test_every_query_of_the_dashboard_finds_data_with_the_labels_of_its_legend(rig):
    (chooser,) = [v for v in DASHBOARD["templating"]["list"] if v["type"] == "query"]
    series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", chooser["query"]).groups()
    wait_for(lambda: {r["metric"][label] for r in rig.query(series)} == {*rig.targets.values()})

    targets = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
    assert len(targets) > 20
    for target in targets:
        query = target["expr"].replace("$__rate_interval", "1m")
        query = query.replace(f"${chooser['name']}", chooser["allValue"])
        for row in wait_for(lambda query=query: rig.query(query), what=query):
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(row["metric"])


def fill_lbd(rig):
    """Returns connections that leave no room for one more, which is then tried."""
    held = []

    def is_full():
        with contextlib.suppress(OSError):
            held.append(client := rig.peer.socket())
            client.settimeout(1)
            client.connect((rig.vip, 80))
        return rig.host.json(program("lbd"), "status", "--json")["drops"]["table_full"]

    wait_for(is_full)
    return held


def swamp_dpid(rig):
    """More flows than it has room for, and more packets than its buffer holds while it stands."""
    rig.running["dpid"].signal(signal.SIGSTOP)
    with rig.peer.socket(kind=socket.SOCK_DGRAM) as source:
        for port in range(20000, 21200):
            source.sendto(bytes(1400), (INNER[4], port))
    rig.running["dpid"].signal(signal.SIGCONT)


def test_each_alert_is_quiet_until_its_cause_and_then_fires(rig):
    wait_for(lambda: len(rig.query("sum_over_time(up[1m]) > 2")) == len(TARGETS))
    wait_for(rig.is_quiet, what="every rule to be evaluated, and none to fire")

    with Flow(rig, rig.vip) as flow:
        flow.send(5000)
    held = fill_lbd(rig)
    swamp_dpid(rig)
    rig.host.ip("link del spare")
    rig.file.write_text("{")
    rig.hv.configure(metrics=rig.targets["vnuioad"], memory="bind")
    rig.hv.cli("reload")
    seen = rig.wait_alerts(
        TcshapePeerOverLimit="1 loses most of its packets at the ingress of eth0",
        LbdFlowTableNearlyFull="% full",
        LbdCannotForward="tcp: table_full",
        DpidAtFlowLimit="unread",
        DpidBehind="loses",
        DpidFault="cannot watch",
        TcshapeFault="not those of the file",
        VnuioadActionFailed="to bind",
    )
    for client in held:
        client.close()

    rig.servers[0].stop()
    for node in (0, 1):
        rig.hv.machine.set_free(node, 0.01)
    rig.hv.busy("latecomer")
    seen |= rig.wait_alerts(LbdBackendDown=":8080 of tcp", VnuioadGuestHasNoRoom="latecomer")

    rig.servers[1].stop()
    rig.stop("dpid")
    rig.hv.libvirtd.stop()
    # lbd puts its filter back each second, so this may take a second try.
    swap = "qdisc del dev back clsact\nqdisc add dev back ingress\n"
    wait_for(lambda: not rig.host.run("tc", "-batch", "-", input=swap, check=False).returncode)
    seen |= rig.wait_alerts(
        LbdServiceUnavailable="of tcp",
        VnfkitProgramDown=TARGETS["dpid"],
        VnuioadWithoutLibvirt="cannot reach",
        LbdFault="cannot keep",
    )
    rig.hv.libvirtd.start()
    assert seen == set(re.findall(r"alert: (\w+)", RULES))
