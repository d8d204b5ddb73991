// SPDX-License-Identifier: BSD-2-Clause
/* halobench classify: the classifier on made-up tuples or on ClassBench files. */
#include <inttypes.h>

#include "workload/classbench.h"
#include "options.h"
#include "report/timings.h"
#include "common/log.h"

/* Bounds the steps of the linear search that checks the answers, to about ten seconds. */
#define MAX_SEARCH_STEPS (UINT64_C(1) << 33)

struct job {
	const struct options *options;
	struct settings settings;
	struct numbers tuples;
	uint64_t cache_entries;
	json_t *rows;
};

static int add_row(const struct job *job, const char *name, const struct rules_run *run,
		   const struct contender *times, double hit_percent, struct error *error)
{
	struct vnf_classifier_info info = { .size = sizeof(info) };

	vnf_classifier_get_info(run->classifier, &info);
	return timings_add(
		job->rows,
		json_pack("{s:o, s:I, s:I, s:i, s:I, s:s, s:f, s:f, s:f, s:f, s:f}", "name",
			  json_text(name), "rules", (json_int_t)info.rules, "headers",
			  (json_int_t)run->trace->count, "merged_tuples", (int)info.tuples,
			  "memory_bytes", (json_int_t)info.memory_bytes, "simd",
			  vnf_simd_name(info.simd), "single_ns", timings_round_ns(times[0].ns),
			  "bulk_ns", timings_round_ns(times[1].ns), "cached_ns",
			  timings_round_ns(times[2].ns), "cache_hit_percent",
			  timings_round_ns(hit_percent), "update_ns",
			  timings_round_ns(times[3].ns)),
		error);
}

static int measure_set(const struct job *job, const char *name, const struct rule_set *set,
		       const struct trace *trace, struct error *error)
{
	CLEANUP(vnf_classifier_destroy)
	struct vnf_classifier *classifier =
		rules_load(set, job->settings.simd, job->settings.seed, error);
	CLEANUP(vnf_classifier_cache_destroy) struct vnf_classifier_cache *cache = NULL;

	if (!classifier)
		return -ENOMEM;

	int err = vnf_classifier_cache_create(classifier, job->cache_entries, &cache);

	if (err)
		return error_errno(error, err, "cannot make the cache");

	struct vnf_classifier_cache_info counts = { .size = sizeof(counts) };
	struct rules_run run = { classifier, cache, set, trace };
	struct contender times[] = {
		{ "a single lookup", rules_pass_single, &run, .operations = trace->count },
		{ "a bulk lookup", rules_pass_bulk, &run, .operations = trace->count },
		{ "a cached lookup", rules_pass_cached, &run, .operations = trace->count },
		{ "an update", rules_pass_update, &run, .operations = 2 * set->count },
	};

	/* Updates come last, because they empty the cache and may change the tuples. */
	err = measure(times, 3, job->settings.rounds, error);
	err = err ?: measure(&times[3], 1, job->settings.rounds, error);
	if (err)
		return err;
	vnf_classifier_cache_get_info(cache, &counts);
	return add_row(job, name, &run, times, 100.0 * counts.hits / (counts.hits + counts.misses),
		       error);
}

/* Makes up a trace if `trace` is empty. */
static int run_set(const struct job *job, const char *name, const struct rule_set *set,
		   struct trace *trace, struct error *error)
{
	size_t most = MAX_SEARCH_STEPS / set->count;
	int err = 0;

	if (trace->count > most) {
		log_warning(
			"timing only the first %zu of %zu headers, as each is checked against %zu rules",
			most, trace->count, set->count);
		trace->count = most;
	}
	if (!trace->count)
		err = trace_generate(trace, set, MIN(most, job->options->quick ? 1 << 11 : 1 << 15),
				     job->settings.seed, error);
	measure_progress("%zu rules: checking by linear search", set->count);
	err = err ?: trace_solve(trace, set, error);
	measure_progress("%zu rules: timing", set->count);
	return err ?: measure_set(job, name, set, trace, error);
}

static int experiment_tuples(const struct job *job, enum rules_kind kind, unsigned int tuples,
			     struct error *error)
{
	CLEANUP(rule_set_free) struct rule_set set = { 0 };
	CLEANUP(trace_free) struct trace trace = { 0 };
	char name[64];
	int err = rules_generate(&set, kind, tuples, job->settings.seed, error);

	snprintf(name, sizeof(name), "%u %s tuples", tuples,
		 kind == RULES_RANDOM ? "random" : "clustered");
	return err ?: run_set(job, name, &set, &trace, error);
}

static int run_sweep(const struct job *job, struct error *error)
{
	int err = 0;

	for (int kind = RULES_RANDOM; kind <= RULES_CLUSTERED; kind++)
		for (size_t i = 0; i < job->tuples.count && !err; i++)
			err = experiment_tuples(job, kind, job->tuples.values[i], error);
	return err;
}

static int print_matches(const struct job *job, const struct rule_set *set,
			 const struct trace *trace, struct error *error)
{
	CLEANUP(vnf_classifier_destroy)
	struct vnf_classifier *classifier =
		rules_load(set, job->settings.simd, job->settings.seed, error);
	CLEANUP(free) uint32_t *ids = calloc(trace->count, sizeof(*ids));
	bool json = job->options->json;

	if (!classifier)
		return -ENOMEM;
	if (!ids)
		return error_no_memory(error);
	vnf_classifier_lookup_bulk(classifier, trace->headers, trace->count, ids);
	if (json)
		puts("{\"matches\": [");
	for (size_t i = 0; i < trace->count; i++)
		printf("%" PRId64 "%s\n", ids[i] == VNF_NO_MATCH ? -1 : (int64_t)ids[i],
		       json && i + 1 < trace->count ? "," : "");
	if (json)
		puts("]}");
	return 0;
}

static int run_files(const struct job *job, struct error *error)
{
	const struct options *options = job->options;
	CLEANUP(rule_set_free) struct rule_set set = { 0 };
	CLEANUP(trace_free) struct trace trace = { 0 };
	int err = classbench_read_rules(options->rules, &set, error);

	if (!err && options->trace)
		err = classbench_read_trace(options->trace, &trace, error);
	if (err)
		return err;
	if (options->print_matches && trace.count)
		return print_matches(job, &set, &trace, error);
	return run_set(job, options->rules, &set, &trace, error);
}

static int parse_job(const struct options *options, struct job *job, struct error *error)
{
	if (options->print_matches && !options->trace)
		return error_set(error, EINVAL, "--print-matches needs --rules and --trace");
	if (options->trace && !options->rules)
		return error_set(error, EINVAL, "--trace needs --rules");
	if (options->tuples && options->rules)
		return error_set(error, EINVAL, "--tuples makes up rules, so leave out --rules");

	int err = options_settings(options, &job->settings, error);

	if (!err)
		err = options_numbers("tuples", options->tuples, 1, RULES_MAX_TUPLES, &job->tuples,
				      error);
	if (!err)
		err = options_number("cache", options->cache, 1, VNF_CLASSIFIER_MAX_CACHE_ENTRIES,
				     &job->cache_entries, error);
	return err;
}

int classify_run(struct options *options, char **arguments UNUSED)
{
	static const char *const fields[] = {
		"name",	   "rules",	"merged_tuples",     "memory_bytes", "single_ns",
		"bulk_ns", "cached_ns", "cache_hit_percent", "update_ns",    NULL
	};
	json_auto_t *rows = json_array();
	struct job job = { options, .tuples = { { 5, 10, 15, 20 }, 4 }, .cache_entries = 8192,
			   .rows = rows };
	struct error error;

	if (parse_job(options, &job, &error))
		return cli_misuse("%s", error.text);

	int err = options->rules ? run_files(&job, &error) : run_sweep(&job, &error);

	measure_progress(NULL);
	if (err)
		return log_failure(&error);
	if (options->print_matches)
		return EXIT_SUCCESS;
	return timings_print(
		rows, options->json,
		"SET|>RULES|>MERGED TUPLES|>MEMORY|>SINGLE|>BULK|>CACHED|>CACHE HIT %|>UPDATE",
		fields);
}
