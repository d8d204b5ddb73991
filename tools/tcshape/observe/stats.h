/* SPDX-License-Identifier: BSD-2-Clause */
/* Each class's limit and counters, read from HTB and from the gates. */
#pragma once

#include "observe/state.h"

struct stats_row {
	struct device *device;
	uint32_t class_id;
	const struct plan_class *class;
	struct htb_class traffic[SHAPE_DIRECTIONS]; /* with the gate's drops */
	uint64_t current_bps[SHAPE_DIRECTIONS];
};

/* Starts zeroed. */
struct stats {
	struct state *state;
	struct stats_row *rows; /* by interface, then by AS_ID, with unlisted traffic last */
	size_t count;
	bool measured; /* whether current_bps is set */
};

/* Of one interface, or with NULL of all. Takes `interval_ns` to measure rates, unless that is 0. */
int stats_read(struct stats *stats, const char *interface, uint64_t interval_ns,
	       struct error *error);
void stats_free(struct stats *stats);
