// SPDX-License-Identifier: BSD-2-Clause
/* vnf_table against rte_hash, with the same capacity, keys and queries. */
#include <err.h>

#include <rte_hash.h>

#include "bench.h"
#include "workload/flows.h"

struct pair {
	struct vnf_table *ours;
	struct rte_hash *theirs;
	unsigned int bits;
	size_t key_size, padded_size;
};

/* The twin of flows_pass_single(). */
static size_t dpdk_pass_single(const void *context)
{
	const struct flows_run run = *(const struct flows_run *)context;
	const size_t stride = run.queries->stride;
	const char *key = run.queries->keys, *end = key + run.queries->count * stride;
	uint64_t wrong = 0;
	void *value = NULL;

	if (!run.queries->present) {
		for (; key < end; key += stride)
			wrong |= rte_hash_lookup_data(run.table, key, &value) != -ENOENT;
		return wrong;
	}
	for (; key < end; key += stride) {
		wrong |= rte_hash_lookup_data(run.table, key, &value) < 0;
		wrong |= (uintptr_t)value ^ flows_value(key);
	}
	return !!wrong;
}

static size_t dpdk_pass_bulk(const void *context)
{
	const struct flows_run *run = context;
	size_t wrong = 0;

	for (size_t first = 0; first < run->queries->count; first += MEASURE_BURST) {
		const void *keys[MEASURE_BURST];
		uint64_t values[MEASURE_BURST], hits;

		queries_burst(run->queries, first, keys);
		rte_hash_lookup_bulk_data(run->table, keys, MEASURE_BURST, &hits, (void **)values);
		wrong += queries_burst_wrong(run->queries, keys, hits, values);
	}
	return wrong;
}

static void fill_both(const struct pair *pair, uint64_t flows)
{
	uint64_t key[6] = { 0 };

	for (uint64_t number = vnf_table_count(pair->ours); number < flows; number++) {
		uint64_t value = flows_key(key, pair->key_size, number);

		if (rte_hash_add_key_data(pair->theirs, key, (void *)value))
			errx(EXIT_FAILURE, "the rte_hash of 2^%u entries is full", pair->bits);
	}
	flows_fill(pair->ours, pair->key_size, flows);
}

static void compare(struct bench *bench, const struct pair *pair, bool present)
{
	size_t count = bench->quick ? 1 << 14 : pair->bits < 20 ? 1 << 17 : 1 << 19;
	struct queries queries = { .stride = pair->padded_size,
				   .count = count,
				   .present = present };
	struct flows_run ours = { pair->ours, &queries }, theirs = { pair->theirs, &queries };
	struct contender times[] = {
		{ "vnf_table_lookup", flows_pass_single, &ours, .operations = count },
		{ "rte_hash_lookup_data", dpdk_pass_single, &theirs, .operations = count },
		{ "vnf_table_lookup_bulk", flows_pass_bulk, &ours, .operations = count },
		{ "rte_hash_lookup_bulk_data", dpdk_pass_bulk, &theirs, .operations = count },
	};

	queries_draw(&queries, pair->key_size, vnf_table_count(pair->ours));
	bench_check(bench, measure(times, ARRAY_SIZE(times), bench->rounds, &bench->error));
	for (size_t i = 0; i < ARRAY_SIZE(times); i += 2)
		printf(" %.1f / %.1f | %.2f× |", times[i].ns, times[i + 1].ns,
		       times[i + 1].ns / times[i].ns);
	queries_free(&queries);
}

static void sweep_fills(struct bench *bench, unsigned int bits, size_t key_size)
{
	static const unsigned int fills[] = { 25, 50, 75, 90 };
	struct pair pair = { .bits = bits,
			     .key_size = key_size,
			     .padded_size = roundup(key_size, 16) };
	struct vnf_table_options options = { sizeof(options), 1u << bits, key_size,
					     .value_size = sizeof(uint64_t) };

	if (vnf_table_create(&options, &pair.ours))
		errx(EXIT_FAILURE, "cannot make a table of 2^%u entries", bits);
	pair.theirs = dpdk_hash_create(bench, options.capacity, pair.padded_size);
	for (size_t i = key_size == 16 ? 0 : ARRAY_SIZE(fills) - 1; i < ARRAY_SIZE(fills); i++) {
		fill_both(&pair, options.capacity * fills[i] / 100);
		printf("| 2^%u | %u%% |", bits, fills[i]);
		compare(bench, &pair, true);
		compare(bench, &pair, false);
		putchar('\n');
	}
	vnf_table_destroy(pair.ours);
	rte_hash_free(pair.theirs);
}

static void print_space(void)
{
	struct vnf_table_options options = { sizeof(options), 1 << 20, 16,
					     .value_size = sizeof(uint64_t) };
	struct vnf_table_info info = { .size = sizeof(info) };
	struct vnf_table *table;

	if (vnf_table_create(&options, &table))
		errx(EXIT_FAILURE, "cannot make a table");
	flows_fill(table, options.key_size, options.capacity);
	vnf_table_get_info(table, &info);
	printf("\nA full table of 2^20 16-byte keys with 8-byte values uses %.1f%% of its slots, and %.1f bytes an entry. Path: %s.\n",
	       100.0 * info.count / info.slots, (double)info.memory_bytes / info.count,
	       vnf_simd_name(info.simd));
	vnf_table_destroy(table);
}

static void sweep_sizes(struct bench *bench, size_t key_size)
{
	static const unsigned int bits[] = { 3, 6, 10, 13, 16, 20, 23 };

	puts("\n| entries | fill | single hit | gain | bulk hit | gain | single miss | gain | bulk miss | gain |\n"
	     "|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
	for (size_t i = 0; i < ARRAY_SIZE(bits) && !(bench->quick && bits[i] > 16); i++)
		sweep_fills(bench, bits[i], key_size);
}

void bench_hash16(struct bench *bench)
{
	sweep_sizes(bench, 16);
	print_space();
}

void bench_hash40(struct bench *bench)
{
	sweep_sizes(bench, 40);
}
