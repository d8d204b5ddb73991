# SPDX-License-Identifier: BSD-2-Clause
"""Every file reads the same however it was saved or typed, or is refused with the cause."""

import json
import re

import pytest
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from lab import ROOT, program, run
from lab.captures import pcap

SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "two BOMs": lambda text: f"\ufeff{text}".encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "stray spaces": lambda text: text.replace("\n", " \t\n  ").encode(),
}
# Each is refused, and reads after the command that the refusal gives.
ENCODED = {
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16LE with no BOM": lambda text: text.encode("utf-16-le"),
    "UTF-16BE": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "UTF-16BE with no BOM": lambda text: text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
}
LINES = {
    "form feeds": lambda text: text.replace("\n", "\n\f").encode(),
    "no-break spaces": lambda text: text.replace(" ", "\u00a0").encode(),
    "spaces of no width": lambda text: text.replace("\n", "\u200b\n").encode(),
}


def each(pattern, replacement):
    return lambda text: re.sub(pattern, replacement, text, flags=re.MULTILINE).encode()


def upper(match):
    return match[0].upper()


INI = LINES | {
    "upper case": each(r"^\[?\w+", upper),
    "double quotes": each(r" = (.*)", r' = "\1"'),
    "single quotes": each(r" = (.*)", r" = '\1' ; a comment"),
    "no spaces": each(r" = ", "="),
}
JSON = {
    "upper case": each(r'"[\w-]+": ', upper),
    "spaces in keys": each(r'"([\w-]+)": ', r'" \1 " : '),
    "no-break spaces in keys": each(r'"([\w-]+)": ', '"\u00a0\\1\u00a0": '),
    "numbers in quotes": each(r" ([\d.]+|true)(,?)$", r' "\1"\2'),
}


def check(path, text, read, typed):
    """`read` gives what the program made of the file, and its plain form's result is returned."""
    path.write_text(text)
    expected = read()
    for name, form in (SAVED | typed).items():
        assert form(text) != text.encode(), f"{name} changes nothing"
        path.write_bytes(form(text))
        assert read() == expected, name
    return expected


def ask(name, *words):
    return json.loads(run(program(name), *words, "--json").stdout)


def test_lb_conf(site):
    path = site.router.folder / "lb.conf"
    text = f"[lbd]\ncontrol = {path}.sock\nmax_flows = 1000\n"
    text += "[service web]\nlisten = 10.9.9.9:80\nscheduler = maglev\ncheck = none\n"
    text += "backend = 10.2.0.11:8080 weight=3\n"
    path.write_text(text.replace("maglev", "wrr"))
    site.router.daemon(program("lbd"), "-c", path)

    def read():
        run(program("lbd"), "reload", "-c", path)
        return [
            (s["name"], s["listen"], s["scheduler"], b["address"], b["weight"])
            for s in ask("lbd", "status", "-c", path)["services"]
            for b in s["backends"]
        ]

    assert check(path, text, read, INI) == [("web", "10.9.9.9:80", "maglev", "10.2.0.11:8080", 3)]


@pytest.mark.parametrize("form", ENCODED)
def test_another_encoding_is_refused_with_the_command_that_converts_it(tmp_path, form):
    path = tmp_path / "it's $(a) scenario"
    text = (ROOT / "examples/vnuioad-scenario.ini").read_text().replace("router", "Zürich")
    path.write_text(text)
    expected = ask("vnuioad", "simulate", path)
    saved = ENCODED[form](text)
    path.write_bytes(saved)
    path.chmod(0o600)
    refusal = run(program("vnuioad"), "simulate", path, check=False)
    assert refusal.returncode == 1 and f"{path}:" in refusal.stderr
    run("sh", "-c", refusal.stderr.partition("convert it with: ")[2])
    assert ask("vnuioad", "simulate", path) == expected
    assert "Zürich" in [event["guest"] for event in expected["actions"]]
    original = path.with_suffix(".orig")
    assert original.read_bytes() == saved
    assert {file.stat().st_mode & 0o777 for file in (path, original)} == {0o600}


SEEDS = "tests/fuzz/seeds"
CLASSBENCH = f"{SEEDS}/halobench_files"
READERS = {
    "lbd check": "examples/lb.conf",
    "dpid check -c": "examples/dpid.conf",
    "dpid protocols --protocols": f"{SEEDS}/dpid_files/protocols.txt",
    "tcshape check": "examples/link_info.json",
    "tcshape check -c": "examples/tcshape.conf",
    "vnuioad check -c": "examples/vnuioad.conf",
    f"virtbench compare {SEEDS}/virtbench/run.json": f"{SEEDS}/virtbench/run.json",
    f"halobench classify --print-matches --trace {CLASSBENCH}/trace --rules": f"{CLASSBENCH}/rules",
    f"halobench classify --print-matches --rules {CLASSBENCH}/rules --trace": f"{CLASSBENCH}/trace",
}


@pytest.mark.parametrize("command", READERS)
def test_every_reader_refuses_utf_16_until_it_is_converted(tmp_path, monkeypatch, command):
    monkeypatch.chdir(ROOT)
    path = tmp_path / "file"
    name, *words = (*command.split(), path)
    text = (ROOT / READERS[command]).read_text()
    path.write_text(text)
    expected = run(program(name), *words).stdout
    path.write_bytes(ENCODED["UTF-16"](text))
    refusal = run(program(name), *words, check=False)
    assert (refusal.returncode, refusal.stdout) == (1, "")
    assert f"{path}:1: not UTF-8 text" in refusal.stderr
    run("sh", "-c", refusal.stderr.partition("convert it with: ")[2])
    assert run(program(name), *words).stdout == expected


def http_flow(host, sport, port=80):
    """A flow's one frame: a request with that Host header."""
    link = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    headers = IP(src="10.7.0.1", dst="10.7.0.2") / TCP(sport=sport, dport=port, flags="PA")
    return [link / headers / (b"GET / HTTP/1.1\r\nHost: %s\r\nUser-Agent: a\r\n\r\n" % host)]


DPID_FILES = {
    "dpid.conf": (
        "[dpid]\nprotocols = protocols\ncategories = categories\n"
        "[rule mine]\nprotocol = My_Wiki\nport = 80\naction = dscp 8\n",
        INI,
    ),
    "protocols": (
        '# Ours\ntcp:7000-7001,host:"wiki.test"@My Wiki\nhost_risk_mask:"other.test"=0\n',
        LINES
        | {
            "upper case": each(r'[\w.]+[:"]', upper),
            "spaces around signs": each(r"[:,@=]", r" \g<0> "),
            "no quotes": each('"', ""),
            "single quotes": each('"', "'"),
            "a name in quotes": each(r"@(.*)", r'@"\1"'),
        },
    ),
    "categories": (
        "# Ours to block\nother.test\t100\n",
        LINES
        | {
            "upper case": each(r".+", upper),
            "spaces for the tab": each(r"\t", "   "),
            "quotes": each(r"(.*)\t(.*)", r'"\1"\t"\2"'),
        },
    ),
}


@pytest.mark.parametrize("name", DPID_FILES)
def test_dpid_files(tmp_path, name):
    for each_name, (text, _) in DPID_FILES.items():
        (tmp_path / each_name).write_text(text)
    # On this port, HTTP is a risk unless the mask says otherwise.
    flows = http_flow(b"wiki.test", 1) + http_flow(b"other.test", 2, port=8099)
    (tmp_path / "capture").write_bytes(pcap(flows + http_flow(b"third.test", 3, port=8099)))

    def read():
        words = ("-r", tmp_path / "capture", "-c", tmp_path / "dpid.conf", "--json")
        records = map(json.loads, run(program("dpid"), *words).stdout.splitlines())
        return {r["src_port"]: r for r in records}

    text, typed = DPID_FILES[name]
    records = check(tmp_path / name, text, read, typed)
    assert (records[1]["protocol"], records[1]["rule"]) == ("HTTP.My_Wiki", "mine")
    assert (records[2]["category"], records[2]["risks"]) == ("Malware", [])
    assert records[3]["risks"]


@pytest.mark.parametrize(
    ("flag", "line", "cause"),
    [
        ("--protocols", b'host:"*.example.org"@X', "with no *"),
        ("--protocols", 'host:"bücher.example"@X'.encode(), "in ASCII"),
        ("--protocols", b"tcp:81@Caf\xe9", "UTF-8"),
        ("--protocols", "tcp:81@“X”".encode(), "MATCH@NAME"),
        ("--protocols", b"tcp:81@X,Y", "one name"),
        ("--protocols", b"ip_risk_mask:10.0.0.0/99=0", "the length of"),
        ("--protocols", b"ip_risk_mask:10.0.0.1=all", "not a whole number"),
        ("--protocols", b'trusted_issuer_dn:"CN=a:b"', "nDPI takes"),
        ("--categories", b"*.example.org\t100", "with no *"),
        ("--categories", b"a.example,b.example\t100", "a host name"),
    ],
)
def test_what_ndpi_would_misread_is_refused(tmp_path, flag, line, cause):
    (tmp_path / "list").write_bytes(line)
    (tmp_path / "capture").write_bytes(pcap([]))
    result = run(program("dpid"), "-r", tmp_path / "capture", flag, tmp_path / "list", check=False)
    assert result.returncode == 1
    assert "list:1: " in result.stderr and cause in result.stderr


PEER = {"AS_ID": 7, "Bandwidth": 900, "IP-Address": "10.1.0.2"}
TCSHAPE_FILES = {
    "link_info.json": json.dumps({"1": PEER}, indent=1) + "\n",
    "tcshape.conf": "[tcshape]\ninterface = front\nmax_rate = 700\n",
}


@pytest.mark.parametrize("name", TCSHAPE_FILES)
def test_tcshape_files(site, name):
    peers, config = (site.router.write(*item) for item in TCSHAPE_FILES.items())

    def read():
        return site.router.run(program("tcshape"), "apply", peers, "-c", config, "--dry-run").stdout

    typed = JSON if name.endswith("json") else INI
    plan = check(site.router.folder / name, TCSHAPE_FILES[name], read, typed)
    assert "front: AS 7: 10.1.0.2 700 kbit/s" in plan


def test_scenario(tmp_path):
    path = tmp_path / "scenario"
    text = (ROOT / "examples/vnuioad-scenario.ini").read_text()
    result = check(path, text, lambda: ask("vnuioad", "simulate", path), INI)
    assert result["local_pps"] == 300000


def test_vnuioad_conf(tmp_path):
    path = tmp_path / "vnuioad.conf"
    words = ("simulate", ROOT / "examples/vnuioad-scenario.ini", "-c", path)
    text = "[vnuioad]\nmemory = off\nbusy_pps = 100000\n"
    result = check(path, text, lambda: ask("vnuioad", *words), INI)
    assert [(event["guest"], event["action"]) for event in result["actions"]] == [
        ("router", "move")
    ]


def test_virtbench_report(tmp_path):
    path, other = tmp_path / "a.json", tmp_path / "b.json"
    text = (ROOT / "tests/fuzz/seeds/virtbench/run.json").read_text()
    other.write_text(text.replace("100, 101, 99", "200, 201, 199"))
    text = json.dumps(json.loads(text), indent=1) + "\n"
    result = check(path, text, lambda: ask("virtbench", "compare", path, other), JSON)
    assert result["changes"][0]["verdict"] == "better"


def test_the_limiters_config_json(site, monkeypatch):
    monkeypatch.chdir(site.router.folder)
    site.router.write("peers", json.dumps({"1": {**PEER, "Bandwidth": 0}}))
    (site.router.folder / "config_files").mkdir()
    text = json.dumps({"PathToLinkInfo": "peers", "DefaultBandwidth": 800}, indent=1) + "\n"

    def read():
        site.router.run(program("tcshape"), "-l")
        peers = site.router.json(program("tcshape"), "show", "--json", "--interval", 0)["peers"]
        return peers[0]["egress"]["rate_kbit"]

    assert check(site.router.folder / "config_files/config.json", text, read, JSON) == 800


def test_calibration(lab):
    host = lab.host("host")
    path = host.folder / "distances.json"
    config = host.write("conf", f"[vnuioad]\ncalibration = {path}\ncontrol = {path}.sock\n")
    system = host.folder / "sys/devices/system"
    for name, content in (
        ("cpu/online", "0-1"),
        ("node/node0/cpumap", "1"),
        ("node/node1/cpumap", "2"),
    ):
        (system / name).parent.mkdir(parents=True)
        (system / name).write_text(content)
    rows = [{"id": 0, "latency_ns": [80, 136]}, {"id": 1, "latency_ns": [144, 80]}]
    text = json.dumps({"version": 1, "nodes": rows}, indent=1) + "\n"
    command = (program("vnuioad"), "-c", config, "--root", host.folder, "--dry-run")

    def read():
        daemon = host.daemon(*command)
        nodes = ask("vnuioad", "status", "-c", config)["nodes"]
        daemon.kill()
        return [node["distances"] for node in nodes]

    assert check(path, text, read, JSON) == [{"0": 10, "1": 17}, {"0": 18, "1": 10}]
    path.write_text(text.replace("136", '"136 ns"'))
    assert "distances.json is damaged" in host.run(*command, check=False).stderr
