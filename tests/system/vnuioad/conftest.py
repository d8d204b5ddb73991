# SPDX-License-Identifier: BSD-2-Clause
import pytest
from two_nodes import Hypervisor, libvirtd_with_nic


@pytest.fixture(scope="module")
def libvirtd():
    with libvirtd_with_nic() as made:
        yield made


@pytest.fixture
def hv(libvirtd, tmp_path):
    made = Hypervisor(libvirtd, tmp_path)
    yield made
    made.close()
