/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A decision tree. A node picks a few bits from one word of the key, and they index its slots. A
 * leaf is a chain of blocks of whole rules, best first, and nearly always one block long. A rule is
 * in every leaf that a header of it can reach. So the choice of bits decides the speed, but never
 * the answer.
 *
 * A child need not depend on all of its parent's bits, and then fills several slots. That lets a
 * node be as wide as its most crowded part needs, with no cost in blocks or copies to the rest.
 */
#pragma once

#include "base/pages.h"
#include "classifier/rule.h"

#define LINE_BYTES 64
#define BLOCK_RULES 8
#define MAX_NODE_BITS 16
#define MAX_DEPTH 16
#define NEVER_SPLIT 31 /* the patience of a leaf at that depth */
#define MAX_COPIES 256 /* of a rule, when it is added */

/*
 * A reference is a quarter of an offset in the tree's memory, which leaves four low bits to say
 * what is there. 0 is none.
 */
#define REF_SCALE 4
#define REF_WORD 7u /* of the key, from which a node picks */
#define REF_LEAF 8u

struct __attribute__((may_alias)) node {
	uint64_t mask;
	uint16_t ignored; /* the bits of its index in the parent that it does not depend on */
	uint16_t unused;
	uint32_t slots[];
};

/*
 * Eight rules, a row of each to a vector. A leaf's first block starts like a node that picks no
 * bits and leads to itself, so a lookup can take a fixed number of steps without a branch.
 */
struct block {
	uint64_t no_mask;
	uint16_t ignored;
	uint8_t patience;   /* log2 of the rules up to which no split is tried, or 0 */
	uint8_t most_rules; /* that the leaf has held, as far as a byte counts */
	union {
		uint32_t self; /* in the first block */
		uint32_t last; /* in the second: the chain's last block, or 0 if unknown */
	};
	uint32_t rules; /* in the whole leaf; in its first block only */
	uint32_t next;
	uint64_t ranks[BLOCK_RULES + 1]; /* the last stays 0, for a lookup that matches no lane */
	_Alignas(32) uint32_t rows[][BLOCK_RULES];
};

/* What lookups read comes first. */
struct tree {
	struct pages memory;
	uint64_t top; /* no rule ranks higher */
	/*
	 * A single lookup skips the tree if it has found a higher rank. This is `top` if most
	 * lookups will have, and else out of reach, as that branch would often be mispredicted.
	 */
	uint64_t gate;
	uint32_t root;
	uint32_t steps; /* that reach most leaves */

	unsigned int pairs;
	enum vnf_simd simd;
	uint32_t rules;
	uint32_t free_blocks;
	size_t used_bytes;
	uint32_t leaves_at[MAX_DEPTH + 1];
};

struct leaves {
	uint32_t count;
	uint32_t refs[MAX_COPIES];
};

/* Where a leaf hangs. */
struct place {
	uint32_t leaf, parent; /* the root has no parent */
	uint32_t index;
	unsigned int depth;
};

CLASSIFIER_INLINE void *tree_at(const void *base, uint32_t ref)
{
	return (char *)base + (size_t)(ref & ~(REF_WORD | REF_LEAF)) * REF_SCALE;
}

CLASSIFIER_INLINE struct node *node_at(const struct tree *tree, uint32_t ref)
{
	return tree_at(tree->memory.base, ref);
}

CLASSIFIER_INLINE struct block *block_at(const struct tree *tree, uint32_t ref)
{
	return tree_at(tree->memory.base, ref);
}

CLASSIFIER_INLINE size_t block_bytes(unsigned int pairs)
{
	return sizeof(struct block) + row_count(pairs) * sizeof(uint32_t[BLOCK_RULES]);
}

/* tree.c. What allocates may move the tree's memory, and gives 0 or -ENOMEM if there is none. */

/* Leaves the tree without a root. `rules` is a guess. */
int tree_init(struct tree *tree, unsigned int pairs, enum vnf_simd simd, size_t rules);
void tree_free(struct tree *tree);

uint32_t tree_new_node(struct tree *tree, unsigned int word, uint64_t mask);
uint32_t tree_new_block(struct tree *tree);
uint32_t tree_new_leaf(struct tree *tree, unsigned int depth);
void tree_free_block(struct tree *tree, uint32_t ref);

/* Puts `child` in the parent's slots that differ from `index` only in `ignored`, or at the root. */
void tree_link(struct tree *tree, uint32_t parent, uint32_t index, uint32_t ignored,
	       uint32_t child);

/* Sets `steps` after the tree's shape has changed. */
void tree_count_steps(struct tree *tree);

/* The leaf of the lowest key that the pattern matches. */
struct place tree_find(const struct tree *tree, const struct pattern *pattern);

/*
 * Whether the pattern reaches only one leaf, or else at most `copies`, each with fewer rules than
 * `crowd` or than it once had. A full leaf that cannot be split takes no more.
 */
bool tree_fits(struct tree *tree, const struct pattern *pattern, uint32_t copies, uint32_t crowd,
	       struct leaves *found);

/*
 * Puts the rule in the leaves that tree_fits() found. Returns 1 if one of them has a longer chain
 * than ever before, and else 0. A failure changes nothing.
 */
int tree_add(struct tree *tree, const struct leaves *leaves, const struct rule *rule);

/* Puts the rule in the leaves under `ref`, which are new, and of no use after a failure. */
int tree_fill(struct tree *tree, uint32_t ref, const struct rule *rule,
	      const struct pattern *pattern);

void tree_remove(struct tree *tree, uint64_t rank, const struct pattern *pattern);

/* Copies out each rule once, and returns the end. */
struct rule *tree_collect(struct tree *tree, struct rule *rules);

/* leaf.c */

int leaf_insert(struct tree *tree, uint32_t leaf, const struct rule *rule);

/* The rule need not be there. */
void leaf_remove(struct tree *tree, uint32_t leaf, uint64_t rank);

/* Copies out all but the field `tree`. */
void block_read(const struct block *block, unsigned int lane, unsigned int pairs,
		struct rule *rule);
