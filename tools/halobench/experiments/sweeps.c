// SPDX-License-Identifier: BSD-2-Clause
/* Experiments on lookups alone: by table size, by tuples, by cores, and by assumptions. */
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

/* Blocking gains in the tables that outgrow the LLC. */
struct beyond {
	struct figure sum;
	unsigned int count;
};

static void sweep_fills(struct run *run, struct result_table *table, unsigned int log2,
			double *means, struct beyond *beyond)
{
	FLOW_TABLE *flows = flow_table_new(LAYOUT_RTE_HASH, 1u << log2, IPV4_KEY_BYTES);

	for (size_t i = 0; i < FILLS; i++) {
		double *cells = result_table_add_row(table, "2^%u, %u%%", log2, fills[i]);

		flow_table_fill(flows, ((uint64_t)fills[i] << log2) / 100);

		struct gains gains = run_compare_readings(&run->params, &flows->workload, cells);

		run_find_single(run, &gains);
		cells[CELL_ENTRIES] = 1u << log2;
		cells[CELL_FILL] = fills[i];
		cells[CELL_KIB] = workload_kib(&flows->workload);
		for (int c = 0; c < COMPARISON_CELLS; c++)
			means[c] += cells[c] / FILLS;
		if (cells[CELL_KIB] <= run->params.llc_kib)
			continue;
		beyond->count++;
		for (int r = 0; r <= READINGS; r++)
			beyond->sum.under[r] += gains.blocking.under[r];
	}
}

void experiment_table_sizes(struct run *run)
{
	struct result_table *sizes = run_add_table(run, &sizes_form);
	struct result_table *points = run_add_table(run, &fills_form);
	struct beyond beyond = { 0 };

	for (unsigned int log2 = 3; log2 <= run->params.max_entries_log2; log2++) {
		if (log2 >= SLOW_LOG2)
			log_info("modelling table_sizes: 2^%u entries", log2);
		sweep_fills(run, points, log2, result_table_add_row(sizes, "2^%u", log2), &beyond);
	}
	if (beyond.count)
		run_find(run, FINDING_BEYOND_LLC,
			 figure_divide(beyond.sum, figure_of(beyond.count)));
}

static const struct result_form tuples_form = {
	.key = "tuples",
	.title = "Tuple space search",
	.note = "Throughput over one rte_hash lookup for each tuple searched; 1,024 rules a tuple.\n"
		"LOW and HIGH bound non-blocking HALO over all readings; the rest is one reading.",
	.rows = "tuples",
	.plot = PLOT_BARS,
	.plot_unit = SPEEDUP_UNIT,
	.columns = { { "software_cycles", "SOFTWARE CYCLES", 0, NULL },
		     { "blocking", "BLOCKING", 2, NULL },
		     { "nonblocking", "NON-BLOCKING", 2, NULL },
		     { "tcam", "TCAM", 2, NULL },
		     { "sram_tcam", "SRAM-TCAM", 2, NULL },
		     { "low", "LOW", 2, "HALO non-blocking, least favourable reading" },
		     { "high", "HIGH", 2, "most favourable reading" } },
};

static void put_range(double *cells, struct figure figure)
{
	struct range range = figure_range(figure);

	cells[0] = range.least;
	cells[1] = range.most;
}

void experiment_tuples(struct run *run)
{
	struct result_table *table = run_add_table(run, &tuples_form);

	for (unsigned int tuples = 5; tuples <= MOST_TUPLES; tuples += 5) {
		struct tuple_space *space = tuple_space_random(tuples);
		double *cells = result_table_add_row(table, "%u", tuples);
		struct gains gains = run_compare_readings(&run->params, &space->workload, cells);

		put_range(cells + COMPARISON_CELLS, gains.nonblocking);
		run_find_tuples(run, &gains);
		tuple_space_free(space);
	}
}

static const struct result_form baseline_form = {
	.key = "baseline",
	.title = "vnf_table and HALO over one baseline",
	.note = "Throughput over rte_hash's single lookups, 75% full. LOW and HIGH span the readings.",
	.rows = "entries",
	.plot = PLOT_LINES,
	.plot_unit = "throughput over rte_hash's",
	.columns = { { "software_cycles", "RTE_HASH CYCLES", 0, NULL },
		     { "bulk", "VNF_TABLE, BULK", 2, "vnf_table, bulk" },
		     { "blocking_low", "BLOCKING: LOW", 2, "blocking, low" },
		     { "blocking_high", "HIGH", 2, "blocking, high" },
		     { "nonblocking_low", "NON-BLOCKING: LOW", 2, "non-blocking, low" },
		     { "nonblocking_high", "HIGH", 2, "non-blocking, high" } },
};

static const struct result_form bulk_form = {
	.key = "bulk",
	.title = "HALO over vnf_table's bulk lookup",
	.note = "Both search a vnf_table that is 75% full. OVERLAPPED runs a query's lookups at once.",
	.rows = "entries",
	.columns = { BULK_COLUMNS },
};

static struct flow_table *three_quarters_full(enum flow_layout layout, unsigned int log2)
{
	struct flow_table *flows = flow_table_new(layout, 1u << log2, IPV4_KEY_BYTES);

	flow_table_fill(flows, 3u << (log2 - 2));
	return flows;
}

static void put_baseline(const struct params *params, unsigned int log2, double bulk_cycles,
			 double *cells)
{
	FLOW_TABLE *flows = three_quarters_full(LAYOUT_RTE_HASH, log2);
	double speed[COMPARISON_CELLS];
	struct gains gains = run_compare_readings(params, &flows->workload, speed);

	cells[0] = speed[METHOD_SOFTWARE];
	cells[1] = speed[METHOD_SOFTWARE] / bulk_cycles;
	put_range(cells + 2, gains.blocking);
	put_range(cells + 4, gains.nonblocking);
}

void experiment_bulk(struct run *run)
{
	struct result_table *baseline = run_add_table(run, &baseline_form);
	struct result_table *table = run_add_table(run, &bulk_form);

	for (unsigned int log2 = 3; log2 <= run->params.max_entries_log2; log2 += 3) {
		struct flow_table *flows = three_quarters_full(LAYOUT_VNF_TABLE, log2);
		double *cells = result_table_add_row(table, "2^%u", log2);

		run_compare_bulk(&run->params, &flows->workload, cells);
		flow_table_free(flows);
		put_baseline(&run->params, log2, cells[0],
			     result_table_add_row(baseline, "2^%u", log2));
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
	struct tuple_space *space = tuple_space_random(MOST_TUPLES);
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
	.note = "Throughput over software's: 400,000 flows (in the LLC), 3,000,000 (beyond), 20 tuples.\n"
		"All rows keep to one reading.",
	.rows = "change",
	.columns = { { "blocking", "BLOCKING", 2, NULL },
		     { "nonblocking", "NON-BLOCKING", 2, NULL },
		     { "beyond_llc", "BEYOND, BLOCKING", 2, NULL },
		     { "tuples", "TUPLES, NON-BLOCKING", 2, NULL } },
};

/* Numbers that the paper does not give, and departures from what it says. */
static const char *const variations[] = {
	NULL,
	"ipc=1",
	"ipc=3",
	"llc_cycles=70",
	"lock_cycles=0",
	"halo_llc_cycles=55",
	"query_lookups=1",
};

static struct params vary(struct params given, const char *change)
{
	struct error unused;

	if (change)
		require(params_set(&given, change, &unused), "vary a parameter");
	return params_derive(&given);
}

void experiment_sensitivity(struct run *run)
{
	struct result_table *table = run_add_table(run, &sensitivity_form);
	struct tuple_space *space = tuple_space_random(MOST_TUPLES);
	FLOW_TABLE *small = flow_table_filled(LLC_FLOWS, IPV4_KEY_BYTES);
	FLOW_TABLE *large = flow_table_filled(DRAM_FLOWS, IPV4_KEY_BYTES);

	for (size_t i = 0; i < ARRAY_SIZE(variations); i++) {
		struct params params = vary(run->given, variations[i]);
		double *cells = result_table_add_row(table, "%s", variations[i] ?: "none");
		double speed[COMPARISON_CELLS];

		run_compare(&params, &small->workload, speed);
		cells[0] = speed[METHOD_BLOCKING];
		cells[1] = speed[METHOD_NONBLOCKING];
		run_compare(&params, &large->workload, speed);
		cells[2] = speed[METHOD_BLOCKING];
		run_compare(&params, &space->workload, speed);
		cells[3] = speed[METHOD_NONBLOCKING];
	}
	tuple_space_free(space);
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
