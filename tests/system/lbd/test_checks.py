# SPDX-License-Identifier: BSD-2-Clause
"""Each kind of check that talks to the backend itself, against real servers."""

import socket

from lbd_check_kit import certificate, nginx_tls, start_with_file, wait_health
from lbd_rig import VIP, VIP6, Lbd, UdpEcho, endpoint, service

from lab import Nginx, program, run, wait_for

DEFAULTS = "[defaults]\nforward = fullnat\ncheck_interval = 300ms\ncheck_rise = 1\ncheck_fall = 1\n"
REQUEST = r"check_send = GET / HTTP/1.0\r\n\r\n"


def run_cases(site, cases):
    """Each case is a backend's line, the lines of its check, and the error to expect."""
    sections = [
        service(f"case{n}", f"{VIP}:{n + 1}", [backend]) + "\n".join(keys) + "\n"
        for n, (backend, keys, _) in enumerate(cases)
    ]
    lbd = Lbd(site.router)
    lbd.write(DEFAULTS, *sections)
    start_with_file(lbd, "/etc/hosts", "10.2.0.11 db.example.org alias.example.org\n")
    wait_health(lbd, *(error for *_, error in cases))
    return lbd


def test_steps_over_tcp_udp_and_http(site):
    # With SSI, nginx does not know the length, and sends each part as a chunk.
    extra = """location = /parts { ssi on; default_type text/html;
        return 200 'all <!--# echo var="none" default="is" --> well'; }
        location = /host { return 200 "[$http_host]"; }"""
    Nginx(site.backends[0], extra=extra)
    web, parts, udp = "10.2.0.11:8080", "check = http /parts", "check = udp"
    brief = "check_timeout = 500ms"
    site.router.route("10.3.0.0/24", "10.2.0.12")
    site.backends[1].sysctl({"net.ipv4.ip_forward": 1, "net.ipv4.icmp_ratelimit": 0})
    site.backends[1].ip("route add unreachable 10.3.0.0/24")
    with (
        UdpEcho(site.backends[:1]),
        site.backends[0].socket(kind=socket.SOCK_DGRAM) as mute,
    ):
        mute.bind(("", 514))
        site.backends[0].sysctl({"net.ipv4.icmp_ratelimit": 0})
        cases = [
            (web, [REQUEST, "check_expect = 200 OK", "check_expect = backend1"], ""),
            (web, [REQUEST, "check_expect = 404"], r'no "404" in the answer; got "HTTP/1.1 200'),
            (web, ["check_expect = 220", brief], 'no "220" within 500 ms'),
            (web, [parts, "check_expect = all is well"], ""),
            (web, [parts, "check_expect = nginx"], 'no "nginx" in the body; got "all is well"'),
            (web, ["check = http /no", "check_status = 200, 404"], ""),
            (web, ["check = http /no", "check_status = 200, 500-503"], "expected 200, 500-503"),
            ("db.example.org:8080", ["check = http /host", "check_expect = .org:8080]"], ""),
            ("10.2.0.11:1 check_port=8080", ["check_port = 2"], ""),
            ("[fd00:2::11]:8080", ["check = http /peer", "check_expect = fd00:2::1"], ""),
            ("10.2.0.11:5353", [udp, r"check_send = \x00\xff", r"check_expect = 1 \0\xff"], ""),
            ("[fd00:2::11]:5353", [udp, "check_expect = backend1"], ""),
            ("10.2.0.11:5353", [udp, "check_expect = other", brief], 'got "backend1 "'),
            ("10.2.0.11:514", [udp, "check_expect = any", brief], 'no "any" within'),
            ("10.2.0.11:514", [udp, brief], ""),
            ("10.2.0.11:515", [udp], "UDP: Connection refused"),
            ("10.3.0.1:514", [udp], "UDP: No route to host"),
        ]
        run_cases(site, cases)
        assert mute.recv(1) == b""


def test_tls_verifies_the_server_and_shows_a_certificate(site):
    folder, backend = site.router.folder, site.backends[0]
    root, _ = certificate(folder, "ca")
    middle, _ = certificate(folder, "middle", issuer="ca")
    other, _ = certificate(folder, "other")
    server = certificate(folder, "server", "IP:10.2.0.11", "DNS:db.example.org", issuer="ca")
    own, own_key = certificate(folder, "own", issuer="middle")
    whole = folder / "whole.pem"
    whole.write_text("\ufeff" + own.read_text() + middle.read_text() + own_key.read_text())
    whole.write_bytes(whole.read_bytes().replace(b"\n", b"\r\n"))
    Nginx(backend, extra=f"listen 443 ssl; listen [::]:443 ssl; {nginx_tls(*server)}")
    strict = backend.spawn(
        *("openssl", "s_server", "-accept", 444, "-www", "-tls1_3", "-CAfile", root),
        *("-cert", server[0], "-key", server[1], "-Verify", 2, "-verify_return_error"),
    )
    strict.wait_until(lambda: backend.listening(444), "s_server to listen")
    web, tls, ca = "10.2.0.11:443", "check = tls", "check_ca_file = ca.crt"
    cases = [
        (web, [tls], ""),
        (web, [tls, ca, REQUEST, "check_expect = backend1"], ""),
        (web, ["check = https", ca, "check_host = db.example.org:443"], ""),
        (web, [tls, "check_ca_file = server.crt"], ""),
        ("db.example.org:443", [tls, ca], ""),
        ("alias.example.org:443", [tls, ca], "the certificate is not for alias.example.org;"),
        (web, [tls, ca, "check_host = example.org"], "the certificate is not for example.org"),
        ("[fd00:2::11]:443", [tls, ca], "the certificate is not for fd00:2::11"),
        ("[fd00:2::11]:443", [tls, ca, "check_host = 10.2.0.11"], ""),
        ("10.2.0.11:8080", [tls], "TLS: "),
        ("10.2.0.11:444", [tls], "alert certificate required"),
        ("10.2.0.11:444", ["check = https", "check_cert_file = whole.pem"], ""),
        (web, [tls, f"check_ca_file = {other}"], "TLS: the certificate is not trusted"),
    ]
    lbd = run_cases(site, cases)
    assert f"{whole} holds a secret" in lbd.process.stderr

    other.write_text(other.read_text() + root.read_text())
    lbd.run("reload")
    wait_health(lbd, *(error for *_, error in cases[:-1]), "")


def test_certificates_that_cannot_serve_are_refused(tmp_path):
    made, key = certificate(tmp_path, "a")
    certificate(tmp_path, "b")
    locked = ("-aes128", "-passout", "pass:secret", "-out", tmp_path / "locked.key")
    run("openssl", "pkey", "-in", key, *locked)
    run("openssl", "x509", "-in", made, "-outform", "der", "-out", tmp_path / "a.der")
    (tmp_path / "cut.crt").write_text(made.read_text() + made.read_text()[:-100])
    own = "check = tls\ncheck_cert_file = a.crt\n"
    for keys, cause in [
        ("check_ca_file = a.key", f":4: check_ca_file: {key} holds no certificate"),
        ("check_ca_file = a.der", ":4: check_ca_file: a PEM file is needed"),
        ("check_ca_file = cut.crt", "cut.crt: certificate 2 is damaged"),
        ("check_ca_file = a.crt", ":1: [service s]: check_ca_file needs check = tls or https"),
        ("check = tls\ncheck_key_file = a.key", "check_key_file needs check_cert_file"),
        (own, "holds no private key: add check_key_file"),
        (own + "check_key_file = a.crt", ":6: check_key_file: "),
        (own + "check_key_file = b.key", "the private key is not that of"),
        (own + "check_key_file = locked.key", "the private key is encrypted"),
        (own + "check_key_file = a.key", ""),
        ("[defaults]\ncheck_ca_file = a.crt", ""),
    ]:
        (tmp_path / "lb.conf").write_text(service("s", f"{VIP}:1", ["10.2.0.11"]) + keys)
        result = run(program("lbd"), "check", tmp_path / "lb.conf", check=False)
        assert result.returncode == bool(cause) and cause in result.stderr, keys


def test_only_a_check_on_the_traffics_port_has_a_proxy_header(site):
    folder, backend = site.router.folder, site.backends[0]
    extra = "listen 80 proxy_protocol; listen 443 ssl proxy_protocol;"
    Nginx(backend, extra=extra + nginx_tls(*certificate(folder, "server")))
    settings = "defaults\n mode http\n timeout client 1m\nfrontend f\n bind :81 accept-proxy\n"
    haproxy = backend.spawn(
        "haproxy", "-db", "-f", backend.write("haproxy.cfg", settings + " monitor-uri /\n")
    )
    haproxy.wait_until(lambda: backend.listening(81), "HAProxy to listen")
    proxy, http = "proxy_protocol = v2", "check = http"
    cases = [
        ("10.2.0.11:80", [proxy, http], ""),
        ("10.2.0.11:81", [proxy, http], ""),
        ("10.2.0.11:443", [proxy, "check = https"], ""),
        ("10.2.0.11:80 check_port=8080", [proxy, http], ""),
        ("10.2.0.11:8080", [proxy, http], "HTTP status 400"),
        ("10.2.0.11:80", [http], "no HTTP answer"),
        ("10.2.0.11:82", [proxy], ""),
    ]
    with backend.socket() as plain:
        plain.bind(("", 82))
        plain.listen(4096)
        lbd = run_cases(site, cases)
        with plain.accept()[0] as check:
            assert check.recv(99) == b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0"

    ports = f"{VIP}:81, {VIP}:440-450"
    backends = ["10.2.0.11", "10.2.0.11:80", "fd00:2::11 check_port=8080"]
    lbd.reload(
        DEFAULTS,
        service("first", ports, backends, proxy_protocol="v2", check="http"),
        service(
            "in-range",
            endpoint(VIP6, "440-450"),
            backends[:1],
            proxy_protocol="v2",
            check="https",
            check_port=443,
        ),
    )
    wait_health(lbd, "", "", "", "")


def test_under_direct_return_a_udp_check_also_needs_the_services_address(site):
    site.backends[0].address("lo", f"{VIP}/32")
    keys = {"protocol": "udp", "forward": "dsr", "check": "udp", "check_expect": "backend"}
    with UdpEcho(site.backends[:2]):
        lbd = Lbd(site.router).start(
            DEFAULTS, service("echo", f"{VIP}:5353", site.addresses, check_timeout="500ms", **keys)
        )
        wait_health(lbd, "", f"does it have {VIP}?", "UDP: Connection refused")


def test_a_reload_ends_the_check_that_is_under_way(site):
    def is_talking():
        return site.router.run("ss", "-Htn", "dport = :8080").stdout

    def is_sleeping():
        return "sleep 1h" in run("ps", "-eo", "args").stdout

    Nginx(site.backends[0])
    head = DEFAULTS + service("s", f"{VIP}:80", ["10.2.0.11:8080"], check_timeout="1h")
    lbd = Lbd(site.router).start(head)
    lbd.reload(head, "check_expect = never")
    wait_for(is_talking)
    lbd.reload(head, "check = exec /bin/sleep 1h")
    wait_for(lambda: is_sleeping() and not is_talking())
    lbd.reload(head, "check = http /missing")
    wait_health(lbd, "HTTP status 404")
    wait_for(lambda: not is_sleeping())
