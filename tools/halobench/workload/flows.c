// SPDX-License-Identifier: BSD-2-Clause
#include "workload/flows.h"

#include "require.h"
#include "workload/random.h"

#define FIRST_ABSENT_FLOW (UINT64_C(1) << 40)

uint64_t flows_key(void *key, size_t key_size, uint64_t number)
{
	uint64_t words[VNF_TABLE_MAX_KEY_SIZE / sizeof(uint64_t)];

	words[0] = random_mix(number + 1);
	for (size_t i = 1; i * sizeof(*words) < key_size; i++)
		words[i] = random_mix(words[i - 1]);
	memcpy(key, words, key_size);
	return words[0];
}

struct vnf_table *flows_new_table(uint64_t capacity, size_t key_size, uint64_t seed,
				  enum vnf_simd simd)
{
	struct vnf_table_options options = {
		.size = sizeof(options),
		.capacity = capacity,
		.key_size = key_size,
		.value_size = sizeof(uint64_t),
		.seed = seed,
		.simd = simd,
	};
	struct vnf_table *table;

	require(vnf_table_create(&options, &table), "make a table");
	return table;
}

void flows_fill(struct vnf_table *table, size_t key_size, uint64_t flows)
{
	for (uint64_t number = vnf_table_count(table); number < flows; number++) {
		char key[VNF_TABLE_MAX_KEY_SIZE];
		uint64_t value = flows_key(key, key_size, number);

		require(vnf_table_insert(table, key, &value), "fill a table");
	}
}

void queries_draw(struct queries *queries, size_t key_size, uint64_t flows)
{
	uint64_t random = flows;

	free(queries->keys);
	queries->keys = allocate(queries->count, queries->stride);
	for (size_t i = 0; i < queries->count; i++)
		flows_key(queries->keys + i * queries->stride, key_size,
			  queries->present ? random_below(&random, flows) : FIRST_ABSENT_FLOW + i);
}

void queries_free(struct queries *queries)
{
	free(TAKE(queries->keys));
}

size_t flows_pass_single(const void *context)
{
	const struct flows_run run = *(const struct flows_run *)context;
	const size_t stride = run.queries->stride;
	const char *key = run.queries->keys, *end = key + run.queries->count * stride;
	uint64_t value = 0, wrong = 0;

	if (!run.queries->present) {
		for (; key < end; key += stride)
			wrong |= vnf_table_lookup(run.table, key, &value) != -ENOENT;
		return wrong;
	}
	for (; key < end; key += stride) {
		wrong |= (unsigned int)vnf_table_lookup(run.table, key, &value);
		wrong |= value ^ flows_value(key);
	}
	return !!wrong;
}

size_t flows_pass_bulk(const void *context)
{
	const struct flows_run *run = context;
	size_t wrong = 0;

	for (size_t first = 0; first < run->queries->count; first += MEASURE_BURST) {
		const void *keys[MEASURE_BURST];
		uint64_t values[MEASURE_BURST], hits;

		queries_burst(run->queries, first, keys);
		vnf_table_lookup_bulk(run->table, keys, MEASURE_BURST, values, &hits);
		wrong += queries_burst_wrong(run->queries, keys, hits, values);
	}
	return wrong;
}
