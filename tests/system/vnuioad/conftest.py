# SPDX-License-Identifier: BSD-2-Clause
import os

import pytest
from two_nodes import Hypervisor

from lab import Lab
from lab.libvirt import Libvirtd


@pytest.fixture(scope="module")
def libvirtd():
    if not {0, 1} <= os.sched_getaffinity(0):
        pytest.skip("the made-up machine needs CPUs 0 and 1")
    with Lab() as lab, Libvirtd(lab.host("hypervisor")) as made:
        made.host.ip(
            "link add eth0 type veth peer name wire",
            "link set wire up",
            "link set eth0 master virbr0 up",
        )
        yield made


@pytest.fixture
def hv(libvirtd, tmp_path):
    made = Hypervisor(libvirtd, tmp_path)
    yield made
    made.close()
