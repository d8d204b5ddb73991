/* SPDX-License-Identifier: BSD-2-Clause */
/* Each class's limit and counters, read from the gates. */
#pragma once

#include "observe/state.h"

struct traffic {
	uint64_t bytes, packets, drops, ecn_marks;
	uint64_t current_bps;
};

struct stats_row {
	struct device *device;
	uint32_t class_id;
	const struct plan_class *class;
	uint64_t read_ns;
	struct traffic traffic[SHAPE_DIRECTIONS];
};

/* Starts zeroed. */
struct stats {
	struct state *state;
	struct stats_row
		*rows; /* by interface, each before its children, by AS_ID; unlisted last */
	size_t count;
	bool measured; /* whether current_bps is set */
};

/* Of one interface, or with NULL of all. Takes `interval_ns` to measure rates, unless that is 0. */
int stats_read(struct stats *stats, const char *interface, uint64_t interval_ns,
	       struct error *error);
void stats_free(struct stats *stats);
