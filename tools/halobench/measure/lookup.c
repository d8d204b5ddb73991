// SPDX-License-Identifier: BSD-2-Clause
/* halobench lookup: the flow table over a range of sizes and fills. */
#include "measure/job.h"

#include "common/config/units.h"
#include "workload/flows.h"

#include <inttypes.h>

static const struct field fields[] = {
	{ "entries", .column = ">ENTRIES" },
	{ "fill_percent", .column = ">FILL %" },
	{ "memory_bytes", .column = ">MEMORY", .format = field_bytes },
	{ "single_hit_ns", .column = ">HIT", .format = field_tenths },
	{ "bulk_hit_ns", .column = ">BULK HIT", .format = field_tenths },
	{ "single_miss_ns", .column = ">MISS", .format = field_tenths },
	{ "bulk_miss_ns", .column = ">BULK MISS", .format = field_tenths },
	{ 0 },
};

static int measure_table(const struct job *job, struct vnf_table *table, uint64_t entries,
			 uint64_t fill, struct error *error)
{
	struct vnf_table_info info = { .size = sizeof(info) };
	/* Enough that neither the branch predictor nor, for a large table, a cache learns them. */
	size_t count = job->options->quick ? 1 << 14 : entries < 1 << 20 ? 1 << 17 : 1 << 20;
	CLEAR(queries_free) struct queries hits = { NULL, job->key_size, count, true };
	CLEAR(queries_free) struct queries misses = { NULL, job->key_size, count, false };
	struct flows_run hit = { table, &hits }, miss = { table, &misses };
	struct contender times[] = {
		{ "a single lookup", flows_pass_single, &hit, .operations = count },
		{ "a bulk lookup", flows_pass_bulk, &hit, .operations = count },
		{ "a single lookup", flows_pass_single, &miss, .operations = count },
		{ "a bulk lookup", flows_pass_bulk, &miss, .operations = count },
	};

	measure_progress("%" PRIu64 " entries, %" PRIu64 "%% full", entries, fill);
	flows_fill(table, job->key_size, MAX(entries * fill / 100, 1));
	vnf_table_get_info(table, &info);
	queries_draw(&hits, job->key_size, info.count);
	queries_draw(&misses, job->key_size, info.count);
	if (measure(times, ARRAY_SIZE(times), job->rounds, error))
		return -EPROTO;
	job_add_row(job, json_pack("{s:I, s:i, s:i, s:I, s:s, s:f, s:f, s:f, s:f}", "entries",
				   (json_int_t)info.capacity, "fill_percent", (int)fill, "key_size",
				   (int)info.key_size, "memory_bytes",
				   (json_int_t)info.memory_bytes, "simd", vnf_simd_name(info.simd),
				   "single_hit_ns", job_round(times[0].ns), "bulk_hit_ns",
				   job_round(times[1].ns), "single_miss_ns", job_round(times[2].ns),
				   "bulk_miss_ns", job_round(times[3].ns)));
	return 0;
}

/* The kernel would grant such a table, and then kill some process as it fills. */
static int check_memory(const struct job *job, struct error *error)
{
	uint64_t entries = job->entries.values[job->entries.count - 1];
	uint64_t needed = entries * (roundup(job->key_size, 8) + 10) / 32 * 33;
	uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize() / 2;

	if (needed <= limit)
		return 0;
	return error_set(error, ENOMEM,
			 "%" PRIu64
			 " entries need %s, over half of this machine's memory; lower --entries",
			 entries, units_bytes(needed).text);
}

static int sweep(const struct job *job, struct error *error)
{
	int err = check_memory(job, error);

	for (size_t i = 0; i < job->entries.count && !err; i++) {
		uint64_t entries = job->entries.values[i];
		struct vnf_table *table =
			flows_new_table(entries, job->key_size, job->seed, job->simd);

		for (size_t f = 0; f < job->fills.count && !err; f++)
			err = measure_table(job, table, entries, job->fills.values[f], error);
		vnf_table_destroy(table);
	}
	return err;
}

int lookup_run(struct options *options, char **arguments UNUSED)
{
	return job_run(options, sweep, fields);
}
