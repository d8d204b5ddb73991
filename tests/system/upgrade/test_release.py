# SPDX-License-Identifier: BSD-2-Clause
"""This build takes over from the last release: its traffic, its hooks, its guests and its files."""

import contextlib
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from lab import LabError, Nginx, hooks, program, run, wait_for
from system.lbd.lbd_rig import (
    VIP,
    VIP6,
    Lbd,
    UdpEcho,
    ask,
    ask_udp,
    connect,
    connect_udp,
    endpoint,
    leftovers,
    prepare_for_xdp,
    service,
    spread,
)
from system.suite.suite_rig import KBIT, Flow, Rig
from system.tcshape.shaping import PEER, Datagrams, Gateway, allowance_bytes, entry
from system.vnuioad.two_nodes import (
    QUICK,
    RECORD,
    Hypervisor,
    cpus_of,
    is_unpinned,
    libvirtd_with_nic,
)

pytestmark = pytest.mark.slow

# The units' RestartKillSignal.
RESTART = signal.SIGUSR2


@contextlib.contextmanager
def repeating(step, pause_s=0.005):
    """Calls `step` on a thread before, all through, and after the block. Its failure is raised."""
    done = Event()

    def repeat():
        for _ in range(20000):
            if done.wait(pause_s):
                break
            step()

    step()
    with ThreadPoolExecutor(1) as pool:
        repeated = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeated.result()
    step()


def programs_on(host):
    """The eBPF programs at every hook, and their records: [(place, tag, id)]."""
    found = [(f"{d} tcx {way}", at.tag, at.id) for d, way, at in host.call(hooks.all_at_tcx)]
    for link in host.json("ip", "-details", "-json", "link"):
        device = link["ifname"]
        places = [("xdp", link.get("xdp", {}))]
        for hook in ("ingress", "egress", "root"):
            listed = host.json("tc", "-json", "filter", "show", "dev", device, hook)
            places += [(f"{hook} {each.get('chain')}", each.get("options", {})) for each in listed]
        found += [
            (f"{device} {hook}", at["prog"]["tag"], at["prog"]["id"])
            for hook, at in places
            if "prog" in at
        ]
    return found


def code_on(host):
    """After an upgrade this must be as after a first start, or a stale filter is left."""
    return sorted((place, tag) for place, tag, _ in programs_on(host))


def wait_unloaded(programs):
    """No hook of any kind, and no pin, holds them."""
    assert programs
    for _, _, number in programs:
        show = ("bpftool", "prog", "show", "id", number)
        wait_for(lambda show=show: run(*show, check=False).returncode, what=f"the end of {number}")


def start_old_lbd(old, host, config):
    try:
        return host.daemon(old["lbd"], "-c", config)
    except LabError as error:
        if "cannot load the eBPF datapath" in str(error):
            pytest.skip("this kernel refuses the release's lbd, so no such host upgrades from it")
        raise


@pytest.mark.parametrize("forward", ["nat", "fullnat"])
@pytest.mark.parametrize(
    "settings", [{}, {"datapath": "hybrid"}, {"hook": "xdp"}], ids=["tc", "hybrid", "xdp"]
)
def test_lbd_keeps_its_connections(old, site, settings, forward):
    if "hook" in settings:
        prepare_for_xdp(site)
    for backend in site.backends:
        Nginx(backend)
    lbd = Lbd(site.router, **settings)
    lbd.write(
        *(
            service(name, endpoint(vip, port), [endpoint(a, to) for a in backends], **keys)
            for name, vip, port, backends, to, keys in (
                ("web", VIP, 80, site.addresses, 8080, {"forward": forward}),
                ("web6", VIP6, 80, site.addresses6, 8080, {"forward": forward}),
                ("dns", VIP, 53, site.addresses, 5353, {"forward": forward, "protocol": "udp"}),
            )
        )
    )
    before = start_old_lbd(old, site.router, lbd.path)
    old_programs = programs_on(site.router)

    with contextlib.ExitStack() as stack:
        stack.enter_context(UdpEcho(site.backends))
        flows = [(ask, connect(site.client, vip)) for vip in (VIP, VIP6) for _ in range(3)]
        flows += [(ask_udp, connect_udp(site.client)) for _ in range(3)]
        names = [question(stack.enter_context(flow)) for question, flow in flows]
        assert len(set(names)) == 3
        site.router.run(old["lbd"], "drain", "web", "10.2.0.13", "-c", lbd.path)

        def same_backends_answer():
            assert [question(flow) for question, flow in flows] == names

        with repeating(same_backends_answer):
            assert before.stop(RESTART) == 0
            lbd.start()
            wait_unloaded(old_programs)
        assert lbd.status()["flows"] == lbd.status()["flows_total"] == len(flows)
        assert [b["state"] for b in lbd.backends()] == ["up", "up", "draining"]
        assert spread(site.client, 4) == {"backend1": 2, "backend2": 2}

    upgraded = code_on(site.router)
    assert lbd.process.stop() == 0
    assert leftovers(site.router) == []
    lbd.start()
    assert upgraded == code_on(site.router)


@pytest.mark.parametrize("hook", ["tc", "xdp"])
def test_lbd_detaches_what_the_release_left(old, site, hook):
    lbd = Lbd(site.router, hook=hook)
    lbd.write(service("web", endpoint(VIP, 80), ["10.2.0.11"], check="none"))
    assert start_old_lbd(old, site.router, lbd.path).stop(RESTART) == 0
    old_programs = programs_on(site.router)
    assert lbd.run("detach").stdout == "detached\n"
    assert leftovers(site.router) == []
    wait_unloaded(old_programs)


def test_maglev_chooses_as_the_release_does(old, site):
    """Or the balancers of a cluster disagree while they are upgraded one by one."""
    lbd = Lbd(site.router)
    backends = [endpoint(address, 5353) for address in site.addresses]
    lbd.write(service("dns", endpoint(VIP, 53), backends, protocol="udp", scheduler="maglev"))

    def choices(daemon):
        names = []
        for port in range(20000, 20060):
            with connect_udp(site.client, source=("10.1.0.2", port)) as flow:
                names.append(ask_udp(flow))
        assert daemon.stop() == 0
        return names

    with UdpEcho(site.backends):
        before = choices(start_old_lbd(old, site.router, lbd.path))
        assert len(set(before)) == 3
        assert choices(lbd.start().process) == before


@pytest.mark.parametrize("way", ["ingress", "egress"])
def test_tcshape_keeps_its_limits(old, lab, way):
    gateway = Gateway(lab)
    bare = gateway.state()
    limits = entry(1, PEER[4], KBIT), entry(2, PEER[6], 900)
    before = gateway.host.daemon(old["tcshape"], "apply", gateway.write(*limits), "--watch")
    old_programs = programs_on(gateway.host)
    flow = Datagrams(*gateway.ends(way))
    assert flow.is_held_to(KBIT)
    assert before.stop(RESTART) == 0
    expected = {1: ("eth0", KBIT, KBIT), 2: ("eth0", 900, 900)}
    assert gateway.limits() == expected
    counted = gateway.peers()[1][way]["bytes"]

    start = time.monotonic()
    with repeating(lambda: flow.send(50)):
        after = gateway.watch(*limits)
    assert 0 < flow.drain() <= allowance_bytes(KBIT, start) / 1000
    assert flow.is_held_to(KBIT)
    assert gateway.limits() == expected
    assert gateway.peers()[1][way]["bytes"] > counted > 0

    upgraded = code_on(gateway.host)
    assert after.stop() == 0
    assert gateway.state() == bare
    assert flow.is_free()
    wait_unloaded(old_programs)
    gateway.apply(*limits)
    assert upgraded == code_on(gateway.host)


@pytest.mark.parametrize("command", ["apply", "reset"])
def test_tcshape_takes_over_the_shards_of_many_peers(old, lab, command):
    gateway = Gateway(lab)
    gateway.host.route("10.0.0.0/16", PEER[4])
    bare = gateway.state()
    crowd = [entry(n, f"10.0.{n // 256}.{n % 256}", n) for n in range(10, 400)]
    gateway.host.run(old["tcshape"], "apply", gateway.write(*crowd, entry(1, PEER[4], KBIT)))
    old_programs = programs_on(gateway.host)
    assert Datagrams(*gateway.ends("egress")).is_held_to(KBIT)
    limits, counted = gateway.limits(), gateway.peers()[1]["egress"]
    assert limits[399] == ("eth0", 399, 399) and counted["drops"] > 0 < counted["bytes"]
    if command == "apply":
        assert "same limits" in gateway.tcshape("apply", gateway.file).stdout
        assert (gateway.limits(), gateway.peers()[1]["egress"]) == (limits, counted)
        assert "7666:" not in gateway.tc("qdisc show")
        assert gateway.tcshape("apply", gateway.file).stdout == "no changes\n"
    gateway.tcshape("reset")
    assert gateway.state() == bare
    wait_unloaded(old_programs)


@pytest.mark.parametrize("order", ["lbd dpid tcshape", "tcshape dpid lbd"])
def test_the_three_on_one_interface_are_upgraded_one_by_one(old, lab, order):
    """Each step leaves old and new programs side by side, which must still run in their order."""
    rig = Rig(lab)
    rig.serve_web()
    limits = rig.write(entry(1, PEER[4], KBIT))
    before = {
        "lbd": start_old_lbd(old, rig.host, rig.lbd_config()),
        "dpid": rig.host.daemon(old["dpid"], "-i", "eth0"),
        "tcshape": rig.host.daemon(old["tcshape"], "apply", limits, "--watch"),
    }
    old_programs = programs_on(rig.host)
    with rig.connect(rig.vip, 80) as held, Flow(rig, rig.vip) as flow:
        backend = ask(held)
        for name in order.split():
            assert before[name].stop(signal.SIGTERM if name == "dpid" else RESTART) == 0
            rig.start(name)
            assert ask(held) == backend
            assert flow.is_held_to(KBIT), name
    with rig.connect(rig.vip, 80) as fresh:
        ask(fresh)
        rig.wait_verdict(protocol="HTTP", src_port=fresh.getsockname()[1], dst_port=80)

    def filters():
        return [hook.name for hook in rig.host.call(hooks.running, "eth0") if hook.kind == "clsact"]

    # One that came before an earlier program had moved follows it at its next repair.
    if hooks.has_tcx():
        wait_for(lambda: not filters(), what="the move to tcx")
    upgraded = code_on(rig.host)
    for name in before:
        rig.stop(name)
    assert leftovers(rig.host) == []
    wait_unloaded(old_programs)
    for name in before:
        rig.start(name)
    assert upgraded == code_on(rig.host)


def test_dpid_takes_over_the_filters_of_a_killed_one(old, lab):
    rig = Rig(lab)
    rig.serve_web()
    before = rig.host.daemon(old["dpid"], "-i", "eth0")
    old_programs = programs_on(rig.host)
    # Its child would remove the filters, so that must not see its parent end.
    before.signal(signal.SIGSTOP)
    run("kill", "-KILL", *run("ps", "-o", "pid=", "--ppid", before.pid).stdout.split())
    before.kill()
    assert programs_on(rig.host) == old_programs

    rig.start("dpid")
    wait_unloaded(old_programs)
    with rig.connect("10.2.0.2", 8080) as connection:
        ask(connection)
        rig.wait_verdict(protocol="HTTP", dst_port=8080)
    rig.stop("dpid")
    assert leftovers(rig.host) == []


def test_vnuioad_adopts_and_restores_the_releases_guest(old, tmp_path):
    with libvirtd_with_nic() as libvirtd, contextlib.closing(Hypervisor(libvirtd, tmp_path)) as hv:
        guest = hv.busy()
        original = guest.pinning()
        keys = "".join(f"{key} = {value}\n" for key, value in QUICK.items())
        config = hv.host.write("release.conf", f"[vnuioad]\n{keys}")

        def place_and_crash():
            before = hv.host.daemon(old["vnuioad"], "-c", config, "--root", hv.machine.root)
            status = (old["vnuioad"], "status", "-c", config)
            before.wait_until(lambda: cpus_of(guest) == {1}, "the move")
            before.wait_until(lambda: "at_nic" in hv.host.run(*status, "--json").stdout, "its end")
            before.kill()
            assert guest.metadata(RECORD)

        def assert_restored():
            assert is_unpinned(guest) and guest.pinning() == original
            assert not guest.metadata(RECORD)

        place_and_crash()
        assert hv.cli("restore").stdout == "Restored 1 guest.\n"
        assert_restored()

        place_and_crash()
        after = hv.start()
        hv.wait_state(guest, "at_nic")
        assert "move threads" not in after.stderr
        assert after.stop() == 0
        assert_restored()


@pytest.mark.parametrize(
    ("command", "file"),
    [
        ("lbd check", "lb.conf"),
        ("lbd check", "lbd-ecmp/lb.conf"),
        ("lbd check", "lbd-vrrp/lb.conf"),
        ("dpid check -c", "dpid.conf"),
        ("tcshape check", "link_info.json"),
        ("tcshape check -c", "tcshape.conf"),
        ("vnuioad check -c", "vnuioad.conf"),
        ("vnuioad simulate", "vnuioad-scenario.ini"),
    ],
)
def test_the_releases_example_opens(release, command, file):
    name, *words = command.split()
    assert run(program(name), *words, release / "examples" / file).stderr == ""


def test_the_releases_reports_open(release, old, tmp_path):
    saved = tmp_path / "host.json"
    words = ("run", "--host-only", "--only=integer", "--seconds=1", "--repeats=2", "-o", saved)
    run(old["virtbench"], *words)
    seeds = release / "tests/fuzz/seeds/virtbench"
    for report in (saved, seeds / "run.json", seeds / "matrix.json"):
        compare = ("compare", report, report, "--json")
        before = json.loads(run(old["virtbench"], *compare).stdout)["changes"]
        after = json.loads(run(program("virtbench"), *compare).stdout)["changes"]
        assert before
        for then, now in zip(before, after, strict=True):
            assert then.items() <= now.items()
