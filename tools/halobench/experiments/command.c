// SPDX-License-Identifier: BSD-2-Clause
/* halobench model */
#include "options.h"
#include "require.h"
#include "experiments/run.h"
#include "common/text.h"
#include "common/config/units.h"

static const struct {
	const char *name;
	experiment *conduct;
} experiments[] = {
	{ "table_sizes", experiment_table_sizes },
	{ "tuples", experiment_tuples },
	{ "corunner", experiment_corunner },
	{ "functions", experiment_functions },
	{ "breakdown", experiment_breakdown },
	{ "energy", experiment_energy },
	{ "flow_register", experiment_flow_register },
	{ "single_hash", experiment_single_hash },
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

	if (!options->only) {
		if (!options->rules && !options->trace && !options->capture)
			*chosen = (1u << EXPERIMENTS) - 1;
		return 0;
	}
	for (size_t i = 0; i < EXPERIMENTS; i++)
		names[i] = experiments[i].name;
	for (char *rest = strdupa(options->only); rest;) {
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

static int run_user_files(struct run *run, const struct options *options, struct error *error)
{
	CLEAR(rule_set_free) struct rule_set set = { 0 };
	CLEAR(trace_free) struct trace trace = { 0 };

	if ((options->rules && classbench_read_rules(options->rules, &set, error)) ||
	    (options->trace && classbench_read_trace(options->trace, &trace, error)) ||
	    (options->capture && capture_read(options->capture, &trace, error)))
		return -EINVAL;
	if (options->rules) {
		log_info("modelling %s", options->rules);
		experiment_rules(run, &set, trace.count ? &trace : NULL);
	}
	if (trace.count) {
		log_info("modelling the flows of %s", options->trace ?: options->capture);
		experiment_flows(run, &trace);
	}
	return 0;
}

static int run_and_print(struct run *run, const struct options *options, unsigned int chosen,
			 struct error *error)
{
	/* There is nothing to plot yet, but a bad folder is found before the work. */
	if (options->plots && output_plots(run, options->plots, error))
		return -EINVAL;
	for (int i = 0, done = 0; i < (int)EXPERIMENTS; i++) {
		if (!(chosen & 1u << i))
			continue;
		log_info("modelling %s (%d of %d)", experiments[i].name, ++done,
			 __builtin_popcount(chosen));
		experiments[i].conduct(run);
	}
	if (!chosen && run_user_files(run, options, error))
		return -EINVAL;
	run_list_readings(run);
	if (chosen)
		run_summarise(run);
	require(output_results(run, options->json), "write the results");
	return options->plots ? output_plots(run, options->plots, error) : 0;
}

int model_run(struct options *options, char **arguments UNUSED)
{
	struct params params;
	struct error error;
	unsigned int chosen = 0;

	if (options->trace && options->capture)
		return cli_misuse("--trace and --capture both give the packets; choose one");
	if (options->only && (options->rules || options->trace || options->capture))
		return cli_misuse(
			"--only chooses among the paper's workloads, which take no files");
	if (read_params(options, &params, &error) || choose_experiments(options, &chosen, &error))
		return cli_misuse("%s", error.text);

	CLEANUP(free) struct run *run = run_new(&params);

	if (options->parameters)
		require(output_parameters(run, options->json), "write the results");
	else if (run_and_print(run, options, chosen, &error))
		return log_failure(&error);
	return EXIT_SUCCESS;
}
