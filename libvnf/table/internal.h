/* SPDX-License-Identifier: BSD-2-Clause */
/* The table as the rest of libvnf sees it. layout.h describes its memory. */
#pragma once

#include <vnf/table.h>

#include "base/pages.h"
#include "table/layout.h"

/* A table of up to this size stays in a core's own cache, where prefetching only costs. */
#define TABLE_CACHED_BYTES (512 << 10)
/* Up to this size, one multiplication folds a key. */
#define TABLE_SHORT_KEY_BYTES 16
/* Beyond this many buckets (4 MiB of tags), a bucket costs nearly as much to fetch as a slot. */
#define TABLE_CACHED_BUCKETS (1 << 18)
/* The keys that a burst works on while a line is on its way from the last cache, or from memory. */
#define TABLE_CACHE_LEAD 12
#define TABLE_MEMORY_LEAD 32

/*
 * Optional calls by the writer: around each change to a bucket's tags or slots, one bucket at a
 * time, and before the table's memory is freed.
 */
struct table_hook {
	void (*acquire)(void *context, uint32_t bucket);
	void (*release)(void *context, uint32_t bucket);
	void (*destroy)(void *context);
	void *context;
};

/* Which of a key's buckets a burst asks for in advance. Each choice is right for any table. */
enum table_fetch {
	TABLE_FETCH_NOTHING,
	TABLE_FETCH_BOTH,
	TABLE_FETCH_FIRST,
};

typedef int table_lookup_fn(const struct vnf_table *table, const void *key, void *value);

/* Lookups for one instruction set, and perhaps for one key and value size. */
struct table_readers {
	table_lookup_fn *sparse, *crowded; /* either is right at any fill */
	/* Takes up to 64 keys, and returns a bit for each that it found. */
	uint64_t (*burst)(const struct vnf_table *table, const void *const *keys, size_t count,
			  void *values);
};

struct vnf_table {
	table_lookup_fn *lookup; /* the faster of the readers at the present fill */
	struct table_view view;
	struct table_readers readers;
	struct pages memory; /* page-aligned, and shared with nothing else */
	uint64_t capacity;
	enum vnf_simd simd;
	enum table_fetch fetch;

	/* The writer's fields keep off the readers' cache lines. */
	_Alignas(64) uint64_t count;
	struct table_hook hook; /* set by the writer's thread */
};

static inline struct table_probe table_probe_for(const struct table_view *view, const void *key)
{
	return table_probe_of(&view->shape, table_hash(&view->shape, key, view->shape.key_size));
}

/* Right for every table and every state of the writer. The fast paths fall back on it. */
int table_lookup_general(const struct vnf_table *table, const void *key, void *value);

struct table_readers table_readers_portable(const struct table_shape *shape);
struct table_readers table_readers_avx2(const struct table_shape *shape);
struct table_readers table_readers_avx512(const struct table_shape *shape);
