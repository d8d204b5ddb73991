// SPDX-License-Identifier: BSD-2-Clause
#include <immintrin.h>
#include <stdint.h>

#define WIDTH 16
typedef uint32_t words_t __attribute__((vector_size(WIDTH * sizeof(uint32_t))));

#include "classifier/search_x86.h"

CLASSIFIER_INLINE words_t dot_pairs(words_t words, uint32_t weights)
{
	return (words_t)_mm512_madd_epi16((__m512i)words, _mm512_set1_epi32(weights));
}

CLASSIFIER_INLINE uint32_t test_filters(const uint32_t *filters, words_t buckets, words_t bits,
					uint32_t active)
{
	/* A gather takes its time whatever the mask, and few tuples are the usual case. */
	if (active <= UINT8_MAX) {
		__m256i half = _mm256_mmask_i32gather_epi32(
			_mm256_setzero_si256(), active, _mm512_castsi512_si256((__m512i)buckets),
			filters, 4);

		return _mm256_testn_epi32_mask(~half, _mm512_castsi512_si256((__m512i)bits));
	}

	__m512i found = _mm512_mask_i32gather_epi32(_mm512_setzero_si512(), active,
						    (__m512i)buckets, filters, 4);

	return _mm512_testn_epi32_mask(~found, (__m512i)bits);
}

CLASSIFIER_INLINE uint32_t nonzero(words_t words)
{
	return _mm512_test_epi32_mask((__m512i)words, (__m512i)words);
}

CLASSIFIER_INLINE unsigned int store_chosen(uint32_t *to, words_t words, uint32_t chosen)
{
	/* Compressing straight to memory is many times slower on AMD. */
	_mm512_storeu_si512(to, _mm512_mask_compress_epi32((__m512i)words, chosen, (__m512i)words));
	return __builtin_popcount(chosen);
}

CLASSIFIER_INLINE uint64_t match(const struct block *block, const union key *key, unsigned int rows)
{
	const __mmask8 ranks = 0xa;
	__m256i excess = excesses(block, key, rows);
	__mmask8 matches = _mm256_mask_testn_epi64_mask(ranks, excess, excess);

	return _mm256_maskz_compress_epi64(matches, *(const __m256i *)block->reach)[0];
}

const struct classifier_search classifier_search_avx512 = { lookup, lookup_burst };
