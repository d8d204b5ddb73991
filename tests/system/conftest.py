# SPDX-License-Identifier: BSD-2-Clause
"""Fixtures for every system test."""

import os

import pytest

from lab import Lab, Site


def pytest_collection_modifyitems(items):
    if os.environ.get("VNFKIT_QUICK"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow, and this is a quick run"))


@pytest.fixture
def lab():
    """An empty lab. Pytest shows the logs of its processes if the test fails."""
    with Lab() as made:
        yield made
        print(made.logs())


@pytest.fixture
def site(lab):
    """A client, a router and three backends: see lab/site.py."""
    return Site(lab)
