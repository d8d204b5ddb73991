// SPDX-License-Identifier: BSD-2-Clause
#include "decide/limits.h"

#include <string.h>

#define BURST_NS (35 * NS_PER_MS)
/* Below this rate that time holds too few packets, and a size in bytes takes over. */
#define SLOW_BPS 2000000
#define SLOW_BURST_BYTES (36 * 1024ULL)

/* One class in one direction. */
struct node {
	uint64_t bps;			    /* with no limit of its own, its parent's */
	uint64_t minimum_bps, children_bps; /* the second is the sum of its children's minimums */
	uint32_t parent, depth;
};

static uint64_t cost_of(uint64_t bps)
{
	return bps ? howmany((8 * NS_PER_S) << SHAPE_COST_SHIFT, bps) : 0;
}

/* A peer's limit on a mark stands beside the peer's own, not under it. */
static uint32_t parent_of(const struct plan *plan, uint32_t id)
{
	const struct shape_terms *terms = &plan_class(plan, id)->terms;

	return terms->mark ? 0 : terms->parent;
}

static struct node node_of(const struct plan *plan, uint32_t id, enum shape_direction direction)
{
	const struct shape_terms *terms = &plan_class(plan, id)->terms;
	struct node node = { .bps = terms->bps[direction],
			     .minimum_bps = terms->minimum_bps[direction] };

	for (uint32_t above = parent_of(plan, id); above && node.depth < SHAPE_DEPTH_MAX - 1;
	     above = parent_of(plan, above)) {
		uint64_t bps = plan_class(plan, above)->terms.bps[direction];

		node.depth++;
		node.bps = node.bps ?: bps;
		if (bps)
			node.parent = parent_of(plan, id);
	}
	return node;
}

/* A class is sure of what its children are, and they of no more than it can give them all. */
static void settle_minimums(struct node *nodes, uint32_t count)
{
	for (uint32_t depth = SHAPE_DEPTH_MAX - 1; depth; depth--) {
		for (struct node *node = nodes; node < nodes + count; node++) {
			if (node->depth != depth || !node->parent)
				continue;
			node->minimum_bps =
				MIN(MAX(node->minimum_bps, node->children_bps), node->bps);
			nodes[node->parent].children_bps += node->minimum_bps;
		}
	}
	for (uint32_t depth = 1; depth < SHAPE_DEPTH_MAX; depth++) {
		for (struct node *node = nodes; node < nodes + count; node++) {
			const struct node *parent = &nodes[node->parent];
			uint64_t room_bps = parent->parent ? parent->minimum_bps : parent->bps;

			if (node->depth == depth && parent->children_bps > room_bps)
				node->minimum_bps =
					(uint64_t)((double)node->minimum_bps * (double)room_bps /
						   (double)parent->children_bps);
		}
	}
}

static struct shape_limit limit_of(const struct node *node, int32_t overhead_bytes)
{
	if (!node->bps)
		return (struct shape_limit){ 0 };
	return (struct shape_limit){
		.cost = cost_of(node->bps),
		.minimum_cost = cost_of(node->minimum_bps),
		.burst_ns = node->bps < SLOW_BPS ? SLOW_BURST_BYTES * 8 * NS_PER_S / node->bps
						 : BURST_NS,
		.parent = node->parent,
		.overhead_bytes = overhead_bytes,
	};
}

struct shape_class *limits_encode(const struct plan *plan, uint32_t count)
{
	CLEANUP(free) struct shape_class *classes = calloc(count, sizeof(*classes));
	CLEANUP(free) struct node *nodes = calloc(plan->class_slots + 1, sizeof(*nodes));

	if (!classes || !nodes)
		return NULL;
	for (int direction = 0; direction < SHAPE_DIRECTIONS; direction++) {
		for (uint32_t id = 0; id < plan->class_slots; id++)
			nodes[id] = node_of(plan, id, direction);
		settle_minimums(nodes, plan->class_slots);
		for (uint32_t id = 0; id < MIN(plan->class_slots, count); id++) {
			const struct plan_class *class = &plan->classes[id];

			classes[id].limit[direction] =
				limit_of(&nodes[id], class->terms.overhead_bytes);
			classes[id].terms = class->terms;
			classes[id].naming = class->id.naming;
			memcpy(classes[id].name, class->id.text, SHAPE_NAME_SIZE);
		}
	}
	return TAKE(classes);
}
