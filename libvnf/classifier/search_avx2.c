// SPDX-License-Identifier: BSD-2-Clause
#include <immintrin.h>
#include <stdint.h>

#define WIDTH 8
typedef uint32_t words_t __attribute__((vector_size(WIDTH * sizeof(uint32_t))));

#include "classifier/search_x86.h"

CLASSIFIER_INLINE words_t dot_pairs(words_t words, uint32_t weights)
{
	return (words_t)_mm256_madd_epi16((__m256i)words, _mm256_set1_epi32(weights));
}

CLASSIFIER_INLINE uint32_t test_filters(const uint32_t *filters, words_t buckets, words_t bits,
					uint32_t active)
{
	words_t found = (words_t)_mm256_i32gather_epi32((const int *)filters, (__m256i)buckets, 4);

	return _mm256_movemask_ps((__m256)((found & bits) == bits)) & active;
}

CLASSIFIER_INLINE uint32_t nonzero(words_t words)
{
	return _mm256_movemask_ps((__m256)(words != 0));
}

CLASSIFIER_INLINE unsigned int store_chosen(uint32_t *to, words_t words, uint32_t chosen)
{
	/* Picks from the bytes 0 to 7 those that are chosen, and permutes by them. */
	uint64_t bytes = _pdep_u64(chosen, 0x0101010101010101) * 0xff;
	__m256i order =
		_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(_pext_u64(0x0706050403020100, bytes)));

	_mm256_storeu_si256((__m256i *)to, _mm256_permutevar8x32_epi32((__m256i)words, order));
	return __builtin_popcount(chosen);
}

CLASSIFIER_INLINE uint64_t match(const struct block *block, const union key *key, unsigned int rows)
{
	__m256i ranks = *(const __m256i *)block->reach &
			_mm256_cmpeq_epi64(excesses(block, key, rows), _mm256_setzero_si256());

	return higher_rank(_mm256_extract_epi64(ranks, 1), _mm256_extract_epi64(ranks, 3));
}

const struct classifier_search classifier_search_avx2 = { lookup, lookup_burst };
