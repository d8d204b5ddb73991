// SPDX-License-Identifier: BSD-2-Clause
#include <immintrin.h>
#include <stdint.h>

#define WIDTH 8
typedef uint32_t words_t __attribute__((vector_size(WIDTH * sizeof(uint32_t))));

#include "classifier/search.h"

SPACE_INLINE words_t dot_pairs(words_t words, uint32_t weights)
{
	return (words_t)_mm256_madd_epi16((__m256i)words, _mm256_set1_epi32(weights));
}

SPACE_INLINE uint32_t test_filters(const uint32_t *filters, words_t buckets, words_t bits,
				   uint32_t active)
{
	words_t found = (words_t)_mm256_i32gather_epi32((const int *)filters, (__m256i)buckets, 4);

	return _mm256_movemask_ps((__m256)((found & bits) == bits)) & active;
}

SPACE_INLINE unsigned int store_chosen(uint32_t *to, words_t words, uint32_t chosen)
{
	/* Picks from the bytes 0 to 7 those that are chosen, and permutes by them. */
	uint64_t bytes = _pdep_u64(chosen, 0x0101010101010101) * 0xff;
	__m256i order =
		_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(_pext_u64(0x0706050403020100, bytes)));

	_mm256_storeu_si256((__m256i *)to, _mm256_permutevar8x32_epi32((__m256i)words, order));
	return __builtin_popcount(chosen);
}

/* Nonzero in each lane of two rules that the key is outside of. */
SPACE_INLINE __m256i excess(const struct block *block, unsigned int first, const union key *key,
			    unsigned int rows)
{
	__m256i any = _mm256_setzero_si256();

#pragma GCC unroll 3
	for (unsigned int r = 0; r < rows; r++) {
		__m256i offset =
			_mm256_sub_epi16(_mm256_broadcastsi128_si256((__m128i)key->rows[r]),
					 *(const __m256i *)&block->rows[r].low[first]);

		any |= _mm256_subs_epu16(offset, *(const __m256i *)&block->rows[r].span[first]);
	}
	return any;
}

SPACE_INLINE unsigned int halves_inside(__m256i excess)
{
	return _mm256_movemask_pd((__m256d)_mm256_cmpeq_epi64(excess, _mm256_setzero_si256()));
}

SPACE_INLINE unsigned int first_match(const struct block *block, const union key *key,
				      unsigned int rows)
{
	unsigned int halves = halves_inside(excess(block, 0, key, rows)) |
			      halves_inside(excess(block, 2, key, rows)) << 4;

	return __builtin_ctz((halves & halves >> 1 & 0x55) | 0x100) / 2;
}

const struct classifier_search classifier_search_avx2 = { lookup, lookup_burst };
