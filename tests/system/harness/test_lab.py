# SPDX-License-Identifier: BSD-2-Clause
"""The lab itself: what every other system test relies on."""

import os
import socket
import sys
from pathlib import Path

import pytest

from lab import ROOT, Lab, LabError, Nginx, run, wait_for


@pytest.mark.parametrize("offload", [True, False])
def test_a_client_reaches_every_backend(site, offload):
    site.offload(offload)
    for backend, v4, v6 in zip(site.backends, site.addresses, site.addresses6, strict=True):
        Nginx(backend)
        urls = [f"http://{v4}:8080/", f"http://{v4}:8080/peer", f"http://[{v6}]:8080/peer"]
        answers = site.client.run("curl", "-s", *urls).stdout.split()
        assert answers == [backend.name, "10.1.0.2", "fd00:1::2"]


def test_a_socket_stays_in_its_host(site):
    home = os.readlink("/proc/thread-self/ns/net")
    with (
        site.router.socket(kind=socket.SOCK_DGRAM) as server,
        site.client.socket(kind=socket.SOCK_DGRAM) as client,
    ):
        server.bind(("10.1.0.1", 7))
        client.sendto(b"hello", ("10.1.0.1", 7))
        assert server.recvfrom(16)[1][0] == "10.1.0.2"
    assert os.readlink("/proc/thread-self/ns/net") == home


def test_closing_leaves_nothing():
    with Lab() as lab:
        process = lab.host("a").daemon("sh", "-c", "sleep 600 & echo $!; echo ready >&2; wait")
        child = Path("/proc", process.stdout.strip())
        assert child.exists()
    wait_for(lambda: not child.exists())
    assert not process.running
    assert not lab.folder.exists()
    assert os.listdir("/run/netns") == []


def test_a_daemon_that_fails_shows_its_log(lab):
    with pytest.raises(LabError, match=r"(?s)exited with 3.*\nalready in use"):
        lab.host("a").daemon("sh", "-c", "echo already in use >&2; exit 3")


def test_a_wait_ends_at_its_deadline():
    with pytest.raises(LabError, match="for rain"):
        wait_for(lambda: False, 0.01, "rain")


def test_a_lab_needs_isolation(monkeypatch, tmp_path):
    monkeypatch.setattr("lab.network.ISOLATION_MARK", tmp_path / "absent")
    with pytest.raises(LabError, match="scripts/isolate"):
        Lab()


def test_isolate_keeps_arguments_and_status_and_hides_files():
    script = "import sys; open('/run/private', 'w'); print(sys.argv[1:]); sys.exit(7)"
    result = run(ROOT / "scripts/isolate", sys.executable, "-c", script, "a b", "$x", check=False)
    assert (result.returncode, result.stdout) == (7, "['a b', '$x']\n")
    assert not Path("/run/private").exists()
