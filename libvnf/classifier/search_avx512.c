// SPDX-License-Identifier: BSD-2-Clause
#include <immintrin.h>
#include <stdint.h>

#define WIDTH 16
typedef uint32_t words_t __attribute__((vector_size(WIDTH * sizeof(uint32_t))));

#include "classifier/search.h"

SPACE_INLINE words_t dot_pairs(words_t words, uint32_t weights)
{
	return (words_t)_mm512_madd_epi16((__m512i)words, _mm512_set1_epi32(weights));
}

SPACE_INLINE uint32_t test_filters(const uint32_t *filters, words_t buckets, words_t bits,
				   uint32_t active)
{
	__m512i found = _mm512_mask_i32gather_epi32(_mm512_setzero_si512(), active,
						    (__m512i)buckets, filters, 4);

	return _mm512_testn_epi32_mask(~found, (__m512i)bits);
}

SPACE_INLINE unsigned int store_chosen(uint32_t *to, words_t words, uint32_t chosen)
{
	/* Compressing straight to memory is many times slower on AMD. */
	_mm512_storeu_si512(to, _mm512_mask_compress_epi32((__m512i)words, chosen, (__m512i)words));
	return __builtin_popcount(chosen);
}

SPACE_INLINE unsigned int first_match(const struct block *block, const union key *key,
				      unsigned int rows)
{
	uint32_t outside = 0;

#pragma GCC unroll 3
	for (unsigned int r = 0; r < rows; r++) {
		__m512i offset = _mm512_sub_epi16(_mm512_broadcast_i32x4((__m128i)key->rows[r]),
						  _mm512_load_si512(block->rows[r].low));

		outside |= _mm512_cmpgt_epu16_mask(offset, _mm512_load_si512(block->rows[r].span));
	}
	/* Each rule has a byte of the mask: find the first that is zero. */
	return _tzcnt_u32((outside - 0x01010101) & ~outside & 0x80808080) / 8;
}

const struct classifier_search classifier_search_avx512 = { lookup, lookup_burst };
