// SPDX-License-Identifier: BSD-2-Clause
/* Experiments on a user's own rules and packets. */
#include "experiments/run.h"

static const struct result_form rules_form = {
	.key = "rules",
	.title = "Your rules",
	.note = "Throughput over one rte_hash lookup for each tuple searched. Tuples are not merged.\n"
		"SEARCHED is how many of them software visits for a packet, on average.",
	.rows = "packets",
	.plot = PLOT_BARS,
	.plot_unit = SPEEDUP_UNIT,
	.columns = { COMPARISON_COLUMNS,
		     { "rules", "RULES", 0, NULL },
		     { "tuples", "TUPLES", 0, NULL },
		     { "tuples_searched", "SEARCHED", 1, NULL } },
};

void experiment_rules(struct run *run, const struct rule_set *set, const struct trace *trace)
{
	struct tuple_space *space = tuple_space_new(set, trace);
	struct result_table *table = run_add_table(run, &rules_form);
	double *cells = trace ? result_table_add_row(table, "%zu of %zu",
						     (size_t)space->workload.packets, trace->count)
			      : result_table_add_row(table, "drawn from the rules");
	struct gains gains = run_compare_readings(&run->params, &space->workload, cells);

	cells[COMPARISON_CELLS] = set->count;
	cells[COMPARISON_CELLS + 1] = space->workload.tables;
	cells[COMPARISON_CELLS + 2] =
		run->params.first_match ? tuple_space_mean_searched(space) : space->workload.tables;
	run_find_tuples(run, &gains);
	tuple_space_free(space);
}

static const struct result_form flows_form = {
	.key = "flows",
	.title = "Your flows",
	.note = "Throughput over rte_hash's, with every flow in one table and packets in their order.",
	.rows = "packets",
	.plot = PLOT_BARS,
	.plot_unit = SPEEDUP_UNIT,
	.columns = { COMPARISON_COLUMNS, { "flows", "FLOWS", 0, NULL } },
};

static const struct result_form flows_bulk_form = {
	.key = "flows_bulk",
	.title = "Your flows: HALO over vnf_table's bulk lookup",
	.note = "OVERLAPPED runs a query's lookups at once.",
	.rows = "packets",
	.columns = { BULK_COLUMNS },
};

void experiment_flows(struct run *run, const struct trace *trace)
{
	double *cells = result_table_add_row(run_add_table(run, &flows_form), "%zu", trace->count);
	FLOW_TABLE *flows = flow_table_recorded(LAYOUT_RTE_HASH, trace);
	struct gains gains = run_compare_readings(&run->params, &flows->workload, cells);

	cells[COMPARISON_CELLS] = flows->count;
	run_find_single(run, &gains);
	flow_table_free(flows);

	flows = flow_table_recorded(LAYOUT_VNF_TABLE, trace);
	cells = result_table_add_row(run_add_table(run, &flows_bulk_form), "%zu", trace->count);
	run_compare_bulk(&run->params, &flows->workload, cells);
}
