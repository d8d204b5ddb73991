# SPDX-License-Identifier: BSD-2-Clause
"""Bash completion, under the real bash-completion."""

import os
import pty
import select
import subprocess

import pytest
from manual_kit import PROGRAMS, help_of

from lab import BUILD, ROOT, run, wait_for

LIBRARY = "/usr/share/bash-completion/bash_completion"
SCRIPT = ROOT / "packaging/completion/vnfkit.sh"
# libvirt's built-in mock has one domain, "test".
ENV = {"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "LIBVIRT_DEFAULT_URI": "test:///default"}
DRIVER = f"""
source {LIBRARY}; source {SCRIPT}; cd "$1"; shift
for COMP_LINE; do
    read -ra COMP_WORDS <<<"$COMP_LINE"
    [[ $COMP_LINE == *' ' ]] && COMP_WORDS+=('')
    COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)) COMP_POINT=${{#COMP_LINE}} COMPREPLY=()
    [[ $(complete -p "$COMP_WORDS") == *_vnfkit* ]] && _vnfkit "$COMP_WORDS"
    printf '%s\\t' "${{COMPREPLY[@]}}"; echo
done
"""


@pytest.fixture
def offers(tmp_path):
    (tmp_path / "site.conf").touch()
    (tmp_path / "sub").mkdir()

    def complete(*lines, **env):
        result = run("bash", "-c", DRIVER, "bash", tmp_path, *lines, env={**ENV, **env})
        assert result.stderr == ""
        return [set(line.split("\t")) - {""} for line in result.stdout.splitlines()]

    return complete


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_command_and_its_own_options(offers, name):
    commands = help_of(name).commands
    lines = [f"{name} ", *(f"{name} {command} -" for command in commands)]
    assert offers(*lines) == [set(commands) - {""}, *commands.values()]


def test_values_and_arguments(offers):
    expected = {
        "lbd -c s": {"site.conf", "sub"},
        "lbd -c site.conf dr": {"drain"},
        "lbd check si": {"site.conf"},
        "lbd drain web 10.2.0.11:80 --t": {"--timeout"},
        "lbd drain --timeout ": set(),
        "lbd nonsense ": {"--help", "--version"},
        "dpid -i l": {"lo"},
        "dpid --user nob": {"nobody"},
        "tcshape set --dev lo si": {"site.conf"},
        "tcshape set site.conf ": set(),
        "tcshape reset ": {"--dev", "--help", "--version"},
        "vnuioad topology --root s": {"sub"},
        "vnuioad explain ": {"test"},
        "virtbench compare a.json si": {"site.conf"},
        "halobench lookup --simd av": {"avx2", "avx512"},
    }
    assert dict(zip(expected, offers(*expected), strict=True)) == expected


def test_a_guests_name_stays_text(offers, tmp_path):
    (tmp_path / "node.xml").write_text(
        "<node><domain type='test'><name>a$(touch ran)</name><memory>8192</memory>"
        "<os><type>hvm</type></os></domain></node>"
    )
    offered = offers("virtbench matrix a", LIBVIRT_DEFAULT_URI=f"test://{tmp_path}/node.xml")
    assert offered == [{r"a\$\(touch\ ran\)"}] and not (tmp_path / "ran").exists()


def test_an_interactive_shell_finds_the_installed_file(tmp_path):
    for name in PROGRAMS:
        run("cmake", "--install", BUILD, "--component", name, env={"DESTDIR": f"{tmp_path}/{name}"})
        assert len(list((tmp_path / name).glob(f"**/bash-completion/completions/{name}"))) == 1
    folder = next((tmp_path / "tcshape").glob("**/bash-completion"))
    (tmp_path / "peers.json").touch()
    env = {**ENV, "BASH_COMPLETION_USER_DIR": str(folder), "TERM": "dumb", "HOME": str(tmp_path)}
    ours, theirs = pty.openpty()
    screen = bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return text in screen

    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    command = ["bash", "--rcfile", LIBRARY, "-i"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True, **ends) as shell:
        try:
            os.write(ours, b"tcshape app\tpe\t--dev=l\t--dr\t")
            wait_for(lambda: shows(b"apply peers.json --dev=lo --dry-run"), what="the whole line")
        finally:
            shell.kill()
            print(screen)
            os.close(ours)
            os.close(theirs)
