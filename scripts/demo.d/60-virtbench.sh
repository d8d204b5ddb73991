#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# virtbench with no guest: the host against itself, which shows the noise that a guest must exceed.
set -euo pipefail

command=(virtbench run --host-only --quick --only "integer,net-localhost-both")
echo "\$ ${command[*]}"
"${command[@]}"
echo
echo "With a libvirt guest: virtbench run DOMAIN --html report.html, and virtbench matrix DOMAIN"
