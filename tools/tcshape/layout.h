/* SPDX-License-Identifier: BSD-2-Clause */
/* The classes of one interface and what leads to them: as they are, or as they should be. */
#pragma once

#include "policy.h"

struct layout_class {
	bool used;
	struct as_id id;		/* empty for SHAPE_CLASS_UNLISTED */
	uint64_t bps[SHAPE_DIRECTIONS]; /* 0 for no limit */
};

struct match {
	struct shape_key key;
	uint32_t class_id;
};

/* All zero for an interface that is not shaped. */
struct layout {
	struct layout_class *classes; /* by id */
	uint32_t class_slots;
	struct match *matches; /* sorted by key */
	size_t match_count;
	uint32_t mark_mask;
	struct shape_flags flags;
};

/* What one interface is to limit. */
struct assignment {
	bool shaped;
	uint32_t *selectors; /* indexes into the peers' selectors, rising */
	size_t count;
	uint64_t unlisted_bps;
};

/* A pure function. A peer that `present` has keeps its class id, and so its counters. */
int layout_plan(const struct layout *present, const struct assignment *assignment,
		const struct peers *peers, const struct policy *policy, struct layout *wanted,
		struct notes *notes);
void layout_free(struct layout *layout);

/* Never NULL: a class that is not used is all zero. */
const struct layout_class *layout_class(const struct layout *layout, uint32_t id);
/* The id of the class that has exactly this key, or 0. */
uint32_t layout_find(const struct layout *layout, const struct shape_key *key);
size_t layout_peer_count(const struct layout *layout);

int match_compare(const void *left, const void *right);
