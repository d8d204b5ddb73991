/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Made-up flow keys, and passes of lookups over them. Flows are numbered; a flow's 8-byte value is
 * the first 8 bytes of its key, so each answer can be checked without reading any other memory.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include <vnf/table.h>

#include "measure/measure.h"

#define FLOWS_MIN_KEY_SIZE 8

/* Keys in the order that they will be looked up, `stride` bytes apart and padded with zeros. */
struct queries {
	char *keys;
	size_t stride;
	size_t count; /* a multiple of MEASURE_BURST */
	bool present;
};

/* Writes `key_size` bytes, and returns the flow's value. */
uint64_t flows_key(void *key, size_t key_size, uint64_t number);

static inline uint64_t flows_value(const void *key)
{
	uint64_t value;

	memcpy(&value, key, sizeof(value));
	return value;
}

struct vnf_table *flows_new_table(uint64_t capacity, size_t key_size, uint64_t seed,
				  enum vnf_simd simd);
/* Inserts the next flows until the table holds `flows`. */
void flows_fill(struct vnf_table *table, size_t key_size, uint64_t flows);

/* Draws keys, as the other fields say, from the first `flows` flows or from absent ones. */
void queries_draw(struct queries *queries, size_t key_size, uint64_t flows);
void queries_free(struct queries *queries);

static inline void queries_burst(const struct queries *queries, size_t first,
				 const void *keys[MEASURE_BURST])
{
	for (size_t i = 0; i < MEASURE_BURST; i++)
		keys[i] = queries->keys + (first + i) * queries->stride;
}

/* Whether a burst's answers are wrong. */
static inline bool queries_burst_wrong(const struct queries *queries, const void *const *keys,
				       uint64_t hits, const uint64_t *values)
{
	uint64_t difference = ~hits;

	if (!queries->present)
		return hits;
#pragma GCC unroll 8
	for (size_t i = 0; i < MEASURE_BURST; i++)
		difference |= values[i] ^ flows_value(keys[i]);
	return difference;
}

/* The context of a pass. */
struct flows_run {
	const void *table;
	const struct queries *queries;
};

/* For a struct vnf_table. */
measure_pass flows_pass_single, flows_pass_bulk;

DEFINE_CLEANUP(struct vnf_table *, vnf_table_destroy)
