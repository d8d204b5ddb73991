#!/bin/bash
# SPDX-License-Identifier: BSD-2-Clause
# The flow table and the classifier, timed on this machine.
set -euo pipefail

set -x
halobench lookup --quick --fill 90
halobench classify --quick --tuples 5,20
