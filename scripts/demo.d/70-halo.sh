#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
set -euo pipefail

echo "What HALO hardware would gain on tuple space search, by the cycle model:"
halobench model --quick --only tuples,breakdown
