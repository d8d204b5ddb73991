/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The first slot that has a hash's tag, in the table's first extent. That is nearly always the
 * flow's, and takes no call to find. With many flows, a packet's cost is its waits for memory, so
 * all the lines that it is likely to need are asked for at once. Include maps.h or lbd's
 * tables.h first.
 */
#pragma once

#include "bpf/lb/places.h"

/* eBPF has no prefetch, but the CPU goes on past a load whose result nothing uses. */
#define LB_FETCH(place) ((void)LB_READ(place))

LB_INLINE bool lb_has_tag(const struct lb_bucket *bucket, __u64 way, __u32 tag)
{
	return (LB_READ(bucket->words[way]) & ((1 << LB_TAG_BITS) - 1)) == tag;
}

LB_INLINE int lb_guess_in_bucket(const struct lb_bucket *bucket, __u32 place, __u32 tag)
{
	LB_UNROLLED
	for (int way = 0; way < LB_WAYS; way++) {
		if (lb_has_tag(bucket, way, tag))
			return place * LB_WAYS + way;
	}
	return LB_NO_SLOT;
}

LB_INLINE int lb_guess_request(lb_tables_t t, const struct lb_state *state, __u64 hash)
{
	__u32 tag = lb_flow_tag(hash), place = lb_place(state, hash, LB_NEAR, 1);
	__u64 way = lb_first_way(hash);
	const struct lb_bucket *bucket = lb_first_bucket_at(t, place);

	if (!bucket)
		return LB_NO_SLOT;
	LB_FETCH(bucket->flows[way].backend);
	if (lb_has_tag(bucket, way, tag))
		return place * LB_WAYS + way;

	int number = lb_guess_in_bucket(bucket, place, tag);

	if (number != LB_NO_SLOT)
		return number;
	place = lb_place(state, hash, LB_FAR, 1);
	bucket = lb_first_bucket_at(t, place);

	__u32 other_place = lb_place(state, hash, LB_FAR + 1, 1);
	const struct lb_bucket *other = lb_first_bucket_at(t, other_place);

	if (!bucket || !other)
		return LB_NO_SLOT;
	LB_FETCH(other->words[0]);
	LB_FETCH(bucket->flows[way].backend);
	LB_FETCH(other->flows[way].backend);
	if (lb_has_tag(bucket, way, tag))
		return place * LB_WAYS + way;
	if (lb_has_tag(other, way, tag))
		return other_place * LB_WAYS + way;
	number = lb_guess_in_bucket(bucket, place, tag);
	return number != LB_NO_SLOT ? number : lb_guess_in_bucket(other, other_place, tag);
}

LB_INLINE int lb_guess_in_line(const struct lb_line *line, __u32 tag)
{
	LB_UNROLLED
	for (int way = 0; way < LB_WAYS; way++) {
		__u64 entry = LB_READ(line->words[way]);

		if (entry >> 32 == tag && entry)
			return (__u32)entry - 1;
	}
	return LB_NO_SLOT;
}

/* For what is probably a new flow, which needs all three of its buckets, and its lock. */
LB_INLINE void lb_fetch_far_buckets(lb_tables_t t, const struct lb_state *state, __u64 hash)
{
	const struct lb_bucket *bucket = lb_first_bucket_at(t, lb_place(state, hash, LB_FAR, 1));
	const struct lb_bucket *other = lb_first_bucket_at(t, lb_place(state, hash, LB_FAR + 1, 1));
	const struct lb_annex *annex = lb_annex_at(t, 0);

	if (bucket && other && annex) {
		LB_FETCH(bucket->words[0]);
		LB_FETCH(other->words[0]);
		LB_FETCH(LB_CHECKED(annex)->locks[hash % LB_LOCKS]);
	}
}

LB_INLINE void lb_fetch_far_lines(lb_tables_t t, const struct lb_state *state, __u64 hash)
{
	const struct lb_line *line = lb_first_index_at(t, lb_place(state, hash, LB_FAR, 2));
	const struct lb_line *other = lb_first_index_at(t, lb_place(state, hash, LB_FAR + 1, 2));

	if (line && other) {
		LB_FETCH(line->words[0]);
		LB_FETCH(other->words[0]);
	}
}

LB_INLINE int lb_guess_reply(lb_tables_t t, const struct lb_state *state, __u64 hash)
{
	__u32 tag = lb_index_tag(hash);
	const struct lb_line *line = lb_first_index_at(t, lb_place(state, hash, LB_NEAR, 2));
	int number = line ? lb_guess_in_line(line, tag) : LB_NO_SLOT;

	if (number != LB_NO_SLOT)
		return number;
	line = lb_first_index_at(t, lb_place(state, hash, LB_FAR, 2));

	const struct lb_line *other = lb_first_index_at(t, lb_place(state, hash, LB_FAR + 1, 2));

	if (!line || !other)
		return LB_NO_SLOT;
	LB_FETCH(other->words[0]);
	number = lb_guess_in_line(line, tag);
	return number != LB_NO_SLOT ? number : lb_guess_in_line(other, tag);
}
