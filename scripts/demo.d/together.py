# SPDX-License-Identifier: BSD-2-Clause
"""lbd, dpid and tcshape on one interface: HTTP is held to 1 Mbit/s while TLS runs free."""

import json
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lab import Host, Lab, Nginx, Site, run

SERVICE = "10.9.9.9"
PORTS = {"HTTP": 80, "TLS": 443}
SETTLE_S, MEASURE_S = 1, 4
LB_CONF = "".join(
    f"[service {name.lower()}]\nlisten = {SERVICE}:{port}\n"
    f"backend = 10.2.0.11:{port}\nbackend = 10.2.0.12:{port}\n"
    for name, port in PORTS.items()
)
DPID_CONF = "[rule slow-http]\nprotocol = HTTP\naction = mark 1\n"
LIMITS = {"1": {"AS_ID": "http", "Mark": 1, "Bandwidth": "1mbit", "Interface": "front"}}


def serve_film(lab: Lab, site: Site) -> None:
    key, certificate = lab.folder / "key.pem", lab.folder / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=demo"
    run("openssl", *request.split(), "-keyout", key, "-out", certificate)
    tls = f"listen 443 ssl; ssl_certificate {certificate}; ssl_certificate_key {key};"
    for backend in site.backends:
        with (Nginx(backend, port=80, extra=tls).files / "film").open("wb") as film:
            film.truncate(1 << 40)  # all one hole, so it takes no room


def connect(client: Host, protocol: str) -> socket.socket:
    connection = client.socket()
    connection.connect((SERVICE, PORTS[protocol]))
    if protocol == "HTTP":
        return connection
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context.wrap_socket(connection, server_hostname="shop.example")


def receive_mbit(connection: socket.socket, seconds: float) -> float:
    start, received = time.monotonic(), 0
    while time.monotonic() < start + seconds:
        received += len(connection.recv(1 << 20))
    return received * 8 / (time.monotonic() - start) / 1e6


def download_mbit(client: Host, protocol: str) -> float:
    with connect(client, protocol) as connection:
        connection.sendall(b"GET /film HTTP/1.1\r\nHost: shop.example\r\n\r\n")
        receive_mbit(connection, SETTLE_S)
        return receive_mbit(connection, MEASURE_S)


def main(lab: Lab) -> None:
    site = Site(lab, backends=2)
    router = site.router
    serve_film(lab, site)
    print("lbd balances a service, dpid marks its HTTP flows, and tcshape limits that mark.\n")
    files = {"lb.conf": LB_CONF, "dpid.conf": DPID_CONF, "link_info.json": json.dumps(LIMITS)}
    for name, text in files.items():
        print(f"$ cat {name}\n{text.strip()}")
    lb_conf, dpid_conf, limits = (router.write(name, text) for name, text in files.items())

    print("\n$ lbd -c lb.conf &\n$ dpid -c dpid.conf -i front &\n$ tcshape apply link_info.json")
    lbd = router.daemon("lbd", "-c", lb_conf)
    dpid = router.daemon("dpid", "-c", dpid_conf, "-i", "front", "--json")
    applied = router.run("tcshape", "apply", limits)
    print(applied.stderr + applied.stdout)

    print(f"One client downloads from {SERVICE} by both protocols at once:", flush=True)
    with ThreadPoolExecutor() as pool:
        rates = pool.map(partial(download_mbit, site.client), PORTS)
        for protocol, rate in zip(PORTS, rates, strict=True):
            print(f"  {protocol:4} {rate:8.2f} Mbit/s")

    print(f"\n$ tcshape show\n{router.run('tcshape', 'show').stdout}\ndpid's records:")
    router.run("tcshape", "reset")
    if dpid.stop() or lbd.stop():
        raise SystemExit(lab.logs())
    for flow in map(json.loads, dpid.stdout.splitlines()):
        if flow["dst_ip"] == SERVICE:
            print(
                "  {protocol:4} {src_ip} to {dst_ip}:{dst_port}, {host}: {bytes:,} bytes, "
                "{inspected_packets} packets inspected".format(**flow)
            )


if __name__ == "__main__":
    with Lab() as demo_lab:
        main(demo_lab)
