/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Where a tuple belongs in the flow table and its companions. Include maps.h or lbd's tables.h
 * first.
 *
 * The table grows by extents, each of which gives a hash two more places. No flow ever moves, so
 * growing needs no new program and loses nothing.
 */
#pragma once

#include "bpf/ordering.h"

#define LB_READ(place) (*(const volatile typeof(place) *)&(place))
#define LB_WRITE(place, value) (*(volatile typeof(place) *)&(place) = (value))
#define LB_SWAP(place, old, new) (__sync_val_compare_and_swap(&(place), old, new) == (old))

/* Keeps the compiler from adding to a pointer before its test for NULL, which the verifier forbids.
 */
#define LB_CHECKED(pointer)                       \
	({                                        \
		asm volatile("" : "+r"(pointer)); \
		pointer;                          \
	})

#define LB_NO_SLOT (-1)
#define LB_TAG_BITS 14
#define LB_NEAR_FRACTION 32
#define LB_EXTENT_MASK ((1U << LB_EXTENT_SHIFT) - 1)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define LB_EXTENSIBLE(name, type, per_cell, member)                                             \
	LB_INLINE type *lb_##name##_at(lb_tables_t t, __u32 id)                                 \
	{                                                                                       \
		if (__builtin_expect(id <= LB_EXTENT_MASK, true))                               \
			return lb_first_##name##_at(t, id);                                     \
                                                                                                \
		struct lb_cell *cell =                                                          \
			lb_cell_at(t, id >> LB_EXTENT_SHIFT, (id & LB_EXTENT_MASK) / per_cell); \
                                                                                                \
		return cell ? &LB_CHECKED(cell)->member : NULL;                                 \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

LB_EXTENSIBLE(bucket, struct lb_bucket, 1, bucket)
LB_EXTENSIBLE(index, struct lb_line, 2, index[id % 2])
LB_EXTENSIBLE(affinity, struct lb_line, 1, affinity)
LB_EXTENSIBLE(clients, struct lb_line, 1, clients)

/* NH, the universal hash of UMAC: without the key, nobody can pick tuples that collide. */
LB_INLINE __u64 lb_hash_parts(const __u32 *key, const __be32 *src, const __be32 *dst,
			      __be16 src_port, __be16 dst_port, __u32 protocol)
{
	__u32 ports = (__u32)src_port << 16 | dst_port;

	return lb_mix((__u64)(src[0] + key[0]) * (src[1] + key[1]) +
		      (__u64)(src[2] + key[2]) * (src[3] + key[3]) +
		      (__u64)(dst[0] + key[4]) * (dst[1] + key[5]) +
		      (__u64)(dst[2] + key[6]) * (dst[3] + key[7]) +
		      (__u64)(ports + key[8]) * (protocol + key[9]));
}

/* No tuple of ours has a VLAN, so that field holds its lane: see lanes.h. */
LB_INLINE __u64 lb_hash(const __u32 *key, const struct packet_tuple *tuple)
{
	return lb_hash_parts(key, tuple->src.words, tuple->dst.words, tuple->src_port,
			     tuple->dst_port, tuple->protocol | tuple->vlan << 8);
}

/* Maps a hash to a number below `count`. */
LB_INLINE __u32 lb_scale(__u32 hash, __u32 count)
{
	return (__u64)hash * count >> 32;
}

/* In buckets. */
LB_INLINE __u32 lb_extent_size(const struct lb_state *state, __u64 extent)
{
	__u64 added = extent - 1;

	return added < LB_EXTENTS - 1 ? state->extent_sizes[added] * LB_EXTENT_UNIT
				      : state->bucket_count;
}

LB_INLINE bool lb_has_extent(const struct lb_state *state, __u64 extent)
{
	return extent < LB_EXTENTS && extent <= LB_READ(state->extents_added);
}

/* A hash's places, in the order of looking: one near, and then two far ones in each extent. */
#define LB_NEAR 0
#define LB_FAR 1

#define LB_CHOICES_MAX (LB_FAR + 2 * LB_EXTENTS)

/* Older verifiers end a loop only by a constant, so LB_CHOICES_MAX must bound it too. */
LB_INLINE bool lb_is_last_choice(const struct lb_state *state, __u64 choice)
{
	return choice >= 2 * (1ULL + LB_READ(state->extents_added));
}

/* `scale` is 1 for a bucket, and 2 for a line of the reverse index. */
LB_INLINE __u32 lb_place(const struct lb_state *state, __u64 hash, __u64 choice, __u32 scale)
{
	__u32 near = state->bucket_count * scale / LB_NEAR_FRACTION;

	if (choice == LB_NEAR)
		return lb_scale(hash * 0xd1342543de82ef95ULL >> 32, near);

	__u64 extent = (choice - 1) / 2;
	__u32 count = lb_extent_size(state, extent) * scale, part = choice % 2 ? hash >> 32 : hash;

	return extent ? extent << LB_EXTENT_SHIFT | lb_scale(part, count)
		      : near + lb_scale(part, count - near);
}

/* A client's line of an extent, in the affinity table and in the table of clients. */
LB_INLINE __u32 lb_client_place(const struct lb_state *state, __u64 hash, __u64 extent)
{
	return extent << LB_EXTENT_SHIFT | lb_scale(hash >> 32, lb_extent_size(state, extent));
}

/* The way that a flow takes if it can, so that its record can be fetched together with its word. */
LB_INLINE __u64 lb_first_way(__u64 hash)
{
	return hash % LB_WAYS;
}

LB_INLINE __u32 lb_index_tag(__u64 hash)
{
	return hash * 0x9e3779b97f4a7c15ULL >> 32;
}

LB_INLINE __u32 lb_flow_tag(__u64 hash)
{
	return lb_index_tag(hash) >> (32 - LB_TAG_BITS);
}

/*
 * 1 if a < b, else 0, for numbers below 2^63. The verifier follows both arms of a branch, so a loop
 * that tallies must have none. The compiler would make one, if it could see what this does.
 */
LB_INLINE __u64 lb_below(__u64 a, __u64 b)
{
	__u64 result = a - b;

	asm("" : "+r"(result));
	result >>= 63;
	asm("" : "+r"(result));
	return result;
}

LB_INLINE __u64 lb_least(__u64 a, __u64 b)
{
	return b + lb_below(a, b) * (a - b);
}
