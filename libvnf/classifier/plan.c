// SPDX-License-Identifier: BSD-2-Clause
/*
 * A node holds as many cuts as it can. A group is cut at once if a bit that the node already picks
 * is good enough for it. The others wait, and the node takes the bit that does the most for them
 * all. Those that still wait when the node is full, or that need another word, get a node of their
 * own.
 */
#include "classifier/plan.h"

#include <stdlib.h>
#include <sys/param.h>

#define SLOTS_PER_RULE 4

/* A rule that is open in a group this many times its allowance of copies would overrun it below. */
#define RULES_PER_COPY 16

/* A split can leave no rule out, so it stops at this many copies for each of its rules. */
#define SPLIT_COPIES 8

struct group {
	struct group *next;
	uint64_t known, value; /* the bits of the node's word that it was cut by */
	size_t count;
	float scores[WORD_BITS]; /* of that word, while it waits */
	struct candidate *members[];
};

struct planner {
	struct tree *tree;
	struct allowance allowance;
	size_t spare_copies;
	bool failed;
};

/* A node in the making. */
struct draft {
	unsigned int word;
	uint64_t mask;
	struct group *waiting, *settled;
};

static struct group *group_new(struct planner *planner, size_t room)
{
	struct group *group = malloc(sizeof(*group) + room * sizeof(struct candidate *));

	planner->failed |= !group;
	if (group) {
		group->known = group->value = 0;
		group->count = 0;
	}
	return group;
}

static void push(struct group **list, struct group *group)
{
	group->next = *list;
	*list = group;
}

static struct group *pop(struct group **list)
{
	struct group *group = *list;

	if (group)
		*list = group->next;
	return group;
}

/* Copies the rules that leave the bit open to both sides, or leaves them out. */
static void share_wild(const struct planner *planner, const struct group *wild, size_t cut_count,
		       struct group *sides[2])
{
	struct allowance allowance = planner->allowance;
	bool cheap = wild->count <= allowance.wild &&
		     cut_count <= (size_t)allowance.copies * RULES_PER_COPY;

	for (size_t i = 0; i < wild->count; i++) {
		struct candidate *member = wild->members[i];

		if (allowance.may_leave_out && (!cheap || ++member->copies >= allowance.copies))
			member->left_out = true;
		if (member->left_out)
			continue;
		sides[0]->members[sides[0]->count++] = member;
		sides[1]->members[sides[1]->count++] = member;
	}
}

static void settle(struct planner *planner, struct draft *draft, struct group *group);

/* Takes the group. */
static void cut(struct planner *planner, struct draft *draft, struct group *group, uint64_t bit)
{
	size_t count = group->count;
	struct group *parts[] = { group_new(planner, count), group_new(planner, count), group };

	if (!parts[0] || !parts[1]) {
		for (int i = 0; i < 3; i++)
			free(parts[i]);
		return;
	}
	group->count = 0;
	for (size_t i = 0; i < count; i++) {
		struct candidate *member = group->members[i];
		struct group *part = parts[2 * !(member->pattern.fixed[draft->word] & bit) +
					   !!(member->pattern.value[draft->word] & bit)];

		part->members[part->count++] = member;
	}
	share_wild(planner, group, count, parts);
	planner->spare_copies -= MIN(planner->spare_copies, group->count);
	for (int side = 0; side < 2; side++) {
		parts[side]->known = group->known | bit;
		parts[side]->value = group->value | (side ? bit : 0);
	}
	free(group);
	settle(planner, draft, parts[0]);
	settle(planner, draft, parts[1]);
}

static bool score(const struct planner *planner, const struct group *group, struct scores *scores)
{
	return group->count > BLOCK_RULES && planner->spare_copies &&
	       cut_score(group->members, group->count, planner->tree->pairs, planner->allowance,
			 scores);
}

/* Takes the group. */
static void settle(struct planner *planner, struct draft *draft, struct group *group)
{
	struct scores scores;

	if (!score(planner, group, &scores)) {
		push(&draft->settled, group);
		return;
	}

	uint64_t bit = cut_best_bit(scores.of[draft->word], draft->mask);

	if (bit) {
		cut(planner, draft, group, bit);
		return;
	}
	memcpy(group->scores, scores.of[draft->word], sizeof(group->scores));
	push(&draft->waiting, group);
}

/* Returns false if no bit helps any group. */
static bool take_bit(struct planner *planner, struct draft *draft)
{
	float totals[WORD_BITS] = { 0 };

	for (const struct group *group = draft->waiting; group; group = group->next)
		for (int bit = 0; bit < WORD_BITS; bit++)
			totals[bit] += group->scores[bit];

	uint64_t bit = cut_best_bit(totals, ~draft->mask);
	struct group *waited = draft->waiting;

	if (!bit)
		return false;
	draft->mask |= bit;
	draft->waiting = NULL;
	for (struct group *group; (group = pop(&waited));) {
		if (group->scores[__builtin_ctzll(bit)] > 0)
			cut(planner, draft, group, bit);
		else
			push(&draft->waiting, group);
	}
	return true;
}

static uint32_t plan_leaf(struct planner *planner, struct group *group, unsigned int depth)
{
	uint32_t leaf = tree_new_leaf(planner->tree, depth);

	planner->failed |= !leaf;
	if (leaf && depth == MAX_DEPTH)
		block_at(planner->tree, leaf)->patience = NEVER_SPLIT;
	else if (leaf && group->count > BLOCK_RULES)
		block_at(planner->tree, leaf)->patience = 64 - __builtin_clzll(group->count - 1);
	free(group);
	return leaf;
}

/* Takes the group. */
static uint32_t plan_group(struct planner *planner, struct group *group, unsigned int depth)
{
	size_t max_slots = MIN(group->count * SLOTS_PER_RULE, 1u << MAX_NODE_BITS);
	struct scores scores;

	if (depth == MAX_DEPTH || planner->failed || !score(planner, group, &scores))
		return plan_leaf(planner, group, depth);

	struct draft draft = { .word = cut_choose_word(&scores, planner->tree->pairs,
						       group->count) };

	memcpy(group->scores, scores.of[draft.word], sizeof(group->scores));
	group->known = group->value = 0;
	push(&draft.waiting, group);
	for (size_t slots = 2; slots <= max_slots && take_bit(planner, &draft);)
		slots *= 2;

	uint32_t node = tree_new_node(planner->tree, draft.word, draft.mask);

	planner->failed |= !node;
	while ((group = pop(&draft.waiting) ?: pop(&draft.settled))) {
		uint32_t index = extract_bits(group->value, draft.mask);
		uint32_t ignored = extract_bits(~group->known, draft.mask);
		uint32_t child = plan_group(planner, group, depth + 1);

		if (!planner->failed)
			tree_link(planner->tree, node, index, ignored, child);
	}
	return node;
}

uint32_t plan_tree(struct tree *tree, struct candidate *candidates, size_t count,
		   struct allowance allowance, unsigned int depth)
{
	struct planner planner = { tree, allowance,
				   allowance.may_leave_out ? SIZE_MAX : SPLIT_COPIES * count,
				   false };
	struct group *all = group_new(&planner, count);

	if (!all)
		return 0;
	for (; all->count < count; all->count++)
		all->members[all->count] = &candidates[all->count];

	uint32_t top = plan_group(&planner, all, depth);

	return planner.failed ? 0 : top;
}
