# SPDX-License-Identifier: BSD-2-Clause
"""vnuioad and virtbench together, on one Linux guest."""

import contextlib
import signal

from two_nodes import cpus_of, is_unpinned, journals

from lab import program


@contextlib.contextmanager
def matrix(hv, guest):
    """A matrix ends with an error of its own if anything else changes the pinning."""
    options = ("--cpus=0,1", "--seconds=1", "--repeats=100", "--timeout=120")
    process = hv.host.spawn(program("virtbench"), "matrix", guest.name, *options)
    process.wait_log("round 1 of", deadline=300)
    yield process
    assert process.stop(signal.SIGINT, deadline=300) == 1
    assert "interrupted by SIGINT" in process.stderr and "someone else" not in process.stderr


def watch(hv, guest, process, until):
    """Returns once the matrix is through the layout before `until`."""
    before = [journal.read_text() for journal in journals()]
    row = hv.wait_state(guest, "measured")

    def reached():
        assert hv.row(guest)["state"] == row["state"]
        return until in process.stderr

    process.wait_until(reached, until, deadline=300)
    hv.pass_samples()
    assert [journal.read_text() for journal in journals()] == before


def test_guest_is_left_alone_during_a_matrix_and_managed_after_it(hv):
    guest = hv.libvirtd.linux("web")
    hv.taps.add(guest.tap)

    # Busy and, in one layout, unpinned: vnuioad would move any other such guest.
    with matrix(hv, guest) as process:
        hv.start()
        watch(hv, guest, process, until="(mixed)")
        assert not journals()
    hv.wait_state(guest, "at_nic")
    assert cpus_of(guest) == {1}

    # Nor does vnuioad take virtbench's pins for the owner's, and give the guest up.
    with matrix(hv, guest) as process:
        watch(hv, guest, process, until="host 0, guest 1")
    hv.wait_state(guest, "at_nic")
    assert cpus_of(guest) == {1}
    assert hv.daemon.stop() == 0
    assert is_unpinned(guest) and not journals()
