# SPDX-License-Identifier: BSD-2-Clause
"""Measures lbd beside its peers, and prints Markdown. docs/benchmarks/lbd.md gives the method."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import cores
import failover
import katran
import losses
import modes
import packets
import rates
import restarts
import scale
import ufw
import unequal
from bed import Options
from contenders import CONTENDERS
from drivers import WORKLOADS
from forwarders import MILLION
from rows import NEW
from wire import FAMILIES

from common import Skipped, run_sections, section_parser
from lab import ROOT, Lab, LabError

TABLES: dict[str, Callable[[Lab, Options], None]] = {
    "requests": rates.requests,
    "ufw": ufw.measure,
    "bodies": rates.bodies,
    "modes": modes.throughput,
    "lone": modes.lone,
    "scale": scale.measure,
    "guest": rates.guest,
    "packets": packets.measure,
    "katran": katran.measure,
    "cores": cores.measure,
    "restarts": restarts.measure,
    "wrapping": losses.wrapping,
    "dying": losses.dying,
    "failover": failover.measure,
    "unequal": unequal.measure,
}


def parse() -> argparse.Namespace:
    parser = section_parser(__doc__, TABLES)
    add = parser.add_argument
    add("--only", metavar="A,B", help=f"other contenders, from {', '.join(CONTENDERS)}")
    add("--workloads", metavar="A,B", help=f"other workloads, from {', '.join(WORKLOADS)}")
    add("--rows", metavar="A,B", help="of packets: other numbers of clients, or `new` for SYNs")
    add("--ip", choices=FAMILIES, help="of packets: one IP version alone")
    add("--beside", metavar="LBD", default="", help="of packets: another lbd to measure too")
    add("--rounds", type=int, default=0, help="another number of rounds")
    add("--profile", action="store_true", help="show where each contender spends the CPU, by perf")
    add("--inside", choices=TABLES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    arguments.only = arguments.only.split(",") if arguments.only else []
    arguments.workloads = arguments.workloads.split(",") if arguments.workloads else []
    arguments.rows = arguments.rows.split(",") if arguments.rows else []
    for row in arguments.rows:
        if row != NEW and not (row.isdecimal() and 1 <= int(row) <= MILLION):
            parser.error(f"{row!r} is neither {NEW} nor a number from 1 to {MILLION}")
    for given, known in (
        (arguments.only, list(CONTENDERS)),
        (arguments.workloads, list(WORKLOADS)),
    ):
        for name in set(given).difference(known):
            parser.error(f"{name!r} is not one of {', '.join(known)}")
    if arguments.rounds < 0:
        parser.error("--rounds cannot be negative")
    return arguments


def launch(table: str) -> str:
    """Runs one table in namespaces of its own: in the test guest, if it needs modules."""
    if table == "cores" and len(cores.PAIR) < 2:
        raise Skipped("it needs two CPUs")
    command = ["scripts/isolate", "bench/lbd/run", *sys.argv[1:], f"--inside={table}"]
    if table == "guest":
        command = ["scripts/guest", "--nodes", "1", "--", *command]
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode:
        raise LabError(f"the table ended with status {result.returncode}\n{result.stdout}")
    return result.stdout


def main() -> int:
    given = parse()
    if not given.inside:
        return run_sections({table: partial(launch, table) for table in TABLES}, given)

    options = Options(
        *(given.quick, given.only, given.workloads, given.rounds, given.profile),
        *(given.rows, [given.ip] if given.ip else [], given.beside),
    )
    with Lab() as lab:
        try:
            TABLES[given.inside](lab, options)
        except LabError as error:
            print(f"{error}\n{lab.logs()}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
