// SPDX-License-Identifier: BSD-2-Clause
/* halobench model */
#include "workload/capture.h"
#include "workload/classbench.h"
#include "options.h"
#include "experiments/output.h"
#include "common/log.h"
#include "common/text.h"
#include "common/config/units.h"

#include <string.h>

static const struct experiment {
	const char *name;
	int (*conduct)(struct run *run);
} experiments[] = {
	{ "table_sizes", experiment_table_sizes },
	{ "tuples", experiment_tuples },
	{ "corunner", experiment_corunner },
	{ "functions", experiment_functions },
	{ "breakdown", experiment_breakdown },
	{ "energy", experiment_energy },
	{ "cores", experiment_cores },
	{ "bulk", experiment_bulk },
	{ "sensitivity", experiment_sensitivity },
};

#define EXPERIMENTS ARRAY_SIZE(experiments)

/* Sets a bit for each experiment to run: by default all, or with a user's files none. */
static int choose_experiments(const struct options *options, unsigned int *chosen,
			      struct error *error)
{
	const char *names[EXPERIMENTS + 1] = { 0 };

	*chosen = options->only || options->rules || options->trace || options->capture
			  ? 0
			  : (1u << EXPERIMENTS) - 1;
	if (!options->only)
		return 0;

	CLEANUP(free) char *list = strdup(options->only);

	if (!list)
		return error_no_memory(error);
	for (size_t i = 0; i < EXPERIMENTS; i++)
		names[i] = experiments[i].name;
	for (char *rest = list; rest;) {
		int index = units_parse_keyword(text_trim(strsep(&rest, ",")), names, error);

		if (index < 0)
			return error_prefix(error, index, "--only");
		*chosen |= 1u << index;
	}
	return 0;
}

static int read_params(const struct options *options, struct params *params, struct error *error)
{
	*params = params_defaults();
	if (options->quick) {
		params->max_entries_log2 = 21;
		params->warmup_packets = 2000;
		params->measured_packets = 2000;
	}
	for (size_t i = 0; i < options->set.count; i++)
		if (params_set(params, options->set.items[i], error))
			return error_prefix(error, EINVAL, "--set");
	return params_check(params, error) ? error_prefix(error, EINVAL, "--set") : 0;
}

static int read_trace(const struct options *options, struct trace *trace, struct error *error)
{
	if (options->trace)
		return classbench_read_trace(options->trace, trace, error);
	if (!options->capture)
		return 0;
	trace->headers = capture_read(options->capture, &trace->count, error);
	return trace->headers ? 0 : -EINVAL;
}

static int run_user_files(struct run *run, const struct options *options, struct error *error)
{
	CLEANUP(rule_set_free) struct rule_set set = { 0 };
	CLEANUP(trace_free) struct trace trace = { 0 };
	int result = options->rules ? classbench_read_rules(options->rules, &set, error) : 0;

	if (!result)
		result = read_trace(options, &trace, error);
	if (result)
		return result;
	if (options->rules) {
		log_info("modelling %s", options->rules);
		result = experiment_rules(run, set.rules, set.count, trace.headers, trace.count);
	}
	if (!result && trace.count) {
		log_info("modelling the flows of %s", options->trace ?: options->capture);
		result = experiment_flows(run, trace.headers, trace.count);
	}
	return result ? error_errno(error, result, "cannot build the tables") : 0;
}

static int run_experiments(struct run *run, unsigned int chosen, struct error *error)
{
	int done = 0;

	for (size_t i = 0; i < EXPERIMENTS; i++) {
		if (!(chosen & 1u << i))
			continue;
		log_info("modelling %s (%d of %d)", experiments[i].name, ++done,
			 __builtin_popcount(chosen));

		int result = experiments[i].conduct(run);

		if (result)
			return error_errno(error, result, "cannot model %s", experiments[i].name);
	}
	run_summarise(run);
	return 0;
}

static int run_and_print(struct run *run, const struct options *options, unsigned int chosen,
			 struct error *error)
{
	if (options->parameters)
		return output_parameters(run, options->json, error);
	if (options->plots && output_prepare_folder(options->plots, error))
		return -EINVAL;

	int result =
		chosen ? run_experiments(run, chosen, error) : run_user_files(run, options, error);

	if (!result)
		result = output_results(run, options->json, error);
	return result || !options->plots ? result : output_plots(run, options->plots, error);
}

int model_run(struct options *options, char **arguments UNUSED)
{
	struct params params;
	struct error error;
	unsigned int chosen;

	if (options->trace && options->capture)
		return cli_misuse("--trace and --capture both give the packets; choose one");
	if (options->only && (options->rules || options->trace || options->capture))
		return cli_misuse(
			"--only chooses among the paper's workloads, which take no files");
	if (read_params(options, &params, &error) || choose_experiments(options, &chosen, &error))
		return cli_misuse("%s", error.text);

	CLEANUP(free) struct run *run = run_new(&params);
	int result = run ? run_and_print(run, options, chosen, &error) : error_no_memory(&error);

	return result ? log_failure(&error) : EXIT_SUCCESS;
}
