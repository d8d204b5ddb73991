# SPDX-License-Identifier: BSD-2-Clause
"""Requests a second with ufw's default rules on every contender's host."""

import shutil
from pathlib import Path

from bed import BACKEND_PORT, Lane, Options
from contenders import CONTENDERS
from rates import WRK, compare

from common import at_least, goals
from lab import Lab, run

GAINS = {"haproxy": 1.7, "nftables": 1.1}
DEFAULTS = Path("/usr/share/ufw")


def enable(lane: Lane) -> None:
    """On files of its own. The mounts end with the benchmark's namespace."""
    folder, settings = lane.balancer.folder / "ufw", Path("/etc/default/ufw")
    shutil.copytree(DEFAULTS / "iptables", folder)
    shutil.copy(DEFAULTS / "ufw.conf", folder)
    (folder / "applications.d").mkdir()
    own = lane.balancer.write("ufw.default", f"{settings.read_text()}\nIPT_SYSCTL=\nIPT_MODULES=\n")
    run("mount", "--bind", folder, "/etc/ufw")
    run("mount", "--bind", own, settings)
    lane.balancer.run("ufw", "allow", f"{lane.port}/tcp")
    lane.balancer.run("ufw", "route", "allow", f"{BACKEND_PORT}/tcp")  # for DNAT
    lane.balancer.run("ufw", "--force", "enable")


def measure(lab: Lab, options: Options) -> None:
    result, _ = compare(lab, options, ["lbd", *GAINS], WRK, rounds=20, prepare=enable)
    if not options.usual:
        return
    peers = {CONTENDERS[name].title: least for name, least in GAINS.items()}
    judged = [
        at_least(f"under ufw, over {peer}: {load}", least, result.gain(load, "lbd", peer), ".3f")
        for peer, least in peers.items()
        for load in result.turns
    ]
    print(goals(*judged))
