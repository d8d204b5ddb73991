/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A flow table: a cuckoo hash of fixed-size keys and values, both copied in and out.
 *
 * Threads. One thread at a time is the writer: it may insert, update, put, delete, clear and
 * iterate. Beside it, any number of readers may look up, count and ask for information, with no
 * lock and no registration. A reader never waits for the writer, never misses a key that stays in
 * the table, and never sees half of a value.
 *
 * Functions that return int give 0 or a negative errno. Keys are compared byte for byte, so zero
 * the padding of a struct that serves as one. Keys and values need no alignment.
 */
#ifndef VNF_TABLE_H
#define VNF_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <vnf/simd.h>
#include <vnf/version.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VNF_TABLE_MAX_KEY_SIZE 256
#define VNF_TABLE_MAX_VALUE_SIZE 1024
#define VNF_TABLE_MAX_CAPACITY (UINT64_C(1) << 31)

/* Use ordinary pages, which are committed 4 KiB at a time. */
#define VNF_TABLE_NO_HUGE_PAGES 0x1u

struct vnf_table;

/* Zero selects the default of each optional field. */
struct vnf_table_options {
	size_t size;	     /* sizeof(struct vnf_table_options) */
	uint64_t capacity;   /* the number of entries to hold */
	uint32_t key_size;   /* in bytes */
	uint32_t value_size; /* in bytes; 0 makes a set */
	uint64_t seed;	     /* optional, to repeat an experiment; by default secret and random */
	uint32_t flags;	     /* optional: VNF_TABLE_... */
	uint32_t simd;	     /* optional: an enum vnf_simd */
};

enum vnf_pages {
	VNF_PAGES_ORDINARY,
	VNF_PAGES_TRANSPARENT, /* the kernel was asked for transparent huge pages */
	VNF_PAGES_HUGETLB,
};

struct vnf_table_info {
	size_t size; /* set by the caller to sizeof(struct vnf_table_info) */
	uint64_t capacity;
	uint64_t count;
	uint64_t slots; /* a few percent more than capacity */
	uint64_t memory_bytes;
	uint32_t key_size;
	uint32_t value_size;
	uint32_t simd;	/* the enum vnf_simd in use */
	uint32_t pages; /* an enum vnf_pages */
};

/*
 * Fails with -EINVAL for a size or capacity out of range, -ENOTSUP for an option that this library
 * or CPU lacks, or -ENOMEM. The table allocates nothing afterwards.
 */
VNF_API int vnf_table_create(const struct vnf_table_options *options, struct vnf_table **table);

/* Takes NULL. No other thread may still use the table. */
VNF_API void vnf_table_destroy(struct vnf_table *table);

/* Adds a new key. Fails with -EEXIST, or with -ENOSPC when full; a failure changes nothing. */
VNF_API int vnf_table_insert(struct vnf_table *table, const void *key, const void *value);

/* Replaces the value of a key, or fails with -ENOENT. */
VNF_API int vnf_table_update(struct vnf_table *table, const void *key, const void *value);

/* Updates the key if it is there, else inserts it. Fails with -ENOSPC. */
VNF_API int vnf_table_put(struct vnf_table *table, const void *key, const void *value);

/* Removes a key, or fails with -ENOENT. Copies its last value to `value` unless that is NULL. */
VNF_API int vnf_table_delete(struct vnf_table *table, const void *key, void *value);

/* Removes every key. */
VNF_API void vnf_table_clear(struct vnf_table *table);

/*
 * Copies the key's value to `value` unless that is NULL, or fails with -ENOENT. A miss leaves
 * `value` alone, unless the writer deleted that key during the call.
 */
VNF_API int vnf_table_lookup(const struct vnf_table *table, const void *key, void *value);

/*
 * Looks up any number of keys, overlapping their cache misses, and returns how many were found.
 * `values` is an array of `count` values, or NULL. `hits` is an array of (count + 63) / 64 words,
 * or NULL: bit i % 64 of word i / 64 tells whether keys[i] was found.
 */
VNF_API size_t vnf_table_lookup_bulk(const struct vnf_table *table, const void *const *keys,
				     size_t count, void *values, uint64_t *hits);

/*
 * Copies out the next entry, in no set order, or returns false at the end. Start with *cursor = 0.
 * `key` and `value` may be NULL. Updates and deletes between calls are safe; an insert may move
 * entries, so that this pass skips or repeats them.
 */
VNF_API bool vnf_table_next(const struct vnf_table *table, uint64_t *cursor, void *key,
			    void *value);

VNF_API uint64_t vnf_table_count(const struct vnf_table *table);

/* Fills the first info->size bytes of `info`. Fails with -EINVAL if that size was not set. */
VNF_API int vnf_table_get_info(const struct vnf_table *table, struct vnf_table_info *info);

#ifdef __cplusplus
}
#endif

#endif
