// SPDX-License-Identifier: BSD-2-Clause
#include <stdint.h>

#define WIDTH 1
typedef uint32_t words_t;

#include "classifier/search.h"

CLASSIFIER_INLINE words_t dot_pairs(words_t words, uint32_t weights)
{
	return dot_pair(words, weights);
}

CLASSIFIER_INLINE uint32_t test_filters(const uint32_t *filters, words_t buckets, words_t bits,
					uint32_t active)
{
	return active & ((filters[buckets] & bits) == bits);
}

CLASSIFIER_INLINE uint32_t nonzero(words_t words)
{
	return words != 0;
}

CLASSIFIER_INLINE unsigned int store_chosen(uint32_t *to, words_t words, uint32_t chosen)
{
	*to = words;
	return chosen;
}

CLASSIFIER_INLINE void load_key(union key *key, const struct vnf_header *header, unsigned int rows)
{
	key_load(key, header, rows);
}

CLASSIFIER_INLINE uint64_t match(const struct block *block, const union key *key, unsigned int rows)
{
	return block_match(block, key, rows);
}

const struct classifier_search classifier_search_portable = { lookup, lookup_burst };
