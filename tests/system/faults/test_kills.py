# SPDX-License-Identifier: BSD-2-Clause
"""SIGKILL at each step: traffic flows, the next run recovers, and its stop leaves nothing."""

import json
import os
import signal

import pytest
from killer import THOROUGH

from lab import program


def for_each_daemon(*variants):
    """A quick run kills each variant of a daemon only where it differs most."""
    names = ["lbd", "dpid", "tcshape", "vnuioad", *variants]
    names += [name for name in ("lbd_hybrid", "lbd_xdp") if THOROUGH and name not in names]
    return pytest.mark.parametrize("subject", names, indirect=True)


@pytest.fixture
def kill_in(subject, killer, request):
    def run(trial, sample=3):
        killer.at_each_step(request.node.name, trial, 1 if subject.is_variant else sample)

    return run


def outlast(subject, killer, version):
    """Waits until the daemon has been killed, or has put that configuration in force."""
    subject.process.wait_until(lambda: killer.struck or subject.in_force(version), "its work")
    subject.crash()
    killer.disarm()


def recover(subject, version):
    subject.assert_traffic_flows()
    subject.start(version)
    subject.assert_traffic_flows()
    subject.stop()


@for_each_daemon()
def test_start(subject, killer, kill_in):
    def trial(arm):
        arm()
        subject.spawn(0, killer.prefix)
        outlast(subject, killer, 0)
        recover(subject, 0)

    kill_in(trial)


@for_each_daemon("lbd_xdp")
def test_start_after_a_crash(subject, killer, kill_in):
    def trial(arm):
        subject.start(0)
        subject.hold_traffic()
        subject.crash()
        arm()
        subject.spawn(1, killer.prefix)
        outlast(subject, killer, 1)
        recover(subject, 1)

    kill_in(trial, sample=2)


@for_each_daemon("lbd_hybrid")
def test_reload(subject, killer, kill_in):
    def trial(arm):
        subject.start(0, killer.prefix)
        subject.hold_traffic()
        arm()
        subject.reload(1)
        outlast(subject, killer, 1)
        recover(subject, 1)

    kill_in(trial)


@for_each_daemon()
def test_stop(subject, killer, kill_in):
    def trial(arm):
        subject.start(0, killer.prefix)
        arm()
        assert subject.process.stop() in (0, -signal.SIGKILL)
        subject.crash()
        killer.disarm()
        recover(subject, 0)

    kill_in(trial, sample=2)


def test_tcshape_set(tcshape, killer):
    def run(*words, prefix=()):
        return tcshape.host.spawn(*prefix, program("tcshape"), *words).wait()

    def trial(arm):
        tcshape.configure(0)
        assert run("apply", tcshape.file) == 0
        arm()
        run("set", tcshape.file, 1, 60000, prefix=killer.prefix)
        killer.disarm()
        assert json.loads(tcshape.file.read_text())["1"]["Bandwidth"] in (50000, 60000)
        tcshape.assert_traffic_flows()
        assert run("set", tcshape.file, 1, 60000) == 0
        assert tcshape.limits() == {1: (60000, 60000), 2: (500, 500)}
        assert os.listdir(tcshape.file.parent) == [tcshape.file.name]

    tcshape.hold_traffic()
    killer.at_each_step("tcshape set", trial, sample=100)
