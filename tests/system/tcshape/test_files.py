# SPDX-License-Identifier: BSD-2-Clause
"""The keys of a tree, and LibreQoS's files."""

import csv
import io
import json
import shutil

import pytest
from shaping import entry

from lab import ROOT, program, run, wait_for

LIST = (ROOT / "examples/ShapedDevices.csv").read_text()
PLANNED = [
    "+ eth0: AS Village: 100 Mbit/s in, 300 Mbit/s out",
    "+ eth0: AS Mast: 20 Mbit/s in, 60 Mbit/s out, under AS Village",
    "+ eth0: AS 101: 192.0.2.10 192.0.2.11 192.0.2.12 2001:db8:0:100::/56 10 Mbit/s in, "
    "50 Mbit/s out, minimum 1 Mbit/s in, 5 Mbit/s out, under AS Mast",
    "+ eth0: AS 102: 192.0.2.20 2.5 Mbit/s in, 12.5 Mbit/s out, minimum 500 kbit/s, under AS Mast",
    "+ eth0: AS 103: 198.51.100.0/28 50 Mbit/s in, 200 Mbit/s out, minimum 5 Mbit/s in, "
    "20 Mbit/s out, under AS Village",
]


def saved(cell=lambda text: text, row=lambda cells: cells, **dialect):
    out = io.StringIO()
    rows = ([cell(text) for text in row(cells)] for cells in csv.reader(LIST.splitlines()))
    csv.writer(out, **dialect).writerows(rows)
    return out.getvalue()


def with_decimal_comma(text):
    return text.replace(".", ",") if text.count(".") == 1 else text


FORMS = {
    "plain": LIST.encode(),
    "Excel": saved().encode("utf-8-sig"),
    "German Excel": saved(with_decimal_comma, delimiter=";")
    .replace("Mill", "Mühle")
    .encode("cp1252"),
    "a line for the separator": ("sep=;\n" + saved(delimiter=";") + ";;;;\r\n").encode(),
    "tabs and quotes": saved(delimiter="\t", quoting=csv.QUOTE_ALL).encode(),
    "other order and blanks": saved(lambda text: f" {text} ", reversed).encode(),
    "comments": (
        '# a "plan\n"# quoted, too",,\n\n' + LIST.replace("Circuit ID", "circuit_id")
    ).encode(),
    "two lines in a cell": LIST.replace("Bakery, ", "Bakery\n# ").encode(),
}


def test_libreqos_files_read_alike_however_they_were_saved(gateway):
    shutil.copy(ROOT / "examples/network.json", gateway.host.folder)
    file = gateway.host.folder / "ShapedDevices.CSV"
    for form, data in FORMS.items():
        file.write_bytes(data)
        result = gateway.tcshape("apply", file, "--dev", "eth0", "--dry-run")
        assert result.stdout.splitlines()[:-1] == PLANNED, form
        assert "warning" not in result.stderr, form


def test_watch_follows_the_network_file_too(gateway):
    network = json.loads((ROOT / "examples/network.json").read_text())
    file = gateway.host.write("ShapedDevices.csv", LIST)
    watcher = gateway.host.daemon(program("tcshape"), "apply", file, "--watch", "--dev", "eth0")
    assert 'has the node "Mast", so the circuit has no parent' in watcher.stderr
    network["Village"]["children"]["Mast"]["virtual"] = True
    gateway.host.write("network.json", json.dumps(network))
    wait_for(lambda: gateway.peers()["102"]["parent"] == "Village")
    assert "writes no CSV" in gateway.refusal("set", file, 102, "1mbit")


def check(path):
    return run(program("tcshape"), "check", path, check=False)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Upload Max Mbps", "Up", 'line 1: no column is headed "Upload Max Mbps"'),
        ("192.0.2.20", "192.0.2.300", 'line 4: IPv4: "192.0.2.300" is not an address'),
        ("12.5", "fast", "line 4: Download Max Mbps: "),
        ("12.5", "0", "line 4: Download Max Mbps: "),
        ("12.5", '"1,000"', "could mean two things"),
        ("102,", ",", "line 4: Circuit ID: is empty"),
        ("102,", "1.02E+15,", "a spreadsheet has rounded"),
        ("103,School", '103,"School', "line 5: a quote is not closed"),
        (LIST, "", "expected the headings"),
    ],
)
def test_a_bad_list_is_refused_by_line_and_column(tmp_path, old, new, words):
    (tmp_path / "list.csv").write_text(LIST.replace(old, new))
    result = check(tmp_path / "list.csv")
    assert result.returncode == 1 and words in result.stderr


def check_entries(tmp_path, *entries):
    (tmp_path / "file.json").write_text(json.dumps(dict(enumerate(entries))))
    return check(tmp_path / "file.json")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"Parent": "nobody"}, "AS 1: Parent: no entry with a limit has the AS_ID nobody"),
        ({"Parent": 1}, "AS 1: Parent: leads back to this entry"),
        ({"Parrent": 1}, "did you mean Parent?"),
        ({"Overhead": "lots"}, 'Overhead: "lots" is not a number of bytes from -64 to 256'),
        ({"Minimum": {"Up": 5}}, "Minimum: must be a rate, or have only Ingress and Egress"),
        ({"Marks": [1]}, "Marks: must be an object"),
        ({"Marks": {"1": 0}}, "Marks: 1: a rate cannot be 0"),
        ({"Marks": {"1/3": 5, "2/7": 5}}, "all marks need one mask"),
        ({"Marks": {"16": 5, "0x10": 6}}, "0x10 has two rates"),
    ],
)
def test_a_bad_key_is_refused_by_name(tmp_path, keys, words):
    result = check_entries(tmp_path, entry(1, "10.0.0.1", **keys))
    assert result.returncode == 1 and words in result.stderr


@pytest.mark.parametrize(("levels", "status"), [(16, 0), (17, 1)])
def test_a_tree_has_sixteen_levels_at_most(tmp_path, levels, status):
    chain = [entry(n, f"10.0.0.{n + 1}", Parent=n - 1 if n else None) for n in range(levels)]
    assert check_entries(tmp_path, *chain).returncode == status


def test_every_unknown_key_gets_its_warning(tmp_path):
    names = ["Colour", "Contract", "Street", "Town", "Phone", "Router", "Notes"]
    entries = [entry(n, f"10.0.0.{n + 1}", **dict.fromkeys(names, 1)) for n in range(9)]
    warnings = check_entries(tmp_path, *entries).stderr
    assert all(f'entry "0": ignoring the key "{name}"' in warnings for name in names)
