// SPDX-License-Identifier: BSD-2-Clause
/* The rules of one leaf: in order of rank, and packed, so that only the last block has room. */
#include "classifier/tree.h"

#include <errno.h>

#define LAST_LANE (BLOCK_RULES - 1)

void block_read(const struct block *block, unsigned int lane, unsigned int pairs, struct rule *rule)
{
	rule->rank = block->ranks[lane];
	for (unsigned int row = 0; row < row_count(pairs); row++)
		rule->rows[row] = block->rows[row][lane];
}

static void block_write(struct block *block, unsigned int lane, unsigned int pairs,
			const struct rule *rule)
{
	block->ranks[lane] = rule->rank;
	for (unsigned int row = 0; row < row_count(pairs); row++)
		block->rows[row][lane] = rule->rows[row];
}

CLASSIFIER_INLINE void copy_lane(struct block *to, unsigned int to_lane, const struct block *from,
				 unsigned int from_lane, unsigned int pairs)
{
	to->ranks[to_lane] = from->ranks[from_lane];
#pragma GCC unroll 5
	for (unsigned int row = 0; row < row_count(IPV4_PAIRS); row++)
		to->rows[row][to_lane] = from->rows[row][from_lane];
	for (unsigned int row = row_count(IPV4_PAIRS); row < row_count(pairs); row++)
		to->rows[row][to_lane] = from->rows[row][from_lane];
}

/* `lane` is the first that is free. */
static void block_insert(struct block *block, unsigned int lane, unsigned int pairs,
			 const struct rule *rule)
{
	for (; lane && block->ranks[lane - 1] < rule->rank; lane--)
		copy_lane(block, lane, block, lane - 1, pairs);
	block_write(block, lane, pairs, rule);
}

/* A rebuild adds a leaf's rules best first, and must not walk a long chain for each. */
static struct block *first_to_change(struct tree *tree, struct block *first, uint64_t rank)
{
	uint32_t last = first->next ? block_at(tree, first->next)->last : 0;

	return last && block_at(tree, last)->ranks[0] > rank ? block_at(tree, last) : first;
}

int leaf_insert(struct tree *tree, uint32_t leaf, const struct rule *rule)
{
	uint32_t rules = block_at(tree, leaf)->rules, extra = 0;

	if (rules && rules % BLOCK_RULES == 0) {
		extra = tree_new_block(tree);
		if (!extra)
			return -ENOMEM;
	}

	struct block *block = block_at(tree, leaf);
	struct rule displaced[2];

	block->rules++;
	if (rules == block->most_rules && rules < UINT8_MAX)
		block->most_rules++;
	block = first_to_change(tree, block, rule->rank);
	for (; block->ranks[LAST_LANE]; block = block_at(tree, block->next)) {
		if (block->ranks[LAST_LANE] < rule->rank) {
			struct rule *last = &displaced[rule == displaced];

			block_read(block, LAST_LANE, tree->pairs, last);
			block_insert(block, LAST_LANE, tree->pairs, rule);
			rule = last;
		}
		if (!block->next)
			block->next = extra;
	}
	block_insert(block, rules % BLOCK_RULES, tree->pairs, rule);
	if (extra)
		block_at(tree, block_at(tree, leaf)->next)->last = extra;
	return 0;
}

void leaf_remove(struct tree *tree, uint32_t leaf, uint64_t rank)
{
	struct block *block = block_at(tree, leaf), *previous = NULL;
	unsigned int lane = 0;

	while (block->next && block->ranks[LAST_LANE] > rank) {
		previous = block;
		block = block_at(tree, block->next);
	}
	for (unsigned int i = 0; i < BLOCK_RULES; i++)
		lane += block->ranks[i] > rank;
	if (block->ranks[lane] != rank)
		return;
	block_at(tree, leaf)->rules--;
	for (;; lane = 0) {
		for (; block->ranks[lane + 1]; lane++)
			copy_lane(block, lane, block, lane + 1, tree->pairs);
		if (!block->next)
			break;
		previous = block;
		block = block_at(tree, block->next);
		copy_lane(previous, LAST_LANE, block, 0, tree->pairs);
	}
	/* The rows stay. A lookup may match them, but only after all the rules, and finds rank 0.
	 */
	block->ranks[lane] = 0;
	if (!lane && previous) {
		block_at(tree, block_at(tree, leaf)->next)->last = 0;
		tree_free_block(tree, previous->next);
		previous->next = 0;
	}
}
