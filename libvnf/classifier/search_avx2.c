// SPDX-License-Identifier: BSD-2-Clause
#include <immintrin.h>

#include "classifier/search.h"

CLASSIFIER_INLINE size_t pick(uint64_t word, uint64_t mask)
{
	return _pext_u64(word, mask);
}

_Static_assert(offsetof(struct vnf_header, protocol) == 4 && offsetof(struct vnf_header, ip) == 8,
	       "load_key() counts bytes");

CLASSIFIER_INLINE void load_key(union word *key, const struct vnf_header *header,
				unsigned int pairs)
{
	const __m128i order = _mm_setr_epi8(0, 1, 2, 3, -1, 4, 4, -1, 15, 14, 13, 12, 11, 10, 9, 8);
	const __m128i inverted = _mm_setr_epi32(0, protocol_limits(0, 0), 0, 0);

	if (pairs == IPV4_PAIRS)
		_mm_storeu_si128((__m128i *)key,
				 _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)header), order) ^
					 inverted);
	else
		key_load(key, header, pairs);
}

CLASSIFIER_INLINE __m256i row_of(const struct block *block, unsigned int row)
{
	return _mm256_load_si256((const __m256i *)block->rows[row]);
}

/* A subtraction that stops at 0 leaves something only where a limit is passed. */
CLASSIFIER_INLINE size_t match(const struct block *block, const union word *key, unsigned int pairs)
{
	__m256i limits = row_of(block, ROW_LIMITS),
		ports = _mm256_set1_epi32(key[WORD_PORTS].halves[0]);
	__m256i beyond[] = { limits & _mm256_set1_epi32(UINT8_MAX),
			     _mm256_srli_epi32(limits, SOURCE_SHIFT) };
	__m256i excess = _mm256_subs_epu16(row_of(block, ROW_FIRST_PORTS), ports) |
			 _mm256_subs_epu16(ports, row_of(block, ROW_LAST_PORTS)) |
			 _mm256_subs_epu8(_mm256_set1_epi32(key[WORD_PORTS].halves[1]), limits);

#pragma GCC unroll 8
	for (unsigned int half = 0; half < 2 * pairs; half++) {
		unsigned int later = 32 * (pairs - 1 - half / 2);
		__m256i shift =
			later ? _mm256_subs_epu16(beyond[half % 2], _mm256_set1_epi32(later))
			      : beyond[half % 2];

		excess |= _mm256_srlv_epi32(row_of(block, ROW_PAIRS + half) ^
						    _mm256_set1_epi32(key_half(key, half)),
					    shift);
	}
	return _tzcnt_u64(
		_mm256_movemask_ps((__m256)_mm256_cmpeq_epi32(excess, _mm256_setzero_si256())) |
		1u << BLOCK_RULES);
}

/* AVX2 compares only signed numbers, so the top bits are flipped. */
CLASSIFIER_INLINE uint64_t ranks_below(const uint64_t ranks[CLASSIFIER_BURST], size_t count,
				       uint64_t top)
{
	__m256i sign = _mm256_set1_epi64x(INT64_MIN), limit = _mm256_set1_epi64x(top) ^ sign;
	uint64_t below = 0;

	for (size_t first = 0; first < count; first += 4) {
		__m256i four = _mm256_loadu_si256((const __m256i *)&ranks[first]) ^ sign;

		below |= (uint64_t)_mm256_movemask_pd((__m256d)_mm256_cmpgt_epi64(limit, four))
			 << first;
	}
	return below;
}

CLASSIFIER_INLINE uint64_t leaves_among(const uint32_t refs[CLASSIFIER_BURST], size_t count)
{
	uint64_t leaves = 0;

	(void)count;
#pragma GCC unroll 8
	for (size_t first = 0; first < CLASSIFIER_BURST; first += 8) {
		__m256i flags = _mm256_slli_epi32(_mm256_loadu_si256((const __m256i *)&refs[first]),
						  __builtin_clz(REF_LEAF));

		leaves |= (uint64_t)_mm256_movemask_ps((__m256)flags) << first;
	}
	return leaves;
}

const struct classifier_search classifier_search_avx2 = { lookup, lookup_burst };
