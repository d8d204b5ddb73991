/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A table's memory, its hash and the portable way to read it. Uses neither libc nor vector
 * registers, so that the kernel can include it too.
 *
 * The memory is one region: versions | spare slot | tags | slots. A key lives in one of the eight
 * slots of one of its two buckets. Each slot has a 16-bit tag, 0 while it is empty, so a lookup
 * reads two 16-byte groups of tags and then, nearly always, one slot or none.
 *
 * Readers take no lock. A reader notes the version that its tag selects, searches, and starts
 * again if that version has changed. The writer
 *  - fills a slot before it sets the tag;
 *  - advances the version after it clears a tag, before the slot is used again;
 *  - moves an entry by copying it, advancing the version, and then removing the original;
 *  - replaces a value of over one word while the version is odd, and meanwhile offers the new
 *    entry in the spare slot.
 * So the table is readable wherever the writer stops: only its progress makes a reader retry.
 */
#pragma once

#ifdef __KERNEL__
#include <linux/types.h>
#include <asm/barrier.h>
#define table_read_barrier() smp_rmb()
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define table_read_barrier() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#endif

/* Define this before including the file to see each read that table_read() makes of the table. */
#ifndef TABLE_TRACE
#define TABLE_TRACE(what, address, bytes) ((void)0)
#endif

#define TABLE_INLINE static inline __attribute__((always_inline))
#define TABLE_LOAD(pointer) __atomic_load_n(pointer, __ATOMIC_RELAXED)

/* Changes with anything in this file that a separately built reader depends on. */
#define TABLE_LAYOUT_VERSION 1
#define TABLE_WAYS 8
#define TABLE_VERSIONS 256
#define TABLE_BUCKET_BITS 24
#define TABLE_TAG_USED 0x8000
#define TABLE_MAX_KEY_SIZE 256
#define TABLE_MAX_VALUE_SIZE 1024
#define TABLE_MAX_BUCKETS (1u << 29)

enum table_access {
	TABLE_ACCESS_VERSION,
	TABLE_ACCESS_TAGS,
	TABLE_ACCESS_KEY,
	TABLE_ACCESS_VALUE
};
enum table_result {
	TABLE_MISS,
	TABLE_HIT,
	TABLE_RETRY
};

/* All that is fixed at creation. It holds no pointer, so it can cross address spaces. */
struct table_shape {
	uint64_t seed[2];
	uint64_t multiplier; /* 0 makes the hash constant */
	uint64_t buckets;
	uint32_t key_size;
	uint32_t value_size;
};

/* A shape, and where its memory is mapped. A slot is a key and a value, each padded to words. */
struct table_view {
	struct table_shape shape;
	uint32_t *versions;
	uint16_t *tags;
	uint64_t *slots;
	uint64_t *spare;
};

/* Where a key may be. */
struct table_probe {
	uint64_t bucket[2];
	uint16_t tag;
};

TABLE_INLINE size_t table_words(size_t bytes)
{
	return (bytes + 7) / 8;
}

TABLE_INLINE size_t table_slot_words(const struct table_shape *shape)
{
	return table_words(shape->key_size) + table_words(shape->value_size);
}

TABLE_INLINE size_t table_whole_lines(size_t bytes)
{
	return (bytes + 63) & ~(size_t)63;
}

/* With a valid shape, no content of the memory can lead a reader outside it. */
TABLE_INLINE bool table_shape_valid(const struct table_shape *shape)
{
	return shape->buckets >= 1 && shape->buckets <= TABLE_MAX_BUCKETS && shape->key_size >= 1 &&
	       shape->key_size <= TABLE_MAX_KEY_SIZE && shape->value_size <= TABLE_MAX_VALUE_SIZE;
}

TABLE_INLINE size_t table_tags_offset(const struct table_shape *shape)
{
	return TABLE_VERSIONS * sizeof(uint32_t) + table_whole_lines(table_slot_words(shape) * 8);
}

TABLE_INLINE size_t table_slots_offset(const struct table_shape *shape)
{
	return table_tags_offset(shape) +
	       table_whole_lines(shape->buckets * TABLE_WAYS * sizeof(uint16_t));
}

TABLE_INLINE size_t table_memory_bytes(const struct table_shape *shape)
{
	return table_slots_offset(shape) +
	       shape->buckets * TABLE_WAYS * table_slot_words(shape) * 8;
}

TABLE_INLINE void table_view_init(struct table_view *view, const struct table_shape *shape,
				  void *memory)
{
	view->shape = *shape;
	view->versions = memory;
	view->spare = (uint64_t *)(view->versions + TABLE_VERSIONS);
	view->tags = (uint16_t *)((char *)memory + table_tags_offset(shape));
	view->slots = (uint64_t *)((char *)memory + table_slots_offset(shape));
}

/* Word `index` of a caller's key or value, padded with zeros. Reads nothing beyond `size`. */
TABLE_INLINE uint64_t table_word(const void *bytes, size_t size, size_t index)
{
	const unsigned char *at = (const unsigned char *)bytes + index * 8;
	size_t left = size - index * 8;
	uint64_t word = 0;

	if (left >= 8) {
		__builtin_memcpy(&word, at, 8);
		return word;
	}
	if (left >= 4) {
		uint32_t low, high;

		__builtin_memcpy(&low, at, 4);
		__builtin_memcpy(&high, at + left - 4, 4);
		return low | (uint64_t)high << (left - 4) * 8;
	}
	while (left--)
		word = word << 8 | at[left];
	return word;
}

TABLE_INLINE uint64_t table_fold(uint64_t a, uint64_t b)
{
	unsigned __int128 product = (unsigned __int128)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* The functions below take sizes apart from the shape, so that callers can pass constants. */
TABLE_INLINE uint64_t table_hash(const struct table_shape *shape, const void *key, size_t key_size)
{
	size_t words = table_words(key_size), i;
	uint64_t hash = shape->seed[1];

	for (i = 0; i + 1 < words; i += 2)
		hash = table_fold(table_word(key, key_size, i) ^ shape->seed[0],
				  table_word(key, key_size, i + 1) ^ hash);
	if (i < words)
		hash = table_fold(table_word(key, key_size, i) ^ shape->seed[0], hash);
	return hash * shape->multiplier;
}

/* The hash as a fraction of `buckets`. */
TABLE_INLINE uint64_t table_scale(uint64_t hash, uint64_t buckets)
{
	return (unsigned __int128)hash * buckets >> 64;
}

/* From the top of the hash: 24 bits for each bucket, and 15 for the tag. */
TABLE_INLINE struct table_probe table_probe_of(const struct table_shape *shape, uint64_t hash)
{
	struct table_probe probe = {
		{ table_scale(hash, shape->buckets),
		  table_scale(hash << TABLE_BUCKET_BITS, shape->buckets) },
		(uint16_t)(hash | TABLE_TAG_USED),
	};

	return probe;
}

TABLE_INLINE uint32_t *table_version(const struct table_view *view, uint16_t tag)
{
	return &view->versions[tag % TABLE_VERSIONS];
}

TABLE_INLINE uint64_t *table_slot(const struct table_view *view, uint64_t index)
{
	return view->slots + index * table_slot_words(&view->shape);
}

TABLE_INLINE bool table_key_equal(const uint64_t *slot, const void *key, size_t key_size)
{
	uint64_t difference = 0;
	size_t i;

	for (i = 0; i < table_words(key_size); i++)
		difference |= TABLE_LOAD(&slot[i]) ^ table_word(key, key_size, i);
	return !difference;
}

/* The reverse of table_word(), for a whole key or value. */
TABLE_INLINE void table_copy_out(void *to, const uint64_t *words, size_t size)
{
	unsigned char *at = to;
	uint64_t word;

	for (; size >= 8; size -= 8, at += 8) {
		word = TABLE_LOAD(words++);
		__builtin_memcpy(at, &word, 8);
	}
	for (word = size ? TABLE_LOAD(words) : 0; size; size--, word >>= 8)
		*at++ = (unsigned char)word;
}

/* A bit for each way of the bucket that has the tag. Compares four tags in each word. */
TABLE_INLINE unsigned int table_match_bucket(const struct table_view *view, uint64_t bucket,
					     uint16_t tag)
{
	typedef uint64_t __attribute__((may_alias)) four_tags;
	const four_tags *words = (const four_tags *)&view->tags[bucket * TABLE_WAYS];
	const uint64_t ones = 0x0001000100010001, low = 0x7fff * ones;
	uint64_t a = TABLE_LOAD(&words[0]) ^ tag * ones, b = TABLE_LOAD(&words[1]) ^ tag * ones;
	uint64_t equal =
		~(((a & low) + low) | a | low) >> 15 | ~(((b & low) + low) | b | low) >> 11;

	TABLE_TRACE(TABLE_ACCESS_TAGS, words, TABLE_WAYS * sizeof(uint16_t));
	return equal * 0x0001000200040008 >> 48 & 0xff;
}

/* The slot that holds the key, or NULL. A reader must check the version afterwards. */
TABLE_INLINE uint64_t *table_find(const struct table_view *view, const struct table_probe *probe,
				  const void *key)
{
	unsigned int side, ways;

	for (side = 0; side < 2; side++) {
		ways = table_match_bucket(view, probe->bucket[side], probe->tag);
		table_read_barrier();
		for (; ways; ways &= ways - 1) {
			uint64_t *slot = table_slot(view, probe->bucket[side] * TABLE_WAYS +
								  __builtin_ctz(ways));

			TABLE_TRACE(TABLE_ACCESS_KEY, slot, view->shape.key_size);
			if (table_key_equal(slot, key, view->shape.key_size))
				return slot;
		}
	}
	return NULL;
}

/* One attempt at a lookup, in bounded time. `value` may be NULL. */
TABLE_INLINE enum table_result table_read(const struct table_view *view,
					  const struct table_probe *probe, const void *key,
					  void *value)
{
	const uint32_t *version = table_version(view, probe->tag);
	uint32_t before = TABLE_LOAD(version);
	const uint64_t *slot = view->spare;

	TABLE_TRACE(TABLE_ACCESS_VERSION, version, sizeof(*version));
	table_read_barrier();
	if (!(before & 1) || !table_key_equal(slot, key, view->shape.key_size))
		slot = table_find(view, probe, key);
	if (slot && value) {
		/* A key that only seemed to match must not spoil the caller's buffer. */
		table_read_barrier();
		if (TABLE_LOAD(version) != before)
			return TABLE_RETRY;
		slot += table_words(view->shape.key_size);
		TABLE_TRACE(TABLE_ACCESS_VALUE, slot, view->shape.value_size);
		table_copy_out(value, slot, view->shape.value_size);
	}
	table_read_barrier();
	if (TABLE_LOAD(version) != before)
		return TABLE_RETRY;
	return slot ? TABLE_HIT : TABLE_MISS;
}
