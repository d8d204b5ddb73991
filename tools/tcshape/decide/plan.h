/* SPDX-License-Identifier: BSD-2-Clause */
/* The classes of one interface and what leads to them: as they are, or as they should be. */
#pragma once

#include "config/config.h"

struct match {
	struct shape_key key;
	uint32_t class_id;
	const struct match *next; /* of the same class */
};

struct plan_class {
	bool used;
	struct as_id id; /* empty for SHAPE_CLASS_UNLISTED */
	struct shape_terms terms;
	const struct match *matches; /* a list, sorted by key */
};

struct plan {
	struct plan_class *classes; /* by id */
	uint32_t class_slots;
	struct match *matches; /* sorted by key */
	size_t match_count;
	uint32_t mark_mask;
	struct shape_flags flags;
};

/* Of an interface that is not shaped. */
extern const struct plan plan_empty;

/* Why an address is on an interface. A later reason is a stronger one. */
enum reason {
	NOT_THERE,
	BY_BRIDGE, /* it is on the bridge of which this is a port */
	BY_DEFAULT_ROUTE,
	BY_ROUTE,
	BY_NAME,
};

/* What one interface is to limit. */
struct assignment {
	enum reason reason;  /* the strongest that any address has */
	uint32_t *selectors; /* indexes into the peers' selectors, rising */
	size_t count;
	uint64_t unlisted_bps;
};

/* A pure function. A peer that `present` has keeps its class id, and so its counters. */
int plan_make(const struct plan *present, const struct assignment *assignment,
	      const struct peers *peers, const struct config *config, struct plan *wanted,
	      struct diagnostics *diagnostics);
/* Sorts the matches, and gives each class the list of its own. */
void plan_index(struct plan *plan);
void plan_free(struct plan *plan);

/* Never NULL: a class that is not used is all zero. */
const struct plan_class *plan_class(const struct plan *plan, uint32_t id);
/* The id of the class that has exactly this key, or 0. */
uint32_t plan_find(const struct plan *plan, const struct shape_key *key);
/* How many classes are above this one: at most SHAPE_DEPTH_MAX. */
size_t plan_depth(const struct plan *plan, const struct plan_class *class);
/* Without their own limits on marks. */
size_t plan_peer_count(const struct plan *plan);
