// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the trees in shape as the rules change: splits leaves, and builds trees afresh. */
#include "classifier/space.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

/*
 * The allowance of a tree that has all the rules. One with a small share of them gets more in
 * proportion, since its copies add little to the whole, and may spare lookups a further tree.
 */
#define COPIES 8
#define WILD 6
#define MAX_WILD 32
#define SMALL_SPACE 256 /* fewer rules count as this many */

/*
 * Trees are planned afresh when their rules have grown by one part in GROWTH, or shrunk to one, or
 * when their memory has doubled.
 */
#define GROWTH 4
#define SLACK_RULES 4
#define SLACK_BYTES 4096

/* A tree's gate closes if GATE_PERCENT of a sample of the rules would pass it by. */
#define GATE_SAMPLE 128
#define GATE_PERCENT 70

/* Rules on their way into trees. The two arrays run side by side. */
struct batch {
	struct rule *rules;
	struct candidate *candidates;
	size_t count;
};

struct allowance space_allowance(const struct space *space, size_t rules)
{
	size_t all = MAX(space->rules, SMALL_SPACE);

	return (struct allowance){ .copies = MIN(COPIES * all / rules, MAX_COPIES),
				   .wild = MIN(WILD * all / rules, MAX_WILD),
				   .may_leave_out = true };
}

bool space_fits(struct tree *tree, struct allowance allowance, const struct pattern *pattern,
		struct leaves *found)
{
	return tree_fits(tree, pattern, allowance.copies, BLOCK_RULES + 2 * (allowance.wild - WILD),
			 found);
}

static int batch_init(struct batch *batch, size_t count)
{
	batch->count = count;
	batch->rules = malloc(count * (sizeof(*batch->rules) + sizeof(*batch->candidates)));
	if (!batch->rules)
		return -ENOMEM;
	batch->candidates = (struct candidate *)(batch->rules + count);
	return 0;
}

static void batch_prepare(struct batch *batch, unsigned int pairs)
{
	for (size_t i = 0; i < batch->count; i++)
		batch->candidates[i] =
			(struct candidate){ .pattern = rule_pattern(&batch->rules[i], pairs) };
}

/* Returns a subtree with the leaf's rules, or 0. */
static uint32_t subtree_for(struct tree *tree, struct place place, struct allowance allowance)
{
	struct batch batch;
	uint32_t ref = place.leaf;

	if (batch_init(&batch, block_at(tree, ref)->rules))
		return 0;
	for (size_t i = 0; i < batch.count; i++) {
		if (i && i % BLOCK_RULES == 0)
			ref = block_at(tree, ref)->next;
		block_read(block_at(tree, ref), i % BLOCK_RULES, tree->pairs, &batch.rules[i]);
	}
	batch_prepare(&batch, tree->pairs);
	allowance.may_leave_out = false;

	uint32_t top = plan_tree(tree, batch.candidates, batch.count, allowance, place.depth);

	for (size_t i = 0; top && i < batch.count; i++)
		if (tree_fill(tree, top, &batch.rules[i], &batch.candidates[i].pattern))
			top = 0;
	free(batch.rules);
	return top;
}

void space_split(struct space *space, unsigned int index, const struct pattern *pattern)
{
	struct tree *tree = &space->trees[index];
	struct place place = tree_find(tree, pattern);
	const struct block *first = block_at(tree, place.leaf);

	if (index == MAX_TREES - 1 || first->rules <= MAX(BLOCK_RULES, 1u << first->patience))
		return;

	uint32_t top = subtree_for(tree, place, space->allowances[index]);

	if (!top)
		return;
	tree_link(tree, place.parent, place.index, block_at(tree, place.leaf)->ignored, top);
	for (uint32_t ref = place.leaf, next; ref; ref = next) {
		next = block_at(tree, ref)->next;
		tree_free_block(tree, ref);
	}
	tree->leaves_at[place.depth]--;
	tree_count_steps(tree);
}

static void swap(struct batch *batch, size_t a, size_t b)
{
	struct rule rule = batch->rules[a];
	struct candidate candidate = batch->candidates[a];

	batch->rules[a] = batch->rules[b];
	batch->rules[b] = rule;
	batch->candidates[a] = batch->candidates[b];
	batch->candidates[b] = candidate;
}

static int take(struct tree *tree, const struct batch *batch, size_t i)
{
	if (tree_fill(tree, tree->root, &batch->rules[i], &batch->candidates[i].pattern))
		return -ENOMEM;
	tree->rules++;
	tree->top = higher_rank(tree->top, batch->rules[i].rank);
	return 0;
}

/* Moves the rules that the tree does not take to the front, and counts only those. */
static int fill_tree(struct tree *tree, struct allowance allowance, struct batch *batch)
{
	struct leaves found;
	size_t left = 0;
	int err = 0;

	for (size_t i = 0; !err && i < batch->count; i++) {
		if (batch->candidates[i].left_out)
			swap(batch, i, left++);
		else
			err = take(tree, batch, i);
	}
	/* Some of those that were left out fit the room that remains. */
	batch->count = 0;
	for (size_t i = 0; !err && i < left; i++) {
		batch->candidates[i].left_out = false;
		batch->candidates[i].copies = 0;
		if (space_fits(tree, allowance, &batch->candidates[i].pattern, &found))
			err = take(tree, batch, i);
		else
			swap(batch, i, batch->count++);
	}
	return err;
}

/* Adds a tree to `space`. */
static int build_tree(struct space *space, struct batch *batch)
{
	unsigned int index = space->tree_count++;
	struct tree *tree = &space->trees[index];

	if (tree_init(tree, space->pairs, space->simd, batch->count))
		return -ENOMEM;
	space->allowances[index] = space_allowance(space, batch->count);
	tree->root = index == MAX_TREES - 1 ? tree_new_leaf(tree, 0)
					    : plan_tree(tree, batch->candidates, batch->count,
							space->allowances[index], 0);
	tree_count_steps(tree);
	return tree->root ? fill_tree(tree, space->allowances[index], batch) : -ENOMEM;
}

static struct extent extent_from(const struct space *space, unsigned int first)
{
	struct extent extent = { 0 };

	for (unsigned int i = first; i < space->tree_count; i++) {
		extent.rules += space->trees[i].rules;
		extent.bytes += space->trees[i].used_bytes;
	}
	return extent;
}

/* The rules of the last tree come first in `rules`, and those of `first` last. */
static void record_trees(struct space *space, unsigned int first, struct rule *rules)
{
	for (unsigned int index = space->tree_count; index-- > first;) {
		for (uint32_t left = space->trees[index].rules; left; left--, rules++) {
			if (rules->tree == index)
				continue;
			rules->tree = index;
			vnf_table_update(space->by_id, &(uint32_t){ rank_id(rules->rank) }, rules);
		}
	}
}

static void collect(struct space *space, unsigned int first, struct rule *rules)
{
	for (unsigned int index = first; index < space->tree_count; index++)
		for (struct rule *end = tree_collect(&space->trees[index], rules); rules < end;)
			rules++->tree = index;
}

/* Takes the rules for the traffic. The table's order makes its first ones a fair sample. */
static void set_gates(struct space *space)
{
	unsigned int sampled = 0, beaten[MAX_TREES] = { 0 };
	struct rule rule;

	for (uint64_t cursor = 0; sampled < GATE_SAMPLE && space_next(space, &cursor, &rule);
	     sampled++)
		for (unsigned int index = rule.tree + 1; index < space->tree_count; index++)
			beaten[index] += rule.rank > space->trees[index].top;
	for (unsigned int index = 0; index < space->tree_count; index++)
		space->trees[index].gate = 100 * beaten[index] > GATE_PERCENT * sampled
						   ? space->trees[index].top
						   : UINT64_MAX;
}

/* The new trees are built beside the old, so a failure leaves those as they were. */
static void rebuild(struct space *space, unsigned int first)
{
	struct space fresh = *space;
	struct batch batch;
	int err = batch_init(&batch, extent_from(space, first).rules);

	if (!err) {
		collect(space, first, batch.rules);
		batch_prepare(&batch, space->pairs);
	}
	for (fresh.tree_count = first; !err && batch.count;)
		err = build_tree(&fresh, &batch);

	struct space *loser = err ? &fresh : space;

	for (unsigned int index = first; index < loser->tree_count; index++)
		tree_free(&loser->trees[index]);
	if (!err) {
		*space = fresh;
		record_trees(space, first, batch.rules);
		set_gates(space);
	}
	free(batch.rules);
	for (unsigned int index = first; index < space->tree_count; index++)
		space->planned[index] = extent_from(space, index);
}

static bool is_due(struct extent now, struct extent then)
{
	return now.rules > then.rules + then.rules / GROWTH + SLACK_RULES ||
	       now.rules < then.rules / GROWTH || now.bytes > 2 * then.bytes + SLACK_BYTES;
}

void space_review(struct space *space, unsigned int index)
{
	struct extent now = extent_from(space, 0);

	for (unsigned int first = 0; first <= index && first < MAX_TREES - 1; first++) {
		if (is_due(now, space->planned[first])) {
			rebuild(space, first);
			return;
		}
		now.rules -= space->trees[first].rules;
		now.bytes -= space->trees[first].used_bytes;
	}
}
