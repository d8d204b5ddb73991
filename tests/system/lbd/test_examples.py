# SPDX-License-Identifier: BSD-2-Clause
"""The files in examples/ for Redis, FTP, DNS and Kubernetes, as they are, with real servers."""

import ftplib

import pytest
from lbd_check_kit import certificate, nginx_tls, start_example, wait_health
from lbd_rig import VIP, VIP6, connect

from lab import ROOT, Nginx, wait_for


def serve(host, port, *command):
    process = host.spawn(*command)
    process.wait_until(lambda: host.listening(port), f"{command[0]} to listen")
    return process


def redis(host, address, *words):
    command = ("redis-cli", "--no-auth-warning", "-a", "secret", "-h", address)
    return host.run(*command, *words).stdout.strip()


def test_redis_clients_follow_a_failover(site):
    for backend, role in zip(site.backends, ("", "replicaof 10.2.0.11 6379"), strict=False):
        settings = f"""
            include {ROOT}/examples/lbd-redis/redis.conf
            dir {backend.folder}
            requirepass secret
            masterauth secret
            repl-diskless-sync-delay 0
            {role}"""
        serve(backend, 6379, "redis-server", backend.write("redis.conf", settings))
    lbd = start_example(site.router, "redis")
    replica = 'no "role:master" in the answer'
    wait_health(lbd, "", replica)
    assert redis(site.client, VIP, "set", "key", "before") == "OK"
    wait_for(lambda: "state=online" in redis(site.client, VIP, "info", "replication"))

    with connect(site.client, port=6379) as lasting:
        lasting.sendall(b"AUTH secret\r\n")
        assert lasting.recv(99) == b"+OK\r\n"
        assert redis(site.router, "10.2.0.11", "failover") == "OK"
        wait_health(lbd, replica, "")
        with pytest.raises(ConnectionResetError):
            lasting.recv(1)
    assert redis(site.client, VIP, "getset", "key", "after") == "before"
    assert redis(site.router, "10.2.0.12", "get", "key") == "after"


def test_passive_ftp_reaches_the_server_of_the_control_connection(site):
    servers = []
    for backend in site.backends[:2]:
        for name in ("files", "empty"):
            (backend.folder / name).mkdir()
        backend.write("files/name", backend.name * 20000)
        settings = (ROOT / "examples/lbd-ftp/vsftpd.conf").read_text() + (
            f"anonymous_enable=YES\nanon_root={backend.folder}/files\n"
            f"secure_chroot_dir={backend.folder}/empty\n"
        )
        servers.append(serve(backend, 21, "vsftpd", backend.write("vsftpd.conf", settings)))
    lbd = start_example(site.router, "ftp")
    wait_health(lbd, "", "")
    clients = [f"10.1.0.{n}" for n in range(10, 14)]
    site.client.address("eth0", *(f"{client}/24" for client in clients))

    def download(client):
        """Returns the name of the server of three transfers."""
        with site.client.enter(), ftplib.FTP(VIP, timeout=60, source_address=(client, 0)) as ftp:
            ftp.trust_server_pasv_ipv4_address = True
            ftp.login()
            pieces = []
            for _ in range(3):
                ftp.retrbinary("RETR name", pieces.append)
        name = b"".join(pieces)[:8]
        assert b"".join(pieces) == name * 60000
        return name.decode()

    assert {download(client) for client in clients} == {"backend1", "backend2"}
    servers[0].kill()
    wait_health(lbd, "connect: Connection refused", "")
    assert {download(client) for client in clients} == {"backend2"}


NSD = """server:
    ip-address: {address}
    username: ""
    zonesdir: "{folder}"
    pidfile: ""
    zonelistfile: "zone.list"
    xfrdfile: ""
    xfrdir: "{folder}"
    database: ""
remote-control:
    control-enable: no
zone:
    name: example.org
    zonefile: "zone"
"""
ZONE = """$TTL 60
@ SOA ns hostmaster 1 60 60 60 60
who TXT {name}
big TXT {big}
"""


def test_dns_is_served_over_both_protocols_and_versions(site):
    def start_nsd(backend, address):
        settings = NSD.format(address=address, folder=backend.folder)
        return serve(backend, 53, "nsd", "-d", "-c", backend.write("nsd.conf", settings))

    def dig(server, *words):
        return site.client.run("dig", f"@{server}", "+short", "+timeout=20", *words).stdout.split()

    big = [f'"{letter * 250}"' for letter in "abcdefgh"]
    first, second, _ = site.backends
    first.write("zone", ZONE.format(name=first.name, big=" ".join(big)))
    start_nsd(first, "10.2.0.11")
    lame = start_nsd(second, "10.2.0.12")
    lbd = start_example(site.router, "dns")
    wait_health(lbd, "", "DNS over UDP answers SERVFAIL")
    assert dig(VIP, *["who.example.org", "TXT"] * 4) == ['"backend1"'] * 4

    lame.stop()
    wait_for(lambda: not second.listening(53))
    second.write("zone", ZONE.format(name=second.name, big=" ".join(big)))
    start_nsd(second, "10.2.0.12")
    wait_health(lbd, "", "")
    for server, source in ((VIP, "10.1.0.2#5300"), (VIP6, "fd00:1::2#5300")):
        for way in (["-b", source], ["+tcp"]):
            answers = [dig(server, *way, "who.example.org", "TXT") for _ in range(4)]
            assert {answer for (answer,) in answers} == {'"backend1"', '"backend2"'}
        # It is too long for a datagram, so dig asks again by TCP.
        assert dig(server, "big.example.org", "TXT") == big

    wall = "add table ip t; add chain ip t c { type filter hook input priority 0; };"
    first.run("nft", f"{wall} add rule ip t c tcp dport 53 reject with tcp reset")
    wait_health(lbd, "connect: Connection refused", "")


# As an API server that takes no anonymous request. It is not ready while the file `sick` exists.
API = """listen 6443 ssl; ssl_verify_client on; ssl_client_certificate {ca}; {tls}
    location = /readyz {{
        if (-f $document_root/sick) {{ return 500 "[-]etcd failed"; }}
        return 200 ok;
    }}"""
INGRESS = """listen 80 proxy_protocol; listen 443 ssl proxy_protocol; {tls}
    location = /healthz {{ return 200; }}
    location = /client {{ return 200 "$proxy_protocol_addr $server_port"; }}"""


def test_kubernetes_api_and_ingress(site):
    folder = site.router.folder
    ca, _ = certificate(folder, "ca")
    own, key = certificate(folder, "lbd", issuer="ca")
    certificate(folder, "stranger")
    apis = []
    for backend, address, issuer in zip(
        site.backends, site.addresses, ("ca", "ca", "stranger"), strict=True
    ):
        tls = nginx_tls(
            *certificate(folder, backend.name, f"IP:{address}", f"IP:{VIP}", issuer=issuer)
        )
        apis.append(Nginx(backend, port=8001, extra=API.format(ca=ca, tls=tls)))
        if issuer == "ca":
            Nginx(backend, port=8002, extra=INGRESS.format(tls=tls))
    lbd = start_example(site.router, "kubernetes")
    ingress = ("", "", "connect: Connection refused")
    wait_health(lbd, "", "", "the certificate is not trusted", *ingress)

    def curl(url):
        words = ("-sS", "--cacert", ca, "--cert", own, "--key", key)
        return site.client.run("curl", *words, url).stdout.strip()

    assert curl(f"http://{VIP}/client") == "10.1.0.2 80"
    assert curl(f"https://{VIP}/client") == "10.1.0.2 443"
    assert curl(f"https://{VIP}:6443/") in ("backend1", "backend2")
    (apis[0].files / "sick").touch()
    wait_health(lbd, "HTTP status 500, expected 200", "", "not trusted", *ingress)
    assert {curl(f"https://{VIP}:6443/") for _ in range(3)} == {"backend2"}
