/* SPDX-License-Identifier: BSD-2-Clause */
/* Changes the whole namespace's limits, all or nothing. */
#pragma once

#include "observe/state.h"

/*
 * Makes the limits those of `peers`, and writes what changed to `out`, a line an interface.
 * Returns how many interfaces changed, or would in a dry run. `state` is stale afterwards. The
 * caller of these two holds state_lock().
 */
int apply_peers(struct state *state, const struct peers *peers, const struct config *config,
		FILE *out, struct diagnostics *diagnostics, struct error *error);
int apply_file(const char *path, const struct config *config, struct diagnostics *diagnostics,
	       struct error *error);

/* Removes all that is ours, or that of one interface. Returns how many interfaces changed. */
int apply_reset(const char *interface, FILE *out, struct error *error);

/*
 * Changes one peer's rate in the file and in the kernel, or in neither. `config` holds only the
 * config file. The flags of the limits in force go over it, then `flags`; but the lowest ceiling of
 * the three, and of CONFIG_PATH, holds.
 */
int set_rate(const char *path, const char *as_id, uint64_t bps, struct config *config,
	     const struct shape_flags *flags, struct diagnostics *diagnostics, struct error *error);
