// SPDX-License-Identifier: BSD-2-Clause
/* halobench classify: the classifier on made-up tuples or on ClassBench files. */
#include "measure/job.h"

#include "require.h"
#include "workload/rules.h"

#include <inttypes.h>

/* Bounds the steps of the linear search that checks the answers, to about ten seconds. */
#define MAX_SEARCH_STEPS (UINT64_C(1) << 33)

static const struct field fields[] = {
	{ "name", .column = "SET" },
	{ "rules", .column = ">RULES" },
	{ "merged_tuples", .column = ">TREES" },
	{ "memory_bytes", .column = ">MEMORY", .format = field_bytes },
	{ "single_ns", .column = ">SINGLE", .format = field_tenths },
	{ "bulk_ns", .column = ">BULK", .format = field_tenths },
	{ "cached_ns", .column = ">CACHED", .format = field_tenths },
	{ "cache_hit_percent", .column = ">CACHE HIT %", .format = field_tenths },
	{ "update_ns", .column = ">UPDATE", .format = field_tenths },
	{ 0 },
};

static int measure_set(const struct job *job, const char *name, const struct rule_set *set,
		       const struct trace *trace, struct error *error)
{
	CLEANUP(vnf_classifier_destroy)
	struct vnf_classifier *classifier = rules_load(set, job->simd, job->seed);
	CLEANUP(vnf_classifier_cache_destroy) struct vnf_classifier_cache *cache = NULL;

	require(vnf_classifier_cache_create(classifier, job->cache_entries, &cache),
		"make the cache");

	struct vnf_classifier_info info = { .size = sizeof(info) };
	struct vnf_classifier_cache_info counts = { .size = sizeof(counts) };
	struct rules_run run = { classifier, cache, set, trace };
	struct contender times[] = {
		{ "a single lookup", rules_pass_single, &run, .operations = trace->count },
		{ "a bulk lookup", rules_pass_bulk, &run, .operations = trace->count },
		{ "a cached lookup", rules_pass_cached, &run, .operations = trace->count },
		{ "an update", rules_pass_update, &run, .operations = 2 * set->count },
	};

	/* Updates come last, because they empty the cache and may change the trees. */
	if (measure(times, 3, job->rounds, error) || measure(&times[3], 1, job->rounds, error))
		return -EPROTO;
	vnf_classifier_cache_get_info(cache, &counts);
	vnf_classifier_get_info(classifier, &info);
	job_add_row(job, json_pack("{s:o, s:I, s:I, s:i, s:I, s:s, s:f, s:f, s:f, s:f, s:f}",
				   "name", json_text(name), "rules", (json_int_t)info.rules,
				   "headers", (json_int_t)trace->count, "merged_tuples",
				   (int)info.tuples, "memory_bytes", (json_int_t)info.memory_bytes,
				   "simd", vnf_simd_name(info.simd), "single_ns",
				   job_round(times[0].ns), "bulk_ns", job_round(times[1].ns),
				   "cached_ns", job_round(times[2].ns), "cache_hit_percent",
				   job_round(100.0 * counts.hits / (counts.hits + counts.misses)),
				   "update_ns", job_round(times[3].ns)));
	return 0;
}

/* Makes up a trace if `trace` is empty. */
static int run_set(const struct job *job, const char *name, const struct rule_set *set,
		   struct trace *trace, struct error *error)
{
	size_t most = MAX_SEARCH_STEPS / set->count;

	if (trace->count > most) {
		log_warning(
			"timing only the first %zu of %zu headers, as each is checked against %zu rules",
			most, trace->count, set->count);
		trace->count = most;
	}
	if (!trace->count)
		*trace = trace_generate(set, MIN(most, job->options->quick ? 1 << 11 : 1 << 15),
					job->seed);
	measure_progress("%zu rules: checking by linear search", set->count);
	trace_solve(trace, set);
	measure_progress("%zu rules: timing", set->count);
	return measure_set(job, name, set, trace, error);
}

static int run_sweep(const struct job *job, struct error *error)
{
	int err = 0;

	for (int kind = RULES_RANDOM; kind <= RULES_CLUSTERED; kind++) {
		for (size_t i = 0; i < job->tuples.count && !err; i++) {
			unsigned int tuples = job->tuples.values[i];
			CLEAR(rule_set_free)
			struct rule_set set = rules_generate(kind, tuples, job->seed);
			CLEAR(trace_free) struct trace trace = { 0 };
			char name[64];

			snprintf(name, sizeof(name), "%u %s tuples", tuples,
				 kind == RULES_RANDOM ? "random" : "clustered");
			err = run_set(job, name, &set, &trace, error);
		}
	}
	return err;
}

static void print_matches(const struct job *job, const struct rule_set *set,
			  const struct trace *trace)
{
	CLEANUP(vnf_classifier_destroy)
	struct vnf_classifier *classifier = rules_load(set, job->simd, job->seed);
	CLEANUP(free) uint32_t *ids = allocate(trace->count, sizeof(*ids));
	bool json = job->options->json;

	vnf_classifier_lookup_bulk(classifier, trace->headers, trace->count, ids);
	if (json)
		puts("{\"matches\": [");
	for (size_t i = 0; i < trace->count; i++)
		printf("%" PRId64 "%s\n", ids[i] == VNF_NO_MATCH ? -1 : (int64_t)ids[i],
		       json && i + 1 < trace->count ? "," : "");
	if (json)
		puts("]}");
}

static int run_files(const struct job *job, struct error *error)
{
	const struct options *options = job->options;
	CLEAR(rule_set_free) struct rule_set set = { 0 };
	CLEAR(trace_free) struct trace trace = { 0 };

	if (classbench_read_rules(options->rules, &set, error) ||
	    (options->trace && classbench_read_trace(options->trace, &trace, error)))
		return -EINVAL;
	if (!options->print_matches)
		return run_set(job, options->rules, &set, &trace, error);
	print_matches(job, &set, &trace);
	return 0;
}

int classify_run(struct options *options, char **arguments UNUSED)
{
	if (options->print_matches && !options->trace)
		return cli_misuse("--print-matches needs --rules and --trace");
	if (options->trace && !options->rules)
		return cli_misuse("--trace needs --rules");
	if (options->tuples && options->rules)
		return cli_misuse("--tuples makes up rules, so leave out --rules");
	return job_run(options, options->rules ? run_files : run_sweep, fields);
}
