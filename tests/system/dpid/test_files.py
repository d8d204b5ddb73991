# SPDX-License-Identifier: BSD-2-Clause
"""dpid -r: formats, damage, limits, and what the records hold."""

import base64
import csv
import gzip
import io
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from dpid_kit import DPID, LINK, conversation, get, ipv4, only, parse, query, read, strangers
from scapy.layers.inet import ICMP
from scapy.utils import PcapNgWriter

from lab import run, wait_for
from lab.captures import pcap

DNS_FRAME = LINK / ipv4() / query()
LINK_HEADERS = {
    "null": (0, b"\x02\0\0\0"),
    "loop": (108, b"\0\0\0\x02"),
    "ppp": (9, b"\xff\x03\x00\x21"),
    "ppp-bare": (9, b"\x00\x21"),
    "ppp-serial": (50, b"\xff\x03\x00\x21"),
    "raw": (101, b""),
    "ipv4": (228, b""),
    "cisco-hdlc": (104, b"\x0f\x00\x08\x00"),
    "sll": (113, struct.pack("!HHH8sH", 0, 1, 6, b"", 0x800)),
    "sll2": (276, struct.pack("!HHIHBB8s", 0x800, 0, 2, 1, 0, 6, b"")),
}


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link_type=1, snap=0, options=b"", order="<"):
    return block(1, struct.pack(order + "HHI", link_type, 0, snap) + options, order)


def packet(frame, number=0, ticks=0, order="<"):
    head = struct.pack(order + "5I", number, *divmod(ticks, 1 << 32), len(frame), len(frame))
    return block(6, head + bytes(frame), order)


def read_bytes(tmp_path, content):
    (tmp_path / "capture").write_bytes(content)
    return run(DPID, "-r", tmp_path / "capture", "--json", check=False)


def test_pcapng_with_interfaces_and_sections_of_every_kind(tmp_path):
    def bare(port):
        return bytes(ipv4() / query(sport=port))

    def framed(port):
        return bytes(LINK / ipv4() / query(sport=port))

    nanoseconds = struct.pack("<HHB3x", 9, 1, 9)
    binary_with_offset = struct.pack(">HHB3xHHq", 9, 1, 0x80 | 10, 14, 8, 5_000_000_000)
    size = len(framed(4))
    blocks = [
        *(section(), interface(snap=65535), interface(101, 262144, nanoseconds), interface(105)),
        packet(framed(1), 0, 7_250_000),
        block(0xBAD, bytes(300_000)),
        packet(bare(2), 1, 8_500_000_000),
        packet(b"radio", 2),
        block(3, struct.pack("<I", size) + framed(3)),
        block(2, struct.pack("<HH4I", 0, 9, 0, 9_000_000, size, size) + framed(4)),
        *(section(">"), interface(101, 0, binary_with_offset, ">"), packet(bare(5), 0, 1536, ">")),
    ]
    result = read_bytes(tmp_path, b"".join(blocks))
    assert result.returncode == 0
    times = {r["src_port"]: r["first_seen"] for r in parse(result.stdout) if r["host"]}
    assert times == {1: 7.25, 2: 8.5, 3: 0, 4: 9, 5: 5_000_000_001.5}
    assert re.search("1 packets were skipped: .*link type 105", result.stderr)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("magic", "half", "extra"),
    [(0xA1B2C3D4, 500_000, 0), (0xA1B23C4D, 500_000_000, 0), (0xA1B2CD34, 500_000, 8)],
)
def test_pcap_out_of_order_and_after_2038(tmp_path, order, magic, half, extra):
    frame = bytes(LINK / ipv4() / ICMP())
    # Its snap length is less than the frames have, as some writers leave it.
    content = struct.pack(order + "IHHiIII", magic, 2, 4, 0, 0, 20, 1)
    for seconds in (2_300_000_005, 2_300_000_009, 2_300_000_000):
        content += struct.pack(order + "4I", seconds, half, len(frame), len(frame))
        content += bytes(extra) + frame
    found = parse(read_bytes(tmp_path, content).stdout)
    only(found, packets=3, first_seen=2_300_000_000.5, last_seen=2_300_000_009.5)


def test_an_old_pcap_gives_its_two_lengths_the_other_way_round(tmp_path):
    frame = bytes(DNS_FRAME)
    content = struct.pack("<IHHiIII4I", 0xA1B2C3D4, 2, 2, 0, 0, 99, 1, 0, 0, 999, len(frame))
    only(parse(read_bytes(tmp_path, content + frame).stdout), host="www.example.org", bytes=999)


@pytest.mark.parametrize("program", ["gzip", "zstd", "lz4"])
def test_compressed_files(tmp_path, program):
    def compress(data):
        return subprocess.run([program, "-c"], input=data, capture_output=True, check=True).stdout

    plain = pcap(strangers(5000))
    packed = compress(plain[:999]) + compress(plain[999:])
    assert len(parse(read_bytes(tmp_path, packed).stdout)) == 5000
    cut = read_bytes(tmp_path, packed[:-99])
    assert cut.returncode == 1
    assert re.search("cannot uncompress|truncated", cut.stderr)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (packet(DNS_FRAME, 1), "an interface that it does not describe"),
        (packet(DNS_FRAME)[:-4] + bytes(4), "two lengths differ"),
        (block(6, struct.pack("<5I", 0, 0, 0, 99, 99)), "longer than its block"),
        (struct.pack("<3I", 6, 1 << 31, 0), "more than 16 MiB"),
        (struct.pack("<3I", 77, 0, 0), "too short"),
        (block(77, bytes(99))[:-9], "truncated"),
    ],
    ids=["interface", "lengths", "packet", "huge", "zero", "cut"],
)
def test_damage_gives_the_flows_so_far(tmp_path, damage, message):
    result = read_bytes(tmp_path, section() + interface() + packet(DNS_FRAME) + damage)
    assert (result.returncode, len(parse(result.stdout))) == (1, 1)
    assert re.search(f"cannot read past packet 1: .*{message}", result.stderr)


@pytest.mark.parametrize("name", LINK_HEADERS)
def test_link_types(capture, name):
    link_type, header = LINK_HEADERS[name]
    path = capture([header + bytes(ipv4() / query())], link_type=link_type)
    only(read(path), protocol="DNS", host="www.example.org", src_ip="10.7.0.1", dst_port=53)


def test_pcapng_on_stdin_without_root(tmp_path):
    path = tmp_path / "capture.pcapng"
    with PcapNgWriter(str(path)) as writer:
        writer.write(DNS_FRAME)
    folder = run("mktemp", "-d").stdout.strip()
    run("chmod", "755", folder)
    result = subprocess.run(
        [shutil.copy(DPID, folder), "-r", "-"],
        input=path.read_bytes(),
        capture_output=True,
        user=65534,
        check=True,
    )
    assert re.search(rb"^DNS +1 +1 +75 +100.0%$", result.stdout, re.MULTILINE)


def test_a_stream_gives_records_as_it_goes_and_the_rest_on_sigterm(tmp_path):
    out = tmp_path / "out"
    with (
        out.open("w") as stdout,
        subprocess.Popen([DPID, "-r", "-", "--json"], stdin=subprocess.PIPE, stdout=stdout) as dpid,
    ):
        frames = [DNS_FRAME, LINK / ipv4() / query(sport=7), LINK / ipv4() / query(sport=7)]
        dpid.stdin.write(pcap(frames, seconds_apart=100))
        dpid.stdin.flush()
        wait_for(lambda: len(parse(out.read_text())) == 2)
        status = Path(f"/proc/{dpid.pid}/status").read_text()
        dpid.terminate()
        assert dpid.wait(60) == 0
    assert re.search(r"Uid:(\t[1-9]\d*){4}", status)
    assert [r["end_reason"] for r in parse(out.read_text())] == ["idle", "idle", "stopped"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pcap([DNS_FRAME], link_type=105), r"link type 105 \(IEEE802_11\) is not supported"),
        (section() + interface(105) + packet(DNS_FRAME), "link type 105 .* is not supported"),
        (b"", "is empty"),
        (b"some text, and not a capture at all", "not a pcap or pcapng file"),
        (gzip.compress(b"some text, compressed"), "not a pcap or pcapng file"),
    ],
    ids=["link", "pcapng-link", "empty", "text", "gzip"],
)
def test_unreadable_files_are_refused(tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    result = run(DPID, "-r", tmp_path / "bad", "--json", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.search(message, result.stderr)


def test_truncation_gives_the_flows_so_far(capture):
    path = capture([DNS_FRAME, LINK / ipv4() / query(sport=7)])
    path.write_bytes(path.read_bytes()[:-9])
    result = run(DPID, "-r", path, "--json", check=False)
    assert result.returncode == 1
    assert "cannot read past packet 1: truncated" in result.stderr
    assert only(parse(result.stdout))["src_port"] == 12345


def test_a_short_snap_length_keeps_what_it_can(capture):
    frames = conversation(80, get(extra=f"Cookie: {'x' * 900}\r\n"))
    result = run(DPID, "-r", capture(frames, snap=128), "--json")
    only(parse(result.stdout), host="www.example.org", bytes=sum(map(len, frames)))
    assert "snap length" in result.stderr


@pytest.mark.slow
def test_memory_is_bounded_under_millions_of_one_packet_flows(capture):
    path = capture(strangers(2_000_000), seconds_apart=0)
    capped = ("prlimit", f"--data={192 << 20}")
    result = run(*capped, DPID, "-r", path, "--max-flows", 50000, timeout=800)
    assert "total: 2000000 flows, 2000000 packets" in result.stdout
    assert "1950000 flows ended early" in result.stdout


@pytest.mark.parametrize(("others", "host"), [(ICMP(), "www.example.org"), (None, None)])
def test_only_unfinished_flows_crowd_out_a_slow_one(capture, others, host):
    *handshake, request = conversation(8000, get())
    path = capture([*handshake, *strangers(70_000, others), request], seconds_apart=0)
    lines = run(DPID, "-r", path, "--json").stdout.splitlines()
    slow = only(parse("".join(f"{line}\n" for line in lines if "10.7.0.1" in line)), dst_port=8000)
    assert slow.get("host") == host


@pytest.mark.parametrize("flag", ["--json", "--csv"])
def test_never_a_password(capture, flag):
    secret = "hunter2secret"
    basic = base64.b64encode(f"ann:{secret}".encode()).decode()
    login = [b"USER ann\r\n", [b"331 Password\r\n"], f"PASS {secret}\r\n".encode(), [b"230 OK\r\n"]]
    telnet = [[b"\xff\xfd\x18\xff\xfd\x20"], b"\xff\xfb\x18\xff\xfb\x20"] * 2
    telnet += [[b"login: "], b"ann\r\n", [b"Password: "], f"{secret}\r\n".encode()]
    path = capture(
        conversation(21, [b"220 Hello\r\n"], *login)
        + conversation(23, *telnet)
        + conversation(80, get(extra=f"Authorization: Basic {basic}\r\n"))
        + conversation(8080, get(f"ann:{secret}@example.org"))
    )
    out = run(DPID, "-r", path, flag, "--events").stdout
    for word in ("FTP_CONTROL", "Telnet", "Clear-Text Credentials"):
        assert word.lower() in out.lower()
    assert secret not in out
    assert basic not in out


@pytest.mark.parametrize(
    ("port", "sent", "host"),
    [
        (80, get("ann:secret@Example.org"), "example.org"),
        (80, get("ann:secret@example.org:8080"), "example.org"),
        (80, get(f"ann:{'s' * 99}:t@example.org"), "example.org"),
        (80, get("[2001:db8::1]:80"), "2001:db8::1"),
        (80, b"GET /ann@other.test HTTP/1.1\r\nHost: example.org:81\r\n\r\n", "example.org"),
        (43, b"example.org\r\n", "example.org"),
        (43, b"-u ann -p secret example.org\r\n", None),
    ],
    ids=["login", "port", "long", "ipv6", "path", "whois", "whois-login"],
)
def test_the_host_is_the_host_and_no_login(capture, port, sent, host):
    assert only(read(capture(conversation(port, sent))))["host"] == host


def test_hostile_text_stays_text(capture):
    hosts = ['=cmd|"a",b', "a\x1b[2j\xff\\b"]
    path = capture([f for n, h in enumerate(hosts) for f in conversation(80, get(h), sport=n + 1)])
    records = read(path)
    text = run(DPID, "-r", path, "--csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [list(row) for row in rows] == [list(record) for record in records]
    assert records[0]["host"] == hosts[0]
    assert rows[0]["host"] == "'" + hosts[0]
    assert "\x1b" not in text
    assert rows[1]["bytes"] == str(records[1]["bytes"])
    assert rows[1]["first_seen"] == "1700000000.004000"


def test_ndpi_files_load_as_people_save_them(capture, tmp_path):
    (tmp_path / "protocols").write_text(
        '\ufeffhost:"Example.org"@Mine\r\n# note\r\n TCP:7000-7001 , udp:9 @ Game', newline=""
    )
    (tmp_path / "categories").write_text("\ufeffblocked.test  100\r\n", newline="")
    config = tmp_path / "dpid.conf"
    config.write_text(
        "[dpid]\nprotocols = protocols\ncategories = categories\n"
        "[rule mine]\nprotocol = mine\naction = dscp 8\n"
        "[rule bad]\ncategory = Malware\naction = drop\n"
    )
    path = capture(
        conversation(80, get(), sport=1)
        + conversation(7001, b"anything", sport=40002)
        + conversation(80, get("www.blocked.test"), sport=3)
    )
    records = read(path, "-c", config)
    only(records, src_port=1, protocol="HTTP.Mine", rule="mine", action="dscp")
    only(records, src_port=40002, protocol="Game", rule=None)
    only(records, src_port=3, category="Malware", action="drop")


@pytest.mark.parametrize(
    ("flag", "line"),
    [
        ("--protocols", "tcp:99999@X"),
        ("--protocols", "tpc:80@X"),
        ("--protocols", "host:@X"),
        ("--protocols", "tcp:80"),
        ("--categories", "example.org"),
        ("--categories", "example.org\t9999"),
    ],
)
def test_a_bad_definition_is_an_error(capture, tmp_path, flag, line):
    (tmp_path / "list").write_text(f"# comment\n{line}\n")
    result = run(DPID, "-r", capture([DNS_FRAME]), flag, tmp_path / "list", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "list:2: " in result.stderr


@pytest.mark.parametrize(
    "words",
    ["", "-i lo -r x", "-r x --json --csv", "-r x --events", "-i lo --workers 0", "check", "tpo"],
)
def test_misuse(words):
    assert run(DPID, *words.split(), check=False).returncode == 2
