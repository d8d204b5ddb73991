// SPDX-License-Identifier: BSD-2-Clause
#include "table/read.h"

TABLE_INLINE unsigned int match_bucket(const struct table_view *view, uint64_t bucket, uint16_t tag)
{
	return table_match_bucket(view, bucket, tag);
}

TABLE_INLINE unsigned int match_both(const struct table_view *view, const struct table_probe *probe)
{
	return table_match_bucket(view, probe->bucket[0], probe->tag) |
	       table_match_bucket(view, probe->bucket[1], probe->tag) << TABLE_WAYS;
}

struct table_readers table_readers_portable(const struct table_shape *shape)
{
	return choose_readers(shape);
}
