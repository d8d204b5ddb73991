# SPDX-License-Identifier: BSD-2-Clause
"""Each program's options, against its --help and its man pages."""

import re

import pytest
from manual_kit import FLAG, FOLDERS, PAGES, PROGRAMS, entries, help_of

from lab import program, run


def tags(name):
    pages = [page.name for page in FOLDERS[name].glob("*.[18]")]
    return [(heading, tag) for page in pages for heading, tag, _ in entries(page)]


def misuse(name, *words):
    result = run(program(name), *words, check=False)
    assert (result.returncode, result.stdout) == (2, ""), words
    return result.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_man_page_has_each_option_and_no_other(name):
    flags = {f for _, tag in tags(name) if tag.startswith("-") for f in re.findall(FLAG, tag)}
    assert flags == set(help_of(name).long)


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_man_page_has_each_command_and_no_other(name):
    listed = [tag for heading, tag in tags(name) if heading == "COMMANDS"]
    commands = {item.split()[0] for tag in listed for item in tag.split(", ")}
    assert commands == set(help_of(name).commands) - {""}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_help_fits_a_terminal_and_each_option_has_a_command(name):
    described = help_of(name)
    assert [line for line in described.text.splitlines() if len(line) > 80] == []
    assert set().union(*described.commands.values()) == set(described.values)
    assert re.fullmatch(rf"{name} \(vnfkit\) [\d.]+\n", run(program(name), "--version").stdout)


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_value_of_an_option_is_dropped(name):
    described = help_of(name)
    for flag, long in described.long.items():
        value = described.values[long]
        if not value:
            assert f"'{long}' doesn't allow an argument" in misuse(name, f"{long}=1")
        elif "repeat" in described.meanings[long]:
            run(program(name), flag, "a", long, "b", "--help")
        else:
            assert 'one value, but got "a" and "b"' in misuse(name, flag, "a", long, "b", "--help")
            run(program(name), flag, "a", long, "a", "--help")


def test_a_file_named_both_ways_is_misuse():
    assert "either FILE or -c FILE" in misuse("lbd", "check", "a", "-c", "b")


def test_an_unknown_option_is_named():
    assert re.search(r"'--jsno'\n.*did you mean --json\?", misuse("dpid", "--jsno"))
    assert re.search(r"'--frobnicate=1'\n[^?]*--help[^?]*$", misuse("dpid", "--frobnicate=1"))
    assert re.search(r"'z'\n[^?]*--help[^?]*$", misuse("tcshape", "--json", "-zs"))


def test_a_command_has_help_of_its_own():
    assert help_of("lbd").commands["enable"] == {"--config", "--json", "--help", "--version"}
    assert "lbd enable [OPTION...] SERVICE BACKEND" in help_of("lbd", "enable").text
    assert 'did you mean "enable"?' in misuse("lbd", "enabel", "--help")


@pytest.mark.parametrize("page", sorted(PAGES))
def test_a_man_page_is_well_formed(page):
    report = run("mandoc", "-T", "lint", "-W", "warning", PAGES[page], check=False)
    lines = (report.stdout + report.stderr).splitlines()
    assert [line for line in lines if "missing date" not in line] == []
    for other, section in re.findall(r"^\.BR (\S+) \((\d)\)", PAGES[page].read_text(), re.M):
        other = other.replace("\\-", "-")
        assert not other.startswith((*PROGRAMS, "lb.", "link_")) or f"{other}.{section}" in PAGES
