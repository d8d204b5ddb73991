# SPDX-License-Identifier: BSD-2-Clause
"""`vnuioad place` on definitions in a real libvirtd. The VF exists only in the made-up /sys."""

import pytest

ADDRESS = "domain='0' bus='0x01' slot='0x10' function='2'"
DEVICES = {
    "interface": f"<interface type='hostdev'><source><address type='pci' {ADDRESS}/></source>"
    "</interface>",
    "hostdev": f"<hostdev mode='subsystem' type='pci'><source><address {ADDRESS}/></source>"
    "</hostdev>",
}


def define(hv, device="interface", extra=""):
    pf = hv.machine.add_nic("eth1", "0000:01:00.0", 0)
    vf = hv.machine.add_device("0000:01:10.2", 0)
    (vf / "physfn").symlink_to(pf)
    (pf / "virtfn3").symlink_to(vf)
    definition = f"""<domain type='qemu'><name>vnf</name><memory unit='GiB'>4</memory>
      <os><type>hvm</type></os>{extra}<devices>{DEVICES[device]}
      <graphics type='vnc' passwd='secret'><listen type='none'/></graphics></devices></domain>"""
    hv.libvirtd.virsh("define", hv.host.write("vnf.xml", definition))
    return dump(hv)


def dump(hv):
    return hv.libvirtd.virsh("dumpxml", "--security-info", "vnf")


@pytest.mark.parametrize("device", DEVICES)
def test_place_again_and_undo(hv, device):
    before = define(hv, device)
    preview = hv.cli("place", "--dry-run", "vnf").stdout
    assert "vcpupin" in preview and "secret" not in preview and dump(hv) == before

    assert "node 0, beside its NIC" in hv.cli("place", "vnf").stderr
    for part in ("<vcpupin vcpu='0' cpuset='0'/>", "mode='preferred' nodeset='0'", "'secret'"):
        assert part in dump(hv)

    hv.machine.set_free(0, 0.21)
    assert "node 1, the nearest" in hv.cli("place", "vnf").stderr
    hv.cli("place", "--undo", "vnf")
    assert dump(hv) == before


def test_refusals_change_nothing(hv):
    before = define(hv, extra="<cputune><emulatorpin cpuset='1'/></cputune>")
    for arguments, cause in (
        (["vnf"], "someone else's pins"),
        (["--undo", "vnf"], "no placement of ours"),
        (["absent"], "no such domain"),
    ):
        result = hv.cli("place", *arguments, check=False)
        assert result.returncode == 1 and cause in result.stderr
    assert dump(hv) == before


def test_no_room_and_later_edits(hv):
    define(hv)
    hv.cli("place", "vnf")
    for node in (0, 1):
        hv.machine.set_free(node, 0.2)
    assert "no node has room" in hv.cli("place", "vnf", check=False).stderr
    hv.libvirtd.virsh("vcpupin", "--config", "vnf", 0, "1")
    assert "edited since" in hv.cli("place", "--undo", "vnf", check=False).stderr
