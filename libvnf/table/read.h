/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast lookups, compiled once by each read_*.c, which supplies the matching of tags, and there
 * once for each common key size. They try the first slot whose tag matches, and leave a false match
 * or a busy writer to table_lookup_general().
 */
#pragma once

#include <errno.h>

#include "table/internal.h"

#define unlikely(condition) __builtin_expect(!!(condition), 0)

/* As table_match_bucket(). */
TABLE_INLINE unsigned int match_bucket(const struct table_view *view, uint64_t bucket,
				       uint16_t tag);

/* Bits 0 to 7 for the first bucket's ways that have the tag, and 8 to 15 for the second's. */
TABLE_INLINE unsigned int match_both(const struct table_view *view,
				     const struct table_probe *probe);

struct sizes {
	size_t key, value;
};

/* An odd version is read as even, so that the check at the end fails. */
TABLE_INLINE uint32_t read_begin(const struct table_view *view, uint16_t tag)
{
	return __atomic_load_n(table_version(view, tag), __ATOMIC_ACQUIRE) & ~1u;
}

TABLE_INLINE bool read_failed(const struct table_view *view, uint16_t tag, uint32_t version)
{
	table_read_barrier();
	return unlikely(TABLE_LOAD(table_version(view, tag)) != version);
}

TABLE_INLINE const uint64_t *slot_at(const struct table_view *view, uint64_t bucket,
				     unsigned int matches, struct sizes sizes)
{
	uint64_t index = bucket * TABLE_WAYS + (unsigned int)__builtin_ctz(matches);

	table_read_barrier();
	return view->slots + index * (table_words(sizes.key) + table_words(sizes.value));
}

TABLE_INLINE const uint64_t *first_match(const struct table_view *view,
					 const struct table_probe *probe, unsigned int matches,
					 struct sizes sizes)
{
	uint64_t bucket = probe->bucket[1] - 1;

	/* Either bucket is likely, so this must not become a branch. */
	if (__builtin_expect_with_probability(matches & 0xff, 0, 0.5))
		bucket = probe->bucket[0];
	return slot_at(view, bucket, matches, sizes);
}

/* False leaves the lookup undecided. */
TABLE_INLINE bool read_slot(const struct table_view *view, const uint64_t *slot, uint16_t tag,
			    uint32_t version, const void *key, void *value, struct sizes sizes)
{
	const uint64_t *words = slot + table_words(sizes.key);

	if (unlikely(!table_key_equal(slot, key, sizes.key)))
		return false;
	if (sizes.value == sizeof(uint64_t)) {
		uint64_t word = TABLE_LOAD(words);

		if (read_failed(view, tag, version))
			return false;
		if (!unlikely(!value))
			__builtin_memcpy(value, &word, sizeof(word));
		return true;
	}
	if (read_failed(view, tag, version))
		return false;
	if (value)
		table_copy_out(value, words, sizes.value);
	return !read_failed(view, tag, version);
}

/* Reads both buckets at once, with no branch on which has the key. */
TABLE_INLINE int lookup_crowded(const struct vnf_table *table, const void *key, void *value,
				struct sizes sizes)
{
	const struct table_view *view = &table->view;
	struct table_probe probe =
		table_probe_of(&view->shape, table_hash(&view->shape, key, sizes.key));
	uint32_t version = read_begin(view, probe.tag);
	unsigned int matches = match_both(view, &probe);

	if (unlikely(!matches)) {
		if (!read_failed(view, probe.tag, version))
			return -ENOENT;
	} else if (read_slot(view, first_match(view, &probe, matches, sizes), probe.tag, version,
			     key, value, sizes)) {
		return 0;
	}
	return table_lookup_general(table, key, value);
}

/* For a table in which nearly every key is in its first bucket, so that the branch is predicted. */
TABLE_INLINE int lookup_sparse(const struct vnf_table *table, const void *key, void *value,
			       struct sizes sizes)
{
	const struct table_view *view = &table->view;
	uint64_t hash = table_hash(&view->shape, key, sizes.key);
	struct table_probe probe = table_probe_of(&view->shape, hash);
	uint32_t version = read_begin(view, probe.tag);
	uint64_t bucket = probe.bucket[0];
	unsigned int matches = match_bucket(view, bucket, probe.tag);

	if (unlikely(!matches)) {
		bucket = table_probe_of(&view->shape, hash).bucket[1];
		matches = match_bucket(view, bucket, probe.tag);
		if (!matches)
			return read_failed(view, probe.tag, version)
				       ? table_lookup_general(table, key, value)
				       : -ENOENT;
	}
	if (unlikely(!read_slot(view, slot_at(view, bucket, matches, sizes), probe.tag, version,
				key, value, sizes)))
		return table_lookup_general(table, key, value);
	return 0;
}

TABLE_INLINE void *value_at(void *values, size_t index, struct sizes sizes)
{
	return values ? (char *)values + index * sizes.value : NULL;
}

TABLE_INLINE uint64_t all_bits(size_t count)
{
	return UINT64_MAX >> (64 - count);
}

TABLE_INLINE uint64_t burst_cached(const struct vnf_table *table, const void *const *keys,
				   size_t count, void *values, struct sizes sizes)
{
	uint64_t hits = all_bits(count);

	for (size_t i = 0; i < count; i++)
		if (unlikely(lookup_crowded(table, keys[i], value_at(values, i, sizes), sizes)))
			hits ^= UINT64_C(1) << i;
	return hits;
}

/* The first slot that has the tag, or NULL. `sparse` is as for lookup_sparse(). */
TABLE_INLINE const uint64_t *candidate(const struct table_view *view,
				       const struct table_probe *probe, struct sizes sizes,
				       bool sparse)
{
	unsigned int matches = sparse ? match_bucket(view, probe->bucket[0], probe->tag) : 0;

	if (sparse && !unlikely(!matches))
		return slot_at(view, probe->bucket[0], matches, sizes);
	matches = sparse ? match_bucket(view, probe->bucket[1], probe->tag) << TABLE_WAYS
			 : match_both(view, probe);
	return unlikely(!matches) ? NULL : first_match(view, probe, matches, sizes);
}

/* Three passes, each of which asks for the cache lines that the next one reads. */
TABLE_INLINE uint64_t burst_pipelined(const struct vnf_table *table, const void *const *keys,
				      size_t count, void *values, struct sizes sizes, bool sparse)
{
	const struct table_view view = table->view;
	size_t last_word = table_words(sizes.key) + table_words(sizes.value) - 1;
	struct table_probe probes[64];
	const uint64_t *slots[64];
	uint32_t versions[64];
	uint64_t hits = all_bits(count);

	for (size_t i = 0; i < count; i++) {
		probes[i] =
			table_probe_of(&view.shape, table_hash(&view.shape, keys[i], sizes.key));
		__builtin_prefetch(&view.tags[probes[i].bucket[0] * TABLE_WAYS]);
		if (!sparse)
			__builtin_prefetch(&view.tags[probes[i].bucket[1] * TABLE_WAYS]);
	}
	for (size_t i = 0; i < count; i++) {
		versions[i] = read_begin(&view, probes[i].tag);
		slots[i] = candidate(&view, &probes[i], sizes, sparse);
		if (unlikely(!slots[i]))
			continue;
		__builtin_prefetch(slots[i]);
		__builtin_prefetch(slots[i] + last_word);
	}
	for (size_t i = 0; i < count; i++) {
		void *value = value_at(values, i, sizes);
		uint16_t tag = probes[i].tag;

		if (!unlikely(!slots[i] ||
			      !read_slot(&view, slots[i], tag, versions[i], keys[i], value, sizes)))
			continue;
		if ((!slots[i] && !read_failed(&view, tag, versions[i])) ||
		    table_lookup_general(table, keys[i], value))
			hits ^= UINT64_C(1) << i;
	}
	return hits;
}

TABLE_INLINE uint64_t burst_scalar(const struct vnf_table *table, const void *const *keys,
				   size_t count, void *values, struct sizes sizes)
{
	if (table->memory.bytes <= TABLE_CACHED_BYTES)
		return burst_cached(table, keys, count, values, sizes);
	if (table->memory.bytes <= TABLE_CACHED_TAGS_BYTES &&
	    TABLE_LOAD(&table->lookup) == table->readers.sparse)
		return burst_pipelined(table, keys, count, values, sizes, true);
	return burst_pipelined(table, keys, count, values, sizes, false);
}

#define DEFINE_READERS(name, key_size, value_size)                                                \
	static int crowded_##name(const struct vnf_table *table, const void *key, void *value)    \
	{                                                                                         \
		return lookup_crowded(table, key, value, (struct sizes){ key_size, value_size }); \
	}                                                                                         \
	static int sparse_##name(const struct vnf_table *table, const void *key, void *value)     \
	{                                                                                         \
		return lookup_sparse(table, key, value, (struct sizes){ key_size, value_size });  \
	}                                                                                         \
	static uint64_t burst_##name(const struct vnf_table *table, const void *const *keys,      \
				     size_t count, void *values)                                  \
	{                                                                                         \
		return burst_scalar(table, keys, count, values,                                   \
				    (struct sizes){ key_size, value_size });                      \
	}

#define COMMON_KEY_SIZES(apply) apply(4) apply(8) apply(16) apply(32) apply(40) apply(48)

#define DEFINE_READERS_FOR_KEY(size)         \
	DEFINE_READERS(size##_word, size, 8) \
	DEFINE_READERS(size##_any, size, table->view.shape.value_size)

COMMON_KEY_SIZES(DEFINE_READERS_FOR_KEY)
DEFINE_READERS(any, table->view.shape.key_size, table->view.shape.value_size)

#define READERS(name) ((struct table_readers){ sparse_##name, crowded_##name, burst_##name })
#define CASE_FOR_KEY(size) \
	case size:         \
		return shape->value_size == 8 ? READERS(size##_word) : READERS(size##_any);

static inline struct table_readers choose_readers(const struct table_shape *shape)
{
	switch (shape->key_size) {
		COMMON_KEY_SIZES(CASE_FOR_KEY)
	default:
		return READERS(any);
	}
}
