# SPDX-License-Identifier: BSD-2-Clause
"""Health checks against real nginx, and what lbd does with their results."""

import select

import pytest
from lbd_rig import ask, ask_udp, connect, connect_udp, get, service, spread

from lab import Nginx, run, wait_for

# Quick to notice a refusal, and too patient to mistake a busy machine for a dead backend.
QUICK = {"check_interval": "20ms", "check_timeout": "1m"}

# /health answers 503 while the file `sick` exists.
HEALTH = "location = /health { if (-f $document_root/sick) { return 503; } return 204; }"


def wait_states(lbd, *states):
    """Waits until the states are as given, and the weights have followed."""

    def reached():
        backends = lbd.backends()
        serving = [b["effective_weight"] > 0 for b in backends if not b["backup"]]
        regular = [b["state"] == "up" for b in backends if not b["backup"]]
        return tuple(b["state"] for b in backends) == states and serving == regular

    wait_for(reached, what=f"the backends to be {states}")


def wait_checks(lbd, count, index=0):
    """Waits for that many more checks of each backend, and returns their health."""

    def done():
        return [b["health"]["passed"] + b["health"]["failed"] for b in lbd.backends(index)]

    before = done()
    wait_for(lambda: all(n >= m + count for n, m in zip(done(), before, strict=True)))
    return [backend["health"] for backend in lbd.backends(index)]


@pytest.fixture
def patients(site):
    return [Nginx(backend, extra=HEALTH) for backend in site.backends]


def test_a_dead_backend_gets_no_flows_until_it_is_back(site, lbd, servers, ip):
    lbd.start(service("web", ip.web, ip.backends(), **QUICK))
    servers[1].stop()
    lbd.process.wait_log("is down")  # which it says only once that is in force
    assert spread(site.client, 10, ip.vip) == {"backend1": 5, "backend3": 5}
    wait_states(lbd, "up", "down", "up")
    assert "check: connect: Connection refused" in lbd.run("status").stdout
    assert f"{ip.backends()[1]} is down" in lbd.process.stderr

    servers[1].start()
    wait_states(lbd, "up", "up", "up")
    assert spread(site.client, 9, ip.vip) == {"backend1": 3, "backend2": 3, "backend3": 3}


def test_a_backend_stays_up_short_of_the_fall_count(lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends(), check_fall=1000, check_interval="100ms"))
    for server in servers:
        server.stop()
    assert all(health["up"] and health["failed"] >= 2 for health in wait_checks(lbd, 3))
    assert lbd.run("status", "--check").returncode == 0


def test_a_backend_stays_down_short_of_the_rise_count(lbd, patients, v4):
    keys = {"check": "http /health", "check_interval": "100ms", "check_timeout": "1m"}
    (patients[0].files / "sick").touch()
    lbd.start(service("web", v4.web, v4.backends()[:1], check_rise=1000, check_fall=1, **keys))
    wait_states(lbd, "down")
    assert lbd.backends()[0]["health"]["error"] == "HTTP status 503, expected 200-399"

    (patients[0].files / "sick").unlink()
    wait_for(lambda: lbd.backends()[0]["health"]["passed"] >= 3)
    assert lbd.run("status", "--check", check=False).returncode == 1
    lbd.reload(service("web", v4.web, v4.backends()[:1], check_rise=3, **keys))
    wait_states(lbd, "up")


def test_http_and_https_checks_use_their_port_host_and_status(site, lbd, v4):
    key, certificate = site.router.folder / "key.pem", site.router.folder / "certificate.pem"
    run(
        *("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=unrelated"),
        *("-keyout", key, "-out", certificate),
    )
    Nginx(
        site.backends[0],
        port=9000,
        extra=f"""
            listen 9443 ssl;
            ssl_protocols TLSv1.2 TLSv1.3;
            ssl_certificate {certificate};
            ssl_certificate_key {key};
            location = /host {{ if ($host = www.example.org) {{ return 200; }} return 404; }}
            location = /sni {{
                if ($ssl_server_name = www.example.org) {{ return 200; }}
                return 404;
            }}
        """,
    )
    host = {"check_host": "www.example.org"}
    cases = [
        ({"check": "http /host", "check_port": 9000, **host}, None),
        ({"check": "http /host", "check_port": 9000}, "HTTP status 404"),
        ({"check": "http /host", "check_port": 9000, "check_status": 404}, None),
        ({"check": "http", "check_port": 9000, "check_status": "300-399"}, "HTTP status 200"),
        ({"check": "https /sni", "check_port": 9443, **host}, None),
        ({"check": "https /sni", "check_port": 9443}, "HTTP status 404"),
        ({"check": "https /", "check_port": 9000}, "TLS: "),
        ({"check": "tcp", "check_port": 9443}, None),
        ({"check": "tcp"}, "connect: Connection refused"),
    ]
    lbd.start(
        *(
            service(f"case{n}", f"{v4.vip}:{n + 1}", v4.backends()[:1], **QUICK, **keys)
            for n, (keys, _) in enumerate(cases)
        )
    )
    for index, (keys, error) in enumerate(cases):
        (health,) = wait_checks(lbd, 3, index)
        assert health["up"] == (error is None), (keys, health)
        assert health["error"].startswith(error) if error else health["failed"] == 0, (keys, health)


def test_a_backend_that_vanishes_times_out_and_its_flows_end(site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()[:1], **QUICK))
    with connect(site.client) as talking, connect(site.client) as waiting:
        assert ask(talking) == ask(waiting) == "backend1"
        site.backends[0].ip("address flush dev eth0")
        lbd.reload(
            service("web", v4.web, v4.backends()[:1], check_interval="20ms", check_timeout="100ms")
        )
        wait_states(lbd, "down")
        with pytest.raises((ConnectionResetError, BrokenPipeError)):
            ask(talking)
        with pytest.raises(ConnectionResetError):
            waiting.recv(1)
    assert lbd.backends()[0]["health"]["error"].startswith(("no connection within", "connect: No"))
    lbd.wait_flows(0)


def test_a_steady_udp_flow_leaves_a_dead_backend(site, lbd, servers, echoes, v4):
    keys = {"protocol": "udp", "check": "tcp", "check_port": 8080}
    lbd.start(service("dns", v4.dns, v4.backends(5353), **keys, **QUICK))
    with connect_udp(site.client) as flow:
        first = ask_udp(flow)
        next(server for server in servers if server.name == first).stop()

        def has_moved():
            """An answer that is under way when its flow is ended never comes."""
            flow.send(b"?")
            answered = select.select([flow], [], [], 0.1)[0]
            return answered and flow.recv(99) != f"{first} ?".encode()

        wait_for(has_moved, what="the flow to move")
        assert ask_udp(flow) != first


def test_a_backup_serves_only_while_all_others_are_down(site, lbd, servers, v4):
    first, second, spare = v4.backends()
    lbd.start(service("web", v4.web, [first, second, f"{spare} backup"], **QUICK))
    servers[0].stop()
    wait_states(lbd, "down", "up", "up")
    assert spread(site.client, 4) == {"backend2": 4}

    servers[1].stop()
    wait_states(lbd, "down", "down", "up")
    with connect(site.client) as lasting:
        assert ask(lasting) == "backend3"
        servers[0].start()
        wait_states(lbd, "up", "down", "up")
        assert spread(site.client, 4) == {"backend1": 4}
        assert ask(lasting) == "backend3"


def test_with_every_backend_down_a_client_is_refused(site, lbd, v4):
    lbd.start(service("web", v4.web, v4.backends(), **QUICK))
    wait_states(lbd, "down", "down", "down")
    with pytest.raises(ConnectionRefusedError):
        get(site.client)


def test_a_backend_that_comes_back_starts_slowly(site, lbd, servers, v4):
    lbd.start(service("web", v4.web, v4.backends()[:2], slow_start="1h", **QUICK))
    assert spread(site.client, 4) == {"backend1": 2, "backend2": 2}
    servers[1].stop()
    wait_states(lbd, "up", "down")
    servers[1].start()
    wait_states(lbd, "up", "up")
    assert spread(site.client, 50)["backend2"] <= 5

    lbd.reload(service("web", v4.web, v4.backends()[:2], slow_start="1s", **QUICK))
    wait_for(lambda: lbd.backends()[1]["effective_weight"] == 1, what="the slow start to end")
    assert spread(site.client, 4) == {"backend1": 2, "backend2": 2}


def test_reload_and_restart_remember_that_a_backend_is_down(site, lbd, patients, v4):
    (patients[0].files / "sick").touch()
    lbd.start(service("web", v4.web, v4.backends()[:2], check="http /health", **QUICK))
    wait_states(lbd, "down", "up")

    # From here on the checks are too rare to find it out again.
    lbd.reload(service("web", v4.web, v4.backends(), check="http /health", check_interval="1h"))
    assert spread(site.client, 4) == {"backend2": 2, "backend3": 2}
    lbd.process.kill()
    lbd.start()
    assert [backend["state"] for backend in lbd.backends()] == ["down", "up", "up"]
    assert spread(site.client, 4) == {"backend2": 2, "backend3": 2}


def test_four_thousand_backends_are_all_checked(site, lbd, servers):
    """One host answers for them all, behind a route."""
    site.backends[0].ip("route add local 10.64.0.0/16 dev lo")
    site.router.route("10.64.0.0/16", site.addresses[0])
    lbd.start(
        *(
            service(
                f"web{n}",
                f"10.9.9.9:{n + 1}",
                [f"10.64.{n}.{m}:8080" for m in range(256)],
                check="http /",
                check_interval="1s",
                check_timeout="1m",
            )
            for n in range(16)
        )
    )

    def all_checked():
        health = [b["health"] for s in lbd.status()["services"] for b in s["backends"]]
        return all(h["passed"] + h["failed"] for h in health) and health

    health = wait_for(all_checked, what="a check of each backend")
    assert len(health) == 4096
    assert not any(h["failed"] for h in health)
