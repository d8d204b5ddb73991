# SPDX-License-Identifier: BSD-2-Clause
"""Reloads, drains, restarts, and sharing the host with others."""

import ctypes
import mmap
import platform
import signal
import socket
import struct
import sys
from pathlib import Path

import pytest
from lbd_rig import (
    VIP,
    Lbd,
    ask,
    ask_udp,
    connect,
    connect_udp,
    filters,
    get,
    leftovers,
    prepare_for_xdp,
    service,
    spread,
)

from lab import Nginx, hooks, program, wait_for

METRICS = "127.0.0.1:9401"
BPF_PROG_LOAD, BPF_MAP_GET_FD_BY_ID, BPF_LINK_CREATE = 5, 14, 28
BPF_PROG_TYPE_XDP, BPF_XDP = 6, 37


def hold_one_each(site):
    """An open connection to each backend, by its name."""
    held = {ask(connection): connection for connection in (connect(site.client) for _ in range(3))}
    assert len(held) == 3
    return held


def still_open(held):
    return all(ask(connection) == name for name, connection in held.items())


def test_reload_changes_backends_and_loses_no_connection(site, any_lbd, servers, v4):
    lbd = any_lbd.start(service("web", v4.web, v4.backends()))
    held = hold_one_each(site)
    lbd.reload(
        service("other", f"{VIP}:81", v4.backends()[:1]),
        service("renamed", v4.web, [f"{v4.backends()[2]} weight=3", v4.backends()[1]]),
    )
    assert spread(site.client, 8) == {"backend3": 6, "backend2": 2}
    # From a port that the flow held to the same backend cannot have.
    assert get(site.client, port=81, source=("", 4000)) == "backend1"
    assert still_open(held)
    assert [b["state"] for b in lbd.backends(1)] == ["up", "up", "removed"]

    lbd.reload(service("other", f"{VIP}:81", v4.backends()[:1]))
    assert still_open(held)
    assert lbd.service(1)["removed"]
    for connection in held.values():
        connection.close()
    wait_for(lambda: len(lbd.status()["services"]) == 1, what="the removed service to go")
    assert lbd.status()["flows_total"] == 12


def test_a_bad_file_leaves_the_old_one_in_force(site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()))
    for sections, settings, complaint in [
        ([service("web", v4.web, ["10.2.0.11 weight=x"])], {}, r'lb.conf:7: backend: weight: "x"'),
        ([service("web", v4.web, v4.backends())], {"hook": "xdp", "datapath": "kernel"}, "restart"),
    ]:
        lbd.write(*sections, **settings)
        refusal = lbd.run("reload", check=False)
        assert refusal.returncode == 1
        assert complaint in refusal.stderr
    assert len(spread(site.client, 3)) == len(lbd.backends()) == 3


def test_udp_moves_off_a_removed_backend(site, any_lbd, echoes, v4):
    any_lbd.start(service("dns", v4.dns, v4.backends(5353)[:1], protocol="udp"))
    client = connect_udp(site.client)
    assert ask_udp(client) == "backend1"
    any_lbd.reload(service("dns", v4.dns, v4.backends(5353)[1:2], protocol="udp"))
    assert ask_udp(client) == "backend2"


def test_drain_waits_and_enable_undoes_it(site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()))
    held = hold_one_each(site)
    late = lbd.run("drain", "WEB", "10.2.0.11", "--timeout", "200ms", check=False)
    assert (late.returncode, lbd.backends()[0]["state"]) == (1, "draining")
    lbd.run("reload")
    assert spread(site.client, 4) == {"backend2": 2, "backend3": 2}
    assert still_open(held)

    waiter = site.router.spawn(
        program("lbd"), "drain", "web", "10.2.0.11:8080", "--wait", "-c", lbd.path
    )
    waiter.wait_log("open flows: 1")
    held["backend1"].close()
    assert waiter.wait() == 0
    lbd.run("enable", "web", "10.2.0.11")
    assert len(spread(site.client, 3)) == 3
    assert 'did you mean "web"' in lbd.run("drain", "wbe", "10.2.0.11", check=False).stderr
    assert "no backend 10.2.0.9" in lbd.run("drain", "web", "10.2.0.9", check=False).stderr


@pytest.mark.parametrize("ending", ["kill", "keep"])
def test_the_next_lbd_takes_over(site, any_lbd, servers, v4, ending):
    lbd = any_lbd.start(service("web", v4.web, v4.backends()), on_exit="keep")
    held = hold_one_each(site)
    lbd.run("drain", "web", "10.2.0.13")
    assert lbd.process.stop(signal.SIGKILL if ending == "kill" else signal.SIGTERM) <= 0
    assert still_open(held)
    assert spread(site.client, 4) == {"backend1": 2, "backend2": 2}

    lbd.start()
    assert still_open(held)
    assert [b["state"] for b in lbd.backends()] == ["up", "up", "draining"]
    assert lbd.status()["flows_total"] == 7
    assert filters(site.router, "front") == ["lbd_ingress"]
    assert "already running" in lbd.run("detach", check=False).stderr

    lbd.process.stop()
    assert lbd.run("detach").stdout == "detached\n"
    assert leftovers(site.router) == []
    assert lbd.run("detach").stdout == "nothing was attached\n"


def test_a_failed_start_leaves_an_earlier_datapath_running(site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()))
    held = hold_one_each(site)
    lbd.process.kill()
    lbd.write(service("web", v4.web, v4.backends()), metrics="192.0.2.1:9401")
    assert "cannot serve metrics" in lbd.run(check=False).stderr
    assert still_open(held)


def test_tables_of_an_unknown_layout_are_refused(site, servers, v4):
    lbd = Lbd(site.router).start(service("web", v4.web, v4.backends()))
    held = hold_one_each(site)
    lbd.process.kill()
    with mapped_state(site.router) as state:
        state[4:8] = (99).to_bytes(4, sys.byteorder)
    assert "layout version 99" in lbd.run(check=False).stderr
    assert still_open(held)


def bpf_open(command, request):
    """A bpf() call that returns a descriptor."""
    number = {"x86_64": 321, "aarch64": 280}[platform.machine()]
    return open(ctypes.CDLL(None).syscall(number, command, request, len(request)), "r+b", 0)


def link_xdp(host, device):
    """Attaches a program that passes all, through a BPF link, as most loaders now do."""
    code = ctypes.create_string_buffer(struct.pack("BBhi" * 2, 0xB7, 0, 0, 2, 0x95, 0, 0, 0))
    licence = ctypes.create_string_buffer(b"BSD")
    load = struct.pack("IIQQ", BPF_PROG_TYPE_XDP, 2, *map(ctypes.addressof, (code, licence)))
    with bpf_open(BPF_PROG_LOAD, load) as loaded, host.enter():
        link = struct.pack("III", loaded.fileno(), socket.if_nametoindex(device), BPF_XDP)
        return bpf_open(BPF_LINK_CREATE, link)


def mapped_state(host):
    """The first page of the map lb_state, of the program on `front`."""
    program_id = host.call(hooks.running, "front")[-1].id
    ids = host.json("bpftool", "-j", "prog", "show", "id", program_id)["map_ids"]
    (state,) = (
        m["id"]
        for m in host.json("bpftool", "-j", "map")
        if m["id"] in ids and m["name"] == "lb_state"
    )
    with bpf_open(BPF_MAP_GET_FD_BY_ID, struct.pack("III", state, 0, 0)) as opened:
        return mmap.mmap(opened.fileno(), mmap.PAGESIZE)


def test_the_kernel_schedules_while_user_space_is_stopped(site, servers, v4):
    lbd = Lbd(site.router, datapath="hybrid").start(service("web", v4.web, v4.backends()))
    lbd.process.signal(signal.SIGSTOP)
    wait_for(lambda: "stopped" in Path(f"/proc/{lbd.process.pid}/status").read_text())
    # The first SYN waits for lbd. Its retransmission finds lbd behind.
    held = hold_one_each(site)
    lbd.process.signal(signal.SIGCONT)
    wait_for(lambda: get(site.client) and lbd.status()["scheduled"]["user"])
    assert still_open(held)
    status = lbd.status()
    assert status["scheduled"]["kernel"] >= 3
    assert len({flow["client"] for flow in lbd.flows("--all")}) == status["flows_total"]


def test_a_second_lbd_is_refused_even_with_a_run_folder_of_its_own(site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()))
    other = site.router.write(
        "other.conf",
        "[lbd]\ncontrol = /run/other.sock\n" + service("x", f"{VIP}:81", v4.backends()),
    )
    own_run = f"mount --mkdir -t tmpfs none /run/vnfkit; exec {program('lbd')} -c {other}"
    contained = site.router.run("unshare", "-m", "sh", "-c", own_run, check=False)
    assert "already running" in contained.stderr
    assert len(spread(site.client, 3)) == 3


def test_takes_a_port_over_from_a_local_server(site, any_lbd, servers, ip):
    site.router.address("front", f"{ip.vip}/{32 if ip.number == 4 else 128}")
    Nginx(site.router, port=80)
    before = connect(site.client, ip.vip)
    assert ask(before) == "router"
    any_lbd.start(service("web", ip.web, ip.backends()))
    assert get(site.client, ip.vip).startswith("backend")
    assert ask(before) == "router"


def add_foreign_filter(host, device, priority):
    host.run(
        "tc",
        "filter",
        "add",
        "dev",
        device,
        "ingress",
        "prio",
        priority,
        "u32",
        "match",
        "ip",
        "dport",
        "9",
        "0xffff",
        "flowid",
        "1:1",
    )


def foreign_filters(host, device):
    return [
        f
        for f in host.json("tc", "-json", "filter", "show", "dev", device, "ingress")
        if f["kind"] == "u32"
    ]


def test_foreign_filters_and_qdiscs_outlive_us(site, lbd, servers, v4):
    site.router.run("tc", "qdisc", "add", "dev", "front", "clsact")
    lbd.start(service("web", v4.web, v4.backends()))
    add_foreign_filter(site.router, "back", 500)
    theirs = foreign_filters(site.router, "back")
    lbd.process.kill()
    assert lbd.start().process.stop() == 0
    assert foreign_filters(site.router, "back") == theirs != []
    assert sorted(qdisc["dev"] for qdisc in leftovers(site.router)) == ["back", "front"]
    assert filters(site.router, "front") == filters(site.router, "back") == []


def test_a_removed_filter_and_a_new_interface_are_served(lab, site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()))
    site.router.run("tc", "qdisc", "del", "dev", "front", "clsact")
    lbd.process.wait_log("it is back")
    assert get(site.client).startswith("backend")

    newcomer = lab.host("newcomer")
    lab.link(newcomer.port("eth0", "10.3.0.2/24"), site.router.port("side", "10.3.0.1/24"))
    newcomer.gateway("10.3.0.1")
    wait_for(lambda: filters(site.router, "side"))
    assert get(newcomer).startswith("backend")
    site.router.ip("link del side")
    wait_for(lambda: "side" not in lbd.status()["interfaces"])
    wait_for(lambda: lbd.status()["fault"] is None)
    assert lbd.process.stop() == 0
    assert leftovers(site.router) == []


def test_idle_flows_expire_and_are_then_reset(site, lbd, servers, echoes, v4):
    lbd.start(
        service("web", v4.web, v4.backends(), idle_timeout="2s"),
        service("dns", v4.dns, v4.backends(5353), protocol="udp", idle_timeout="1s"),
        service("patient", f"{VIP}:81", v4.backends()),
    )
    idle, patient = connect(site.client), connect(site.client, port=81)
    ask_udp(connect_udp(site.client))
    wait_for(lambda: [s["flows"] for s in lbd.status()["services"]] == [0, 0, 1])
    with pytest.raises(ConnectionResetError):
        ask(idle)
    assert ask(patient).startswith("backend")


def test_status_and_metrics_keep_a_hostile_name_as_text(site, servers, v4):
    name = 'a"b\\c\x1bc{x}'
    lbd = Lbd(site.router, metrics=METRICS).start(service(name, v4.web, v4.backends(), load="snmp"))
    held = hold_one_each(site)
    assert lbd.service()["name"] == lbd.flows()[0]["service"] == name
    for words in (["status"], ["flows"]):
        table = lbd.run(*words).stdout
        assert "10.2.0.11:8080" in table
        assert "\x1b" not in table

    text = site.router.run("curl", "-sSf", f"http://{METRICS}/metrics").stdout
    site.router.run("promtool", "check", "metrics", input=text)
    assert text.count("vnfkit_lbd_backend_active_flows{") == len(held)
    assert 'service="a\\"b\\\\c\\\\x1bc{x}",backend="10.2.0.11:8080"} 1\n' in text
    assert 'vnfkit_lbd_scheduled_flows_total{by="kernel"} 3\n' in text


def test_only_root_controls_it_and_it_drops_what_it_can(site, v4):
    lbd = Lbd(site.router, control="/run/vnfkit/lbd.sock").start(
        service("web", v4.web, v4.backends())
    )
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", program("lbd")]
    assert "only root" in site.router.run(*as_nobody, "status", check=False).stderr
    status = dict(
        line.split(":\t")
        for line in Path(f"/proc/{lbd.process.pid}/status").read_text().splitlines()
        if line.startswith("Cap")
    )
    cap_sys_admin = 21
    assert not int(status["CapPrm"], 16) >> cap_sys_admin & 1


def test_totals_survive_the_removal_of_backends_and_services(site, servers, v4):
    lbd = Lbd(site.router).start(
        service("web", v4.web, v4.backends()), service("old", f"{VIP}:81", v4.backends())
    )
    spread(site.client, 6)
    get(site.client, port=81)
    lbd.reload(service("web", v4.web, v4.backends()[:1]))
    assert (lbd.service()["flows_total"], lbd.status()["flows_total"]) == (6, 7)


def test_a_removed_backend_on_the_host_itself_finishes_its_flows(site, lbd, servers, v4):
    Nginx(site.router)
    lbd.start(service("web", v4.web, ["10.2.0.1:8080"]))
    held = {"router": connect(site.client)}
    lbd.reload(service("web", v4.web, v4.backends()))
    site.router.call(hooks.remove, "back", "ingress", "lbd_ingress")
    lbd.process.wait_log("it is back")  # which shows that lbd has reconciled
    assert still_open(held)


def test_an_unrelated_interface_that_refuses_is_no_fault(site, servers, v4):
    lbd = Lbd(site.router, metrics=METRICS).start(service("web", v4.web, v4.backends()))
    site.router.ip("link add other type veth")
    site.router.run("tc", "qdisc", "add", "dev", "other", "ingress")
    site.router.address("other", "10.4.0.1/24")
    lbd.process.wait_log("warning: cannot attach to other")
    assert sorted(lbd.status()["interfaces"]) == ["back", "front"]
    lbd.run("status", "--check")
    lbd.reload(service("web", v4.web, v4.backends()), metrics="0.0.0.0:9401")


def test_later_interfaces_that_refuse_xdp_are_served_at_tc(lab, site, servers, v4):
    prepare_for_xdp(site)
    lbd = Lbd(site.router, hook="xdp").start(service("web", v4.web, v4.backends()))
    newcomer = lab.host("newcomer")
    lab.link(newcomer.port("eth0", "10.3.0.2/24"), site.router.port("port"))
    newcomer.gateway("10.3.0.1")
    site.router.ip(
        "link add br0 up type bridge", "link set port master br0", "link add other type veth"
    )
    with link_xdp(site.router, "other"):
        site.router.address("br0", "10.3.0.1/24")
        site.router.address("other", "10.4.0.1/24")
        lbd.process.wait_log("warning: cannot attach to br0 at XDP")
        lbd.process.wait_log("warning: cannot attach to other at XDP")
        # Replies come by XDP, which cannot redirect to a bridge.
        with connect(newcomer) as connection:
            assert len({ask(connection) for _ in range(5)}) == 1
        assert "rx_queue_0_drops: 0\n" in site.router.run("ethtool", "-S", "back").stdout
        assert lbd.process.stop() == 0, lbd.process.stderr
        assert [link["ifname"] for link in leftovers(site.router)] == ["other"]


def test_an_unrelated_link_whose_index_has_wrapped_changes_nothing(site, servers, v4):
    (front,) = site.router.json("ip", "-json", "link", "show", "front")
    index = front["ifindex"] + 65536
    site.client.ip(
        "tuntap add pod mode tun", f"link set pod netns {site.router.name} index {index}"
    )
    assert site.router.ip("link show pod").startswith(f"{index}:")
    Lbd(site.router).start(service("web", v4.web, v4.backends()))
    assert get(site.client).startswith("backend")


def test_a_backend_follows_a_routing_rule(site, v4):
    lbd = Lbd(site.router).start(service("web", v4.web, v4.backends(), check="none"))
    site.router.ip("link add side up type ifb", "route add default dev side table 7")
    # Once this is served, lbd has seen all of the above.
    site.router.ip("link add last type ifb", "address add 10.4.0.1/24 dev last")
    wait_for(lambda: "last" in lbd.status()["interfaces"])
    site.router.ip(f"rule add to {v4.addresses[0]} table 7")
    wait_for(lambda: "side" in lbd.status()["interfaces"])


def test_the_outlet_gives_way_to_a_route_that_comes_later(site, servers, v4):
    site.backends[0].address("lo", f"{VIP}/32")
    Lbd(site.router).start(service("web", v4.web, v4.backends()))
    site.router.route("10.9.9.0/24", "10.2.0.11")
    wait_for(lambda: "vnflb" not in site.router.ip("route"))
    assert get(site.client, port=8080) == "backend1"


def test_someone_elses_device_with_the_outlets_name_is_left_alone(site, servers, v4):
    site.router.ip("link add vnflb up type ifb")
    lbd = Lbd(site.router).start(service("web", v4.web, v4.backends()))
    assert "cannot make the tun device vnflb" in lbd.process.stderr
    assert get(site.client).startswith("backend")
    assert "vnflb" not in site.router.ip("route")
    assert "clsact" not in site.router.run("tc", "qdisc", "show", "dev", "vnflb").stdout
