/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The lookups, compiled once by each search_*.c, which supplies the functions declared here.
 *
 * What costs most is a mispredicted branch. So a single lookup takes the same steps for nearly
 * every header, and a burst keeps the headers that have more to do in a set of bits.
 */
#pragma once

#include "classifier/internal.h"

_Static_assert(CLASSIFIER_BURST <= 64, "a word has a bit for each header");

/* As extract_bits(). */
CLASSIFIER_INLINE size_t pick(uint64_t word, uint64_t mask);

/* As key_load(). */
CLASSIFIER_INLINE void load_key(union word *key, const struct vnf_header *header,
				unsigned int pairs);

/* The first lane that matches, or BLOCK_RULES. */
CLASSIFIER_INLINE size_t match(const struct block *block, const union word *key,
			       unsigned int pairs);

/* A bit for each of at least `count` ranks, set if it is below `top`. */
CLASSIFIER_INLINE uint64_t ranks_below(const uint64_t ranks[CLASSIFIER_BURST], size_t count,
				       uint64_t top);

/* A bit for each of at least `count` references, set if it is a leaf. */
CLASSIFIER_INLINE uint64_t leaves_among(const uint32_t refs[CLASSIFIER_BURST], size_t count);

/* A tree of up to this size stays in the caches, where prefetching only costs. */
#define CACHED_BYTES (8 << 20)

struct burst {
	union word keys[CLASSIFIER_BURST * KEY_WORDS];
	uint64_t best[CLASSIFIER_BURST];
	uint32_t refs[CLASSIFIER_BURST];
};

#define FOR_EACH_BIT(i, set)                                                        \
	for (uint64_t left = (set), i; left && ((i) = __builtin_ctzll(left), true); \
	     left &= left - 1)

CLASSIFIER_INLINE uint64_t all_of(size_t count)
{
	return UINT64_MAX >> (64 - count);
}

CLASSIFIER_INLINE union word *key_of(struct burst *burst, size_t i, unsigned int pairs)
{
	return &burst->keys[i * (WORD_PAIRS + pairs)];
}

CLASSIFIER_INLINE uint32_t step(const void *base, uint32_t ref, const union word *key)
{
	const struct node *node = tree_at(base, ref);

	return node->slots[pick(key[ref & REF_WORD].whole, node->mask)];
}

/* The next block if the rest of the chain may hold a better rule, else 0. */
CLASSIFIER_INLINE uint32_t onward(const struct block *block, uint64_t best)
{
	return block->next & -(uint32_t)(best < block->ranks[BLOCK_RULES - 1]);
}

CLASSIFIER_INLINE uint32_t lookup_in(const struct space *space, const struct vnf_header *header,
				     unsigned int pairs)
{
	uint64_t best = 0;
	union word key[KEY_WORDS];

	load_key(key, header, pairs);
	for (const struct tree *tree = space->trees; tree < space->trees + space->tree_count;
	     tree++) {
		const void *base = tree->memory.base;
		uint32_t ref = tree->root;

		if (best > tree->gate)
			continue;
		for (uint32_t steps = tree->steps; steps; steps--)
			ref = step(base, ref, key);
		while (__builtin_expect(!(ref & REF_LEAF), false))
			ref = step(base, ref, key);
		do {
			const struct block *block = tree_at(base, ref);

			best = higher_rank(best, block->ranks[match(block, key, pairs)]);
			ref = onward(block, best);
		} while (__builtin_expect(ref, 0));
	}
	return rank_id(best);
}

static __attribute__((noinline)) uint32_t lookup_ipv6(const struct vnf_classifier *classifier,
						      const struct vnf_header *header)
{
	return lookup_in(&classifier->ipv6, header, IPV6_PAIRS);
}

static uint32_t lookup(const struct vnf_classifier *classifier, const struct vnf_header *header)
{
	if (header->family == VNF_IPV4)
		return lookup_in(&classifier->ipv4, header, IPV4_PAIRS);
	return header->family == VNF_IPV6 ? lookup_ipv6(classifier, header) : VNF_NO_MATCH;
}

/* Takes each of `headers` to its leaf, a level at a time, so that their cache misses overlap. */
CLASSIFIER_INLINE void descend(const struct tree *tree, struct burst *burst, uint64_t headers,
			       size_t count, unsigned int pairs)
{
	const void *base = tree->memory.base;
	const struct node *root = tree_at(base, tree->root);
	const union word *words = &burst->keys[tree->root & REF_WORD];
	const uint64_t mask = root->mask;
	const size_t stride = WORD_PAIRS + pairs;

	/* The step from the root costs less than picking the headers out, unless they are few. */
	if ((size_t)__builtin_popcountll(headers) * 3 > count) {
#pragma GCC unroll 4
		for (size_t i = 0; i < count; i++)
			burst->refs[i] = root->slots[pick(words[i * stride].whole, mask)];
	} else {
		FOR_EACH_BIT(i, headers)
		{
			burst->refs[i] = root->slots[pick(words[i * stride].whole, mask)];
		}
	}
	while (headers &= ~leaves_among(burst->refs, count)) {
		FOR_EACH_BIT(i, headers)
		{
			burst->refs[i] = step(base, burst->refs[i], key_of(burst, i, pairs));
		}
	}
}

CLASSIFIER_INLINE void prefetch_blocks(const void *base, const struct burst *burst,
				       uint64_t headers, unsigned int pairs)
{
	FOR_EACH_BIT(i, headers)
	{
#pragma GCC unroll 8
		for (size_t at = 0; at < block_bytes(pairs); at += LINE_BYTES)
			__builtin_prefetch((char *)tree_at(base, burst->refs[i]) + at);
	}
}

/* Compares a header with its block, and returns whether the next one may hold a better rule. */
CLASSIFIER_INLINE bool visit(const void *base, struct burst *burst, size_t i, unsigned int pairs)
{
	const struct block *block = tree_at(base, burst->refs[i]);
	uint64_t best = higher_rank(burst->best[i],
				    block->ranks[match(block, key_of(burst, i, pairs), pairs)]);

	burst->best[i] = best;
	burst->refs[i] = block->next;
	return onward(block, best);
}

CLASSIFIER_INLINE void search_leaves(const struct tree *tree, struct burst *burst, uint64_t headers,
				     size_t count, unsigned int pairs)
{
	const void *base = tree->memory.base;

	if (tree->used_bytes > CACHED_BYTES)
		prefetch_blocks(base, burst, headers, pairs);
	if (headers == all_of(count)) {
		headers = 0;
#pragma GCC unroll 2
		for (size_t i = count; i--;)
			headers = 2 * headers + visit(base, burst, i, pairs);
	}
	while (headers) {
		uint64_t more = 0;

		FOR_EACH_BIT(i, headers)
		{
			more |= (uint64_t)visit(base, burst, i, pairs) << i;
		}
		headers = more;
	}
}

/* Loads every header as if it were of the family, and returns those that are. */
CLASSIFIER_INLINE uint64_t load_burst(struct burst *burst, const struct vnf_header *headers,
				      size_t count, enum vnf_family family, unsigned int pairs)
{
	uint64_t ours = 0;
	uint8_t others = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++) {
		load_key(key_of(burst, i, pairs), &headers[i], pairs);
		others |= headers[i].family ^ family;
	}
	if (!others)
		return all_of(count);
	while (count--)
		ours = 2 * ours + (headers[count].family == family);
	return ours;
}

/* Returns the headers that were of the family. */
CLASSIFIER_INLINE uint64_t search_family(const struct space *space, struct burst *burst,
					 const struct vnf_header *headers, size_t count,
					 enum vnf_family family, unsigned int pairs)
{
	uint64_t ours = load_burst(burst, headers, count, family, pairs);

	for (unsigned int t = 0; t < space->tree_count; t++) {
		const struct tree *tree = &space->trees[t];
		uint64_t open = t ? ours & ranks_below(burst->best, count, tree->top) : ours;

		if (!open)
			continue;
		/* A whole burst is searched faster than nearly all of one. */
		if ((size_t)__builtin_popcountll(open) * 8 > count * 7)
			open = ours;
		descend(tree, burst, open, count, pairs);
		search_leaves(tree, burst, open, count, pairs);
	}
	return ours;
}

static void lookup_burst(const struct vnf_classifier *classifier, const struct vnf_header *headers,
			 size_t count, uint32_t *ids)
{
	struct burst burst;

	memset(burst.best, 0, sizeof(burst.best));
	memset(burst.refs, 0, sizeof(burst.refs));
	if (search_family(&classifier->ipv4, &burst, headers, count, VNF_IPV4, IPV4_PAIRS) !=
	    all_of(count))
		search_family(&classifier->ipv6, &burst, headers, count, VNF_IPV6, IPV6_PAIRS);
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		ids[i] = rank_id(burst.best[i]);
}
