# SPDX-License-Identifier: BSD-2-Clause
"""halobench model, as a researcher runs it."""

import json
import struct
from xml.etree import ElementTree

import pytest

from lab import program, run
from lab.captures import pcap

RULES = (
    "@10.0.0.0/8\t0.0.0.0/0\t0 : 65535\t80 : 80\t0x06/0xFF\n"
    "@10.1.0.0/16\t0.0.0.0/0\t0 : 65535\t1024 : 2047\t0x11/0xFF\n"
    "@11.0.0.0/8\t0.0.0.0/0\t0 : 65535\t443 : 443\t0x06/0xFF\n"
)


def model(*arguments, check=True):
    return run(program("halobench"), "model", *arguments, check=check, timeout=500)


def report(*arguments):
    return json.loads(model("--json", *arguments).stdout)


def rows(document, name):
    return {row["label"]: row for row in document["results"][name]["rows"]}


def ipv4(port, fragment=0):
    header = struct.pack("!BBHHHBBH", 0x45, 0, 28, 0, fragment, 64, 17, 0)
    return header + bytes([10, 1, 0, 1, 10, 2, 0, 1]) + struct.pack("!4H", 9, port, 8, 0)


def ipv6(port):
    hop_by_hop = bytes([17, 0, 0, 0, 0, 0, 0, 0])
    header = struct.pack("!IHBB", 6 << 28, 16, 0, 64) + bytes(range(32))
    return header + hop_by_hop + struct.pack("!4H", 9, port, 8, 0)


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    plots = tmp_path_factory.mktemp("model") / "plots"
    result = model("--json", "--plots", plots)
    return json.loads(result.stdout), result.stderr, plots


@pytest.mark.slow
def test_default_run_gives_the_range_of_its_readings(default):
    document, progress, _ = default
    readings = rows(document, "readings").values()
    assert len(readings) == 8
    assert set(document["range"]) == {"single_lookup", "tuple_search"}
    for name, (low, high) in document["range"].items():
        figures = [reading[name] for reading in readings]
        assert min(figures) == low < high == max(figures)
        assert document["speedup"][name] in figures
    for row in rows(document, "paper").values():
        assert row["low"] <= row["model"] <= row["high"]
    for row in rows(document, "corunner").values():
        assert 0 < row["halo_slowdown_percent"] < row["software_slowdown_percent"]
    points = rows(document, "table_fills").values()
    assert len(points) == 22 * 4
    assert document["speedup"]["single_lookup"] == max(row["blocking"] for row in points)
    assert "(11 of 11)" in progress


@pytest.mark.slow
def test_every_result_says_what_kind_it_is(default):
    document, _, plots = default
    kinds = {name: result["kind"] for name, result in document["results"].items()}
    assert kinds.pop("cost") == "input from the paper"
    assert set(kinds.values()) == {"modelled"}
    assert len(list(plots.iterdir())) == 8
    for plot in plots.iterdir():
        text = "".join(ElementTree.parse(plot).getroot().itertext())
        assert f"{document['results'][plot.stem]['title']} (modelled)" in text
        assert "nan" not in plot.read_text()


def test_slower_engines_gain_less_and_runs_repeat():
    def speedups(cycles):
        small = ["--quick", "--only", "table_sizes, Tuples", "--set", "max_entries_log2=12"]
        return report(*small, "--set", f"halo_llc_cycles={cycles}")["speedup"]

    fast, slow = speedups(10), speedups(100)
    assert slow["single_lookup"] < 1 < fast["single_lookup"]
    assert slow["tuple_search"] < fast["tuple_search"] / 2
    assert speedups(10) == fast


def test_the_ends_of_the_range_can_be_run_alone():
    def tuples(*settings):
        arguments = [f"--set={setting}" for setting in ("measured_packets=400", *settings)]
        return report("--quick", "--only", "tuples", *arguments)

    least, most = tuples("stated_saving=1"), tuples("first_match=0", "query_overlap=8")
    ends = [document["speedup"]["tuple_search"] for document in (least, most)]
    assert least["range"] == most["range"] == {"single_lookup": None, "tuple_search": ends}


def test_the_stated_saving_is_that_of_the_breakdown():
    document = report("--quick", "--only", "breakdown", "--set", "stated_saving=1")
    software, halo = (rows(document, "breakdown")[f"{who}, LLC"] for who in ("software", "HALO"))
    # The core's own two instructions take one more cycle.
    assert 1 - (halo["compute"] - 1) / software["compute"] == pytest.approx(0.481, abs=0.005)


def test_our_table_and_halo_share_one_baseline():
    document = report("--quick", "--only", "bulk,table_sizes", "--set", "max_entries_log2=9")
    for size, row in rows(document, "baseline").items():
        sweep = rows(document, "table_fills")[f"{size}, 75%"]
        assert row["software_cycles"] == sweep["software_cycles"]
        assert row["blocking_low"] < row["blocking_high"] == sweep["blocking"]
        ours = rows(document, "bulk")[size]["bulk_cycles"]
        assert row["bulk"] == pytest.approx(sweep["software_cycles"] / ours)


def test_a_larger_flow_register_counts_better():
    counts = rows(report("--only", "flow_register"), "flow_register")
    errors = [counts["128"][f"error_percent_{bits}"] for bits in (16, 32, 64, 128, 256)]
    assert errors == sorted(errors, reverse=True)
    assert (counts["16"]["software_percent"], counts["512"]["software_percent"]) == (100, 0)


def test_a_single_hash_takes_more_memory_and_misses_more():
    small = ["--set", "max_entries_log2=17", "--set", "llc_kib=8192"]
    tables = rows(report("--quick", "--only", "single_hash", *small), "single_hash")
    for flows in "1K", "10K", "100K":
        cuckoo, single = tables[f"cuckoo, {flows}"], tables[f"single hash, {flows}"]
        assert single["fill_percent"] <= single["limit_percent"] < cuckoo["limit_percent"] / 2
        assert single["mib"] > cuckoo["mib"]
    assert tables["cuckoo, 1K"]["l2_mpkl"] == 0
    assert tables["cuckoo, 100K"]["llc_mpkl"] == 0 < tables["single hash, 100K"]["llc_mpkl"]


def test_functions_stand_beside_the_paper_in_both_modes_not_the_better_one():
    document = report("--quick", "--only", "functions")
    paper = rows(document, "paper")
    for key, mode in ("blocking", "blocking"), ("nonblocking", "non-blocking"):
        gains = [row[key] for row in rows(document, "functions").values()]
        assert paper[f"network functions, {mode}, least"]["model"] == min(gains)
        assert paper[f"network functions, {mode}, most"]["model"] == max(gains)


def test_breakdown_adds_up_and_keeps_the_papers_locking_share():
    breakdown = rows(report("--quick", "--only", "breakdown"), "breakdown")
    for row in breakdown.values():
        parts = row["compute"] + row["data"] + row["locking"] + row["dispatch"]
        assert parts == pytest.approx(row["total"], rel=0.01)
    software = breakdown["software, LLC"]
    assert software["locking"] / software["total"] == pytest.approx(0.131, abs=0.005)


def test_parameters_name_their_source():
    parameters = report("--parameters", "--set", "ipc=3")["parameters"]
    assert parameters["ipc"] == {"value": 3, "source": "set"}
    assert parameters["software_instructions"] == {"value": 210, "source": "paper"}
    assert parameters["first_match"]["source"] == parameters["query_overlap"]["source"] == "reading"
    assert parameters["stated_saving"]["source"] == "reading"
    assert parameters["halo_llc_cycles"]["value"] == pytest.approx(55 / 4.1)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--set", "halo_lcc_cycles=9"], 2, "did you mean halo_llc_cycles?"),
        (["--set", "ipc"], 2, "is not NAME=VALUE"),
        (["--set", "ipc=nan"], 2, 'ipc: "nan" is not a number from 0.1 to 16'),
        (["--set", "slices=0"], 2, "slices"),
        (["--set", "slices=1.5"], 2, "slices"),
        (["--set", "l1_cycles=500"], 2, "l1_cycles (500) must not exceed l2_cycles (14)"),
        (["--set", "llc_cycles=200"], 2, "llc_cycles (200) must not exceed dram_cycles (189)"),
        (["--set", "ipc=5"], 2, "ipc (5) must not exceed issue_width (4)"),
        (["--only", "tuple"], 2, "tuples"),
        (["--only", "tuples", "--rules", "x"], 2, "take no files"),
        (["--trace", "x", "--capture", "y"], 2, "choose one"),
        (["--rules", "/nonexistent"], 1, "/nonexistent"),
        (["--capture", "/nonexistent"], 1, "cannot read /nonexistent"),
        (["--capture", __file__], 1, "is not a pcap or pcapng file"),
        (["--plots", __file__], 1, "Not a directory"),
    ],
)
def test_bad_input_is_named_before_any_work(arguments, status, message):
    result = model(*arguments, check=False)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    assert "modelling" not in result.stderr


def test_rules_with_and_without_a_trace(tmp_path):
    (tmp_path / "rules").write_text(RULES)
    (tmp_path / "trace").write_text("167772161 1 5 80 6 0\n" * 7)
    drawn = report("--quick", "--rules", tmp_path / "rules")
    traced = report("--quick", "--rules", tmp_path / "rules", "--trace", tmp_path / "trace")
    row = rows(drawn, "rules")["drawn from the rules"]
    assert (row["rules"], row["tuples"]) == (3, 2)
    assert drawn["speedup"]["tuple_search"] == row["nonblocking"]
    assert drawn["speedup"]["single_lookup"] is drawn["range"]["single_lookup"] is None
    for name, (low, high) in traced["range"].items():
        assert low <= traced["speedup"][name] <= high
    # Every packet of the trace stops at the first tuple, as a search of one table would.
    single = rows(traced, "flows")["7"]
    assert rows(traced, "rules")["7 of 7"]["software_cycles"] == single["software_cycles"]
    assert rows(traced, "rules")["7 of 7"]["tuples_searched"] == 1 < row["tuples_searched"] <= 2
    assert single["software_cycles"] < row["software_cycles"]


@pytest.mark.parametrize(
    ("link_type", "frame"),
    [
        (1, lambda kind: bytes(12) + kind),
        (1, lambda kind: bytes(12) + b"\x88\xa8\x00\x01\x81\x00\x00\x02" + kind),
        (113, lambda kind: bytes(14) + kind),
        (276, lambda kind: kind + bytes(18)),
        (104, lambda kind: b"\x0f\x00" + kind),
        (0, lambda kind: bytes(4)),
        (101, lambda kind: b""),
    ],
)
def test_capture_counts_flows_on_each_link_type(tmp_path, link_type, frame):
    # The two later fragments have no ports, so they are one flow.
    packets = [ipv4(1), ipv4(2), ipv4(1), ipv4(3, fragment=9), ipv4(4, fragment=10)]
    frames = [frame(b"\x08\x00") + packet for packet in packets]
    frames += [frame(b"\x86\xdd") + ipv6(port) for port in (1, 2)]
    frames += [frame(b"\x08\x06") + bytes(28), frames[0][:10], b""]
    (tmp_path / "capture").write_bytes(pcap(frames, link_type))
    document = report("--quick", "--capture", tmp_path / "capture")
    assert rows(document, "flows")["7"]["flows"] == 5
    assert rows(document, "flows_bulk")["7"]["bulk_cycles"] > 0


def test_unusable_captures(tmp_path):
    path = tmp_path / "capture"
    path.write_bytes(pcap([ipv4(1)], link_type=105))
    assert "105 (IEEE802_11) is not supported" in model("--capture", path, check=False).stderr
    path.write_bytes(pcap([bytes(60)]))
    assert "holds no IP packet" in model("--capture", path, check=False).stderr
    path.write_bytes(pcap([ipv4(1), ipv4(2)], link_type=101)[:-5])
    assert "stopping after 1 IP packets" in model("--quick", "--capture", path).stderr
