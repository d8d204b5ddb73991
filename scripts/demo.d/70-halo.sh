#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
set -euo pipefail

echo "What HALO hardware would gain, by the cycle model: a range, since its paper leaves choices open."
echo
halobench model --quick --only table_sizes,tuples --set max_entries_log2=19 |
	sed -n '/^Each reading/,$p'
