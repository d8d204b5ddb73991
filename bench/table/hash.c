// SPDX-License-Identifier: BSD-2-Clause
/* vnf_table against rte_hash and a flat hash map, with the same capacity, keys and queries. */
#include <err.h>

#include <rte_hash.h>

#include "bench.h"
#include "flat_map.h"
#include "workload/flows.h"

#define MAX_ROWS 32

enum peer {
	OURS,
	DPDK,
	FLAT,
	PEERS
};

struct tables {
	struct vnf_table *ours;
	struct rte_hash *dpdk;
	struct flat_map *flat;
	unsigned int bits;
	size_t key_size, padded_size;
};

/* Times of a hit and a miss, each single and bulk. */
struct row {
	unsigned int bits, fill;
	double ns[2][2][PEERS];
};

struct sweep {
	size_t key_size;
	const unsigned int *bits, *fills; /* each ends with 0 */
	struct row rows[MAX_ROWS];
	size_t row_count;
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

static void fill_all(const struct tables *tables, uint64_t flows)
{
	uint64_t key[6] = { 0 };

	for (uint64_t number = vnf_table_count(tables->ours); number < flows; number++) {
		uint64_t value = flows_key(key, tables->key_size, number);

		if (rte_hash_add_key_data(tables->dpdk, key, (void *)value))
			errx(EXIT_FAILURE, "the rte_hash of 2^%u entries is full", tables->bits);
		flat_map_insert(tables->flat, key, value);
	}
	flows_fill(tables->ours, tables->key_size, flows);
}

static void compare(struct bench *bench, const struct tables *tables, bool present,
		    double ns[2][PEERS])
{
	size_t count = bench->quick ? 1 << 14 : tables->bits < 20 ? 1 << 17 : 1 << 19;
	struct queries queries = { NULL, tables->padded_size, count, present };

	queries_draw(&queries, tables->key_size, vnf_table_count(tables->ours));

	struct flows_run ours = { tables->ours, &queries }, dpdk = { tables->dpdk, &queries };
	struct flat_map_run flat = { tables->flat, queries.keys,  queries.stride,
				     count,	   MEASURE_BURST, present };
	struct contender times[2 * PEERS] = {
		{ "vnf_table_lookup", flows_pass_single, &ours, .operations = count },
		{ "rte_hash_lookup_data", dpdk_pass_single, &dpdk, .operations = count },
		{ "flat_hash_map::find", flat_map_pass_single, &flat, .operations = count },
		{ "vnf_table_lookup_bulk", flows_pass_bulk, &ours, .operations = count },
		{ "rte_hash_lookup_bulk_data", dpdk_pass_bulk, &dpdk, .operations = count },
		{ "flat_hash_map::prefetch", flat_map_pass_bulk, &flat, .operations = count },
	};

	bench_check(bench, measure(times, ARRAY_SIZE(times), bench->rounds, &bench->error));
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		ns[i / PEERS][i % PEERS] = times[i].ns;
	/* The map has no bulk call, so a user would prefetch only where that pays. */
	ns[1][FLAT] = MIN(ns[0][FLAT], ns[1][FLAT]);
	queries_free(&queries);
}

static void sweep_fills(struct bench *bench, struct sweep *sweep, unsigned int bits)
{
	uint64_t capacity = UINT64_C(1) << bits;
	size_t padded_size = roundup(sweep->key_size, 16);
	struct vnf_table_options options = { sizeof(options), capacity, sweep->key_size,
					     .value_size = sizeof(uint64_t) };
	struct tables tables = { .dpdk = dpdk_hash_create(bench, capacity, padded_size),
				 .flat = flat_map_create(sweep->key_size, capacity),
				 .bits = bits,
				 .key_size = sweep->key_size,
				 .padded_size = padded_size };

	if (vnf_table_create(&options, &tables.ours))
		errx(EXIT_FAILURE, "cannot make a table of 2^%u entries", bits);
	for (const unsigned int *fill = sweep->fills; *fill; fill++) {
		struct row *row = &sweep->rows[sweep->row_count++];

		*row = (struct row){ .bits = bits, .fill = *fill };
		fill_all(&tables, capacity * *fill / 100);
		compare(bench, &tables, true, row->ns[0]);
		compare(bench, &tables, false, row->ns[1]);
	}
	vnf_table_destroy(tables.ours);
	rte_hash_free(tables.dpdk);
	flat_map_destroy(tables.flat);
}

static void print_rows(const struct sweep *sweep, enum peer peer, const char *name)
{
	printf("\nBeside `%s`:\n\n", name);
	puts("| entries | fill | single hit | gain | bulk hit | gain | single miss | gain | bulk miss | gain |\n"
	     "|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
	for (const struct row *row = sweep->rows; row < sweep->rows + sweep->row_count; row++) {
		printf("| 2^%u | %u%% |", row->bits, row->fill);
		for (int column = 0; column < 4; column++) {
			const double *ns = row->ns[column / 2][column % 2];

			printf(" %.1f / %.1f | %.2f× |", ns[OURS], ns[peer], ns[peer] / ns[OURS]);
		}
		putchar('\n');
	}
}

static void sweep_sizes(struct bench *bench, struct sweep *sweep)
{
	for (const unsigned int *bits = sweep->bits; *bits; bits++)
		if (!bench->quick || *bits <= 16 || bits == sweep->bits)
			sweep_fills(bench, sweep, *bits);
	print_rows(sweep, DPDK, "rte_hash");
	print_rows(sweep, FLAT, "absl::flat_hash_map");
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

static const unsigned int four_fills[] = { 25, 50, 75, 90, 0 };

void bench_hash16(struct bench *bench)
{
	static const unsigned int bits[] = { 3, 6, 10, 13, 16, 0 };

	sweep_sizes(bench, &(struct sweep){ 16, bits, .fills = four_fills });
	print_space();
}

void bench_hash16_large(struct bench *bench)
{
	static const unsigned int bits[] = { 20, 23, 0 };

	sweep_sizes(bench, &(struct sweep){ 16, bits, .fills = four_fills });
}

void bench_hash40(struct bench *bench)
{
	static const unsigned int bits[] = { 3, 6, 10, 13, 16, 20, 23, 0 }, fills[] = { 50, 90, 0 };

	sweep_sizes(bench, &(struct sweep){ 40, bits, .fills = fills });
}
