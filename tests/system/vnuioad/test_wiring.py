# SPDX-License-Identifier: BSD-2-Clause
"""Finding the NIC behind a guest, on real links. Bonds and VLANs are in tests/guest."""

from pathlib import Path

import pytest

from lab import wait_for

NIC = "<model type='rtl8139'/><rom enabled='no'/>"


@pytest.fixture
def eth1(hv):
    """A second NIC, on node 0, with the default route."""
    hv.machine.add_nic("eth1", "0000:01:00.0", 0)
    hv.host.ip(
        "link add eth1 type veth peer name wire1",
        "link set wire1 up",
        "link set eth1 up",
        "address add 10.9.0.2/24 dev eth1",
        "route add default via 10.9.0.1",
    )
    yield
    hv.host.ip("link delete eth1")


def second_nic(hv, interface):
    """The NICs behind a guest other than the eth0 that every guest has."""
    domain = hv.libvirtd.idle("guest", devices=interface)
    hv.start()
    hv.wait_state(domain, "quiet")
    return [(nic["name"], nic["node"]) for nic in hv.row(domain)["nics"] if nic["name"] != "eth0"]


def test_routed_tap(hv, eth1):
    assert second_nic(hv, f"<interface type='ethernet'>{NIC}</interface>") == [("eth1", 0)]


@pytest.mark.parametrize(
    ("forward", "expected"), [("<forward mode='open'/>", [("eth1", 0)]), ("", [])]
)
def test_libvirt_network(hv, eth1, forward, expected):
    address = "<ip address='10.7.0.1' prefix='24'/>" if forward else ""
    network = f"<network><name>n</name>{forward}<dns enable='no'/>{address}</network>"
    Path("/var/lib/libvirt/dnsmasq").mkdir(exist_ok=True)
    hv.libvirtd.virsh("net-create", hv.host.write("network.xml", network))
    try:
        interface = f"<interface type='network'><source network='n'/>{NIC}</interface>"
        assert second_nic(hv, interface) == expected
    finally:
        hv.libvirtd.virsh("net-destroy", "n")


def test_unknown_node_and_its_override(hv):
    (hv.machine.root / "sys/bus/pci/devices/0000:81:00.0/numa_node").write_text("-1\n")
    hv.start().wait_log("node of eth0 is unknown")
    busy = hv.busy()
    assert hv.wait_state(busy, "nic_unknown")["nics"][0]["node"] is None
    assert "eth0 (unknown)" in hv.cli("status").stdout
    hv.configure("[nic eth0]\nnode = 0\n")
    hv.cli("reload")
    assert hv.wait_state(busy, "at_nic")["nodes"] == [0]


def test_guest_follows_its_busier_nic(hv, eth1):
    interface = f"<interface type='ethernet'><target dev='other0'/>{NIC}</interface>"
    hv.start()
    domain = hv.placed(devices=interface)
    hv.taps = {"other0"}
    wait_for(lambda: hv.row(domain)["nodes"] == [0])


def test_open_vswitch_database_says_which_nic_is_on_which_bridge(hv, eth1):
    """A real ovsdb-server, but no switch: `place` needs no running guest."""
    folder = Path("/run/openvswitch")
    folder.mkdir()
    hv.host.run("ovsdb-tool", "create", folder / "conf.db")
    server = hv.host.spawn("ovsdb-server", f"--remote=punix:{folder}/db.sock", folder / "conf.db")
    wait_for((folder / "db.sock").exists)
    commands = (
        "init -- add-br inner -- add-br outer -- add-br unrelated -- add-port outer eth1"
        " -- add-port unrelated eth0"
        " -- add-port inner up -- set interface up type=patch options:peer=down"
        " -- add-port outer down -- set interface down type=patch options:peer=up"
    )
    hv.host.run("ovs-vsctl", "--no-wait", *commands.split())
    hv.host.ip("route delete default")
    definition = """<domain type='qemu'><name>ovs</name><memory unit='MiB'>32</memory>
      <os><type>hvm</type></os><devices><interface type='bridge'><source bridge='inner'/>
      <virtualport type='openvswitch'/></interface></devices></domain>"""
    hv.libvirtd.virsh("define", hv.host.write("ovs.xml", definition))
    assert "node 0, beside its NIC" in hv.cli("place", "ovs").stderr
    server.stop()
