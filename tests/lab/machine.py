# SPDX-License-Identifier: BSD-2-Clause
"""What kind of machine the lab runs on."""

import os

# The test guest without KVM, where a program takes many times the CPU.
EMULATED = bool(os.environ.get("VNFKIT_EMULATED"))
