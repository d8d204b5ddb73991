# SPDX-License-Identifier: BSD-2-Clause
"""All four daemons on one router: other users, odd requests, and names that are not plain text."""

import json
import os
import socket
import unicodedata
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lab import ROOT, Lab, Site, program, run, wait_for

SECRET = "c0mmunity-secret"
NAME = 'a"b\\<i>{x},%n\x1b(0\x9b2j\u202ez'
PORTS = {"lbd": 9001, "dpid": 9002, "vnuioad": 9003, "tcshape": 9004}
STRANGER, NOBODY = 54321, 65534

SETTINGS = {
    "lbd": f"max_flows = 1000\n[service {NAME}]\nlisten = 10.9.9.9:80\ncheck = none\n"
    f"load = snmp\nsnmp_community = {SECRET}\nbackend = 10.2.0.11\n",
    "dpid": f"interfaces = front\nworkers = 1\n[rule {NAME}]\nport = 80\naction = dscp 8\n",
    "vnuioad": "",
    "tcshape": "",
}

# Prints the answer to a line sent to a socket.
CLIENT = """
import socket, sys
client = socket.socket(socket.AF_UNIX)
client.connect(sys.argv[1])
print("connected")
try:
    client.sendall(b'{"command": "status"}\\n')
    print(client.recv(9).decode())
except ConnectionError:
    pass
"""


class Suite:
    def __init__(self, site):
        self.site, self.host = site, site.router
        peer = {"AS_ID": NAME, "Bandwidth": 100000, "IP-Address": "10.1.0.2"}
        self.peers = self.host.write("link_info.json", json.dumps({"1": peer}))
        self.configs, self.daemons = {}, {}
        flags = {"dpid": ["--csv", "--events"], "tcshape": ["apply", self.peers, "--watch"]}
        for name, port in PORTS.items():
            text = f"[{name}]\nmetrics = 127.0.0.1:{port}\n{SETTINGS[name]}"
            config = self.configs[name] = self.host.write(f"{name}.conf", text)
            config.chmod(0o600)
            self.daemons[name] = self.host.daemon(program(name), *flags.get(name, []), "-c", config)

    def run(self, name, *words):
        return self.host.run(program(name), *words).stdout

    def run_as(self, uid, *words):
        user = ("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups")
        return self.host.run(*user, *words, check=False)

    def metrics(self, name):
        url = f"http://127.0.0.1:{PORTS[name]}/metrics"
        return self.host.run("curl", "-sSf", "--noproxy", "*", url).stdout


@pytest.fixture(scope="module")
def suite():
    with Lab() as lab:
        made = Suite(Site(lab, backends=1))
        yield made
        assert all(daemon.running for daemon in made.daemons.values()), lab.logs()


def socket_of(name):
    return Path(f"/run/vnfkit/{name}.sock")


def is_plain(text):
    return all(c == "\n" or unicodedata.category(c) not in ("Cc", "Cf") for c in text)


@pytest.mark.parametrize("uid", [STRANGER, NOBODY])
def test_another_user_changes_nothing(suite, uid):
    def filters():
        return suite.host.run("tc", "filter", "show", "dev", "front", "ingress").stdout

    before = filters(), suite.peers.read_text()
    for name, *words in (
        ("lbd", "reload"),
        ("lbd", "drain", NAME, "10.2.0.11"),
        ("lbd", "flows"),
        ("lbd", "detach"),
        ("dpid", "reload"),
        ("dpid", "top", "--once"),
        ("vnuioad", "reload"),
        ("vnuioad", "restore"),
        ("tcshape", "reload"),
        ("tcshape", "reset"),
        ("tcshape", "set", suite.peers, NAME, "1mbit"),
    ):
        result = suite.run_as(uid, program(name), *words)
        assert result.returncode == 1 and "root" in result.stderr, (name, words, result)
    assert (filters(), suite.peers.read_text()) == before


@pytest.mark.parametrize("name", PORTS)
def test_a_socket_that_was_opened_to_all_still_serves_only_root(suite, name):
    command = ("/usr/bin/python3", "-c", CLIENT, socket_of(name))
    assert socket_of(name).stat().st_mode & 0o777 == 0o600
    socket_of(name).chmod(0o666)
    try:
        assert suite.run_as(0, *command).stdout.split() == ["connected", '{"result"']
        for uid in (STRANGER, NOBODY):
            assert suite.run_as(uid, *command).stdout.split() == ["connected"], uid
    finally:
        socket_of(name).chmod(0o600)


def test_no_other_user_can_take_a_lock_or_a_sockets_place(suite):
    folder = Path("/run/vnfkit")
    assert folder.stat().st_mode & 0o022 == 0
    assert any(folder.glob("*.lock"))
    for path in folder.iterdir():
        assert (path.stat().st_uid, path.stat().st_mode & 0o077) == (0, 0), path


@pytest.mark.parametrize("name", PORTS)
def test_no_other_user_reaches_into_the_process(suite, name):
    """That goes for nobody too, although dpid may run as nobody."""
    pid = suite.daemons[name].pid
    for uid in (STRANGER, NOBODY):
        assert "denied" in suite.run_as(uid, "head", "-c0", f"/proc/{pid}/mem").stderr
        assert "denied" in suite.run_as(uid, "ls", f"/proc/{pid}/fd").stderr
    assert "not permitted" in suite.run_as(STRANGER, "kill", "-0", pid).stderr


def test_nobody_cannot_signal_a_dpid_that_has_a_user_of_its_own(suite):
    host = suite.site.client
    users = host.write("passwd", "vnfkit-dpid:x:54320:54320::/:/usr/sbin/nologin\n")
    # The mount is seen by this dpid alone.
    script = f'mount --bind {users} /etc/passwd && exec "$@"'
    flags = ("-i", "eth0", "--workers", 1, "--control", host.folder / "dpid.sock")
    dpid = host.daemon("unshare", "--mount", "sh", "-c", script, "sh", program("dpid"), *flags)
    assert "Uid:\t54320" in Path(f"/proc/{dpid.pid}/status").read_text()
    assert "not permitted" in suite.run_as(NOBODY, "kill", "-0", dpid.pid).stderr
    assert dpid.stop() == 0


def test_the_secret_shows_nowhere(suite):
    lbd = suite.daemons["lbd"]
    wait_for(lambda: "agent" in suite.run("lbd", "status", "--json"), what="a poll to fail")
    command_line = Path(f"/proc/{lbd.pid}/cmdline").read_text()
    status = suite.run("lbd", "status") + suite.run("lbd", "status", "--json")
    assert SECRET not in lbd.stderr + command_line + status + suite.metrics("lbd")
    assert "holds a secret" not in lbd.stderr


@pytest.mark.parametrize("in_own_file", [False, True])
def test_a_secret_that_all_may_read_draws_one_warning(tmp_path, in_own_file):
    config, secret = tmp_path / "lb.conf", tmp_path / "secret"
    line = f"snmp_community_file = {secret}" if in_own_file else f"snmp_community = {SECRET}"
    service = "[service s{0}]\nlisten = 10.9.9.9:{0}\nbackend = 10.2.0.11\n{1}\n"
    config.write_text(service.format(80, line) + service.format(81, line))
    secret.write_text(SECRET)
    holder = secret if in_own_file else config
    for mode, warnings in ((0o644, 1), (0o640, 0)):
        holder.chmod(mode)
        said = run(program("lbd"), "check", config).stderr
        assert said.count("\n") == said.count(f"{holder} holds a secret") == warnings


@pytest.mark.parametrize("name", PORTS)
def test_every_command_survives_arguments_of_every_type(suite, name):
    commands = ["status", "check", "flows", "backend", "drain", "enable", "top", "explain"]
    commands += ["prepare", "release"]
    keys = ["service", "services", "backend", "all", "cursor", "lines", "name", "domain", "xml"]
    values = [None, True, -1, 2**63 - 1, 1e308, "", NAME, "x" * 5000, "<domain/>", [[]], [1], {}]
    for command in commands:
        for value in values:
            for known in ({}, {"service": NAME}):
                request = dict.fromkeys(keys, value) | known | {"command": command}
                with suite.host.socket(socket.AF_UNIX) as client:
                    client.connect(os.fspath(socket_of(name)))
                    client.sendall(json.dumps(request).encode() + b"\n")
                    reply = json.loads(client.makefile().readline())
                assert list(reply) in (["result"], ["error"])


def test_names_from_files_stay_text(suite):
    assert json.loads(suite.run("lbd", "status", "--json"))["services"][0]["name"] == NAME
    assert json.loads(suite.run("tcshape", "show", "--json"))["peers"][0]["as_id"] == NAME
    for output in (
        suite.run("lbd", "status"),
        suite.run("lbd", "status", "--json"),
        suite.run("tcshape", "show", "--interval", 0),
        suite.run("tcshape", "set", suite.peers, NAME, "90mbit"),
        suite.metrics("lbd"),
        suite.metrics("tcshape"),
    ):
        assert "<i>{x},%n" in output and is_plain(output), output
    suite.run("lbd", "drain", NAME, "10.2.0.11")
    suite.daemons["lbd"].wait_log("<i>{x},%n")
    assert all(is_plain(daemon.stderr) for daemon in suite.daemons.values())
    for name in PORTS:
        run("promtool", "check", "metrics", input=suite.metrics(name))


def test_a_host_name_from_the_network_stays_text(suite):
    dpid = suite.daemons["dpid"]
    request = b"GET / HTTP/1.1\r\nHost: %s\xff\r\n\r\n" % NAME.encode()
    server = suite.host.socket()
    server.bind(("10.1.0.1", 80))
    server.listen()

    def shown():
        with suite.site.client.socket() as client:
            client.connect(server.getsockname())
            client.sendall(request)
            with server.accept()[0] as served:
                served.recv(len(request))
                served.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
                client.recv(100)
        return "<i>" in dpid.stdout and "<i>" in suite.run("dpid", "top", "--once")

    with server:
        wait_for(shown, what="the host name in a record and in the table")
    for output in (
        dpid.stdout,
        suite.run("dpid", "top", "--once"),
        suite.run("dpid", "top", "--json", "--once"),
    ):
        assert "<i>{x},%n" in output and is_plain(output), output


def test_a_domains_xml_stays_text_and_means_the_same():
    xml = (ROOT / "tests/fuzz/seeds/domain_xml/placed.xml").read_text()
    name = "a\x9b2J\u202e<é>"
    xml = xml.replace("<name>placed", f"<name><![CDATA[{name}]]>")
    printed = run(program("vnuioad"), "hook", "placed", "restore", input=xml).stdout
    assert is_plain(printed)
    assert ElementTree.fromstring(printed).findtext("name") == name
