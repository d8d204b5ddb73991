# SPDX-License-Identifier: BSD-2-Clause
"""Public captures, where VNFKIT_TEST_DATA has a folder of them."""

import pytest
from dpid_kit import Dpid, read

from lab import wait_for
from lab.captures import dpid_verdicts, ethernet_frames, mirror, public_captures, reference_verdicts

pytestmark = pytest.mark.skipif(not public_captures(), reason="VNFKIT_TEST_DATA has no captures/")


@pytest.mark.slow
def test_files_give_ndpireaders_verdicts_and_counts(tmp_path):
    for path in public_captures():
        ours = read(path, "--no-expiry", "--domains", "none")
        assert dpid_verdicts(ours) == reference_verdicts(path, tmp_path), path.name


def test_a_replay_gives_the_same_with_and_without_bypass(lab, capture):
    # Live, later fragments count in their flow. In a file they do not, as in ndpiReader.
    whole = "not (ip[6:2] & 0x1fff != 0 or ip6[6] = 44)"
    frames = list(ethernet_frames(public_captures(), whole))
    path = capture(frames)
    sender, watcher = mirror(lab)

    def replay(*flags):
        dpid = Dpid(watcher, "eth0", "buffer_mib = 32\n", "--no-expiry", "--workers", 1, *flags)
        sender.run("tcpreplay", "-q", "--pps", 30000, "-i", "eth0", path)
        wait_for(lambda: dpid.ask("status")["packets"] >= len(frames))
        assert dpid.ask("status")["lost_copies"] == 0
        return dpid.stop()

    bypassed, copied = replay(), replay("--no-bypass")
    assert dpid_verdicts(bypassed) == dpid_verdicts(copied)
    # With --no-expiry, a file has one record for a DNS socket, and not one for each name.
    live, stored = (
        dpid_verdicts(r for r in records if 53 not in (r["src_port"], r["dst_port"]))
        for records in (bypassed, read(path, "--no-expiry"))
    )
    assert live == stored
    assert sum(r["inspected_packets"] for r in bypassed) < sum(r["packets"] for r in copied)
