/* SPDX-License-Identifier: BSD-2-Clause */
/* `tcshape set`: one peer's rate, in the file and in the kernel, or in neither. */
#pragma once

#include "config/config.h"

/*
 * `config` holds only the config file. The flags of the limits in force go over it, then `flags`;
 * but the lowest ceiling of the three, and of CONFIG_PATH, holds.
 */
int set_rate(const char *path, const char *as_id, uint64_t bps, struct config *config,
	     const struct shape_flags *flags, struct diagnostics *diagnostics, struct error *error);
