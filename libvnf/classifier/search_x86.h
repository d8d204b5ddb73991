/* SPDX-License-Identifier: BSD-2-Clause */
/* What the AVX2 and AVX-512 paths share: a block's two rules fill 256 bits on both. */
#pragma once

#include <immintrin.h>

#include "classifier/search.h"

CLASSIFIER_INLINE void load_key(union key *key, const struct vnf_header *header, unsigned int rows)
{
	const __m128i *from = (const __m128i *)header;
	const __m128i first =
		_mm_setr_epi8(0, 1, 2, 3, -1, -1, -1, 4, 11, 10, 9, 8, 15, 14, 13, 12);
	const __m128i swap = _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12);

	key->rows[0] = (row_t)_mm_shuffle_epi8(_mm_loadu_si128(from), first) |
		       (row_t){ 0, SPARE_BITS, 0, 0 };
	if (rows == IPV6_ROWS) {
		key->rows[1] = (row_t)_mm_shuffle_epi8(_mm_loadu_si128(from + 1), swap);
		key->rows[2] = (row_t)_mm_shuffle_epi8(_mm_loadl_epi64(from + 2), swap);
	}
}

CLASSIFIER_INLINE __m256i twice(row_t row)
{
	return _mm256_broadcastsi128_si256((__m128i)row);
}

/* How far a key may lie above the rules' lowest keys, in each 16-bit half of one row. */
CLASSIFIER_INLINE __m256i spans(__m256i reach, unsigned int row, unsigned int rows)
{
	/* Shuffles that bring one byte of a reach to the bottom of a word, or none. */
	enum {
		NIL = -1,
		PRO = -0x100 + (int)offsetof(struct reach, protocol_bits),
		SRC = -0x100 + (int)offsetof(struct reach, src_bits),
		DST = -0x100 + (int)offsetof(struct reach, dst_bits),
	};
	const row_t ipv4 = { NIL, PRO, SRC, DST };
	const row_t ipv6[] = { { NIL, PRO, SRC, SRC },
			       { SRC, SRC, DST, DST },
			       { DST, DST, NIL, NIL } };
	const row_t earlier_bits[] = { { 0, 0, 0, 32 }, { 64, 96, 0, 32 }, { 64, 96, 0, 0 } };
	__m256i lengths = _mm256_shuffle_epi8(reach, twice(rows == IPV4_ROWS ? ipv4 : ipv6[row]));

	if (rows == IPV6_ROWS)
		lengths = _mm256_subs_epu8(lengths, twice(earlier_bits[row]));

	__m256i free_bits = _mm256_srlv_epi32(_mm256_set1_epi32(-1), lengths);

	return row ? free_bits : _mm256_blend_epi32(free_bits, reach, 0x11 << WORD_PORTS);
}

/*
 * Zero in the half of each rule that matches. A prefix is a range in each half of its words, so
 * one comparison serves all fields.
 */
CLASSIFIER_INLINE __m256i excesses(const struct block *block, const union key *key,
				   unsigned int rows)
{
	__m256i excess = _mm256_setzero_si256();

#pragma GCC unroll 3
	for (unsigned int r = 0; r < rows; r++) {
		__m256i above =
			_mm256_sub_epi16(twice(key->rows[r]), *(const __m256i *)block->low[r]);

		excess |= _mm256_subs_epu16(above, spans(*(const __m256i *)block->reach, r, rows));
	}
	return excess | _mm256_shuffle_epi32(excess, _MM_SHUFFLE(1, 0, 3, 2));
}
