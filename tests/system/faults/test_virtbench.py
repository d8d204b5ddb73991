# SPDX-License-Identifier: BSD-2-Clause
"""virtbench killed at each step by which it changes a domain, or puts it back."""

import os
import signal

import pytest

from lab import program, wait_for

LEASE = "urn:vnfkit:virtbench"
# Taking the lease and placing the guest; or also measuring, and going on from that layout to the
# next. Later layouts take the same steps.
FIRST_STEPS = 24 if os.environ.get("VNFKIT_THOROUGH") else 8

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def guest(libvirtd):
    made = libvirtd.linux("web", extra="<iothreads>1</iothreads>")
    made.virsh("vcpupin", 0, 1)
    made.virsh("iothreadpin", 1, 0)
    return made


def test_matrix_and_its_interruption(guest, killer):
    host, theirs = guest.libvirtd.host, guest.pinning()
    matrix = ("matrix", "web", "--seconds", 1, "--repeats", 100, "--timeout", 120, "--cpus", "0,1")

    def trial(arm):
        arm()
        process = host.spawn(*killer.prefix, program("virtbench"), *matrix)
        process.wait_until(
            lambda: killer.struck or (killer.taken >= FIRST_STEPS and guest.pinning() != theirs),
            "some layouts",
            deadline=300,
        )
        process.stop(signal.SIGINT, deadline=300)
        killer.disarm()
        host.run(program("virtbench"), "restore", "web")
        assert guest.pinning() == theirs and not guest.metadata(LEASE)
        assert guest.affinities()["CPU 0/TCG"] == {1}
        host.run("ping", "-c", 1, "-w", 60, guest.address)
        # What the killed run started ends by itself.
        wait_for(lambda: "iperf3" not in guest.execute("cat /proc/*/comm; true").stdout)

    killer.at_each_step("virtbench", trial, sample=1)
