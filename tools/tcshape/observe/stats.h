/* SPDX-License-Identifier: BSD-2-Clause */
/* Each class's limit and counters, read from HTB and from the gates. */
#pragma once

#include "observe/state.h"
#include "decide/class_keys.h"

struct traffic {
	uint64_t limit_bps; /* 0 for none, and then nothing is counted */
	uint64_t current_bps;
	uint64_t bytes, packets, drops;
};

struct stats_row {
	const struct device *device;
	uint32_t class_id;
	const struct as_id *id;
	const struct shape_key *keys;
	size_t key_count;
	struct traffic traffic[SHAPE_DIRECTIONS];
};

struct stats {
	struct state *state;
	struct class_keys **class_keys; /* by device */
	struct stats_row *rows; /* by interface, then by AS_ID, with unlisted traffic last */
	size_t count;
	bool measured; /* whether current_bps is set */
};

/* Of one interface, or with NULL of all. Takes `interval_ns` to measure rates, unless that is 0. */
struct stats *stats_read(const char *interface, uint64_t interval_ns, struct error *error);
void stats_free(struct stats *stats);
DEFINE_CLEANUP(struct stats *, stats_free)

extern const char *const direction_names[SHAPE_DIRECTIONS];
