// SPDX-License-Identifier: BSD-2-Clause
#include "act/flow_walk.h"

#define PAGE_FLOWS 2048
#define PAGE_BUCKETS 262144

uint32_t flow_walk(const struct tables *tables, uint32_t cursor, uint64_t now, flow_visit_fn *visit,
		   void *context)
{
	uint32_t count = tables_bucket_count(tables);
	uint32_t end = MIN((uint64_t)cursor + PAGE_BUCKETS, count);

	for (uint32_t flows = 0; cursor < end && flows < PAGE_FLOWS; cursor++) {
		uint32_t id = tables_bucket_id(tables, cursor);
		struct lb_bucket *bucket = lb_bucket_at(tables, id);

		for (uint32_t way = 0; bucket && way < LB_WAYS; way++) {
			uint64_t word = LB_READ(bucket->words[way]);

			if (!lb_word_is_live(word, now))
				continue;

			struct lb_flow flow = *lb_record_after(bucket, way, word);

			flows += visit(context, id * LB_WAYS + way, &flow, word);
		}
	}
	return cursor < count ? cursor : 0;
}
