# SPDX-License-Identifier: BSD-2-Clause
"""What dpid's tests share: the daemon, real servers, and packets to order."""

import contextlib
import json
import os
import signal
import socket
import ssl
import struct

from scapy.layers.dns import DNS, DNSQR
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether

from lab import program, run, wait_for

DPID = program("dpid")
LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def parse(text):
    """The whole lines of JSON in a text that may still be growing."""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def only(records, **wanted):
    found = [r for r in records if wanted.items() <= r.items()]
    assert len(found) == 1, records
    return found[0]


def read(path, *flags):
    return parse(run(DPID, "-r", path, "--json", *flags).stdout)


class Dpid:
    """A daemon that writes JSON. `settings` go in [dpid], and may go on with rules."""

    def __init__(self, host, interfaces, settings="", *flags):
        self.host = host
        self.socket = host.folder / "dpid.sock"
        self.configure(interfaces, settings)
        self.process = host.daemon(DPID, "-c", self.config, "--json", *flags)

    def configure(self, interfaces, settings):
        heading = f"[dpid]\ninterfaces = {interfaces}\ncontrol = {self.socket}\nworkers = 2\n"
        heading += "closed_timeout = 500ms\n"
        self.config = self.host.write("dpid.conf", heading + settings)

    def ask(self, command, *flags):
        return self.host.json(DPID, command, "--control", self.socket, "--json", *flags)

    def wait_record(self, **wanted):
        def found():
            return [r for r in parse(self.process.stdout) if wanted.items() <= r.items()]

        self.process.wait_until(found, f"a record with {wanted}")
        return found()[0]

    def stop(self):
        """The records of all flows."""
        assert self.process.stop() == 0, self.process.stderr
        return [r for r in parse(self.process.stdout) if r["event"] == "end"]


def curl(host, url, *flags, check=True):
    return host.run("curl", "-sSg", "--noproxy", "*", *flags, url, check=check)


def tc(host, command):
    return host.run("tc", *command.split()).stdout


def count(host, hook, match, priority=0):
    """Starts an nftables counter, and gives a function that reads it."""
    name = f"count{abs(hash((hook, match)))}"
    chain = f"chain c {{ type filter hook {hook} priority {priority}; {match} counter; }}"
    host.run("nft", "-f", "-", input=f"table inet {name} {{ {chain}; }}\n")

    def packets():
        rule = host.json("nft", "-j", "list", "table", "inet", name)["nftables"][-1]["rule"]
        return rule["expr"][-1]["counter"]["packets"]

    return packets


def connect(web, name, address="10.2.0.11"):
    client = web.client.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    client.connect((address, 80))
    client.sendall(b"GET / HTTP/1.1\r\nHost: %s\r\n\r\n" % name)
    return client


def freeze(dpid):
    dpid.process.signal(signal.SIGSTOP)
    os.waitid(os.P_PID, dpid.process.pid, os.WSTOPPED)


def serve_tls(host):
    key, cert = host.folder / "key.pem", host.folder / "cert.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    run("openssl", *request.split(), "-keyout", key, "-out", cert)
    host.spawn("openssl", "s_server", "-www", "-accept", 443, "-key", key, "-cert", cert)
    wait_for(lambda: host.listening(443))


def serve_ssh(host):
    key = host.folder / "host_key"
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
    run("mkdir", "-p", "/run/sshd")
    host.spawn(
        "/usr/sbin/sshd",
        "-De",
        "-f",
        "/dev/null",
        "-h",
        key,
        "-o",
        "PidFile=none",
        "-o",
        "AuthorizedKeysFile=none",
    )
    wait_for(lambda: host.listening(22))


def ssh_command(address):
    """It offers no key and no password, so a server that is reached says "Permission denied"."""
    options = [
        "BatchMode=yes",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
        "PubkeyAuthentication=no",
    ]
    return ["ssh", "-F", "/dev/null", *(f"-o{option}" for option in options), f"nobody@{address}"]


def serve_dns(host):
    flags = "--keep-in-foreground --conf-file=/dev/null --no-resolv --no-hosts --pid-file="
    host.spawn("dnsmasq", *flags.split(), "--address=/#/192.0.2.1")
    wait_for(lambda: host.listening(53, "udp"))


def query(name="www.example.org", sport=12345):
    return UDP(sport=sport, dport=53) / DNS(rd=1, qd=DNSQR(qname=name))


def ipv4(**fields):
    return IP(**{"src": "10.7.0.1", "dst": "10.7.0.2", **fields})


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    client = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name)
    with contextlib.suppress(ssl.SSLWantReadError):
        client.do_handshake()
    return outgoing.read()


def conversation(dport, *turns, sport=40000, handshake=True, close=False):
    """Frames of a TCP flow. A turn is bytes from the client, or [bytes] from the server."""
    seq, frames = [1000, 5000], []

    def say(side, flags, data=b""):
        ip = ipv4(src="10.7.0.2", dst="10.7.0.1") if side else ipv4()
        ports = {"sport": dport, "dport": sport} if side else {"sport": sport, "dport": dport}
        frames.append(
            LINK / ip / TCP(**ports, flags=flags, seq=seq[side], ack=seq[1 - side]) / data
        )
        seq[side] += len(data) + ("S" in flags or "F" in flags)

    for side, flags in [(0, "S"), (1, "SA"), (0, "A")] if handshake else []:
        say(side, flags)
    for turn in turns:
        say(*((1, "PA", turn[0]) if isinstance(turn, list) else (0, "PA", turn)))
    for side, flags in [(0, "FA"), (1, "FA"), (0, "A")] if close else []:
        say(side, flags)
    return frames


def get(host="www.example.org", extra=""):
    return f"GET / HTTP/1.1\r\nHost: {host}\r\n{extra}\r\n".encode("latin-1")


def send(host, frames, device="eth0"):
    with host.socket(socket.AF_PACKET, socket.SOCK_RAW) as wire:
        wire.bind((device, 0))
        # Built beforehand, so that no flow times out between two of its frames.
        for frame in [bytes(frame) for frame in frames]:
            wire.send(frame)


def strangers(count, packet=None):
    """Frames that are each a flow of their own. By default SYNs, whose flows await a verdict."""
    model = bytes(LINK / ipv4() / (packet or TCP(sport=40001, dport=40002)))
    return (model[:26] + struct.pack("!I", 0x0B000000 + n) + model[30:] for n in range(count))
