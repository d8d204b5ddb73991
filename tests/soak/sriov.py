# SPDX-License-Identifier: BSD-2-Clause
"""vnuioad and a domain that has a VF through VFIO. tests/soak/sriov runs these, in order."""

import socket
import sys
import threading
from pathlib import Path

import pytest

from lab import ROOT, run, wait_for

sys.path.append(str(ROOT / "tests/guest/vnuioad"))

from numa_host import NIC_CPUS, NIC_NODE, Guest, define, install, pid_of, start_libvirtd, status

PATIENCE = 120
PF, DEVICE = "eth1", Path("/sys/class/net/eth1/device")
MAC = "02:00:00:00:00:01"
CONFIG = Path("/etc/vnfkit/vnuioad.conf")


def interface():
    _, bus, slot, function = (DEVICE / "virtfn0").resolve().name.replace(".", ":").split(":")
    return f"""<interface type='hostdev' managed='yes'><mac address='{MAC}'/><rom enabled='no'/>
        <source><address type='pci' bus='0x{bus}' slot='0x{slot}' function='{function}'/></source>
        </interface>"""


@pytest.fixture(scope="module", autouse=True)
def host():
    run("modprobe", "--all", "igb", "igbvf")
    # The emulated IOMMU remaps no interrupts.
    run("modprobe", "vfio_iommu_type1", "allow_unsafe_interrupts=1")
    run("modprobe", "vfio-pci")
    run("ip", "link", "set", PF, "up")
    (DEVICE / "sriov_numvfs").write_text("2")
    install()
    start_libvirtd()
    definition = define("vnf", 64, "", interface())
    run("virsh", "define", definition, timeout=PATIENCE)
    yield
    print(run("journalctl", "--unit=vnuioad", "--output=cat").stdout)


@pytest.fixture
def send():
    """Sends up to 500 frames a second from the PF to an address, until the test ends."""
    ended, target = threading.Event(), []

    def loop():
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
            while not ended.wait(0.05):
                for mac in target * 25:
                    frame = bytes.fromhex(mac.replace(":", "") + "020000000002 88b5") + bytes(46)
                    sender.sendto(frame, (PF, 0))

    thread = threading.Thread(target=loop)
    thread.start()
    yield target
    ended.set()
    thread.join()


def test_place_starts_it_beside_its_vf():
    assert f"node {NIC_NODE}, beside its NIC" in run("vnuioad", "place", "vnf").stderr
    run("virsh", "start", "vnf", timeout=PATIENCE)
    guest = Guest("vnf", pid_of("vnf"), "")
    assert (DEVICE / "virtfn0/driver").resolve().name == "vfio-pci"
    assert guest.allowed_cpus() == NIC_CPUS and guest.memory_share(NIC_NODE) >= 0.9


@pytest.mark.parametrize(("source", "state"), [("libvirt", "defined"), ("processes", "pinned")])
def test_packets_of_vfs_that_the_host_cannot_see_are_counted(send, source, state):
    """The domain has no driver, so the second VF, hidden in a namespace, takes the packets."""
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.write_text(f"[vnuioad]\nguests = {source}\n")
    run("systemctl", "restart", "vnuioad")
    wait_for(lambda: status("vnf").get("state") == state, PATIENCE, "the daemon to see it")
    row = status("vnf")
    assert row["memory_fixed"] and row["nics"] == [{"name": PF, "node": NIC_NODE, "share": 1.0}]

    (other,) = (DEVICE / "virtfn1/net").iterdir()
    send[:] = [(other / "address").read_text().strip()]
    run("ip", "netns", "add", "hidden")
    run("ip", "link", "set", other.name, "netns", "hidden", "up")
    wait_for(lambda: status("vnf")["pps"] > 100, PATIENCE, "its packets")
    print(run("vnuioad", "status").stdout, run("vnuioad", "explain", "vnf").stdout)

    run("ip", "-n", "hidden", "link", "set", other.name, "netns", "1", "up")
    run("ip", "netns", "delete", "hidden")
    received = other / "statistics/rx_packets"
    goal = int(received.read_text()) + 1000
    wait_for(lambda: int(received.read_text()) > goal, PATIENCE, "packets for the host's VF")
    wait_for(lambda: status("vnf")["pps"] < 20, PATIENCE, "the host's own VF not to count")


def test_status_says_where_interrupts_are(send):
    for irq in (DEVICE / "msi_irqs").iterdir():
        Path(f"/proc/irq/{irq.name}/smp_affinity_list").write_text("0")
    # The kernel moves an interrupt when it next fires.
    send[:] = [MAC]
    wait_for(lambda: f"{PF} is on node 1, but" in run("vnuioad", "status").stdout, PATIENCE)
