# SPDX-License-Identifier: BSD-2-Clause
"""Which application a host's name belongs to: the list of domains, whole labels, and guesses."""

from pathlib import Path

import pytest
from dpid_kit import DPID, LINK, Dpid, conversation, get, ipv4, only, query, read, send
from scapy.layers.inet import IP, UDP

from lab import run, wait_for
from lab.captures import mirror
from lab.quic import client_hello, initials, vector

BUILT_IN = Path(__file__).parents[3] / "daemons/dpid/domains.txt"
LONG = ".".join(["ads", "a" * 63, "b" * 63, "c" * 63, "d" * 52, "test"])


def tls(name, sport=40000):
    return conversation(443, b"\x16\3\1" + vector(2, client_hello(name)), sport=sport)


def every_way(name, sport):
    """A flow each of TLS, HTTP, DNS and QUIC."""
    quic = [UDP(sport=sport, dport=443) / data for data in initials(client_hello(name))]
    udp = [LINK / ipv4() / packet for packet in (query(name, sport), *quic)]
    return tls(name, sport) + conversation(80, get(name), sport=sport) + udp


def applications(path, *flags):
    found = {}
    for record in read(path, *flags):
        found.setdefault(record["host"], set()).add(record["protocol"].partition(".")[2])
    return found


def test_a_name_matches_by_whole_labels_from_the_right(capture):
    wanted = {
        "x.com": "Twitter",
        "api.x.com": "Twitter",
        "www.netflix.com": "NetFlix",
        "v16.tiktokcdn-eu.com": "TikTok",
        "instagram.fxyz1-1.fna.fbcdn.net": "Instagram",
        "video.fxyz1-1.fna.fbcdn.net": "Facebook",
        "chatgpt.com": "ChatGPT",
        "mail.google.com": "GMail",
        "www.google.com": "Google",
        "www.ntop.org": "ntop",  # nDPI's, and not in the list
        "www.wxyz.com": "",
        "www.dontwitter.com": "",
        "my-netflix.com": "",
        "netflix.com.example.org": "",
        "youtube.policy.example.edu": "",
    }
    path = capture(f for n, name in enumerate(wanted) for f in every_way(name, 40000 + n))
    assert applications(path) == {name: {app} for name, app in wanted.items()}


def test_every_listed_domain_gives_its_application(capture):
    wanted = {}
    for line in BUILT_IN.read_text().splitlines():
        subject, _, domains = line.partition("#")[0].partition("=")
        for domain in domains.split():
            assert domain not in wanted
            wanted[domain] = subject.partition("/")[0].strip().lower().split("|")
    assert len({names[0] for names in wanted.values()}) >= 100
    found = applications(capture(LINK / ipv4() / query(d, 40000 + n) for n, d in enumerate(wanted)))
    assert {d: found[d] for d, names in wanted.items() if min(found[d]).lower() not in names} == {}


def test_names_are_whole(capture, tmp_path):
    assert len(LONG) == 253
    (tmp_path / "conf").write_text("[rule ads]\nhost = ads.*\naction = drop\n")
    for flags in ([], ["--no-expiry"]):
        found = read(capture(every_way(LONG, 40000)), "-c", tmp_path / "conf", *flags)
        assert [(r["host"], r["action"]) for r in found] == 4 * [(LONG, "drop")]


def test_a_guess_never_drops(capture, tmp_path):
    def at_google(frames):
        for frame in frames:
            setattr(frame[IP], "dst" if frame[IP].dst == "10.7.0.2" else "src", "8.8.8.8")
        return frames

    (tmp_path / "conf").write_text(
        "[dpid]\ndomains = none\n"
        "[rule apps]\nprotocol = Tor, YouTube, Google, SSH, ntop\naction = drop\n"
        "[rule seen]\nprotocol = Tor, YouTube, Google, SSH\naction = dscp 8\n"
    )
    frames = tls("www.wxyz.com", 40001) + tls("youtube.policy.example.edu", 40002)
    frames += at_google(tls("a.example.org", 40003)) + conversation(22, b"not ssh", sport=40004)
    found = read(capture(frames + tls("www.ntop.org", 40005)), "-c", tmp_path / "conf")
    assert {r["src_port"] % 10: r["rule"] for r in found if r["action"] == "drop"} == {5: "apps"}
    only(found, protocol="TLS.YouTube", confidence="DPI (application guessed)", rule="seen")
    only(found, protocol="SSH", confidence="Match by port", rule="seen")


def test_what_the_user_declares_is_no_guess(capture, tmp_path):
    (tmp_path / "protocols").write_text(
        'tcp:7001@Steam\ntcp:8443@TLS\nhost:"vids.test"@YouTube\nhost:"x.com"@Mine\n'
    )
    (tmp_path / "conf").write_text(
        "[dpid]\nprotocols = protocols\n"
        "[rule r]\nprotocol = Steam, YouTube, Mine, ChatGPT\naction = drop\n"
    )
    frames = conversation(7001, b"anything") + tls("my-vids.test", 40001) + tls("x.com", 40002)
    frames += tls("chatgpt.com", 40003)
    found = read(capture(frames), "-c", tmp_path / "conf")
    assert {(r["protocol"], r["action"]) for r in found} == {
        (name, "drop") for name in ("Steam", "TLS.YouTube", "TLS.Mine", "TLS.ChatGPT")
    }


def test_the_user_s_list_extends_and_corrects_as_people_save_it(capture, tmp_path):
    (tmp_path / "list").write_text(
        "\ufeff# mine\r\nIntranet / collaborative = *.Corp.test, wiki.test.\r\n"
        "intranet=more.test # too\r\nyoutube = .videos.test\r\nUnknown = t.co\r\nZoom/Game = x.com",
        newline="",
    )
    names = ["a.corp.test", "wiki.test", "more.test", "videos.test", "t.co", "x.com", "twitter.com"]
    path = capture(f for n, name in enumerate(names) for f in tls(name, 40000 + n))
    found = {
        r["host"]: (r["protocol"], r["category"])
        for r in read(path, "--domains", tmp_path / "list")
    }
    assert [found[name] for name in names] == [
        *3 * [("TLS.Intranet", "Collaborative")],
        ("TLS.YouTube", "Media"),
        ("TLS", "Web"),
        ("TLS.Zoom", "Game"),
        ("TLS.Twitter", "SocialNetwork"),
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("example.org", "expected APPLICATION = DOMAIN"),
        ("Twitter =", "expected APPLICATION = DOMAIN"),
        ("Twiter = a.test", 'did you mean "Twitter"?'),
        ("Intranet = a.test", "needs a category"),
        ("Intranet/Gmae = a.test", 'did you mean "Game"?'),
        ("My.App/Web = a.test", "an application's name"),
        ("Twitter = https://a.test/", "is not a domain"),
        ("Twitter = a..test", "is not a domain"),
        ("Twitter = a.b.*.test", "is not a domain"),
        ("Twitter = a*.test", "is not a domain"),
        ("Twitter = bücher.test", "xn--"),
    ],
)
def test_a_bad_line_is_an_error(tmp_path, line, cause):
    (tmp_path / "list").write_text(f"# comment\n{line}\n")
    (tmp_path / "conf").write_text("[dpid]\ndomains = list\n")
    result = run(DPID, "check", "-c", tmp_path / "conf", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "list:2: " in result.stderr
    assert cause in result.stderr


def test_a_reload_renames_old_flows_and_new(lab):
    sender, watcher = mirror(lab)
    listed = watcher.write("list", "")
    dpid = Dpid(watcher, "eth0", f"domains = {listed}\n")
    send(sender, tls("wiki.test", 40001))
    wait_for(lambda: dpid.ask("status")["inspected_packets"] == 4)

    listed.write_text("Intranet/Web = wiki.test\n")
    dpid.configure("eth0", f"domains = {listed}\n[rule r]\nprotocol = Intranet\naction = dscp 8\n")
    watcher.run(DPID, "reload", "--control", dpid.socket)
    listed.write_text("Other/Web = wiki.test\nmistake\n")
    assert "list:2" in watcher.run(DPID, "reload", "--control", dpid.socket, check=False).stderr

    send(sender, tls("wiki.test", 40002))
    wait_for(lambda: dpid.ask("status")["inspected_packets"] == 8)
    found = [(r["protocol"], r["rule"]) for r in dpid.stop() if r["host"]]
    assert found == 2 * [("TLS.Intranet", "r")]
