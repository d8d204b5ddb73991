/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The rules of one address family, in a few decision trees. Each rule is in one of them, and a
 * lookup takes the best of their answers. The first tree has the rules that its bits tell apart,
 * and leaves the others to the second, and so on. The last that there can be is a plain list.
 *
 * A new rule joins the first tree that takes it in few copies, and a leaf that overflows is split
 * in place. When the trees from some point on have grown by a fraction, they are planned afresh. So
 * the cost of planning is constant for each rule added, and small trees adapt often.
 */
#pragma once

#include <vnf/table.h>

#include "classifier/plan.h"

#define MAX_TREES 8

/* Of one tree and all after it. */
struct extent {
	size_t rules, bytes;
};

struct space {
	unsigned int tree_count;
	struct tree trees[MAX_TREES];

	struct allowance allowances[MAX_TREES];
	struct extent planned[MAX_TREES];
	unsigned int pairs;
	enum vnf_simd simd;
	uint32_t rules;
	struct vnf_table *by_id; /* the values are struct rule */
	uint32_t capacity;	 /* of by_id */
	uint64_t seed;		 /* the caller's, or 0 */
};

int space_init(struct space *space, unsigned int pairs, enum vnf_simd simd, uint64_t seed);
void space_free(struct space *space);
bool space_has(const struct space *space, uint32_t id);
size_t space_memory_bytes(const struct space *space);

/* Those that hold a rule. */
unsigned int space_trees(const struct space *space);

/* The rule must be valid, and its id new. A failure changes no answer. */
int space_add(struct space *space, const struct vnf_rule *from);
bool space_remove(struct space *space, uint32_t id);

/* Visits the rules in no order. Start with a cursor of 0. */
bool space_next(const struct space *space, uint64_t *cursor, struct rule *rule);

/* replan.c. These only improve the trees, so they give up quietly if memory is short. */

/* Splits the leaf of the pattern's lowest key, if it has grown enough. */
void space_split(struct space *space, unsigned int index, const struct pattern *pattern);

/* Plans afresh whatever is due, after an addition to this tree. */
void space_review(struct space *space, unsigned int index);

/* For a tree of `rules`. */
struct allowance space_allowance(const struct space *space, size_t rules);

bool space_fits(struct tree *tree, struct allowance allowance, const struct pattern *pattern,
		struct leaves *found);
