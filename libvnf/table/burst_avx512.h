/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The read protocol of layout.h on eight keys at once, for keys of whole words and one-word values.
 * Each pass asks for the cache lines that the next one reads. A key's second bucket is fetched only
 * if the first lacks its tag, which saves a third of the memory traffic of a hit.
 */
#pragma once

#include <immintrin.h>

#include "table/read.h"

#define GROUP 8
#define MAX_KEY_WORDS 6

typedef uint64_t lanes_t __attribute__((vector_size(GROUP * sizeof(uint64_t))));

/* Addresses, computed as a vector and used one by one. */
union addresses {
	lanes_t lanes;
	const void *each[GROUP];
};

struct group {
	lanes_t key[MAX_KEY_WORDS];
	lanes_t tag;
	lanes_t bucket[2];
	union addresses tags, slot;
	__m256i version;
	__mmask8 tagged; /* the keys for which `slot` has their tag */
};

/* Going through memory is much cheaper than taking the addresses out of a register. */
TABLE_INLINE void set_addresses(union addresses *addresses, lanes_t lanes)
{
	addresses->lanes = lanes;
	__asm__("" : "+m"(*addresses));
}

TABLE_INLINE void prefetch_each(const union addresses *addresses, size_t offset)
{
#pragma GCC unroll 8
	for (int i = 0; i < GROUP; i++)
		__builtin_prefetch((const char *)addresses->each[i] + offset);
}

/* 16 bytes from each of four addresses that are `step` apart in the array. */
TABLE_INLINE __m512i load_four(const void *const *from, size_t step, size_t offset)
{
#define PIECE(i) _mm_loadu_si128((const __m128i *)((const char *)from[(i) * step] + offset))
	__m512i pieces = _mm512_castsi128_si512(PIECE(0));

	pieces = _mm512_inserti32x4(pieces, PIECE(1), 1);
	pieces = _mm512_inserti32x4(pieces, PIECE(2), 2);
	return _mm512_inserti32x4(pieces, PIECE(3), 3);
#undef PIECE
}

/* words[w] gets word w from each of eight addresses. */
TABLE_INLINE void load_words(lanes_t *words, const void *const *from, size_t count)
{
	if (count == 1) {
		words[0] = (lanes_t)_mm512_i64gather_epi64(_mm512_loadu_si512(from), NULL, 1);
		return;
	}
#pragma GCC unroll 4
	for (size_t next = 0; next < count; next += 2) {
		size_t w = next + 1 < count ? next : next - 1;
		__m512i even = load_four(from, 2, w * 8), odd = load_four(from + 1, 2, w * 8);

		if (w == next)
			words[w] = (lanes_t)_mm512_unpacklo_epi64(even, odd);
		words[w + 1] = (lanes_t)_mm512_unpackhi_epi64(even, odd);
	}
}

TABLE_INLINE lanes_t repeat(uint64_t word)
{
	return (lanes_t)_mm512_set1_epi64(word);
}

TABLE_INLINE lanes_t multiply_low_halves(lanes_t a, lanes_t b)
{
	return (lanes_t)_mm512_mul_epu32((__m512i)a, (__m512i)b);
}

/* table_fold(), by long multiplication. */
TABLE_INLINE lanes_t fold_lanes(lanes_t a, lanes_t b)
{
	lanes_t low = multiply_low_halves(a, b);
	lanes_t middle = multiply_low_halves(a >> 32, b) + (low >> 32);
	lanes_t cross = multiply_low_halves(a, b >> 32) + (middle & UINT32_MAX);
	lanes_t high = multiply_low_halves(a >> 32, b >> 32) + (middle >> 32) + (cross >> 32);

	return (cross << 32 | (low & UINT32_MAX)) ^ high;
}

/* table_scale() */
TABLE_INLINE lanes_t scale_lanes(lanes_t hash, lanes_t buckets)
{
	return (multiply_low_halves(hash >> 32, buckets) +
		(multiply_low_halves(hash, buckets) >> 32)) >>
	       32;
}

TABLE_INLINE __m256i load_versions(const struct table_view *view, const struct group *group)
{
	return _mm512_i64gather_epi32((__m512i)(group->tag % TABLE_VERSIONS), view->versions, 4);
}

TABLE_INLINE void aim_at_tags(const struct table_view *view, struct group *group, lanes_t bucket)
{
	set_addresses(&group->tags,
		      (uintptr_t)view->tags + bucket * (TABLE_WAYS * sizeof(uint16_t)));
}

TABLE_INLINE void hash_group(const struct table_view *view, struct group *group,
			     const void *const *keys, size_t key_words)
{
	lanes_t hash = repeat(view->shape.seed[1]), buckets = repeat(view->shape.buckets);

	load_words(group->key, keys, key_words);
#pragma GCC unroll 3
	for (size_t w = 0; w < key_words; w += 2)
		hash = fold_lanes(group->key[w] ^ view->shape.seed[0],
				  w + 1 < key_words ? group->key[w + 1] ^ hash : hash);
	hash *= view->shape.multiplier;
	group->tag = (hash & UINT16_MAX) | TABLE_TAG_USED;
	group->bucket[0] = scale_lanes(hash, buckets);
	group->bucket[1] = scale_lanes(hash << TABLE_BUCKET_BITS, buckets);
	aim_at_tags(view, group, group->bucket[0]);
}

/* Looks in one bucket for the keys that have no slot yet. */
TABLE_INLINE void match_group(const struct table_view *view, struct group *group, int side,
			      size_t slot_words)
{
	/* In each quarter of a vector, the tag of its first key, and of its second. */
	__m512i even = _mm512_shuffle_epi8((__m512i)group->tag, _mm512_set1_epi16(0x0100));
	__m512i odd = _mm512_shuffle_epi8((__m512i)group->tag, _mm512_set1_epi16(0x0908));
	const __m512i one = _mm512_set1_epi16(1);
	/* For each key, a byte for each way: 1 if it has the tag. */
	__m512i ways = _mm512_packus_epi16(
		_mm512_subs_epu16(one, even ^ load_four(group->tags.each, 2, 0)),
		_mm512_subs_epu16(one, odd ^ load_four(group->tags.each + 1, 2, 0)));
	__mmask8 found = _mm512_mask_test_epi64_mask(~group->tagged, ways, ways);
	lanes_t last_way = TABLE_WAYS - 1 - ((lanes_t)_mm512_lzcnt_epi64(ways) >> 3);
	lanes_t slot = (uintptr_t)view->slots +
		       multiply_low_halves(group->bucket[side] * TABLE_WAYS + last_way,
					   repeat(slot_words * 8));

	set_addresses(&group->slot, (lanes_t)_mm512_mask_mov_epi64((__m512i)group->slot.lanes,
								   found, (__m512i)slot));
	group->tagged |= found;
}

/* Returns the hits, and adds to `undecided` the keys that need table_lookup_general(). */
TABLE_INLINE __mmask8 read_group(const struct table_view *view, const struct group *group,
				 void *values, size_t key_words, __mmask8 *undecided)
{
	lanes_t slot[MAX_KEY_WORDS + 1], difference = { 0 };

	load_words(slot, group->slot.each, key_words + 1);
#pragma GCC unroll 6
	for (size_t w = 0; w < key_words; w++)
		difference |= slot[w] ^ group->key[w];
	/* Keeps the loads of the slots before those of the versions. */
	__asm__ volatile("" : "+v"(difference), "+v"(slot[key_words]) : : "memory");

	__mmask8 steady = _mm256_cmpeq_epi32_mask(load_versions(view, group), group->version);
	__mmask8 hits = _mm512_mask_testn_epi64_mask(steady & group->tagged, (__m512i)difference,
						     (__m512i)difference);

	if (values)
		_mm512_mask_storeu_epi64(values, hits, (__m512i)slot[key_words]);
	*undecided = ~steady | (group->tagged & ~hits);
	return hits;
}

/* Returns a bit for each key that must look in its second bucket. */
TABLE_INLINE uint64_t match_first(const struct table_view *view, struct group *groups, size_t count,
				  size_t key_words, bool prefetch)
{
	uint64_t pending = 0;

	for (size_t g = 0; g < count; g++) {
		struct group *group = &groups[g];

		/* Keys with no slot read the spare one, which is harmless. */
		group->slot.lanes = repeat((uintptr_t)view->spare);
		group->tagged = 0;
		match_group(view, group, 0, key_words + 1);
		pending |= (uint64_t)(__mmask8)~group->tagged << g * GROUP;
		/* The keys that are done aim at a line that is here already. */
		aim_at_tags(view, group,
			    (lanes_t)_mm512_mask_mov_epi64((__m512i)group->bucket[1], group->tagged,
							   (__m512i)group->bucket[0]));
		if (prefetch && group->tagged != UINT8_MAX)
			prefetch_each(&group->tags, 0);
		if (prefetch && group->tagged) {
			prefetch_each(&group->slot, 0);
			prefetch_each(&group->slot, key_words * 8);
		}
	}
	return pending;
}

TABLE_INLINE void match_second(const struct table_view *view, struct group *groups, size_t count,
			       uint64_t pending, size_t key_words, bool prefetch)
{
	uint64_t tagged = 0;

	for (size_t g = 0; g < count; g++) {
		struct group *group = &groups[g];

		match_group(view, group, 1, key_words + 1);
		tagged |= (uint64_t)group->tagged << g * GROUP;
	}
	for (tagged &= prefetch ? pending : 0; tagged; tagged &= tagged - 1) {
		size_t i = __builtin_ctzll(tagged);
		const uint64_t *slot = groups[i / GROUP].slot.each[i % GROUP];

		__builtin_prefetch(slot);
		__builtin_prefetch(slot + key_words);
	}
}

/* The same for a few keys, one by one. */
TABLE_INLINE void match_second_few(const struct table_view *view, struct group *groups,
				   uint64_t pending, size_t key_words)
{
	for (uint64_t left = pending; left; left &= left - 1) {
		size_t i = __builtin_ctzll(left);
		struct group *group = &groups[i / GROUP];
		uint64_t bucket = group->bucket[1][i % GROUP];
		unsigned int ways = match_bucket(view, bucket, group->tag[i % GROUP]);

		if (!ways)
			continue;

		const uint64_t *slot =
			slot_at(view, bucket, ways, (struct sizes){ key_words * 8, 8 });

		__builtin_prefetch(slot);
		__builtin_prefetch(slot + key_words);
		group->slot.each[i % GROUP] = slot;
		group->tagged |= 1 << i % GROUP;
	}
}

TABLE_INLINE uint64_t burst_groups(const struct vnf_table *table, const void *const *keys,
				   size_t count, void *values, size_t key_words)
{
	const struct table_view view = table->view;
	const bool prefetch = table->fetch != TABLE_FETCH_NOTHING;
	struct group groups[64 / GROUP];
	uint64_t hits = 0, undecided = 0;

	for (size_t g = 0; g < count; g++) {
		hash_group(&view, &groups[g], keys + g * GROUP, key_words);
		if (prefetch)
			prefetch_each(&groups[g].tags, 0);
	}
	for (size_t g = 0; g < count; g++)
		groups[g].version = load_versions(&view, &groups[g]) & ~_mm256_set1_epi32(1);
	table_read_barrier();

	uint64_t pending = match_first(&view, groups, count, key_words, prefetch);

	if ((size_t)__builtin_popcountll(pending) > 2 * count)
		match_second(&view, groups, count, pending, key_words, prefetch);
	else
		match_second_few(&view, groups, pending, key_words);
	table_read_barrier();
	for (size_t g = 0; g < count; g++) {
		void *out = values ? (char *)values + g * sizeof(lanes_t) : NULL;
		__mmask8 again;

		hits |= (uint64_t)read_group(&view, &groups[g], out, key_words, &again)
			<< g * GROUP;
		undecided |= (uint64_t)again << g * GROUP;
	}
	for (; undecided; undecided &= undecided - 1) {
		size_t i = __builtin_ctzll(undecided);

		if (!table_lookup_general(table, keys[i], values ? (char *)values + i * 8 : NULL))
			hits |= UINT64_C(1) << i;
	}
	return hits;
}
