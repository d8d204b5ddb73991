/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Shapes a tree for a list of rules, by cutting them in two, one bit at a time, until each group
 * fits a block. A rule that does not fix the bit goes to both sides if that is cheap, and otherwise
 * is left out, for a later tree.
 */
#pragma once

#include "classifier/tree.h"

#define WORD_BITS 64

struct allowance {
	uint32_t copies; /* of one rule */
	uint32_t wild;	 /* rules that one cut may copy */
	bool may_leave_out;
};

struct candidate {
	struct pattern pattern;
	uint32_t copies;
	bool left_out;
};

/* How good each bit is for cutting a group. 0 if it is of no use, or much worse than the best. */
struct scores {
	float of[KEY_WORDS][WORD_BITS];
};

/* cut.c. Returns whether any bit is of use. Sets only the words that the family uses. */
bool cut_score(struct candidate *const *members, size_t count, unsigned int pairs,
	       struct allowance allowance, struct scores *scores);

/* The word that has the best bits for a node over `count` rules. */
unsigned int cut_choose_word(const struct scores *scores, unsigned int pairs, size_t count);

/* The best of `bits`, as a mask, or 0 if all score 0. */
uint64_t cut_best_bit(const float scores[WORD_BITS], uint64_t bits);

/*
 * plan.c. Makes nodes and empty leaves, which start at `depth`, and returns the topmost. Returns 0
 * if memory is short. The candidates need only their patterns, and the rest zeroed.
 */
uint32_t plan_tree(struct tree *tree, struct candidate *candidates, size_t count,
		   struct allowance allowance, unsigned int depth);
