# SPDX-License-Identifier: BSD-2-Clause
"""What kind of machine the lab runs on."""

from pathlib import Path

# As the test guest is without KVM, where a program takes some twenty times the CPU.
EMULATED = "QEMU TCG" in Path("/proc/cpuinfo").read_text()
