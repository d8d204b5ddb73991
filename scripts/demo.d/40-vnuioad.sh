#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# This machine's nodes, and vnuioad's real policy on a simulated two-socket host.
set -euo pipefail

for command in "topology" "simulate examples/vnuioad-scenario.ini"; do
	echo "\$ vnuioad $command"
	read -ra words <<<"$command"
	vnuioad "${words[@]}"
	echo
done
