# SPDX-License-Identifier: BSD-2-Clause
"""tcshape.service under a real systemd. It changes the machine, and so runs in the guest only."""

import json
import os
import re
import shutil
from pathlib import Path

from shaping import entry

from lab import BUILD, program, run, wait_for

FILE = Path("/etc/vnfkit/link_info.json")


def rates():
    shown = json.loads(run("tcshape", "show", "--json", "--interval", 0).stdout)
    return [peer["egress"]["rate_kbit"] for peer in shown["peers"]]


def test_the_unit_sets_reloads_and_removes_the_limits():
    assert os.environ.get("VNFKIT_IN_GUEST"), "run this with tests/guest/run-part datapath"
    unit = (BUILD / "tools/tcshape/tcshape.service").read_text()
    shutil.copy(program("tcshape"), re.search(r"ExecStart=(\S+)", unit)[1])
    Path("/run/systemd/system/tcshape.service").write_text(unit)
    FILE.parent.mkdir(exist_ok=True)
    FILE.write_text(json.dumps({"1": entry(1, "10.1.0.2", Interface="shaped")}))
    run("ip", "link", "add", "shaped", "type", "veth", "peer", "name", "other")
    run("systemctl", "daemon-reload")
    started = run("systemctl", "start", "tcshape", check=False)
    assert started.returncode == 0, run("journalctl", "-u", "tcshape").stdout
    assert rates() == [500]

    run("tcshape", "set", FILE, 1, 900)
    assert rates() == [900]
    FILE.with_name("tcshape.conf").write_text("[tcshape]\nmax_rate = 300\n")
    run("systemctl", "reload", "tcshape")
    wait_for(lambda: rates() == [300], what="the ceiling")

    run("systemctl", "stop", "tcshape")
    assert "tcs-" not in run("ip", "link").stdout
    report = run("systemd-analyze", "security", "tcshape").stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 4.0
