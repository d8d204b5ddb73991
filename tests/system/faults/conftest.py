# SPDX-License-Identifier: BSD-2-Clause
"""A test that takes `subject` runs for each daemon."""

import os
import sys

import pytest

from lab import ROOT, Lab
from lab.libvirt import Libvirtd

sys.path += [str(ROOT / "tests/system" / part) for part in ("lbd", "vnuioad")]

import subjects  # noqa: E402
from killer import Killer  # noqa: E402
from two_nodes import Hypervisor  # noqa: E402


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
def vnuioad(libvirtd, tmp_path):
    hv = Hypervisor(libvirtd, tmp_path, sends_for_s=1800)
    made = subjects.Vnuioad(hv)
    yield made
    hv.daemon = made.process
    hv.close()


@pytest.fixture
def lbd(lab):
    return subjects.Lbd(lab)


@pytest.fixture
def dpid(lab):
    return subjects.Dpid(lab)


@pytest.fixture
def tcshape(lab):
    return subjects.Tcshape(lab)


@pytest.fixture(params=["lbd", "dpid", "tcshape", "vnuioad"])
def subject(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def killer(tmp_path):
    return Killer(tmp_path)
