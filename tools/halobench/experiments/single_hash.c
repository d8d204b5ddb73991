// SPDX-License-Identifier: BSD-2-Clause
/* The paper's Figure 4: a cuckoo table against one with a single hash function. */
#include "experiments/run.h"

#define LEAST_SLOTS 8

static const struct result_form single_hash_form = {
	.key = "single_hash",
	.title = "Cuckoo against a single hash",
	.note = "Each is the smallest power of two that takes the flows. LIMIT is its fill at the first\n"
		"key that it refuses. MPKL is software's misses in 1,000 loads.",
	.rows = "table, flows",
	.columns = { { "fill_percent", "FILL %", 1, NULL },
		     { "limit_percent", "LIMIT %", 1, NULL },
		     { "mib", "MiB", 2, NULL },
		     { "l2_mpkl", "L2 MPKL", 1, NULL },
		     { "llc_mpkl", "LLC MPKL", 1, NULL },
		     { "stalled_percent", "STALLED %", 1, NULL },
		     { "cycles", "CYCLES", 0, NULL } },
};

enum {
	CELL_FILL,
	CELL_LIMIT,
	CELL_MIB,
	CELL_L2,
	CELL_LLC,
	CELL_STALLED,
	CELL_CYCLES
};

static struct flow_table *smallest_table(enum flow_layout layout, uint32_t count, uint32_t *slots)
{
	for (*slots = LEAST_SLOTS;; *slots *= 2) {
		if (*slots < count)
			continue;

		FLOW_TABLE *flows = flow_table_new(layout, *slots, IPV4_KEY_BYTES);

		if (flow_table_try_fill(flows, count))
			return TAKE(flows);
	}
}

static void study(const struct params *p, enum flow_layout layout, uint32_t count, double *cells)
{
	uint32_t slots;
	FLOW_TABLE *flows = smallest_table(layout, count, &slots);
	CLEANUP(simulation_free)
	struct simulation *simulation = simulation_new(p, &flows->workload);
	struct outcome outcome = simulation_run(simulation, METHOD_SOFTWARE);
	double loads = p->software_instructions * p->software_load_percent / 100;

	cells[CELL_FILL] = 100.0 * count / slots;
	cells[CELL_MIB] = workload_kib(&flows->workload) / 1024;
	cells[CELL_L2] = 1000 * outcome.llc_reads / loads;
	cells[CELL_LLC] = 1000 * outcome.dram_reads / loads;
	cells[CELL_STALLED] = 100 * outcome.spent.data / outcome.cycles;
	cells[CELL_CYCLES] = outcome.cycles;
	flow_table_try_fill(flows, slots);
	cells[CELL_LIMIT] = 100.0 * flows->count / slots;
}

void experiment_single_hash(struct run *run)
{
	static const uint32_t counts[] = { 1000, 10000, 100000, 1000000, 4000000 };
	struct result_table *table = run_add_table(run, &single_hash_form);
	const struct params *p = &run->params;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		if (i && log2(counts[i]) > p->max_entries_log2)
			break;

		double *cuckoo = result_table_add_counted(table, "cuckoo", counts[i]);
		double *single = result_table_add_counted(table, "single hash", counts[i]);

		study(p, LAYOUT_RTE_HASH, counts[i], cuckoo);
		study(p, LAYOUT_SINGLE_HASH, counts[i], single);
		run_find(run, FINDING_CUCKOO_FILL, figure_of(cuckoo[CELL_LIMIT]));
		run_find(run, FINDING_SINGLE_HASH_FILL_LEAST, figure_of(single[CELL_LIMIT]));
		run_find(run, FINDING_SINGLE_HASH_FILL_MOST, figure_of(single[CELL_LIMIT]));
	}
}
