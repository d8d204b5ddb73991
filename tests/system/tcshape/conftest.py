# SPDX-License-Identifier: BSD-2-Clause
import pytest
from shaping import Gateway


@pytest.fixture
def gateway(lab):
    return Gateway(lab)
