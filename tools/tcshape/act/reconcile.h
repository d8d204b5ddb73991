/* SPDX-License-Identifier: BSD-2-Clause */
/* Brings one interface from how it was observed to a plan. An empty plan removes all of ours. */
#pragma once

#include "observe/state.h"

bool reconcile_is_needed(const struct device *device, const struct plan *wanted);

/* Finds what would stand in the way, and changes nothing. */
int reconcile_check(const struct state *state, const struct device *device,
		    const struct plan *wanted, bool force, struct error *error);

/* Stops at the first failure. Whatever the outcome, only `device->present` stays as observed. */
int reconcile(struct device *device, const struct plan *wanted, struct error *error);
