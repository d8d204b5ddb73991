// SPDX-License-Identifier: BSD-2-Clause
/* Experiments on a user's own rules and packets. */
#include "model/flow_table.h"
#include "experiments/run.h"
#include "model/tuples.h"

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

int experiment_rules(struct run *run, const struct vnf_rule *rules, size_t rule_count,
		     const struct vnf_header *headers, size_t header_count)
{
	struct tuple_space *space =
		tuple_space_new(rules, rule_count, headers, header_count, run->params.first_match);

	if (!space)
		return -ENOMEM;

	const struct workload *workload = tuple_space_workload(space);
	struct result_table *table = run_add_table(run, &rules_form);
	double *cells = headers ? result_table_add_row(table, "%zu of %zu",
						       (size_t)workload->packets, header_count)
				: result_table_add_row(table, "drawn from the rules");
	int error = run_compare(&run->params, workload, cells);

	cells[COMPARISON_CELLS] = rule_count;
	cells[COMPARISON_CELLS + 1] = workload->tables;
	cells[COMPARISON_CELLS + 2] = tuple_space_mean_searched(space);
	run_keep_most(run, FINDING_TUPLES, fmax(cells[METHOD_BLOCKING], cells[METHOD_NONBLOCKING]));
	tuple_space_free(space);
	return error;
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

int experiment_flows(struct run *run, const struct vnf_header *headers, size_t count)
{
	double *cells = result_table_add_row(run_add_table(run, &flows_form), "%zu", count);
	double *bulk = result_table_add_row(run_add_table(run, &flows_bulk_form), "%zu", count);
	struct flow_table flows;
	int error = flow_table_init_recorded(&flows, LAYOUT_RTE_HASH, headers, count)
			    ?: run_compare(&run->params, &flows.workload, cells);

	cells[COMPARISON_CELLS] = flows.count;
	run_keep_most(run, FINDING_SINGLE, cells[METHOD_BLOCKING]);
	run_keep_most(run, FINDING_SINGLE_NONBLOCKING, cells[METHOD_NONBLOCKING]);
	flow_table_release(&flows);
	if (error)
		return error;
	error = flow_table_init_recorded(&flows, LAYOUT_VNF_TABLE, headers, count)
			?: run_compare_bulk(&run->params, &flows.workload, bulk);
	flow_table_release(&flows);
	return error;
}
