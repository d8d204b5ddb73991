// SPDX-License-Identifier: BSD-2-Clause
#include "classifier/search.h"

CLASSIFIER_INLINE size_t pick(uint64_t word, uint64_t mask)
{
	return extract_bits(word, mask);
}

CLASSIFIER_INLINE void load_key(union word *key, const struct vnf_header *header,
				unsigned int pairs)
{
	key_load(key, header, pairs);
}

CLASSIFIER_INLINE size_t match(const struct block *block, const union word *key, unsigned int pairs)
{
	const uint32_t *rows = (const uint32_t *)block->rows;
	size_t lane = 0;

	while (block->ranks[lane] && !rows_match(rows + lane, BLOCK_RULES, key, pairs))
		lane++;
	return lane;
}

CLASSIFIER_INLINE uint64_t ranks_below(const uint64_t ranks[CLASSIFIER_BURST], size_t count,
				       uint64_t top)
{
	uint64_t below = 0;

	while (count--)
		below = 2 * below + (ranks[count] < top);
	return below;
}

CLASSIFIER_INLINE uint64_t leaves_among(const uint32_t refs[CLASSIFIER_BURST], size_t count)
{
	uint64_t leaves = 0;

	while (count--)
		leaves = 2 * leaves + !!(refs[count] & REF_LEAF);
	return leaves;
}

const struct classifier_search classifier_search_portable = { lookup, lookup_burst };
