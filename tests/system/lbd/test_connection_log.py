# SPDX-License-Identifier: BSD-2-Clause
"""`log = on`: a line of JSON as each connection ends."""

import itertools
import json
import signal
import socket
import stat
import struct
from datetime import UTC, datetime

from lbd_rig import VIP, VIP6, Lbd, UdpEcho, ask_udp, connect, endpoint, service
from lbd_ways import TcpEcho, assert_echoes, balancer, call, greeted, greeting, restart, ways

from lab import wait_for

NAME = 'say "it" \\'


def lines_of(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def entry_of(path, connection):
    """Closes the connection, and waits for its one line."""
    client = endpoint(*connection.getsockname()[:2])
    connection.close()
    (entry,) = wait_for(
        lambda: [each for each in lines_of(path.read_text()) if each["client"] == client],
        what=f"the line of {client}",
    )
    return entry


@ways("tc-firewall", "xdp")
def test_a_line_tells_who_sent_how_much_and_why_it_ended(site, way):
    path, server = site.router.folder / "connections.log", site.addresses[0]
    keys = {"protocol": "tcp, udp", "forward": "fullnat", "check": "none"}
    lbd = balancer(site, way).start(
        "[defaults]\nlog = on\n",
        service(NAME, f"{VIP}:7000-7001, [{VIP6}]:7000", [server], **keys),
        service("brief", f"{VIP}:80", [f"{server}:7000"], idle_timeout="1s", **keys),
        service("quiet", f"{VIP}:81", [f"{server}:7000"], log="off", **keys),
        log_file=path,
    )
    ports = itertools.count(5000)

    def opened(address, port, kind=socket.SOCK_STREAM):
        return connect(site.client, address, port, ("", next(ports)), kind)

    with TcpEcho(site.backends, 7000), UdpEcho(site.backends, 7000):
        call(site.client, VIP, 81)
        idle, datagrams = opened(VIP, 80), opened(VIP, 80, socket.SOCK_DGRAM)
        datagrams.send(b"12345")
        for vip in (VIP, VIP6):
            start = datetime.now(UTC).timestamp()
            connection = opened(vip, 7000)
            hello, client = greeting(connection), endpoint(*connection.getsockname()[:2])
            assert_echoes(connection, 1000)
            entry = entry_of(path, connection)
            ended = datetime.fromisoformat(entry.pop("time")).timestamp()
            assert start - 1 < ended - entry.pop("duration_seconds") <= ended
            assert ended < datetime.now(UTC).timestamp() + 1
            # A loaded host may send a segment twice.
            assert entry.pop("bytes_in") in range(1000, 10_000, 1000)
            assert 1000 + len(" ".join(map(str, hello))) < entry.pop("bytes_out") < 10_000
            assert entry == {
                "service": NAME,
                "protocol": "tcp",
                "client": client,
                "listen": endpoint(vip, 7000),
                "source": endpoint(hello.peer, hello.peer_port),
                "backend": f"{server}:7000",
                "reason": "closed",
            }

        connection = opened(VIP, 7000)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        assert entry_of(path, connection)["reason"] == "client_reset"

        connection = site.client.socket()
        connection.bind(("10.1.0.2", next(ports)))
        connection.connect_ex((VIP, 7001))
        assert entry_of(path, connection)["reason"] == "backend_reset"

        connection, answered = opened(VIP, 7000), opened(VIP, 7000, socket.SOCK_DGRAM)
        ask_udp(answered, b"123")
        lbd.run("kill", NAME, "--client", "10.1.0.2")
        assert entry_of(path, connection)["reason"] == "killed"
        entry = entry_of(path, answered)
        assert (entry["bytes_in"], entry["bytes_out"]) == (3, len("backend1 123"))

        entry = entry_of(path, datagrams)
        assert (entry["protocol"], entry["bytes_in"]) == ("udp", 5)
        wait_for(lambda: not lbd.flows("brief"), what="the connection to expire")
        assert entry_of(path, idle)["reason"] == "idle"
    assert len(lines_of(path.read_text())) == 8
    assert not path.stat().st_mode & stat.S_IROTH


def test_no_line_is_lost_to_a_restart_or_to_rotation(site):
    path = site.router.folder / "connections.log"
    web = service("web", f"{VIP}:7000", site.addresses, check="none", log="on")
    lbd = Lbd(site.router).start(web)
    with TcpEcho(site.backends, 7000):
        call(site.client, VIP, 7000)
        wait_for(lambda: lines_of(lbd.process.stdout), what="a line on standard output")
        lbd.reload(web, log_file=path)

        lasting = greeted(site.client, VIP, 7000)
        assert_echoes(lasting, 5000)
        lbd.process.stop(signal.SIGKILL)
        for _ in range(20):
            call(site.client, VIP, 7000)
        restart(lbd, signal.SIGKILL)
        wait_for(lambda: len(lines_of(path.read_text())) == 20, what="what ended meanwhile")

        old = path.rename(path.with_suffix(".1"))
        lbd.run("reload")
        assert entry_of(path, lasting)["bytes_in"] >= 5000
        assert len(lines_of(old.read_text())) == 20

        lbd.write(web, log_file=path / "nowhere")
        assert "log_file: cannot open" in lbd.run("reload", check=False).stderr
        assert entry_of(path, connect(site.client, VIP, 7000, ("", 5000)))
