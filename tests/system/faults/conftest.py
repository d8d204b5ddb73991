# SPDX-License-Identifier: BSD-2-Clause
"""A test that takes `subject` runs for each daemon."""

import sys

import pytest

from lab import ROOT

sys.path += [str(ROOT / "tests/system" / part) for part in ("lbd", "vnuioad")]

import subjects  # noqa: E402
from killer import Killer  # noqa: E402
from two_nodes import Hypervisor, libvirtd_with_nic  # noqa: E402


@pytest.fixture(scope="module")
def libvirtd():
    with libvirtd_with_nic() as made:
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
def lbd_hybrid(lab):
    return subjects.Lbd(lab, datapath="hybrid")


@pytest.fixture
def lbd_xdp(lab):
    return subjects.LbdAtXdp(lab)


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
