# SPDX-License-Identifier: BSD-2-Clause
"""Fixtures for dpid's tests."""

import pytest

from lab import Nginx, Site
from lab.captures import pcap


@pytest.fixture
def capture(tmp_path):
    """Writes frames to a pcap file."""

    def write(frames, **details):
        path = tmp_path / "capture.pcap"
        path.write_bytes(pcap(frames, **details))
        return path

    return write


@pytest.fixture
def web(lab):
    """A site whose one `server`, 10.2.0.11, offers /big on port 80."""
    site = Site(lab, backends=1)
    site.server = site.backends[0]
    (Nginx(site.server, port=80).files / "big").write_bytes(bytes(3_000_000))
    return site
