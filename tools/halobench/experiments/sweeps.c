// SPDX-License-Identifier: BSD-2-Clause
/* Experiments on lookups alone: by table size, by tuples, by cores, and by the model's readings. */
#include "experiments/run.h"
#include "require.h"

#define MOST_TUPLES 20
#define SLOW_LOG2 22 /* from this size on, a table takes long enough to be announced */
/* Flows that outgrow the paper's L2 but not its LLC, and flows that outgrow both. */
#define LLC_FLOWS 400000
#define DRAM_FLOWS 3000000

#define FILLS 4
static const unsigned int fills[FILLS] = { 25, 50, 75, 90 };

static const struct result_form sizes_form = {
	.key = "table_sizes",
	.title = "Single lookups by table size",
	.note = "Throughput over rte_hash's: the mean of tables 25, 50, 75 and 90% full.",
	.rows = "entries",
	.plot = PLOT_LINES,
	.plot_unit = SPEEDUP_UNIT,
	.columns = { COMPARISON_COLUMNS },
};

static const struct result_form fills_form = {
	.key = "table_fills",
	.title = "Single lookups by table size and fill",
	.json_only = true,
	.columns = { COMPARISON_COLUMNS,
		     { .key = "entries" },
		     { .key = "fill_percent" },
		     { .key = "kib" } },
};

enum {
	CELL_ENTRIES = COMPARISON_CELLS,
	CELL_FILL,
	CELL_KIB
};

static void sweep_fills(struct run *run, struct result_table *table, unsigned int log2,
			double *means)
{
	FLOW_TABLE *flows = flow_table_new(LAYOUT_RTE_HASH, 1u << log2, IPV4_KEY_BYTES);

	for (size_t i = 0; i < FILLS; i++) {
		double *cells = result_table_add_row(table, "2^%u, %u%%", log2, fills[i]);

		flow_table_fill(flows, ((uint64_t)fills[i] << log2) / 100);
		run_compare(&run->params, &flows->workload, cells);
		cells[CELL_ENTRIES] = 1u << log2;
		cells[CELL_FILL] = fills[i];
		cells[CELL_KIB] =
			(flows->workload.end_line - FIRST_TABLE_LINE) * (LINE_BYTES / 1024.0);
		for (int c = 0; c < COMPARISON_CELLS; c++)
			means[c] += cells[c] / FILLS;
	}
}

void experiment_table_sizes(struct run *run)
{
	struct result_table *sizes = run_add_table(run, &sizes_form);
	struct result_table *points = run_add_table(run, &fills_form);
	double beyond_sum = 0;
	int beyond = 0;

	for (unsigned int log2 = 3; log2 <= run->params.max_entries_log2; log2++) {
		if (log2 >= SLOW_LOG2)
			log_info("modelling table_sizes: 2^%u entries", log2);
		sweep_fills(run, points, log2, result_table_add_row(sizes, "2^%u", log2));
	}
	for (size_t i = 0; i < points->row_count; i++) {
		const double *cells = points->rows[i].cells;

		run_find(run, FINDING_SINGLE, cells[METHOD_BLOCKING]);
		run_find(run, FINDING_SINGLE_NONBLOCKING, cells[METHOD_NONBLOCKING]);
		if (cells[CELL_KIB] > run->params.llc_kib) {
			beyond_sum += cells[METHOD_BLOCKING];
			run->findings[FINDING_BEYOND_LLC] = beyond_sum / ++beyond;
		}
	}
}

static const struct result_form tuples_form = {
	.key = "tuples",
	.title = "Tuple space search",
	.note = "Throughput over one rte_hash lookup for each tuple searched; 1,024 rules a tuple.",
	.rows = "tuples",
	.plot = PLOT_BARS,
	.plot_unit = SPEEDUP_UNIT,
	.columns = { COMPARISON_COLUMNS },
};

static void compare_tuples(const struct params *params, unsigned int tuples, double *cells)
{
	struct tuple_space *space = tuple_space_random(tuples, params->first_match);

	run_compare(params, &space->workload, cells);
	tuple_space_free(space);
}

void experiment_tuples(struct run *run)
{
	struct result_table *table = run_add_table(run, &tuples_form);

	for (unsigned int tuples = 5; tuples <= MOST_TUPLES; tuples += 5) {
		double *cells = result_table_add_row(table, "%u", tuples);

		compare_tuples(&run->params, tuples, cells);
		run_find(run, FINDING_TUPLES,
			 fmax(cells[METHOD_BLOCKING], cells[METHOD_NONBLOCKING]));
	}
}

static const struct result_form bulk_form = {
	.key = "bulk",
	.title = "HALO over vnf_table's bulk lookup",
	.note = "Both search a vnf_table that is 75% full. OVERLAPPED runs a query's lookups at once.",
	.rows = "entries",
	.plot = PLOT_LINES,
	.plot_unit = "throughput over the bulk lookup's",
	.columns = { BULK_COLUMNS },
};

void experiment_bulk(struct run *run)
{
	struct result_table *table = run_add_table(run, &bulk_form);

	for (unsigned int log2 = 3; log2 <= run->params.max_entries_log2; log2 += 3) {
		FLOW_TABLE *flows = flow_table_new(LAYOUT_VNF_TABLE, 1u << log2, IPV4_KEY_BYTES);

		flow_table_fill(flows, 3u << (log2 - 2));
		run_compare_bulk(&run->params, &flows->workload,
				 result_table_add_row(table, "2^%u", log2));
	}
}

static const struct result_form cores_form = {
	.key = "cores",
	.title = "Cores that share the tables",
	.note = "Packets in 1,000 cycles, from all cores: one table of 400,000 flows, then 20 tuples.",
	.rows = "cores",
	.plot = PLOT_LINES,
	.plot_unit = "packets in 1,000 cycles, one table",
	.columns = { { "software", "SOFTWARE", 1, "software" },
		     { "blocking", "BLOCKING", 1, "HALO blocking" },
		     { "nonblocking", "NON-BLOCKING", 1, "HALO non-blocking" },
		     { "tuples_software", "TUPLES: SOFTWARE", 1, NULL },
		     { "tuples_blocking", "BLOCKING", 1, NULL },
		     { "tuples_nonblocking", "NON-BLOCKING", 1, NULL } },
};

static void sweep_cores(const struct params *params, const struct workload *workload,
			struct result_table *table, size_t first_cell)
{
	CLEANUP(simulation_free) struct simulation *simulation = simulation_new(params, workload);

	for (size_t row = 0; row < table->row_count; row++) {
		simulation->cores = fmin(1u << row, params->cores);
		for (int method = METHOD_SOFTWARE; method <= METHOD_NONBLOCKING; method++)
			table->rows[row].cells[first_cell + method] =
				1000 / simulation_run(simulation, method).cycles;
	}
}

void experiment_cores(struct run *run)
{
	const struct params *p = &run->params;
	struct result_table *table = run_add_table(run, &cores_form);
	struct tuple_space *space = tuple_space_random(MOST_TUPLES, p->first_match);
	FLOW_TABLE *flows = flow_table_filled(LLC_FLOWS, IPV4_KEY_BYTES);

	for (unsigned int cores = 1; cores < 2 * p->cores; cores *= 2)
		result_table_add_row(table, "%.0f", fmin(cores, p->cores));
	sweep_cores(p, &flows->workload, table, 0);
	sweep_cores(p, &space->workload, table, METHOD_NONBLOCKING + 1);
	tuple_space_free(space);
}

static const struct result_form sensitivity_form = {
	.key = "sensitivity",
	.title = "What other assumptions would give",
	.note = "Throughput over software's: 400,000 flows (in the LLC), 3,000,000 (beyond), 20 tuples.",
	.rows = "change",
	.columns = { { "blocking", "BLOCKING", 2, NULL },
		     { "nonblocking", "NON-BLOCKING", 2, NULL },
		     { "beyond_llc", "BEYOND, BLOCKING", 2, NULL },
		     { "tuples", "TUPLES, NON-BLOCKING", 2, NULL } },
};

#define MOST_CHANGES 2

static const char *const variations[][MOST_CHANGES] = {
	{ NULL },
	{ "ipc=1" },
	{ "ipc=3" },
	{ "llc_cycles=70" },
	{ "lock_cycles=0" },
	{ "hash_cycles=52" },
	{ "halo_llc_cycles=55" },
	{ "query_overlap=8" },
	{ "query_lookups=1" },
	{ "first_match=0" },
	{ "first_match=0", "query_overlap=8" },
};

static struct params vary(struct params given, const char *const *changes)
{
	struct error unused;

	for (int i = 0; i < MOST_CHANGES && changes[i]; i++)
		require(params_set(&given, changes[i], &unused), "vary a parameter");
	return params_derive(&given);
}

void experiment_sensitivity(struct run *run)
{
	struct result_table *table = run_add_table(run, &sensitivity_form);
	FLOW_TABLE *small = flow_table_filled(LLC_FLOWS, IPV4_KEY_BYTES);
	FLOW_TABLE *large = flow_table_filled(DRAM_FLOWS, IPV4_KEY_BYTES);

	for (size_t i = 0; i < ARRAY_SIZE(variations); i++) {
		const char *const *changes = variations[i];
		struct params params = vary(run->given, changes);
		double *cells = result_table_add_row(table, "%s%s%s", changes[0] ?: "none",
						     changes[1] ? " " : "", changes[1] ?: "");
		double speed[COMPARISON_CELLS];

		run_compare(&params, &small->workload, speed);
		cells[0] = speed[METHOD_BLOCKING];
		cells[1] = speed[METHOD_NONBLOCKING];
		run_compare(&params, &large->workload, speed);
		cells[2] = speed[METHOD_BLOCKING];
		compare_tuples(&params, MOST_TUPLES, speed);
		cells[3] = speed[METHOD_NONBLOCKING];
	}
}

static const struct result_form breakdown_form = {
	.key = "breakdown",
	.title = "Where a lookup's latency goes",
	.note = "Cycles, with every bucket and entry in the LLC or in DRAM.",
	.rows = "lookup",
	.plot = PLOT_STACKS,
	.plot_unit = "cycles",
	.columns = { { "compute", "COMPUTE", 1, "compute" },
		     { "data", "DATA", 1, "data access" },
		     { "locking", "LOCKING", 1, "locking" },
		     { "dispatch", "DISPATCH", 1, "dispatch" },
		     { "total", "TOTAL", 1, NULL } },
};

static void break_down(struct simulation *simulation, enum method method,
		       struct result_table *table)
{
	struct outcome outcome = simulation_run(simulation, method);
	double *cells = result_table_add_row(table, "%s, %s",
					     method == METHOD_SOFTWARE ? "software" : "HALO",
					     simulation->forced == LEVEL_LLC ? "LLC" : "DRAM");

	cells[0] = outcome.spent.compute;
	cells[1] = outcome.spent.data;
	cells[2] = outcome.spent.locking;
	cells[3] = outcome.spent.dispatch;
	cells[4] = outcome.cycles;
}

void experiment_breakdown(struct run *run)
{
	struct result_table *table = run_add_table(run, &breakdown_form);
	FLOW_TABLE *flows = flow_table_filled(LLC_FLOWS, IPV4_KEY_BYTES);
	struct simulation *simulation = simulation_new(&run->params, &flows->workload);

	for (simulation->forced = LEVEL_LLC; simulation->forced <= LEVEL_DRAM;
	     simulation->forced++) {
		break_down(simulation, METHOD_SOFTWARE, table);
		break_down(simulation, METHOD_BLOCKING, table);
	}
	simulation_free(simulation);
}
