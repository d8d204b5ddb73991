# SPDX-License-Identifier: BSD-2-Clause
"""When a backend begins to take flows, and what becomes of them when it fails its checks."""

import socket

import pytest
from lbd_rig import Lbd, ask, connect, get, service, spread

from lab import Nginx, wait_for

HEALTH = "location = /health { if (-f $document_root/sick) { return 503; } return 204; }"
DEAF = "table ip t { chain c { type filter hook input priority 0; tcp dport 9000 drop; }; }"
RARE = {"check": "http /health", "check_interval": "1h", "check_timeout": "1m"}


@pytest.fixture
def lbd(site):
    return Lbd(site.router)


@pytest.fixture
def patients(site):
    return [Nginx(backend, extra=HEALTH) for backend in site.backends]


def states(lbd):
    return [backend["state"] for backend in lbd.backends()]


def wait_down(lbd):
    wait_for(lambda: not lbd.service()["available"], what="the backend to go down")


def test_a_replica_gets_no_flow_after_a_start_or_a_reload(site, lbd, patients, v4):
    for replica in patients[1:]:
        (replica.files / "sick").touch()
    lbd.start(service("db", v4.web, v4.backends()[:2], **RARE))
    assert spread(site.client, 4) == {"backend1": 4}
    lbd.reload(service("db", v4.web, v4.backends(), **RARE))
    assert spread(site.client, 4) == {"backend1": 4}
    wait_for(lambda: states(lbd) == ["up", "down", "down"])


def test_a_reload_that_replaces_every_backend_refuses_nobody(site, lbd, patients, v4):
    lbd.start(service("web", v4.web, v4.backends()[:1], **RARE))
    with site.backends[1].socket() as slow:
        slow.bind(("", 9000))
        slow.listen()
        lbd.write(service("web", v4.web, v4.backends(9000)[1:2], **RARE))
        lbd.process.signal(1)
        with slow.accept()[0] as check:
            assert get(site.client) == "backend1"
            check.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            wait_for(lambda: lbd.backends()[0]["state"] == "up")
    assert lbd.backends()[0]["address"] == v4.backends(9000)[1]
    assert lbd.drops() == {}


def test_a_slow_first_check_holds_up_only_its_backend_also_after_a_kill(site, lbd, patients, v4):
    with site.backends[1].socket() as mute:
        mute.bind(("", 9000))
        mute.listen()
        lbd.start(service("web", v4.web, [v4.backends()[0], v4.backends(9000)[1]], **RARE))
        lbd.process.kill()
        (patients[0].files / "sick").touch()  # too late for checks so rare
        lbd.start()
        assert states(lbd) == ["up", "checking"]
        assert spread(site.client, 4) == {"backend1": 4}


@pytest.mark.parametrize(
    ("on_down", "failure", "kept"),
    [
        (None, "not ready", True),
        (None, "refusal", True),
        (None, "silence", False),
        ("keep", "silence", True),
        ("reset", "not ready", False),
    ],
)
def test_on_down(site, lbd, patients, v4, on_down, failure, kept):
    keys = {"check": "http /health", "check_port": 9000, "check_interval": "20ms"}
    keys |= {"on_down": on_down} if on_down else {}
    agent = Nginx(site.backends[0], port=9000, extra=HEALTH)
    lbd.start(service("api", v4.web, v4.backends()[:1], check_timeout="1m", **keys))
    with connect(site.client) as lasting:
        assert ask(lasting) == "backend1"
        if failure == "not ready":
            (agent.files / "sick").touch()
        elif failure == "refusal":
            agent.stop()
        else:
            site.backends[0].run("nft", "-f", "-", input=DEAF)
            lbd.reload(service("api", v4.web, v4.backends()[:1], check_timeout="50ms", **keys))
        wait_down(lbd)
        wait_for(lambda: lbd.backends()[0]["health"]["failed"] >= 6)
        with pytest.raises(ConnectionRefusedError):
            get(site.client)
        if not kept:
            with pytest.raises(ConnectionResetError):
                lasting.recv(1, socket.MSG_PEEK)
            return
        assert ask(lasting) == "backend1"
        lbd.process.kill()
        lbd.start()
        assert states(lbd) == ["down"]
        assert ask(lasting) == "backend1"
