// SPDX-License-Identifier: BSD-2-Clause
#include <immintrin.h>

#include "table/burst_avx512.h"

TABLE_INLINE unsigned int match_bucket(const struct table_view *view, uint64_t bucket, uint16_t tag)
{
	return _mm_cmpeq_epi16_mask(_mm_set1_epi16(tag), ((const __m128i *)view->tags)[bucket]);
}

TABLE_INLINE unsigned int match_both(const struct table_view *view, const struct table_probe *probe)
{
	const __m128i *buckets = (const __m128i *)view->tags;
	__m128i tag = _mm_set1_epi16(probe->tag);

	return _mm512_kunpackb(_mm_cmpeq_epi16_mask(tag, buckets[probe->bucket[1]]),
			       _mm_cmpeq_epi16_mask(tag, buckets[probe->bucket[0]]));
}

/* The few keys beyond the last whole group go one by one. */
#define DEFINE_VECTOR_BURST(size)                                                                  \
	static uint64_t burst_##size##_vector(const struct vnf_table *table,                       \
					      const void *const *keys, size_t count, void *values) \
	{                                                                                          \
		size_t whole = count - count % GROUP;                                              \
		uint64_t hits = burst_groups(table, keys, whole / GROUP, values, (size) / 8);      \
                                                                                                   \
		if (whole < count)                                                                 \
			hits |= burst_##size##_word(table, keys + whole, count - whole,            \
						    values ? (char *)values + whole * 8 : NULL)    \
				<< whole;                                                          \
		return hits;                                                                       \
	}

#define VECTOR_KEY_SIZES(apply) apply(8) apply(16) apply(32) apply(40) apply(48)
#define VECTOR_CASE(size)                              \
	case size:                                     \
		readers.burst = burst_##size##_vector; \
		break;

VECTOR_KEY_SIZES(DEFINE_VECTOR_BURST)

struct table_readers table_readers_avx512(const struct table_shape *shape)
{
	struct table_readers readers = choose_readers(shape);

	switch (shape->value_size == 8 ? shape->key_size : 0) {
		VECTOR_KEY_SIZES(VECTOR_CASE)
	default:
		break;
	}
	return readers;
}
