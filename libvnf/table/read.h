/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fast lookups, compiled once by each read_*.c, which supplies the matching of tags, and there
 * once for each common key size. They try the first slot whose tag matches, and leave a false match
 * or a busy writer to table_lookup_general().
 */
#pragma once

#include <errno.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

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

TABLE_INLINE size_t words_in_slot(struct sizes sizes)
{
	return table_words(sizes.key) + table_words(sizes.value);
}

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
	return view->slots + index * words_in_slot(sizes);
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

#ifdef __AVX2__
/* For a key of 32 to 64 bytes. The two halves may overlap. */
TABLE_INLINE bool halves_equal(const char *slot, const char *key, size_t size)
{
#define HALF(at) _mm256_loadu_si256((const __m256i *)(at))
	size_t second = size - sizeof(__m256i);
	__m256i difference = (HALF(slot) ^ HALF(key)) | (HALF(slot + second) ^ HALF(key + second));

	return _mm256_testz_si256(difference, difference);
#undef HALF
}

TABLE_INLINE bool vector_equal(const void *slot, const void *key)
{
	__m128i difference = _mm_loadu_si128(slot) ^ _mm_loadu_si128(key);

	return _mm_testz_si128(difference, difference);
}
#endif

/* table_key_equal(), without its loop where the size is a constant. */
TABLE_INLINE bool key_equal(const uint64_t *slot, const void *key, size_t size)
{
	uint64_t difference = 0;

	if (!__builtin_constant_p(size))
		return table_key_equal(slot, key, size);
#ifdef __AVX2__
	if (size == sizeof(__m128i))
		return vector_equal(slot, key);
	if (size >= sizeof(__m256i) && size <= 2 * sizeof(__m256i))
		return halves_equal((const char *)slot, key, size);
#endif
#pragma GCC unroll 6
	for (size_t i = 0; i < table_words(size); i++)
		difference |= TABLE_LOAD(&slot[i]) ^ table_word(key, size, i);
	return !difference;
}

/* False leaves the lookup undecided. */
TABLE_INLINE bool read_slot(const struct table_view *view, const uint64_t *slot, uint16_t tag,
			    uint32_t version, const void *key, void *value, struct sizes sizes)
{
	const uint64_t *words = slot + table_words(sizes.key);

	if (unlikely(!key_equal(slot, key, sizes.key)))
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
			       struct sizes sizes, bool large)
{
	const struct table_view *view = &table->view;
	uint64_t hash = table_hash(&view->shape, key, sizes.key);
	struct table_probe probe = table_probe_of(&view->shape, hash);
	uint32_t version = read_begin(view, probe.tag);
	uint64_t bucket = probe.bucket[0];
	unsigned int matches = match_bucket(view, bucket, probe.tag);

	/* Buckets fill from the front, so with small slots the key is often in this line. */
	if (large && words_in_slot(sizes) <= 4)
		__builtin_prefetch(view->slots + bucket * TABLE_WAYS * words_in_slot(sizes));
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
	return count ? UINT64_MAX >> (64 - count) : 0;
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

/* A burst in flight. Each of its three steps asks for the cache lines that the next one reads. */
struct burst {
	uint32_t buckets[2][64];
	uint16_t tags[64];
	/* The keys whose tag is in one of their buckets. */
	struct candidate {
		const uint64_t *slot;
		uint32_t version;
		uint32_t index;
	} candidates[64];
};

struct progress {
	struct candidate *oldest, *next; /* those between them wait for their slots */
	/* Each has a bit for a key. */
	uint64_t second;    /* its first bucket lacks its tag */
	uint64_t missed;    /* both do */
	uint64_t undecided; /* it needs table_lookup_general() */
};

TABLE_INLINE void burst_hash(const struct table_view *view, struct burst *burst, size_t i,
			     const void *key, struct sizes sizes, bool both)
{
	struct table_probe probe =
		table_probe_of(&view->shape, table_hash(&view->shape, key, sizes.key));

	burst->tags[i] = probe.tag;
	burst->buckets[0][i] = probe.bucket[0];
	burst->buckets[1][i] = probe.bucket[1];
	__builtin_prefetch(&view->tags[probe.bucket[0] * TABLE_WAYS]);
	if (both)
		__builtin_prefetch(&view->tags[probe.bucket[1] * TABLE_WAYS]);
}

/* A miss ends here. Without `both`, a key that its first bucket lacks must come again with it. */
TABLE_INLINE void burst_match(const struct table_view *view, const struct burst *burst, size_t i,
			      struct progress *progress, struct sizes sizes, bool both)
{
	struct table_probe probe = { { burst->buckets[0][i], burst->buckets[1][i] },
				     burst->tags[i] };
	uint32_t version = read_begin(view, probe.tag);
	unsigned int matches =
		both ? match_both(view, &probe) : match_bucket(view, probe.bucket[0], probe.tag);

	if (!matches) {
		if (!both) {
			__builtin_prefetch(&view->tags[probe.bucket[1] * TABLE_WAYS]);
			progress->second |= UINT64_C(1) << i;
			return;
		}
		progress->missed |= UINT64_C(1) << i;
		if (read_failed(view, probe.tag, version))
			progress->undecided |= UINT64_C(1) << i;
		return;
	}

	const uint64_t *slot = both ? first_match(view, &probe, matches, sizes)
				    : slot_at(view, probe.bucket[0], matches, sizes);

	__builtin_prefetch(slot);
	__builtin_prefetch(slot + words_in_slot(sizes) - 1);
	*progress->next++ = (struct candidate){ slot, version, i };
}

/* Reads the oldest candidate. */
TABLE_INLINE void burst_compare(const struct table_view *view, const struct burst *burst,
				struct progress *progress, const void *const *keys, void *values,
				struct sizes sizes)
{
	const struct candidate *oldest = progress->oldest++;
	size_t i = oldest->index;

	if (unlikely(!read_slot(view, oldest->slot, burst->tags[i], oldest->version, keys[i],
				value_at(values, i, sizes), sizes)))
		progress->undecided |= UINT64_C(1) << i;
}

/*
 * Slots arrive more slowly than a core can ask for them. So each step follows only some keys behind
 * the one before, and the core works on other keys while it waits.
 * With `both`, a key's two buckets are fetched at once; without, the second only if it is needed.
 */
TABLE_INLINE uint64_t burst_pipelined(const struct vnf_table *table, const void *const *keys,
				      size_t count, void *values, struct sizes sizes, bool both)
{
	const struct table_view view = table->view;
	const size_t wanted = both ? TABLE_CACHE_LEAD : TABLE_MEMORY_LEAD;
	const size_t lead = count < wanted ? count : wanted;
	struct burst burst;
	struct progress progress = { .oldest = burst.candidates, .next = burst.candidates };
	uint64_t unwanted[64];

	/* This spares a test for each key. */
	if (sizes.value == sizeof(*unwanted) && !values)
		values = unwanted;
	for (size_t i = 0; i < lead; i++)
		burst_hash(&view, &burst, i, keys[i], sizes, both);
	for (size_t i = lead; i < count; i++) {
		burst_hash(&view, &burst, i, keys[i], sizes, both);
		burst_match(&view, &burst, i - lead, &progress, sizes, both);
	}
	for (size_t i = count - lead; i < count; i++) {
		burst_match(&view, &burst, i, &progress, sizes, both);
		if (!both && progress.next - progress.oldest > TABLE_MEMORY_LEAD)
			burst_compare(&view, &burst, &progress, keys, values, sizes);
	}
	for (uint64_t left = progress.second; left; left &= left - 1)
		burst_match(&view, &burst, __builtin_ctzll(left), &progress, sizes, true);
	while (progress.oldest < progress.next)
		burst_compare(&view, &burst, &progress, keys, values, sizes);

	uint64_t hits = all_bits(count) & ~(progress.missed | progress.undecided);

	for (; progress.undecided; progress.undecided &= progress.undecided - 1) {
		size_t i = __builtin_ctzll(progress.undecided);

		if (!table_lookup_general(table, keys[i], value_at(values, i, sizes)))
			hits |= UINT64_C(1) << i;
	}
	return hits;
}

TABLE_INLINE uint64_t burst_scalar(const struct vnf_table *table, const void *const *keys,
				   size_t count, void *values, struct sizes sizes)
{
	/* A long key's hash takes so long that the steps gain even in a small table. */
	if (sizes.key <= TABLE_SHORT_KEY_BYTES && table->fetch == TABLE_FETCH_NOTHING)
		return burst_cached(table, keys, count, values, sizes);
	if (table->fetch != TABLE_FETCH_FIRST)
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
		return lookup_sparse(table, key, value, (struct sizes){ key_size, value_size },   \
				     false);                                                      \
	}                                                                                         \
	static int large_##name(const struct vnf_table *table, const void *key, void *value)      \
	{                                                                                         \
		return lookup_sparse(table, key, value, (struct sizes){ key_size, value_size },   \
				     true);                                                       \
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

#define READERS(name)                                                                  \
	((struct table_readers){ large ? large_##name : sparse_##name, crowded_##name, \
				 burst_##name })
#define CASE_FOR_KEY(size) \
	case size:         \
		return shape->value_size == 8 ? READERS(size##_word) : READERS(size##_any);

static inline struct table_readers choose_readers(const struct table_shape *shape)
{
	bool large = table_memory_bytes(shape) > TABLE_CACHED_BYTES;

	switch (shape->key_size) {
		COMMON_KEY_SIZES(CASE_FOR_KEY)
	default:
		return READERS(any);
	}
}
