/* SPDX-License-Identifier: BSD-2-Clause */
/* Each class's limit and counters, read from HTB and from the gates. */
#pragma once

#include "host.h"
#include "roster.h"

struct traffic {
	uint64_t limit_bps; /* 0 for none, and then nothing is counted */
	uint64_t current_bps;
	uint64_t bytes, packets, drops;
};

struct usage_row {
	const struct device *device;
	uint32_t class_id;
	const struct as_id *id;
	const struct shape_key *keys;
	size_t key_count;
	struct traffic traffic[SHAPE_DIRECTIONS];
};

struct usage {
	struct host *host;
	struct roster **rosters; /* by device */
	struct usage_row *rows;	 /* by interface, then by AS_ID, with unlisted traffic last */
	size_t count;
	bool measured; /* whether current_bps is set */
};

/* Of one interface, or with NULL of all. Takes `interval_ns` to measure rates, unless that is 0. */
struct usage *usage_read(const char *interface, uint64_t interval_ns, struct error *error);
void usage_free(struct usage *usage);
DEFINE_CLEANUP(struct usage *, usage_free)

extern const char *const direction_names[SHAPE_DIRECTIONS];
