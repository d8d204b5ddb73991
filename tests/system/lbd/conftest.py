# SPDX-License-Identifier: BSD-2-Clause
"""Fixtures for lbd's tests. A test that takes `lbd` runs in each datapath."""

import os

import pytest
from lbd_rig import VIP, VIP6, Lbd, UdpEcho, endpoint, prepare_for_xdp

from lab import Nginx


def is_spare(item):
    """
    Each start of lbd takes the verifier most of a second. So a test's cases all run in the kernel's
    datapath, and are dealt out between the other two.
    """
    spec = getattr(item, "callspec", None)
    name = spec and next((n for n in ("datapath", "any_lbd") if n in spec.params), None)
    if not name or spec.params[name] == "kernel" or len(spec.params) == 1:
        return False
    if any(name in mark.args[0] for mark in item.iter_markers("parametrize")):
        return False
    others = sum(index for other, index in spec.indices.items() if other != name)
    return (others + len(item.originalname) + (spec.params[name] == "xdp")) % 2 == 1


def pytest_collection_modifyitems(config, items):
    if not os.environ.get("VNFKIT_EVERY_CASE"):
        config.hook.pytest_deselected(items=[item for item in items if is_spare(item)])
        items[:] = [item for item in items if not is_spare(item)]


@pytest.fixture(params=["kernel", "hybrid"])
def datapath(request):
    return request.param


@pytest.fixture
def lbd(site, datapath):
    """Not yet started, on the site's router."""
    return Lbd(site.router, datapath=datapath)


@pytest.fixture(params=["kernel", "hybrid", "xdp"])
def any_lbd(site, request):
    """As `lbd`, and at XDP too."""
    if request.param != "xdp":
        return Lbd(site.router, datapath=request.param)
    prepare_for_xdp(site)
    return Lbd(site.router, hook="xdp")


@pytest.fixture
def servers(site):
    """nginx on port 8080 of each backend."""
    return [Nginx(backend) for backend in site.backends]


@pytest.fixture
def echoes(site):
    """A UdpEcho on port 5353 of each backend."""
    with UdpEcho(site.backends) as made:
        yield made


class Version:
    """The site's addresses in one IP version."""

    def __init__(self, site, number):
        self.number = number
        self.vip = VIP if number == 4 else VIP6
        self.client = "10.1.0.2" if number == 4 else "fd00:1::2"
        self.back = "10.2.0.1" if number == 4 else "fd00:2::1"
        self.addresses = site.addresses if number == 4 else site.addresses6
        self.web = endpoint(self.vip, 80)
        self.dns = endpoint(self.vip, 53)

    def backends(self, port=8080):
        return [endpoint(address, port) for address in self.addresses]


@pytest.fixture(params=[4, 6], ids=["v4", "v6"])
def ip(site, request):
    return Version(site, request.param)


@pytest.fixture
def v4(site):
    return Version(site, 4)
