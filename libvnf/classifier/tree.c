// SPDX-License-Identifier: BSD-2-Clause
/* A tree's memory, and the walks over the leaves that a rule reaches. */
#include "classifier/tree.h"

#include <errno.h>

#define MAX_BYTES ((size_t)UINT32_MAX * REF_SCALE)

/* One leaf in this many may lie deeper than a tree's `steps`. */
#define STRAGGLERS 6

_Static_assert(offsetof(struct block, ignored) == offsetof(struct node, ignored) &&
		       offsetof(struct block, self) == offsetof(struct node, slots),
	       "a block starts like a node");
_Static_assert(KEY_WORDS <= REF_WORD + 1 && REF_LEAF * 2 * REF_SCALE == LINE_BYTES,
	       "a reference has room for its flags");

struct walk {
	struct tree *tree;
	const struct pattern *pattern;
	/* Returns whether to go on. */
	bool (*visit)(struct walk *walk, uint32_t leaf);
	union {
		struct {
			struct leaves *found;
			uint32_t copies, crowd;
			bool crowded;
		} fit;
		const struct rule *filled;
		uint64_t removed_rank;
		struct rule *collected;
	};
};

int tree_init(struct tree *tree, unsigned int pairs, enum vnf_simd simd, size_t rules)
{
	*tree = (struct tree){
		.gate = UINT64_MAX, .pairs = pairs, .simd = simd, .used_bytes = LINE_BYTES
	};
	return pages_map(&tree->memory, (rules / 3 + 2) * block_bytes(pairs), true);
}

void tree_free(struct tree *tree)
{
	pages_unmap(&tree->memory);
	*tree = (struct tree){ 0 };
}

/* The memory is zeroed. */
static uint32_t allocate_lines(struct tree *tree, size_t bytes)
{
	size_t start = tree->used_bytes;
	size_t end = start + (bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;

	if (end > MAX_BYTES)
		return 0;
	if (end > tree->memory.bytes) {
		struct pages larger;

		if (pages_map(&larger, end + end / 2, true))
			return 0;
		memcpy(larger.base, tree->memory.base, start);
		pages_unmap(&tree->memory);
		tree->memory = larger;
	}
	tree->used_bytes = end;
	return start / REF_SCALE;
}

uint32_t tree_new_node(struct tree *tree, unsigned int word, uint64_t mask)
{
	uint32_t ref = allocate_lines(
		tree, sizeof(struct node) + (sizeof(uint32_t) << __builtin_popcountll(mask)));

	if (!ref)
		return 0;
	node_at(tree, ref)->mask = mask;
	return ref | word;
}

uint32_t tree_new_block(struct tree *tree)
{
	uint32_t ref = tree->free_blocks;

	if (!ref)
		return allocate_lines(tree, block_bytes(tree->pairs));
	tree->free_blocks = block_at(tree, ref)->next;
	memset(block_at(tree, ref), 0, sizeof(struct block));
	return ref;
}

void tree_free_block(struct tree *tree, uint32_t ref)
{
	block_at(tree, ref)->next = tree->free_blocks;
	tree->free_blocks = ref & ~REF_LEAF;
}

uint32_t tree_new_leaf(struct tree *tree, unsigned int depth)
{
	uint32_t ref = tree_new_block(tree);

	if (!ref)
		return 0;
	block_at(tree, ref)->self = ref | REF_LEAF;
	tree->leaves_at[depth]++;
	return ref | REF_LEAF;
}

/* Goes through the subsets of `set`, from 0 round to 0. */
static uint32_t next_subset(uint32_t subset, uint32_t set)
{
	return (subset - set) & set;
}

void tree_link(struct tree *tree, uint32_t parent, uint32_t index, uint32_t ignored, uint32_t child)
{
	uint32_t subset = 0;

	if (!parent) {
		tree->root = child;
		return;
	}
	node_at(tree, child)->ignored = ignored;
	do
		node_at(tree, parent)->slots[(index & ~ignored) | subset] = child;
	while ((subset = next_subset(subset, ignored)));
}

void tree_count_steps(struct tree *tree)
{
	uint64_t leaves = 0, deeper = 0;
	unsigned int steps = MAX_DEPTH;

	for (unsigned int depth = 0; depth <= MAX_DEPTH; depth++)
		leaves += tree->leaves_at[depth];
	while (steps && (deeper += tree->leaves_at[steps]) * STRAGGLERS <= leaves)
		steps--;
	tree->steps = steps;
}

/* As extract_bits(). This file is compiled for any CPU, hence the assembly. */
CLASSIFIER_INLINE uint32_t pick(const struct tree *tree, uint64_t word, uint64_t mask)
{
#ifdef __x86_64__
	if (tree->simd == VNF_SIMD_AVX2) {
		asm volatile("pext %1, %0, %0" : "+r"(word) : "r"(mask));
		return word;
	}
#else
	(void)tree;
#endif
	return extract_bits(word, mask);
}

struct place tree_find(const struct tree *tree, const struct pattern *pattern)
{
	struct place place = { .leaf = tree->root };

	for (; !(place.leaf & REF_LEAF); place.depth++) {
		const struct node *node = node_at(tree, place.leaf);

		place.parent = place.leaf;
		place.index = pick(tree, pattern->value[place.leaf & REF_WORD], node->mask);
		place.leaf = node->slots[place.index];
	}
	return place;
}

/* Visits each leaf once. A visit may move the tree's memory. */
static bool walk_from(struct walk *walk, uint32_t ref)
{
	uint32_t index, wild, subset = 0;

	for (;; ref = node_at(walk->tree, ref)->slots[index]) {
		if (ref & REF_LEAF)
			return walk->visit(walk, ref);

		uint64_t mask = node_at(walk->tree, ref)->mask;

		index = pick(walk->tree, walk->pattern->value[ref & REF_WORD], mask);
		wild = pick(walk->tree, ~walk->pattern->fixed[ref & REF_WORD], mask);
		if (wild)
			break;
	}
	do {
		uint32_t child = node_at(walk->tree, ref)->slots[index | subset];
		uint32_t ignored = node_at(walk->tree, child)->ignored & wild,
			 used = wild & ~ignored;

		if (!(subset & ignored) &&
		    !(child & REF_LEAF ? walk->visit(walk, child) : walk_from(walk, child)))
			return false;
		/* The slots up to the next change in a bit that the child uses are all its own. */
		subset |= ignored & ((used & -used) - 1);
	} while ((subset = next_subset(subset, wild)));
	return true;
}

/* A leaf always has room for as many rules as it once had, so a removed rule can go back. */
static bool is_full(const struct block *first, uint32_t limit)
{
	return first->rules >= limit && first->rules >= first->most_rules;
}

static bool visit_fit(struct walk *walk, uint32_t leaf)
{
	const struct block *first = block_at(walk->tree, leaf);
	struct leaves *found = walk->fit.found;

	if (first->patience == NEVER_SPLIT && is_full(first, BLOCK_RULES))
		return false;
	walk->fit.crowded |= is_full(first, walk->fit.crowd);
	if (found->count && (found->count == walk->fit.copies || walk->fit.crowded))
		return false;
	found->refs[found->count++] = leaf;
	return true;
}

bool tree_fits(struct tree *tree, const struct pattern *pattern, uint32_t copies, uint32_t crowd,
	       struct leaves *found)
{
	struct walk walk = { tree, pattern, visit_fit, .fit = { found, copies, crowd, false } };

	found->count = 0;
	return walk_from(&walk, tree->root);
}

int tree_add(struct tree *tree, const struct leaves *leaves, const struct rule *rule)
{
	bool overflowed = false;

	for (uint32_t done = 0; done < leaves->count; done++) {
		overflowed |= is_full(block_at(tree, leaves->refs[done]), BLOCK_RULES);
		if (leaf_insert(tree, leaves->refs[done], rule)) {
			while (done--)
				leaf_remove(tree, leaves->refs[done], rule->rank);
			return -ENOMEM;
		}
	}
	return overflowed;
}

static bool visit_fill(struct walk *walk, uint32_t leaf)
{
	return !leaf_insert(walk->tree, leaf, walk->filled);
}

int tree_fill(struct tree *tree, uint32_t ref, const struct rule *rule,
	      const struct pattern *pattern)
{
	struct walk walk = { tree, pattern, visit_fill, .filled = rule };

	return walk_from(&walk, ref) ? 0 : -ENOMEM;
}

static bool visit_remove(struct walk *walk, uint32_t leaf)
{
	leaf_remove(walk->tree, leaf, walk->removed_rank);
	return true;
}

void tree_remove(struct tree *tree, uint64_t rank, const struct pattern *pattern)
{
	struct walk walk = { tree, pattern, visit_remove, .removed_rank = rank };

	walk_from(&walk, tree->root);
}

/* Of a rule's copies, takes the one in the leaf of its lowest key. */
static bool visit_collect(struct walk *walk, uint32_t leaf)
{
	const struct tree *tree = walk->tree;

	for (uint32_t ref = leaf; ref; ref = block_at(tree, ref)->next) {
		for (unsigned int lane = 0; block_at(tree, ref)->ranks[lane]; lane++) {
			struct rule rule = { 0 };

			block_read(block_at(tree, ref), lane, tree->pairs, &rule);

			struct pattern pattern = rule_pattern(&rule, tree->pairs);

			if (tree_find(tree, &pattern).leaf == leaf)
				*walk->collected++ = rule;
		}
	}
	return true;
}

struct rule *tree_collect(struct tree *tree, struct rule *rules)
{
	static const struct pattern everything;
	struct walk walk = { tree, &everything, visit_collect, .collected = rules };

	walk_from(&walk, tree->root);
	return walk.collected;
}
