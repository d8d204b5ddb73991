/* SPDX-License-Identifier: BSD-2-Clause */
/* Changes the whole namespace's limits, all or nothing. The caller holds state_lock(). */
#pragma once

#include "observe/state.h"

/*
 * Makes the limits those of `peers`, and writes what changed to `out`, a line an interface.
 * Returns how many interfaces changed, or would in a dry run. `state` is stale afterwards.
 */
int apply_peers(struct state *state, const struct peers *peers, const struct config *config,
		FILE *out, struct diagnostics *diagnostics, struct error *error);

/* Removes all that is ours, or that of one interface. Returns how many interfaces changed. */
int apply_reset(const char *interface, FILE *out, struct error *error);
