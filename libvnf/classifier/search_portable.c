// SPDX-License-Identifier: BSD-2-Clause
#include <stdint.h>

#define WIDTH 1
typedef uint32_t words_t;

#include "classifier/search.h"

SPACE_INLINE words_t dot_pairs(words_t words, uint32_t weights)
{
	return dot_pair(words, weights);
}

SPACE_INLINE uint32_t test_filters(const uint32_t *filters, words_t buckets, words_t bits,
				   uint32_t active)
{
	return active & ((filters[buckets] & bits) == bits);
}

SPACE_INLINE unsigned int store_chosen(uint32_t *to, words_t words, uint32_t chosen)
{
	*to = words;
	return chosen;
}

SPACE_INLINE unsigned int first_match(const struct block *block, const union key *key,
				      unsigned int rows)
{
	return block_match(block, key, rows);
}

const struct classifier_search classifier_search_portable = { lookup, lookup_burst };
