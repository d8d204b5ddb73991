/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's side of the subcommands. Their context is the struct placer. */
#pragma once

#include "common/daemon/daemon.h"

extern const struct daemon_command control_commands[];
