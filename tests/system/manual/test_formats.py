# SPDX-License-Identifier: BSD-2-Clause
"""The file formats' man pages and every example of them, against the programs' own parsers.

A parser that refuses a section, a key or a keyword lists those that it knows.
"""

import functools
import json
import re

import pytest
from manual_kit import DOCS, PAGES, blocks, displays, entries

from lab import ROOT, program, run

SCENARIO = ROOT / "examples/vnuioad-scenario.ini"
NONSENSE = "zzzzzzzzzzzz"

# By man page: the command that reads the file, and the headings that give the format away.
FORMATS = {
    "lb.conf.5": (["lbd", "check"], "lbd|service"),
    "dpid.conf.5": (["dpid", "check", "-c"], "dpid|rule"),
    "tcshape.conf.5": (["tcshape", "check", "-c"], "tcshape"),
    "vnuioad-scenario.5": (["vnuioad", "simulate"], "scenario"),
    # Unlike check, this does not ask for the nodes of this machine.
    "vnuioad.conf.5": (["vnuioad", "simulate", SCENARIO, "-c"], "vnuioad|nic|guest"),
}
# What must stand before a section, for the parser to reach its keys.
PREAMBLES = {"vnuioad-scenario.5": "[scenario]\nnodes = 0\n"}


@functools.cache
def identity():
    """A private key and its certificate."""
    words = ["-newkey", "ed25519", "-nodes", "-subj", "/CN=example", "-keyout", "-"]
    return run("openssl", "req", "-x509", *words).stdout


@pytest.fixture
def read(tmp_path):
    def read_file(command, text):
        for secret in re.findall(r"_file = /etc/vnfkit/(\S+)", text):
            (tmp_path / secret).write_text("a-long-secret\n")
            (tmp_path / secret).chmod(0o600)
        for name in re.findall(r"_file = (?:/etc/vnfkit/)?([\w.-]+\.(?:crt|key|pem))\b", text):
            (tmp_path / name).write_text(identity())
            (tmp_path / name).chmod(0o600)
        (tmp_path / "file").write_text(text.replace("_file = /etc/vnfkit", f"_file = {tmp_path}"))
        return run(program(command[0]), *command[1:], tmp_path / "file", check=False)

    return read_file


def known(result):
    return re.search(r"known: (.*)", result.stderr)[1].split(", ")


def documented(page, kind):
    """The text of each key under a section's heading."""
    keys = {}
    for heading, tag, text in entries(page):
        if re.match(rf"\[{kind}\b", heading):
            for key in re.findall(r"(?:^|, )([a-z][a-z0-9_]*)", tag):
                keys[key] = f"{tag} {text}"
    return keys


@pytest.mark.parametrize("page", FORMATS)
def test_the_man_page_has_each_key_and_keyword_and_no_other_key(read, page):
    command, _ = FORMATS[page]
    for section in known(read(command, f"[{NONSENSE}]")):
        kind = section.strip("[]").split()[0]
        start = PREAMBLES.get(page, "") if "NAME" in section else ""
        start += section.replace("NAME", "0") + "\n"
        keys = documented(page, "service" if kind == "defaults" else kind)
        assert set(keys) == set(known(read(command, f"{start}{NONSENSE} = 1"))), section
        for key, text in keys.items():
            choice = re.search(
                r"is not one of:? ([^;\n]*)", read(command, f"{start}{key} = ?").stderr
            )
            words = set(re.findall(r"\w+", choice[1])) if choice else set()
            assert words <= set(re.findall(r"\w+", text)), key


def test_the_man_page_has_each_key_of_a_peer():
    source = (ROOT / "tools/tcshape/config/link_info.c").read_text()
    keys = re.findall(r'"([\w-]+)"', re.search(r"key_names\[.*?\] = \{(.*?)\}", source, re.S)[1])
    assert {k for _, tag, _ in entries("link_info.json.5") for k in tag.split(", ")} == set(keys)


def test_lbds_reference_has_each_key():
    text = "".join(doc.read_text() for doc in ROOT.glob("docs/lbd*.md"))
    keys = [*documented("lb.conf.5", "lbd"), *documented("lb.conf.5", "service")]
    assert keys and [key for key in keys if f"`{key}`" not in text] == []


def reader(text):
    """The command that reads this text, or None if it is in no format of ours."""
    if text.startswith("{") and '"AS_ID"' in text:
        return ["tcshape", "check"]
    for command, kinds in FORMATS.values():
        if re.search(rf"^\[({kinds})[] ]", text, re.M):
            return command
    return None


def examples():
    for file in sorted(ROOT.glob("examples/**/*")):
        if file.suffix in (".conf", ".ini", ".json"):
            text = file.read_text()
            yield file.relative_to(ROOT), text
            active = re.sub(r"^[#;] ?(?=\[.*\]|\w+ = )", "", text, flags=re.M)
            if active != text:
                yield f"{file.relative_to(ROOT)}, uncommented", active
    for doc in DOCS:
        yield from ((doc.name, text) for text in blocks(doc, "ini", "json"))
    for page in PAGES:
        yield from ((page, text) for text in displays(page))


EXAMPLES = [(str(source), text) for source, text in examples() if reader(text)]


@pytest.mark.parametrize(("source", "text"), EXAMPLES, ids=[source for source, _ in EXAMPLES])
def test_an_example_is_accepted(read, source, text):
    result = read(reader(text), text)
    assert result.returncode == 0 and "warning" not in result.stderr, result.stderr


@pytest.mark.parametrize("page", [*FORMATS, "link_info.json.5"])
def test_each_format_has_an_example_in_its_man_page_and_as_a_file(page):
    own = [reader(text) for source, text in EXAMPLES if source == page]
    assert own and own[0] in [reader(t) for source, t in EXAMPLES if source.startswith("examples/")]


def test_the_man_page_has_each_member_of_a_report():
    words = ["run", "--host-only", "--only=integer", "--seconds=1", "--repeats=1", "--json"]
    report = json.loads(run(program("virtbench"), *words).stdout)
    tags = [tag for _, tag, _ in entries("virtbench-report.5")]
    assert set(report) <= {member for tag in tags for member in tag.split(", ")}
