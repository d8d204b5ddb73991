# SPDX-License-Identifier: BSD-2-Clause
"""The four daemons start, reload, report, restart and fail alike."""

import contextlib
import json
import re
import signal
import sys

import pytest
from subjects import METRICS, METRICS_KEY

from lab import BUILD, program, wait_for

MOVED = ("127.0.0.1", 9401)


def ask(subject, *words):
    """Runs a subcommand, which finds the control socket through the file."""
    return subject.host.run(program(subject.name), *words, "-c", subject.config, check=False)


@contextlib.contextmanager
def edited(subject, old, new):
    text = subject.config.read_text()
    assert old in text
    subject.config.write_text(text.replace(old, new))
    yield
    subject.config.write_text(text)


def broken(subject):
    return edited(subject, "metrics =", "nonsense = 1\nmetrics =")


def assert_refused(result, words):
    assert (result.returncode, result.stdout) == (1, ""), result
    assert words in result.stderr


def lock_backlogs(subject):
    sockets = subject.host.run("ss", "-Hlx").stdout.splitlines()
    return {int(line.split()[2]) for line in sockets if "@vnfkit/" in line}


def start(subject, version=0):
    subject.start(version)
    subject.process.wait_log(f"(?m)^{subject.name}: ready$")


def test_a_good_file_is_taken_up_and_a_bad_one_changes_nothing(subject):
    start(subject)
    subject.hold_traffic()
    subject.reload(1)
    subject.wait_in_force(1)
    subject.configure(0)
    assert ask(subject, "reload").stdout == "reloaded\n"
    subject.wait_in_force(0)

    with broken(subject):
        assert_refused(ask(subject, "reload"), "nonsense")
        subject.process.signal(signal.SIGHUP)
        subject.process.wait_log("nonsense.*; the old configuration stays in force", count=2)
        assert ask(subject, "status").returncode == 0
    text = subject.config.read_bytes()
    subject.config.write_bytes("# café\n".encode("latin-1") + text)
    assert_refused(ask(subject, "reload"), "not UTF-8")
    assert ask(subject, "status").returncode == 0
    subject.config.write_bytes(text)
    with edited(subject, str(subject.control), f"{subject.control}2"):
        answer = subject.answer({"command": "reload"})
        assert answer == {"error": 'changing "control" takes a restart'}
    assert ask(subject, "reload").returncode == 0
    subject.wait_in_force(0)
    subject.assert_traffic_flows()

    status = json.loads(ask(subject, "status", "--json").stdout)
    assert status["fault"] is None
    assert (
        f'vnfkit_{subject.name}_build_info{{version="{status["version"]}"}} 1' in subject.scrape()
    )
    assert f"\nvnfkit_{subject.name}_fault 0\n" in subject.scrape()
    subject.stop()


def test_a_daemon_that_cannot_work_says_so_until_it_can(subject):
    start(subject)
    with subject.hindered() as word:
        wait_for(lambda: word in (subject.status()["fault"] or ""), what="the fault")
        assert word in ask(subject, "status").stderr
        assert f"\nvnfkit_{subject.name}_fault 1\n" in subject.scrape()
    subject.process.wait_log("all is in order again")
    subject.wait_in_force(0)
    wait_for(lambda: subject.status()["fault"] is None)
    subject.stop()


def test_the_metrics_follow_their_key(subject):
    def reload_with(line):
        with edited(subject, f"metrics = {METRICS_KEY}", line):
            return ask(subject, "reload")

    def served():
        ports = []
        for address in (METRICS, MOVED):
            with contextlib.suppress(ConnectionRefusedError):
                assert "build_info" in subject.scrape(address)
                ports.append(address)
        return ports

    start(subject)
    with subject.host.socket() as taken:
        taken.bind(MOVED)
        taken.listen()
        assert_refused(reload_with("metrics = 127.0.0.1:9401"), "cannot serve metrics on")
    assert served() == [METRICS]
    assert_refused(reload_with(f"metrics = 127.0.0.1:9401\n{subject.UNFIT[0]}"), subject.UNFIT[1])
    assert served() == [METRICS]
    for line, expected in (
        ("metrics = 127.0.0.1:9401", [MOVED]),
        ("metrics = 0.0.0.0:9401", [MOVED]),
        ("", []),
        (f"metrics = {METRICS_KEY}", [METRICS]),
    ):
        assert reload_with(line).returncode == 0
        assert served() == expected
    subject.stop()


def test_a_start_that_is_refused_changes_nothing(subject):
    def run(*words):
        return subject.host.run(*subject.command, *words, check=False)

    subject.configure(0)
    with broken(subject):
        assert_refused(run(), "nonsense")
    assert run("--nonsense").returncode == 2
    assert_refused(ask(subject, "status"), f"{subject.name} is not running")
    subject.assert_all_undone()

    start(subject)
    subject.hold_traffic()
    assert_refused(run(), f"another {subject.name}")
    with edited(subject, str(subject.control), f"{subject.control}2"):
        assert_refused(run(), f"another {subject.name}")
    assert ask(subject, "status").returncode == 0
    wait_for(lambda: lock_backlogs(subject) == {0}, what="the lock to forget those it refused")
    subject.wait_in_force(0)
    subject.assert_traffic_flows()
    subject.stop()
    assert not subject.control.exists()


def test_an_unprivileged_holder_of_the_lock_keeps_no_daemon_out(lbd):
    script = (
        "import os, signal, socket\n"
        "os.setuid(65534)\n"
        "lock = socket.socket(socket.AF_UNIX)\n"
        "lock.bind(b'\\0vnfkit/lbd'.ljust(108, b'\\0'))\n"
        "lock.listen()\n"
        "signal.pause()\n"
    )
    lbd.host.spawn(sys.executable, "-c", script)
    wait_for(lambda: lock_backlogs(lbd))
    start(lbd)
    assert "a stranger holds the socket @vnfkit/lbd" in lbd.process.stderr
    lbd.stop()


def test_a_restart_leaves_the_work_in_force_and_a_stop_undoes_it(subject):
    start(subject)
    subject.hold_traffic()
    assert subject.process.stop(signal.SIGUSR2) == 0
    subject.assert_traffic_flows()
    assert subject.state() != subject.untouched
    start(subject)
    subject.assert_traffic_flows()
    subject.stop()


@pytest.mark.parametrize("name", ["lbd", "dpid", "tcshape", "vnuioad"])
def test_systemd_restarts_with_that_signal(name):
    (unit,) = BUILD.glob(f"*/{name}/{name}.service")
    assert re.findall(r"(?m)^RestartKillSignal=(\w+)", unit.read_text()) == ["SIGUSR2"]
