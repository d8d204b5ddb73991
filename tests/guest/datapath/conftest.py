# SPDX-License-Identifier: BSD-2-Clause
import pytest

from lab import Lab


@pytest.fixture
def lab():
    with Lab() as made:
        yield made
        print(made.logs())
