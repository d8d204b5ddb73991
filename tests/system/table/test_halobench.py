# SPDX-License-Identifier: BSD-2-Clause
"""halobench lookup and classify, from the command line."""

import json
from ipaddress import ip_network

import pytest

from lab import program, public_data, run

RULES = """\
@10.1.0.0/16\t192.0.2.7/32\t0 : 65535\t443 : 443\t0x06/0xFF\t0x1000/0x1000\t
@10.0.0.0/8\t0.0.0.0/0\t1024 : 65535\t0 : 1023\t0x00/0x00\t0x0000/0x0000\t
@2001:db8::/33\t::/0\t0 : 65535\t53 : 53\t0x11/0xFF\t0x0000/0x0000\t
"""
TRACE = """\
167837697\t3221225991\t40000\t443\t6\t0\t0
10.1.0.1\t192.0.2.7\t40000\t443\t17\t0\t0
10.1.0.1\t192.0.2.7\t1023\t443\t17\t0\t0
2001:db8::1\t::1\t1\t53\t17
2001:db8:8000::1\t::1\t1\t53\t17
"""
MATCHES = [0, 1, -1, 2, -1]
GOOD = "@1.2.3.4/32 5.6.7.8/32 0 : 65535 80 : 80 0x06/0xFF"


def halobench(*arguments, check=True):
    return run(program("halobench"), *arguments, check=check)


def results(*arguments):
    return json.loads(halobench(*arguments, "--quick", "--json").stdout)["results"]


@pytest.fixture
def classify(tmp_path):
    def with_files(rules, trace, *options, encoding="utf-8"):
        (tmp_path / "rules").write_bytes(rules.encode(encoding))
        (tmp_path / "trace").write_bytes(trace.encode(encoding))
        files = ["--rules", tmp_path / "rules", "--trace", tmp_path / "trace"]
        return halobench("classify", *files, "--print-matches", *options, check=False)

    return with_files


def matches(result):
    assert result.returncode == 0, result.stderr
    return [int(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (str, "utf-8"),
        (str.upper, "utf-8-sig"),
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace(" : ", ":").replace("\t", "  ").rstrip(), "utf-8"),
        (lambda text: text.replace("\n", " # note\n  ") + "\n\n", "utf-8"),
    ],
)
def test_prints_matches_however_the_files_were_saved(classify, change, encoding):
    assert matches(classify(change(RULES), change(TRACE), encoding=encoding)) == MATCHES


def test_prints_matches_as_json(classify):
    assert json.loads(classify(RULES, TRACE, "--json").stdout) == {"matches": MATCHES}


def test_a_match_is_a_line_of_the_file(classify):
    assert matches(classify(f"# note\n\n{RULES}", TRACE)) == [2, 3, -1, 4, -1]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1.2.3.4", "1.2.3.256", "source address"),
        ("8/32", "8/33", "prefix length of the destination"),
        ("4/32", "4", "expected '/'"),
        ("5.6.7.8", "::1", "IPv6"),
        ("65535", "65536", "last source port"),
        ("80 : 80", "81 : 80", "backwards"),
        ("80 : 80", "-1 : 80", "first destination port"),
        (" 0x06/0xFF", "", "protocol is missing"),
        ("0xFF", "0x0F", "mask"),
        ("0x06", "0x106", "protocol"),
        ("0xFF", f"0xFF {GOOD}", "second rule"),
        ("1.2.3.4", "1" * 500, "too long"),
    ],
)
def test_names_a_malformed_rule(classify, old, new, cause):
    result = classify(f"{GOOD}\n{GOOD.replace(old, new)}\n", TRACE)
    assert (result.returncode, result.stdout) == (1, "")
    assert "/rules:2: " in result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("line", ["1 2 3 4", "4294967296 2 3 4 6", "1 2 3 65536 6", "1 2 3 4 6x"])
def test_names_a_malformed_header(classify, line):
    result = classify(RULES, f"{TRACE}{line}\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert "/trace:6: " in result.stderr


def test_refuses_a_file_with_no_rules(classify):
    result = classify("# nothing\n", TRACE)
    assert result.returncode == 1
    assert "no rules" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        "lookup --entries 0",
        "lookup --entries 2^99",
        "lookup --entries 1,024",
        "lookup --fill 101",
        "lookup --key-size 7",
        "lookup --simd sse",
        "classify --tuples 0",
        "classify --print-matches",
        "classify --trace x",
        "classify --rules x --tuples 5",
    ],
)
def test_misuse(arguments):
    result = halobench(*arguments.split(), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert arguments.split()[1] in result.stderr


def test_lookup_sweep():
    rows = results("lookup", "--entries", "2^16,8", "--key-size", "40", "--simd", "portable")
    expected = [(entries, fill) for entries in (8, 65536) for fill in (25, 50, 75, 90)]
    assert [(row["entries"], row["fill_percent"]) for row in rows] == expected
    assert {(row["key_size"], row["simd"]) for row in rows} == {(40, "portable")}


def test_tuple_sweep():
    rows = results("classify")
    assert [row["rules"] for row in rows] == [5120, 10240, 15360, 20480] * 2


def test_makes_up_a_trace_for_both_families(tmp_path):
    (tmp_path / "rules").write_text(RULES)
    assert results("classify", "--rules", tmp_path / "rules")[0]["rules"] == 3


def ranges_of(line):
    src, dst, src_ports, dst_ports, protocol = line.lstrip("@").split("\t")[:5]
    networks = [ip_network(prefix, strict=False) for prefix in (src, dst)]
    value, mask = (int(word, 16) for word in protocol.split("/"))
    return [
        *((int(network[0]), int(network[-1])) for network in networks),
        *(tuple(map(int, ports.split(":"))) for ports in (src_ports, dst_ports)),
        (value, value) if mask else (0, 255),
    ]


def first_match(rules, line):
    header = [int(word) for word in line.split()[:5]]
    for number, ranges in enumerate(rules):
        if all(low <= value <= high for value, (low, high) in zip(header, ranges, strict=True)):
            return number
    return -1


@pytest.mark.parametrize("name", ["acl1_1k", "fw_1k", "ipc_1k", "fw_10k"])
def test_public_sets_agree_with_an_independent_search(name):
    rules, trace = (public_data(f"classbench/{name}.{kind}") for kind in ("rules", "trace"))
    if not rules or not trace:
        pytest.skip("VNFKIT_TEST_DATA has no ClassBench files")
    found = matches(halobench("classify", "--rules", rules, "--trace", trace, "--print-matches"))
    ranges = [ranges_of(line) for line in rules.read_text().splitlines()]
    headers = trace.read_text().splitlines()
    step = len(headers) // 100
    assert len(found) == len(headers)
    assert found[::step] == [first_match(ranges, line) for line in headers[::step]]
