# SPDX-License-Identifier: BSD-2-Clause
"""lbd's datapath against its model, since the helpers that change a packet differ by kernel."""

from lab import program, run


def test_the_datapath_does_as_the_model():
    settings = {"VNFKIT_MODEL_PACKETS": "2000", "CK_DEFAULT_TIMEOUT": "600"}
    assert "100%" in run(program("test_lbd_model"), env=settings, timeout=1200).stdout
