// SPDX-License-Identifier: BSD-2-Clause
#include <immintrin.h>

#include "table/read.h"

TABLE_INLINE unsigned int match_bucket(const struct table_view *view, uint64_t bucket, uint16_t tag)
{
	__m128i equal = _mm_cmpeq_epi16(_mm_set1_epi16(tag), ((const __m128i *)view->tags)[bucket]);

	return _mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128()));
}

TABLE_INLINE unsigned int match_both(const struct table_view *view, const struct table_probe *probe)
{
	const __m128i *buckets = (const __m128i *)view->tags;
	__m128i tag = _mm_set1_epi16(probe->tag);

	return _mm_movemask_epi8(_mm_packs_epi16(_mm_cmpeq_epi16(tag, buckets[probe->bucket[0]]),
						 _mm_cmpeq_epi16(tag, buckets[probe->bucket[1]])));
}

struct table_readers table_readers_avx2(const struct table_shape *shape)
{
	return choose_readers(shape);
}
