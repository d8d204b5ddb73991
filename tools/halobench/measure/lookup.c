// SPDX-License-Identifier: BSD-2-Clause
/* halobench lookup: the flow table over a range of sizes and fills. */
#include <inttypes.h>

#include "workload/flows.h"
#include "options.h"
#include "report/timings.h"
#include "common/log.h"
#include "common/config/units.h"

#define MAX_ENTRIES (UINT64_C(1) << 30)

struct sweep {
	struct settings settings;
	struct numbers entries, fills;
	uint64_t key_size;
	bool quick;
};

static struct vnf_table_info info_of(const struct vnf_table *table)
{
	struct vnf_table_info info = { .size = sizeof(info) };

	vnf_table_get_info(table, &info);
	return info;
}

static int measure_table(const struct sweep *sweep, const struct vnf_table *table, uint64_t fill,
			 json_t *rows, struct error *error)
{
	struct vnf_table_info info = info_of(table);
	/* Enough that neither the branch predictor nor, for a large table, a cache learns them. */
	size_t count = sweep->quick ? 1 << 14 : info.capacity < 1 << 20 ? 1 << 17 : 1 << 20;
	CLEANUP(queries_free)
	struct queries hits = { .stride = sweep->key_size, .count = count, .present = true };
	CLEANUP(queries_free) struct queries misses = { .stride = sweep->key_size, .count = count };
	struct flows_run hit = { table, &hits }, miss = { table, &misses };
	struct contender times[] = {
		{ "a single lookup", flows_pass_single, &hit, .operations = count },
		{ "a bulk lookup", flows_pass_bulk, &hit, .operations = count },
		{ "a single lookup", flows_pass_single, &miss, .operations = count },
		{ "a bulk lookup", flows_pass_bulk, &miss, .operations = count },
	};
	int err = queries_draw(&hits, sweep->key_size, info.count, error);

	err = err ?: queries_draw(&misses, sweep->key_size, info.count, error);
	err = err ?: measure(times, ARRAY_SIZE(times), sweep->settings.rounds, error);
	if (err)
		return err;
	return timings_add(
		rows,
		json_pack("{s:I, s:i, s:i, s:I, s:s, s:f, s:f, s:f, s:f}", "entries",
			  (json_int_t)info.capacity, "fill_percent", (int)fill, "key_size",
			  (int)info.key_size, "memory_bytes", (json_int_t)info.memory_bytes, "simd",
			  vnf_simd_name(info.simd), "single_hit_ns", timings_round_ns(times[0].ns),
			  "bulk_hit_ns", timings_round_ns(times[1].ns), "single_miss_ns",
			  timings_round_ns(times[2].ns), "bulk_miss_ns",
			  timings_round_ns(times[3].ns)),
		error);
}

static int sweep_fills(const struct sweep *sweep, uint64_t entries, json_t *rows,
		       struct error *error)
{
	struct vnf_table_options options = {
		.size = sizeof(options),
		.capacity = entries,
		.key_size = sweep->key_size,
		.value_size = sizeof(uint64_t),
		.seed = sweep->settings.seed,
		.simd = sweep->settings.simd,
	};
	CLEANUP(vnf_table_destroy) struct vnf_table *table = NULL;
	int err = vnf_table_create(&options, &table);

	if (err)
		return error_errno(error, err, "cannot make a table of %" PRIu64 " entries",
				   entries);
	for (size_t i = 0; i < sweep->fills.count && !err; i++) {
		uint64_t fill = sweep->fills.values[i];

		measure_progress("%" PRIu64 " entries, %" PRIu64 "%% full", entries, fill);
		err = flows_fill(table, sweep->key_size, MAX(entries * fill / 100, 1), error);
		err = err ?: measure_table(sweep, table, fill, rows, error);
	}
	return err;
}

/* The kernel would grant such a table, and then kill some process as it fills. */
static int check_memory(const struct sweep *sweep, struct error *error)
{
	uint64_t entries = sweep->entries.values[sweep->entries.count - 1];
	uint64_t needed = entries * (roundup(sweep->key_size, 8) + 10) / 32 * 33;
	uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / 2;

	if (needed <= limit)
		return 0;
	return error_set(error, ENOMEM,
			 "%" PRIu64
			 " entries need %s, over half of this machine's memory; lower --entries",
			 entries, units_bytes(needed).text);
}

static int parse_sweep(const struct options *options, struct sweep *sweep, struct error *error)
{
	*sweep = (struct sweep){ .fills = { { 25, 50, 75, 90 }, 4 },
				 .key_size = 16,
				 .quick = options->quick };
	for (int bits = 3; bits <= (options->quick ? 18 : 24); bits += options->quick ? 5 : 1)
		sweep->entries.values[sweep->entries.count++] = UINT64_C(1) << bits;

	int err = options_settings(options, &sweep->settings, error);

	if (!err)
		err = options_numbers("entries", options->entries, 1, MAX_ENTRIES, &sweep->entries,
				      error);
	if (!err)
		err = options_numbers("fill", options->fill, 1, 100, &sweep->fills, error);
	if (!err)
		err = options_number("key-size", options->key_size, FLOWS_MIN_KEY_SIZE,
				     VNF_TABLE_MAX_KEY_SIZE, &sweep->key_size, error);
	return err;
}

int lookup_run(struct options *options, char **arguments UNUSED)
{
	static const char *const fields[] = { "entries",      "fill_percent",
					      "memory_bytes", "single_hit_ns",
					      "bulk_hit_ns",  "single_miss_ns",
					      "bulk_miss_ns", NULL };
	json_auto_t *rows = json_array();
	struct sweep sweep;
	struct error error;

	if (parse_sweep(options, &sweep, &error))
		return cli_misuse("%s", error.text);

	int err = check_memory(&sweep, &error);

	for (size_t i = 0; i < sweep.entries.count && !err; i++)
		err = sweep_fills(&sweep, sweep.entries.values[i], rows, &error);
	measure_progress(NULL);
	if (err)
		return log_failure(&error);
	return timings_print(rows, options->json,
			     ">ENTRIES|>FILL %|>MEMORY|>HIT|>BULK HIT|>MISS|>BULK MISS", fields);
}
