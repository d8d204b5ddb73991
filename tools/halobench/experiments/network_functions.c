// SPDX-License-Identifier: BSD-2-Clause
/* Experiments on network functions that share a core with lookups, or that do them. */
#include "model/flow_table.h"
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

static void name_count(char *name, size_t size, uint32_t count)
{
	if (count >= 1000000)
		snprintf(name, size, "%uM", count / 1000000);
	else
		snprintf(name, size, count >= 1000 ? "%uK" : "%u",
			 count >= 1000 ? count / 1000 : count);
}

static double *add_row(struct result_table *table, const char *function, uint32_t count)
{
	char name[16];

	name_count(name, sizeof(name), count);
	return result_table_add_row(table, "%s, %s", function, name);
}

static void corun(struct run *run, struct simulation *simulation, double cold_kib, double *cells)
{
	struct corunner_outcome alone = simulation_corun(simulation, NULL, cold_kib);

	cells[2] = 100 * alone.l1_miss_ratio;
	for (enum method method = METHOD_SOFTWARE; method <= METHOD_BLOCKING; method++) {
		struct corunner_outcome beside = simulation_corun(simulation, &method, cold_kib);

		cells[method] =
			100 * (1 - alone.cycles_per_instruction / beside.cycles_per_instruction);
		cells[3 + method] = 100 * beside.l1_miss_ratio;
	}
	run_keep_least(run, FINDING_CORUNNER_LEAST, cells[METHOD_SOFTWARE]);
	run_keep_most(run, FINDING_CORUNNER_MOST, cells[METHOD_SOFTWARE]);
	run_keep_most(run, FINDING_CORUNNER_HALO, cells[METHOD_BLOCKING]);
}

int experiment_corunner(struct run *run)
{
	const struct params *p = &run->params;
	struct result_table *table = run_add_table(run, &corunner_form);
	int error = 0;

	for (uint32_t count = 1000; !error && count <= 1000000; count *= 10) {
		struct simulation simulation;
		struct flow_table flows;

		error = flow_table_init_filled(&flows, LAYOUT_RTE_HASH, count, IPV4_KEY_BYTES);
		if (!error) {
			simulation_init(&simulation, p, &flows.workload);
			corun(run, &simulation, p->acl_kib, add_row(table, "ACL", count));
			corun(run, &simulation, p->snort_kib, add_row(table, "Snort", count));
			corun(run, &simulation, p->mtcp_kib, add_row(table, "mTCP", count));
			error = simulation_finish(&simulation);
		}
		flow_table_release(&flows);
	}
	return error;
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

static int run_function(struct run *run, const struct function *function, uint32_t entries,
			double *cells)
{
	struct flow_table flows;
	int error = flow_table_init_filled(&flows, LAYOUT_RTE_HASH, entries, function->key_bytes);

	flows.hit_percent = function->hit_percent;
	flows.workload.other_instructions = function->instructions;
	if (!error)
		error = run_compare(&run->params, &flows.workload, cells);
	flow_table_release(&flows);
	run_keep_least(run, FINDING_FUNCTIONS_LEAST, cells[METHOD_BLOCKING]);
	run_keep_most(run, FINDING_FUNCTIONS_MOST, cells[METHOD_BLOCKING]);
	run_keep_least(run, FINDING_FUNCTIONS_NONBLOCKING_LEAST, cells[METHOD_NONBLOCKING]);
	run_keep_most(run, FINDING_FUNCTIONS_NONBLOCKING_MOST, cells[METHOD_NONBLOCKING]);
	return error;
}

int experiment_functions(struct run *run)
{
	const struct params *p = &run->params;
	const struct function functions[] = {
		{ "NAT", 1000, IPV4_KEY_BYTES, p->nat_instructions, 100 },
		{ "assets", 1000, sizeof(uint32_t), p->asset_instructions, 100 },
		{ "filter", 100, IPV4_KEY_BYTES, p->filter_instructions, p->filter_hit_percent },
	};
	struct result_table *table = run_add_table(run, &functions_form);
	int error = 0;

	for (const struct function *f = functions; f < functions + ARRAY_SIZE(functions); f++)
		for (uint32_t n = f->least_entries; !error && n <= 100 * f->least_entries; n *= 10)
			error = run_function(run, f, n, add_row(table, f->name, n));
	return error;
}
