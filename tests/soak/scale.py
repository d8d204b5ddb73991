# SPDX-License-Identifier: BSD-2-Clause
"""CPU time and peak memory of each job, at one size and at ten times that. See scripts/soak."""

import contextlib
import json
import socket
import struct
import sys

import gauges
from lbd_rig import VIP, Lbd, ask, connect, get, service
from two_nodes import Hypervisor

from lab import Lab, Nginx, Site, program, wait_for
from lab.captures import pcap
from lab.libvirt import Libvirtd

RUNS = 3
# Ten, and room for sorting and for caches that the larger job outgrows.
MOST = 13


def address(number):
    return f"10.{64 + (number >> 16)}.{number >> 8 & 255}.{number & 255}"


def cost_of_daemon(process):
    return gauges.cpu_seconds(process.pid), gauges.status(process.pid, "VmHWM")


def cost_of_command(host, *command):
    """GNU time cuts CPU times down to 10 ms, a third of the smallest job's. Bash gives 1 ms."""
    peak = host.folder / "peak"
    timed = ("bash", "-c", 'TIMEFORMAT="%3U %3S"; time "$@"', "bash", "/usr/bin/time")
    log = host.run(*timed, "-o", peak, "-f", "%M", *command).stderr
    return sum(map(float, log.split()[-2:])), int(peak.read_text())


def instructions_of_command(host, *command):
    report = host.folder / "counts"
    counter = ("valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={report}")
    host.run(*counter, *command, timeout=1800)
    return int(report.read_text().rpartition("summary:")[2])


def served_site(lab):
    site = Site(lab, backends=1)
    site.backends[0].ip("route add local 10.64.0.0/10 dev lo")
    site.router.route("10.64.0.0/10", "10.2.0.11")
    Nginx(site.backends[0])
    return site


def lbd_services(lab, count):
    """lbd: start, reload, status and scrape; services of 2 backends"""

    def services(first):
        for n in range(count):
            backends = [f"{address(first + 2 * n + k)}:8080" for k in (1, 2)]
            yield service(f"s{n}", f"11.0.{n >> 8}.{n & 255}:80", backends, check_interval="1h")

    site = served_site(lab)
    lbd = Lbd(site.router, metrics="127.0.0.1:9401").start(*services(0))
    lbd.reload(*services(1))
    assert len(lbd.status()["services"]) == count
    assert get(site.client, "11.0.0.9") == "backend1"
    with connect(site.router, "127.0.0.1", 9401) as scraper:
        assert f'service="s{count - 1}"' in ask(scraper, "/metrics")
    return cost_of_daemon(lbd.process)


def open_flows(site, count, to, seen):
    """Sends datagrams from as many ports, in batches that no buffer drops."""
    sink = site.backends[0].socket(kind=socket.SOCK_DGRAM)
    sink.bind(("", 5353))
    site.client.ip("route add local 10.1.1.0/24 dev lo")
    site.router.route("10.1.1.0/24", "10.1.0.2")
    with sink, site.client.enter():
        for n in range(count):
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                sender.bind((f"10.1.1.{1 + n // 50000}", 1024 + n % 50000))
                sender.sendto(b"?", to)
            sink.recv(1)
    wait_for(lambda: seen() >= count * 0.99, what="the flows")


def lbd_flows(lab, count):
    """lbd: start, schedule in user space, list; flows"""
    site = served_site(lab)
    udp = service("dns", f"{VIP}:53", ["10.2.0.11:5353"], protocol="udp", idle_timeout="1h")
    lbd = Lbd(site.router, datapath="hybrid", max_flows=2 * count).start(udp)
    open_flows(site, count, (VIP, 53), lambda: len(lbd.flows()))
    return cost_of_daemon(lbd.process)


def dpid_flows(lab, count):
    """dpid: start, inspect live; flows"""
    site = served_site(lab)
    keys = f"[dpid]\ninterfaces = front\nworkers = 1\nudp_timeout = 1h\nmax_flows = {2 * count}\n"
    daemon = site.router.daemon(program("dpid"), "-c", site.router.write("dpid.conf", keys))
    status = (program("dpid"), "status", "--json")
    open_flows(site, count, ("10.2.0.11", 5353), lambda: site.router.json(*status)["active_flows"])
    return cost_of_daemon(daemon)


def dpid_file(lab, count):
    """dpid: read a file; flows"""
    host = lab.host("reader")
    start = bytes.fromhex("020000000002 020000000001 0800 4500001d 00000000 4011 0000")
    end = bytes.fromhex("0a000001 9c41 9c42 0009 0000 3f")
    frames = (start + struct.pack("!I", 0x0B000000 + n) + end for n in range(count))
    path = host.folder / "flows.pcap"
    path.write_bytes(pcap(frames, seconds_apart=0))
    return cost_of_command(host, program("dpid"), "-r", path)


def dpid_rules(lab, count):
    """dpid: check; rules"""
    host = lab.host("reader")
    rules = (f"[rule r{n}]\nsrc = {address(n)}\nport = 22\naction = drop\n" for n in range(count))
    return cost_of_command(host, program("dpid"), "check", "-c", host.write("f", "".join(rules)))


def tcshape_peers(lab, count):
    """tcshape: apply; peers"""
    host = served_site(lab).router
    peers = {n: {"AS_ID": n, "IP-Address": address(n), "Bandwidth": 500} for n in range(count)}
    path = host.write("link_info.json", json.dumps(peers))
    daemon = host.daemon(program("tcshape"), "apply", path, "--watch")
    cpu, peak = cost_of_daemon(daemon)
    assert daemon.stop() == 0
    return cpu, peak


def vnuioad_guests(lab, count):
    """vnuioad: start and 50 samples; paused guests"""
    host = lab.host("hypervisor")
    with Libvirtd(host) as libvirtd, contextlib.closing(Hypervisor(libvirtd, host.folder)) as hv:
        for n in range(count):
            libvirtd.idle(f"guest{n}", start=False).virsh("start", "--paused")
        daemon = hv.start()
        hv.pass_samples(50)
        assert len(hv.status()["guests"]) == count
        hv.daemon = None  # or closing would print its log
        return cost_of_daemon(daemon)


def vnuioad_policy(lab, count, cost=cost_of_command):
    """vnuioad: simulate 5 minutes; guests, of which half fit by the NIC"""
    host = lab.host("simulator")
    node = f"cpus = {count // 5}\nmemory = {count * 5 // 8}GiB\n"
    text = "[scenario]\nduration = 5m\nnodes = 0-3\n"
    text += "".join(f"[node {n}]\n{node}" for n in range(4))
    text += "[nic eth0]\nnode = 1\n"
    for n in range(count):
        text += f"[guest g{n}]\nmemory = 1GiB\ncpu = 0.01\ntraffic = {1000 + n} on eth0\n"
    return cost(host, program("vnuioad"), "simulate", host.write("scenario", text))


JOBS = [
    (lbd_services, 800),
    (lbd_flows, 10_000),
    (dpid_flows, 10_000),
    (dpid_file, 100_000),
    (dpid_rules, 10_000),
    (tcshape_peers, 100),
    (vnuioad_guests, 3),
    (vnuioad_policy, 100),
]
# Up to a hundred times the usual size. Known to grow faster: shown, but not judged.
BEYOND = [(tcshape_peers, 1000), (vnuioad_policy, 1000)]
# Its guests outgrow the CPU's caches between these sizes, so its instructions are judged instead.
COUNTED = [(vnuioad_policy, 1000)]


def judge_instructions(job, size):
    with Lab() as lab:
        few = job(lab, size, instructions_of_command)
    with Lab() as lab:
        many = job(lab, 10 * size, instructions_of_command)
    print(f"\n{job.__doc__}: {few:,} and {many:,} instructions, ratio {many / few:.1f}")
    return many / few <= MOST


def least_cost(job, count):
    costs = []
    for _ in range(RUNS):
        with Lab() as lab:
            costs.append(job(lab, count))
    return map(min, zip(*costs, strict=True))


def main(words):
    print("| job | sizes | CPU, s | ratio | peak memory, MiB | ratio |\n" + "|---" * 6 + "|")
    failed = False
    for job, size in JOBS + BEYOND:
        if words and job.__name__ not in words:
            continue
        (cpu, peak), (big_cpu, big_peak) = least_cost(job, size), least_cost(job, 10 * size)
        ratios = big_cpu / cpu, big_peak / peak
        shown = [f"**{ratio:.1f}**" if ratio > MOST else f"{ratio:.1f}" for ratio in ratios]
        failed |= max(ratios) > MOST and (job, size) in JOBS
        print(
            f"| {job.__doc__} | {size:,}, {10 * size:,} | {cpu:.3g}, {big_cpu:.3g} | {shown[0]} "
            f"| {peak / 1024:.0f}, {big_peak / 1024:.0f} | {shown[1]} |",
            flush=True,
        )
    for job, size in COUNTED:
        if not words or job.__name__ in words:
            failed |= not judge_instructions(job, size)
    return failed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
