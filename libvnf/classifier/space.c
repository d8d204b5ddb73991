// SPDX-License-Identifier: BSD-2-Clause
/* Adding and removing one rule, and the table that finds it by its id. */
#include "classifier/space.h"

#include <errno.h>

#define FIRST_CAPACITY 16

/* The table shrinks when it has room for over this many times its rules. */
#define MAX_SLACK 16

/* Moves the rules to a table that they half fill. A failure changes nothing. */
static int resize_table(struct space *space)
{
	uint32_t capacity = 2 * space->rules + FIRST_CAPACITY;
	struct vnf_table_options options = {
		.size = sizeof(options),
		/* With this much slack, a cuckoo insert does not fail. */
		.capacity = capacity + capacity / 4 + FIRST_CAPACITY,
		.key_size = sizeof(uint32_t),
		.value_size =
			offsetof(struct rule, rows) + row_count(space->pairs) * sizeof(uint32_t),
		.seed = space->seed,
	};
	struct vnf_table *table;
	struct rule rule;
	int err = vnf_table_create(&options, &table);

	if (err)
		return err;
	for (uint64_t cursor = 0; !err && space->rules && space_next(space, &cursor, &rule);)
		err = vnf_table_insert(table, &(uint32_t){ rank_id(rule.rank) }, &rule);
	vnf_table_destroy(err ? table : space->by_id);
	if (err)
		return -ENOMEM;
	space->by_id = table;
	space->capacity = capacity;
	return 0;
}

int space_init(struct space *space, unsigned int pairs, enum vnf_simd simd, uint64_t seed)
{
	*space = (struct space){ .pairs = pairs, .simd = simd, .seed = seed };
	return resize_table(space);
}

void space_free(struct space *space)
{
	for (unsigned int i = 0; i < space->tree_count; i++)
		tree_free(&space->trees[i]);
	vnf_table_destroy(space->by_id);
}

bool space_has(const struct space *space, uint32_t id)
{
	return space->rules && !vnf_table_lookup(space->by_id, &id, NULL);
}

bool space_next(const struct space *space, uint64_t *cursor, struct rule *rule)
{
	uint32_t id;

	return vnf_table_next(space->by_id, cursor, &id, rule);
}

size_t space_memory_bytes(const struct space *space)
{
	struct vnf_table_info info = { .size = sizeof(info) };

	vnf_table_get_info(space->by_id, &info);
	for (unsigned int i = 0; i < space->tree_count; i++)
		info.memory_bytes += space->trees[i].memory.bytes;
	return info.memory_bytes;
}

unsigned int space_trees(const struct space *space)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < space->tree_count; i++)
		count += space->trees[i].rules > 0;
	return count;
}

/* It starts as one leaf, which any rule fits. */
static int open_tree(struct space *space, struct leaves *leaves)
{
	struct tree *tree = &space->trees[space->tree_count];
	int err = tree_init(tree, space->pairs, space->simd, 0);

	if (err)
		return err;
	tree->root = tree_new_leaf(tree, 0);
	leaves->count = 1;
	leaves->refs[0] = tree->root;
	space->allowances[space->tree_count] = space_allowance(space, 1);
	space->planned[space->tree_count++] = (struct extent){ 0 };
	return 0;
}

int space_add(struct space *space, const struct vnf_rule *from)
{
	struct rule rule = rule_pack(from, space->pairs);
	struct pattern pattern = rule_pattern(&rule, space->pairs);
	struct leaves leaves;

	if (space->capacity > MAX_SLACK * (space->rules + 1))
		resize_table(space); /* there is room even if this fails */
	if (space->rules == space->capacity && resize_table(space))
		return -ENOMEM;
	while (rule.tree < space->tree_count &&
	       !space_fits(&space->trees[rule.tree], space->allowances[rule.tree], &pattern,
			   &leaves))
		rule.tree++;
	if ((rule.tree == space->tree_count && open_tree(space, &leaves)) ||
	    vnf_table_insert(space->by_id, &from->id, &rule))
		return -ENOMEM;

	struct tree *tree = &space->trees[rule.tree];
	int overflowed = tree_add(tree, &leaves, &rule);

	if (overflowed < 0) {
		vnf_table_delete(space->by_id, &from->id, NULL);
		return overflowed;
	}
	tree->top = higher_rank(tree->top, rule.rank);
	tree->gate = higher_rank(tree->gate, rule.rank);
	tree->rules++;
	space->rules++;
	if (overflowed)
		space_split(space, rule.tree, &pattern);
	space_review(space, rule.tree);
	return 0;
}

bool space_remove(struct space *space, uint32_t id)
{
	struct rule rule;

	if (!space->rules || vnf_table_delete(space->by_id, &id, &rule))
		return false;

	struct pattern pattern = rule_pattern(&rule, space->pairs);
	struct tree *tree = &space->trees[rule.tree];

	tree_remove(tree, rule.rank, &pattern);
	if (!--tree->rules)
		tree->top = 0;
	space->rules--;
	return true;
}
