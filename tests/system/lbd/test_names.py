# SPDX-License-Identifier: BSD-2-Clause
"""Host names and SRV records as backends, from a real DNS server."""

import contextlib
import select
import signal
import socket

import pytest
from lbd_nsd import Nsd, ResolvingLbd
from lbd_rig import VIP, VIP6, ask, connect, get, service, spread

from lab import wait_for

SERVER = "10.1.0.2"  # the client's address
WEB = f"{VIP}:80"
ONE, TWO, THREE = (f"10.2.0.{n}:8080" for n in (11, 12, 13))
MUTE = "type filter hook input priority 0; udp sport 53 drop;"
TCP_ELSEWHERE = f"""table ip t {{ chain c {{
    type nat hook prerouting priority 0; tcp dport 53 dnat to {SERVER}:5300
}}; }}"""


@pytest.fixture
def dns(site):
    return Nsd(site.client, SERVER)


@pytest.fixture
def lbd(site):
    return ResolvingLbd(site.router, SERVER)


def wait_serving(lbd, *addresses, index=0):
    wait_for(lambda: lbd.serving(index) == set(addresses), what=f"{addresses} to serve")


def wait_fault(lbd, text):
    wait_for(lambda: text in (lbd.name()["fault"] or ""), what=f"the fault {text!r}")


def test_a_name_is_followed_by_its_ttl_until_a_denial_has_lasted(site, dns, lbd, servers):
    alias = "www.test. 3600 CNAME web.test."
    dns.serve(alias, "web.test. A 10.2.0.11", "slow.test. 3600 A 10.2.0.11")
    lbd.start(
        service("web", WEB, ["WWW.test:8080"]),
        service("slow", f"{VIP}:81", ["slow.test:8080"]),
        resolve_hold="1h",
        metrics="10.2.0.1:9401",
    )
    wait_serving(lbd, ONE)
    wait_serving(lbd, ONE, index=1)
    with connect(site.client) as lasting:
        assert ask(lasting) == "backend1"
        dns.serve(
            alias, "web.test. A 10.2.0.12", "web.test. A 10.2.0.13", "slow.test. 3600 A 10.2.0.12"
        )
        wait_serving(lbd, TWO, THREE)
        assert spread(site.client, 4) == {"backend2": 2, "backend3": 2}
        assert ask(lasting) == "backend1"
    assert lbd.serving(1) == {ONE}

    # A reload asks again, whatever the TTL.
    wait_for(lambda: lbd.run("reload") and lbd.serving(1) == {TWO})
    assert lbd.drops() == {}
    assert f"backend {TWO}, of www.test, joins" in lbd.process.stderr

    dns.serve()
    wait_fault(lbd, "www.test: no such name")
    assert lbd.serving() == {TWO, THREE}
    metrics = site.router.run("curl", "-s", "http://10.2.0.1:9401/metrics").stdout
    assert 'vnfkit_lbd_name_fault{service="web",name="www.test:8080"} 1' in metrics
    assert "vnfkit_lbd_backend_weight{" in metrics
    lbd.reload(service("web", WEB, ["www.test:8080"]), resolve_hold="100ms")
    wait_for(lambda: lbd.name()["addresses"] == [])
    with pytest.raises(ConnectionRefusedError):
        get(site.client)


def test_the_old_backend_and_the_daemon_serve_while_the_new_one_is_checked(site, dns, lbd, servers):
    keys = {"check": "http /", "check_port": 9000, "check_interval": "1h", "check_timeout": "1m"}
    with site.backends[0].socket() as old, site.backends[1].socket() as new:
        for agent in (old, new):
            agent.bind(("", 9000))
            agent.listen()
        dns.serve("web.test. A 10.2.0.11")
        lbd.start(service("web", WEB, [], **keys))
        adding = site.router.spawn(*lbd.inside("add", "web", "web.test:8080"))
        with old.accept()[0] as check:
            check.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            wait_serving(lbd, ONE)
        assert adding.wait() == 0

        dns.serve("web.test. A 10.2.0.12")
        with new.accept()[0] as check:
            assert get(site.client) == "backend1"
            assert lbd.backends()[0]["state"] == "checking"
            check.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            wait_serving(lbd, TWO)
    assert get(site.client) == "backend2"
    assert lbd.drops() == {}


def test_the_last_answer_outlasts_an_outage_a_reload_and_a_restart(site, dns, lbd, servers):
    dns.serve(
        "_w._tcp.test. SRV 0 1 8080 one.test.", "one.test. A 10.2.0.11", "two.test. A 10.2.0.12"
    )
    lbd.start(service("web", WEB, ["srv:_w._tcp.test", "two.test:8080"]), resolve_hold=0)
    wait_serving(lbd, ONE, TWO)
    dns.fail()
    wait_fault(lbd, "DNS server")
    lbd.run("reload")
    assert lbd.serving() == {ONE, TWO}
    lbd.process.kill()
    lbd.start()
    wait_fault(lbd, "DNS server")
    assert spread(site.client, 4) == {"backend1": 2, "backend2": 2}

    # With no datapath to take over, it begins with nothing, and says why.
    assert lbd.process.stop(signal.SIGUSR2) == 0
    lbd.run("detach")
    lbd.start()
    wait_fault(lbd, "DNS server")
    assert lbd.name()["addresses"] == []
    assert "_w._tcp.test: " in lbd.run("status", "--check", check=False).stderr
    dns.serve("two.test. A 10.2.0.13")
    wait_serving(lbd, THREE)


def test_the_other_ip_version_outlasts_a_restart_in_an_outage(site, dns, lbd, servers):
    dns.serve("six.test. AAAA fd00:2::11")
    lbd.start(service("web", WEB, ["six.test:8080"], forward="fullnat"))
    wait_serving(lbd, "[fd00:2::11]:8080")
    lbd.process.kill()
    site.router.run("nft", f"table ip t {{ chain c {{ {MUTE} }}; }}")
    lbd.start()
    assert lbd.serving() == {"[fd00:2::11]:8080"}
    assert get(site.client) == "backend1"


def test_srv_priorities_and_weights(site, lbd, servers):
    """On ports of their own, and with a TTL of 0, as Consul is."""

    def publish(port, minimal, *records):
        Nsd(site.client, SERVER, port, minimal).serve(
            *(f"n{n}.node.consul. 0 A 10.2.0.1{n}" for n in (1, 2, 3)),
            *(f"web.service.consul. 0 SRV {record}.node.consul." for record in records),
        )

    # The first server sends the targets' addresses along, and the second must be asked for them.
    publish(8600, False, "10 3 8080 n1", "10 1 8080 n2")
    publish(8601, True, "10 1 8080 n1", "20 1 8080 n2", "30 0 8080 n3")
    web = service("web", WEB, ["srv:web.service.consul"])
    lbd.start(web, resolvers=f"{SERVER}:8600")
    wait_serving(lbd, ONE, TWO)
    assert spread(site.client, 8) == {"backend1": 6, "backend2": 2}

    lbd.reload(web, resolvers=f"{SERVER}:8601")
    wait_for(lambda: [backend["state"] for backend in lbd.backends()] == ["up"] * 3)
    wait_serving(lbd, ONE)
    lbd.run("drain", "web", "n1.node.consul")
    assert spread(site.client, 4) == {"backend2": 4}
    lbd.run("weight", "web", TWO, 0)
    assert spread(site.client, 4) == {"backend3": 4}
    refused = lbd.run("remove", "web", TWO, check=False)
    assert refused.returncode == 1 and "from DNS" in refused.stderr


def test_a_long_answer_and_records_that_cannot_be_backends(site, dns, lbd):
    pods = [f"10.2.{1 + n // 200}.{1 + n % 200}" for n in range(400)]  # 6 KB, so only over TCP
    records = (
        *(f"pods.test. A {address}" for address in pods),
        '_w._tcp.test. SRV 0 1 80 a\\027[2J\\"\\010$\\(x\\).test.',
        "_w._tcp.test. SRV 0 1 80 good.test.",
        "good.test. A 10.2.0.11",
        "odd.test. A 127.0.0.1",
        "odd.test. A 224.0.0.1",
        "odd.test. A 10.2.0.11",
    )
    # As Consul does, the server leaves records out over UDP, and does not say so.
    cut = [f"cut.test. A 10.2.9.{n}" for n in range(1, 13)]
    dns.serve(*records, *cut[:10])
    Nsd(site.client, SERVER, 5300).serve(*records, *cut)
    site.client.run("nft", "-f", "-", input=TCP_ELSEWHERE)
    lines = ["pods.test", "srv:_w._tcp.test", "odd.test", "cut.test"]
    lbd.start(service("web", WEB, lines, check="none"))
    wait_for(lambda: [len(n["addresses"]) for n in lbd.status()["names"]] == [400, 1, 1, 12])
    many, srv, odd, _ = lbd.status()["names"]
    assert set(many["addresses"]) == {f"{address}:80" for address in pods}
    assert srv["addresses"] == odd["addresses"] == ["10.2.0.11:80"]
    lbd.process.wait_log("its target is no host name")
    lbd.process.wait_log("127.0.0.1 is a loopback address")
    assert "$(x" not in lbd.process.stderr + lbd.run("status").stdout


def test_hosts_search_domains_and_ip_versions(site, dns, lbd, servers):
    """resolv.conf is as Kubernetes writes it, and comes only after lbd has started."""
    zone = "shop.svc.cluster.local."
    dns.serve(
        f"web.{zone} A 10.2.0.11",
        f"web.{zone} AAAA fd00:2::11",
        f"_http._tcp.web.{zone} SRV 0 100 8080 web-0.web.{zone}",
        f"web-0.web.{zone} AAAA fd00:2::13",
    )
    lbd.resolv_conf.write_text("nameserver 127.0.0.1\n")
    lbd.hosts.write_text("10.2.0.12 listed\n")
    lbd.start(
        service("v4", WEB, ["web:8080", "listed:8080"]),
        service("v6", f"[{VIP6}]:80", ["web.shop:8080", "srv:_http._tcp.web weight=1"]),
        service("either", f"{VIP}:81", ["web:8080", "srv:_http._tcp.web"], forward="fullnat"),
    )
    wait_serving(lbd, TWO)
    lbd.resolv_conf.write_text(
        f"nameserver {SERVER}\nsearch shop.svc.cluster.local svc.cluster.local\noptions ndots:5\n"
    )
    lbd.hosts.write_text("10.2.0.13 listed\n")
    wait_serving(lbd, ONE, THREE)
    wait_serving(lbd, "[fd00:2::11]:8080", "[fd00:2::13]:8080", index=1)
    wait_serving(lbd, ONE, "[fd00:2::13]:8080", index=2)
    assert spread(site.client, 4, VIP6) == {"backend1": 2, "backend3": 2}


def test_check_asks_nothing_and_mute_servers_hold_nothing_up(site, lbd, servers):
    """With eight of them, a lookup takes a minute to fail."""
    ports = range(5300, 5308)
    with contextlib.ExitStack() as stack:
        mute = [stack.enter_context(site.client.socket(kind=socket.SOCK_DGRAM)) for _ in ports]
        for server, port in zip(mute, ports, strict=True):
            server.bind((SERVER, port))
        lbd.start(service("web", WEB, [ONE]), resolvers=" ".join(f"{SERVER}:{p}" for p in ports))
        lbd.write(service("web", WEB, [ONE, "web.test:8080"]))
        assert "2 backends" in site.router.run(*lbd.inside("check")).stdout
        assert not select.select(mute, [], [], 0)[0]
        lbd.process.signal(signal.SIGHUP)
        asked = wait_for(lambda: select.select(mute, [], [], 0)[0])
        assert b"\x03web\x04test" in asked[0].recv(512)
        assert lbd.name()["pending"]
        wait_serving(lbd, ONE)
        assert get(site.client) == "backend1"
