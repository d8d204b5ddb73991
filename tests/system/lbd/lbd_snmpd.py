# SPDX-License-Identifier: BSD-2-Clause
"""Real snmpd in a lab host, set up by the shipped example.

The hosts of a lab share one machine's CPUs, so an agent takes its figures from this file, which
it runs as a pass_persist script.
"""

import json
import sys
from pathlib import Path

COMMUNITY = "change-this-community"
AUTH_PASSPHRASE = "change-this-passphrase"
PRIV_PASSPHRASE = "change-this-one-too"

EXAMPLE = Path(__file__).parents[3] / "examples/lbd-snmpd.conf"
STATS = ".1.3.6.1.4.1.2021.11"
LOADS = ".1.3.6.1.4.1.2021.10"
PROCESSORS = ".1.3.6.1.2.1.25.3.3"


class Snmpd:
    """`figures` are as for report(); with none, the agent reports the machine's true load."""

    def __init__(self, host, config=None, **figures):
        self.host = host
        self._figures = host.folder / "figures.json"
        text = config or EXAMPLE.read_text()
        self._modules = []
        if figures:
            self.report(**figures)
            self._modules = ["-I", "pass_persist,vacm_conf,usmConf,system_mib"]
            for tree in (STATS, LOADS, PROCESSORS):
                text += (
                    f"pass_persist {tree} {sys.executable} -IS {__file__} {self._figures} {tree}\n"
                )
        self._config = host.write("agent.conf", text)
        self.start()

    def report(self, cores, busy=0, loadavg=0, counters=True):
        """`busy` is in percent. Without `counters` there is only hrProcessorLoad, as on Windows."""
        figures = {"cores": cores, "busy": busy, "loadavg": loadavg, "counters": counters}
        self.host.write("figures.new", json.dumps(figures)).rename(self._figures)

    def start(self):
        env = {"MIBS": "", "SNMP_PERSISTENT_DIR": str(self.host.folder / "snmp")}
        command = ["snmpd", "-f", "-Le", "-C", "-c", self._config, *self._modules]
        self.process = self.host.spawn(*command, env=env)
        self.process.wait_log("NET-SNMP version")

    def stop(self):
        self.process.kill()


def objects(figures, user, idle):
    rows = {
        f"{PROCESSORS}.1.2.{196608 + n}": ("integer", figures["busy"])
        for n in range(figures["cores"])
    }
    if not figures["counters"]:
        return rows
    return rows | {
        f"{LOADS}.1.5.1": ("integer", round(figures["loadavg"] * 100)),
        f"{STATS}.50.0": ("counter", user % 2**32),
        f"{STATS}.53.0": ("counter", idle % 2**32),
        f"{STATS}.67.0": ("integer", figures["cores"]),
    }


def numbers(name):
    return [int(part) for part in name.split(".") if part]


def serve(path, tree):
    """Time passes by one step for each poll, and the counters soon wrap."""
    user = idle = 2**32 - 500
    while command := sys.stdin.readline().strip():
        if command == "PING":
            print("PONG", flush=True)
            continue
        name = sys.stdin.readline().strip()
        figures = json.loads(path.read_text())
        if name == f"{STATS}.50.0":
            user += figures["busy"]
            idle += 100 - figures["busy"]
        table = {k: v for k, v in objects(figures, user, idle).items() if k.startswith(tree)}
        if command == "getnext":
            name = min((k for k in table if numbers(k) > numbers(name)), key=numbers, default="")
        print(*((name, *table[name]) if name in table else ("NONE",)), sep="\n", flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
