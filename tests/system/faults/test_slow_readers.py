# SPDX-License-Identifier: BSD-2-Clause
"""Readers of dpid's records that poll() does not show as stuck. Rules must not wait for them."""

import contextlib
import os
import select
import threading

import pytest
from lbd_rig import get

from lab import wait_for


@pytest.fixture
def slow_pipe():
    reading, writing = os.pipe()
    done = threading.Event()

    def sip():
        while not done.wait(1):
            if select.select([reading], [], [], 0)[0]:
                os.read(reading, 4096)

    reader = threading.Thread(target=sip)
    reader.start()
    yield f"/proc/{os.getpid()}/fd/{writing}"
    done.set()
    reader.join()
    os.close(reading)
    os.close(writing)


@pytest.fixture
def hung_terminal():
    with contextlib.ExitStack() as stack:
        ends = os.openpty()
        for end in ends:
            stack.callback(os.close, end)
        yield os.ttyname(ends[1])


@pytest.mark.parametrize("reader", ["slow_pipe", "hung_terminal"])
def test_records_give_way_to_rules(dpid, reader, request):
    def loses_records():
        for _ in range(50):
            get(dpid.client, "10.2.0.11", 8080)
        return dpid.status()["lost_records"]

    dpid.command += ("--json",)
    dpid.start(0, ("sh", "-c", f'exec "$@" >{request.getfixturevalue(reader)}', "sh"))
    wait_for(loses_records, what="records to be lost")
    dpid.reload(1)
    dpid.wait_in_force(1)
    dpid.process.kill()
