/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The flow table has two parts. The near part is an array that user space maps, so a packet finds
 * its flow with no call, and the process reads and changes it with no system call. The programs and
 * the library both run this code on it, with no locks. A flow that finds no place there goes to the
 * far part, a hash map that takes memory only as it fills. A flow never moves.
 *
 * A bucket has one word, with a byte for each of its eight slots: free, claimed, or the tag of a
 * flow. No tag is in a word twice, so a lookup compares one key at most, and of two CPUs that add
 * the same flow only one succeeds. Whoever has set a byte to claimed owns that slot. Each swap of
 * the word is a full barrier, and a reader's address of a slot depends on the word.
 */
#pragma once

#include "bpf/pipeline/maps.h"

#define NEAR_FREE 0ull
#define NEAR_CLAIMED 1ull
#define NEAR_EACH_BYTE 0x0101010101010101ull
#define NEAR_NO_WAY NEAR_WAYS
#define NEAR_TRIES 6 /* each that fails is another CPU's success in the same bucket */

#define NEAR_READ(place) (*(const volatile __typeof__(place) *)&(place))

enum near_result {
	NEAR_ADDED,
	NEAR_PRESENT,
	NEAR_NO_PLACE,
};

struct near_place {
	struct near_bucket *bucket;
	struct near_slot *slots;
	__u64 number; /* of the bucket */
	__u64 tag;
};

/* All of a key but its addresses. */
PACKET_INLINE __u64 near_rest(const struct packet_tuple *key)
{
	__u64 rest;

	__builtin_memcpy(&rest, __builtin_assume_aligned(&key->src_port, 8), sizeof(rest));
	return rest;
}

PACKET_INLINE __u64 near_mix(__u64 word, __u64 factor)
{
	return (word ^ word >> 32) * factor;
}

/* The hash needs no secret. Keys that collide only go to the far part, whose hash has one. */
PACKET_INLINE struct near_place near_place_of(struct near_table *table,
					      const struct packet_tuple *key)
{
	__u64 hash = near_mix(near_mix(key->src.halves[0], 0xa0761d6478bd642full) +
				      near_mix(key->src.halves[1], 0xe7037ed1a0b428dbull) +
				      near_mix(key->dst.halves[0], 0x8ebc6af09c88c6e3ull) +
				      near_mix(key->dst.halves[1], 0x589965cc75374cc3ull) +
				      near_mix(near_rest(key), 0x1d8e4e27c47d124full),
			      0x9e3779b97f4a7c15ull);
	__u64 number = hash >> (64 - NEAR_BUCKET_BITS), tag = hash >> 40 & 0xff;

	return (struct near_place){ &table->buckets[number], &table->slots[number * NEAR_WAYS],
				    number, tag > NEAR_CLAIMED ? tag : tag + 2 };
}

/* The first way that has this byte, or NEAR_NO_WAY. */
PACKET_INLINE __u64 near_way_of(__u64 word, __u64 byte)
{
	__u64 differences = word ^ byte * NEAR_EACH_BYTE;
	__u64 zeros = (differences - NEAR_EACH_BYTE) & ~differences & NEAR_EACH_BYTE << 7;

	if (!zeros)
		return NEAR_NO_WAY;
	return ((zeros & -zeros) >> 7) * 0x0001020304050607ull >> 56 & (NEAR_WAYS - 1);
}

PACKET_INLINE __u64 near_byte(__u64 word, __u64 way)
{
	return word >> 8 * way & 0xff;
}

PACKET_INLINE bool near_swap(struct near_bucket *bucket, __u64 word, __u64 way, __u64 byte)
{
	return __sync_val_compare_and_swap(&bucket->word, word,
					   word ^ (near_byte(word, way) ^ byte) << 8 * way) == word;
}

PACKET_INLINE bool near_has_key(const struct near_slot *slot, const struct packet_tuple *key)
{
	return !((slot->key.src.halves[0] ^ key->src.halves[0]) |
		 (slot->key.src.halves[1] ^ key->src.halves[1]) |
		 (slot->key.dst.halves[0] ^ key->dst.halves[0]) |
		 (slot->key.dst.halves[1] ^ key->dst.halves[1]) |
		 (near_rest(&slot->key) ^ near_rest(key)));
}

/* The way of the flow, or NEAR_NO_WAY. */
PACKET_INLINE __u64 near_find(const struct near_place *place, const struct packet_tuple *key)
{
	__u64 way = near_way_of(NEAR_READ(place->bucket->word), place->tag);

	return way != NEAR_NO_WAY && near_has_key(&place->slots[way], key) ? way : NEAR_NO_WAY;
}

/* Frees a slot that the caller has claimed. */
PACKET_INLINE void near_release(const struct near_place *place, __u64 way)
{
	__sync_fetch_and_and(&place->bucket->word, ~(0xffull << 8 * way));
}

/* Claims the slot that has this byte. Returns its way, or NEAR_NO_WAY. */
PACKET_INLINE __u64 near_claim(const struct near_place *place, __u64 byte)
{
	for (int i = 0; i < NEAR_TRIES; i++) {
		__u64 word = NEAR_READ(place->bucket->word), way = near_way_of(word, byte);

		if (way == NEAR_NO_WAY || near_swap(place->bucket, word, way, NEAR_CLAIMED))
			return way;
	}
	return NEAR_NO_WAY;
}

/* Gives a claimed slot its tag. Fails if another slot has that tag. */
PACKET_INLINE bool near_publish(const struct near_place *place, __u64 way)
{
	for (int i = 0; i < NEAR_TRIES; i++) {
		__u64 word = NEAR_READ(place->bucket->word);

		if (near_way_of(word, place->tag) != NEAR_NO_WAY)
			break;
		if (near_swap(place->bucket, word, way, place->tag))
			return true;
	}
	return false;
}

/*
 * The caller has found the flow in neither part. If two CPUs add it in the same instant, and only
 * one of them finds a free slot, it ends up in both. The near one then hides the other, which has
 * counted a packet or two, and which a walk still finds.
 */
PACKET_INLINE enum near_result near_add(const struct near_place *place,
					const struct packet_tuple *key,
					const struct pipeline_flow *flow)
{
	__u64 way = near_claim(place, NEAR_FREE);

	if (way != NEAR_NO_WAY) {
		place->slots[way].key = *key;
		place->slots[way].flow = *flow;
		if (near_publish(place, way))
			return NEAR_ADDED;
		near_release(place, way);
	}
	return near_find(place, key) == NEAR_NO_WAY ? NEAR_NO_PLACE : NEAR_PRESENT;
}

/* Claims the slot of a flow that near_find() has found, unless another has removed it first. */
PACKET_INLINE __u64 near_unlink(const struct near_place *place, const struct packet_tuple *key)
{
	__u64 way = near_claim(place, place->tag);

	if (way == NEAR_NO_WAY || near_has_key(&place->slots[way], key))
		return way;
	/* A flow with the same tag has taken its place meanwhile, and gets it back. */
	__sync_fetch_and_xor(&place->bucket->word, (NEAR_CLAIMED ^ place->tag) << 8 * way);
	return NEAR_NO_WAY;
}

/* Counts one more flow, in either part, if there is room. */
PACKET_INLINE bool near_reserve(struct near_table *table, __u32 max_flows)
{
	if (NEAR_READ(table->flow_count) >= max_flows)
		return false;
	if (__sync_fetch_and_add(&table->flow_count, 1) < max_flows)
		return true;
	__sync_fetch_and_add(&table->flow_count, -1);
	return false;
}
