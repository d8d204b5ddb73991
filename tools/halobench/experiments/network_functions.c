// SPDX-License-Identifier: BSD-2-Clause
/* Experiments on network functions that share a core with lookups, or that do them. */
#include "experiments/run.h"

static const struct result_form corunner_form = {
	.key = "corunner",
	.title = "A function on the switch's core",
	.note = "Its slowdown and L1 misses, in percent. The functions are synthetic stand-ins.",
	.rows = "function, flows",
	.plot = PLOT_BARS,
	.plot_unit = "slowdown, %",
	.columns = { { "software_slowdown_percent", "SLOWDOWN: SOFTWARE", 1, "beside software" },
		     { "halo_slowdown_percent", "HALO", 1, "beside HALO" },
		     { "alone_l1_miss_percent", "L1 MISSES: ALONE", 1, NULL },
		     { "software_l1_miss_percent", "SOFTWARE", 1, NULL },
		     { "halo_l1_miss_percent", "HALO", 1, NULL } },
};

static double slowdown_percent(struct corunner_outcome alone, struct corunner_outcome beside)
{
	return 100 * (1 - alone.cycles_per_instruction / beside.cycles_per_instruction);
}

/* Of the three open questions, only an engine's computing time affects a blocking lookup. */
static struct figure beside_halo(struct simulation *simulation, double cold_kib,
				 struct corunner_outcome alone, double as_set)
{
	const struct params *params = simulation->params;
	struct params other = *params;
	struct figure slowdown = figure_of(as_set);

	other.stated_saving = !params->stated_saving;
	simulation->params = &other;

	double percent = slowdown_percent(
		alone, simulation_corun(simulation, &(enum method){ METHOD_BLOCKING }, cold_kib));

	simulation->params = params;
	for (int i = 0; i < READINGS; i++)
		if (reading_params(params, i).stated_saving == other.stated_saving)
			slowdown.under[i] = percent;
	return slowdown;
}

static void corun(struct run *run, struct simulation *simulation, double cold_kib, double *cells)
{
	struct corunner_outcome alone = simulation_corun(simulation, NULL, cold_kib);

	cells[2] = 100 * alone.l1_miss_ratio;
	for (enum method method = METHOD_SOFTWARE; method <= METHOD_BLOCKING; method++) {
		struct corunner_outcome beside = simulation_corun(simulation, &method, cold_kib);

		cells[method] = slowdown_percent(alone, beside);
		cells[3 + method] = 100 * beside.l1_miss_ratio;
	}
	run_find(run, FINDING_CORUNNER_LEAST, figure_of(cells[METHOD_SOFTWARE]));
	run_find(run, FINDING_CORUNNER_MOST, figure_of(cells[METHOD_SOFTWARE]));
	run_find(run, FINDING_CORUNNER_HALO,
		 beside_halo(simulation, cold_kib, alone, cells[METHOD_BLOCKING]));
}

void experiment_corunner(struct run *run)
{
	const struct params *p = &run->params;
	struct result_table *table = run_add_table(run, &corunner_form);

	for (uint32_t count = 1000; count <= 1000000; count *= 10) {
		FLOW_TABLE *flows = flow_table_filled(count, IPV4_KEY_BYTES);
		struct simulation *simulation = simulation_new(p, &flows->workload);

		corun(run, simulation, p->acl_kib, result_table_add_counted(table, "ACL", count));
		corun(run, simulation, p->snort_kib,
		      result_table_add_counted(table, "Snort", count));
		corun(run, simulation, p->mtcp_kib, result_table_add_counted(table, "mTCP", count));
		simulation_free(simulation);
	}
}

static const struct result_form functions_form = {
	.key = "functions",
	.title = "Network functions",
	.note = "Throughput over software's, with one lookup and some other work for each packet.",
	.rows = "function, entries",
	.plot = PLOT_BARS,
	.plot_unit = SPEEDUP_UNIT,
	.columns = { COMPARISON_COLUMNS },
};

struct function {
	const char *name;
	uint32_t least_entries;
	uint32_t key_bytes;
	double instructions;
	double hit_percent;
};

static void run_function(struct run *run, const struct function *function, uint32_t entries,
			 double *cells)
{
	FLOW_TABLE *flows = flow_table_filled(entries, function->key_bytes);

	flows->hit_percent = function->hit_percent;
	flows->workload.other_instructions = function->instructions;

	struct gains gains = run_compare_readings(&run->params, &flows->workload, cells);

	run_find(run, FINDING_FUNCTIONS_LEAST, gains.blocking);
	run_find(run, FINDING_FUNCTIONS_MOST, gains.blocking);
	run_find(run, FINDING_FUNCTIONS_NONBLOCKING_LEAST, gains.nonblocking);
	run_find(run, FINDING_FUNCTIONS_NONBLOCKING_MOST, gains.nonblocking);
}

void experiment_functions(struct run *run)
{
	const struct params *p = &run->params;
	const struct function functions[] = {
		{ "NAT", 1000, IPV4_KEY_BYTES, p->nat_instructions, 100 },
		{ "assets", 1000, sizeof(uint32_t), p->asset_instructions, 100 },
		{ "filter", 100, IPV4_KEY_BYTES, p->filter_instructions, p->filter_hit_percent },
	};
	struct result_table *table = run_add_table(run, &functions_form);

	for (const struct function *f = functions; f < functions + ARRAY_SIZE(functions); f++)
		for (uint32_t n = f->least_entries; n <= 100 * f->least_entries; n *= 10)
			run_function(run, f, n, result_table_add_counted(table, f->name, n));
}
