// SPDX-License-Identifier: BSD-2-Clause
/* Area, power and energy. The paper's figures are inputs; only the lookup rates are modelled. */
#include "experiments/run.h"

static const struct result_form cost_form = {
	.key = "cost",
	.title = "Area, static power and energy",
	.note = "The paper's Table 4, from McPAT and CACTI, and its factors for SRAM-TCAM.",
	.rows = "hardware",
	.from_paper = true,
	.columns = { { "area_tiles", "TILES", 3, NULL },
		     { "static_mw", "STATIC mW", 1, NULL },
		     { "query_nj", "nJ A QUERY", 2, NULL } },
};

static const struct result_form energy_form = {
	.key = "energy",
	.title = "Energy for a lookup",
	.note = "nJ: the paper's energy for a query, plus its static power for the modelled time of\n"
		"one core's lookup. HALO is blocking, and pays for all its engines.",
	.rows = "rules, TCAM size",
	.plot = PLOT_BARS,
	.plot_unit = "nJ",
	.columns = { { "halo_nj", "HALO", 1, "HALO" },
		     { "tcam_nj", "TCAM", 1, "TCAM" },
		     { "sram_tcam_nj", "SRAM-TCAM", 1, "SRAM-TCAM" },
		     { "tcam_over_halo", "TCAM/HALO", 2, NULL },
		     { "tcam_over_halo_dynamic", "WITHOUT STATIC", 2, NULL } },
};

struct cost {
	double tiles, mw, nj;
};

struct tcam {
	const char *size;
	uint32_t rules; /* the paper's 1 MB holds about 100,000 */
	struct cost cost;
};

static struct cost sram_cost(const struct params *p, struct cost tcam)
{
	return (struct cost){ tcam.tiles * p->sram_area_percent / 100,
			      tcam.mw * p->sram_power_percent / 100,
			      tcam.nj * p->sram_power_percent / 100 };
}

static void put_cost(double *cells, struct cost cost)
{
	cells[0] = cost.tiles;
	cells[1] = cost.mw;
	cells[2] = cost.nj;
}

static double lookup_nj(const struct params *p, struct cost cost, double cycles)
{
	return cost.nj + cost.mw / 1000 * cycles / p->clock_ghz;
}

static void put_energy(const struct params *p, struct cost halo, const struct tcam *tcam,
		       double *cells)
{
	double speed[COMPARISON_CELLS];
	FLOW_TABLE *flows = flow_table_filled(tcam->rules, IPV4_KEY_BYTES);

	run_compare(p, &flows->workload, speed);

	double cycles = speed[METHOD_SOFTWARE];

	cells[0] = lookup_nj(p, halo, cycles / speed[METHOD_BLOCKING]);
	cells[1] = lookup_nj(p, tcam->cost, cycles / speed[METHOD_TCAM]);
	cells[2] = lookup_nj(p, sram_cost(p, tcam->cost), cycles / speed[METHOD_SRAM_TCAM]);
	cells[3] = cells[1] / cells[0];
	cells[4] = tcam->cost.nj / halo.nj;
}

void experiment_energy(struct run *run)
{
	const struct params *p = &run->params;
	const struct tcam tcams[] = {
		{ "1 KB", 100, { p->tcam_1kb_tiles, p->tcam_1kb_mw, p->tcam_1kb_nj } },
		{ "10 KB", 1000, { p->tcam_10kb_tiles, p->tcam_10kb_mw, p->tcam_10kb_nj } },
		{ "100 KB", 10000, { p->tcam_100kb_tiles, p->tcam_100kb_mw, p->tcam_100kb_nj } },
		{ "1 MB", 100000, { p->tcam_1mb_tiles, p->tcam_1mb_mw, p->tcam_1mb_nj } },
	};
	struct cost halo = { p->halo_tiles * p->slices, p->halo_mw * p->slices, p->halo_nj };
	struct result_table *costs = run_add_table(run, &cost_form);
	struct result_table *energy = run_add_table(run, &energy_form);

	put_cost(result_table_add_row(costs, "HALO, one engine"),
		 (struct cost){ p->halo_tiles, p->halo_mw, p->halo_nj });
	put_cost(result_table_add_row(costs, "HALO, all engines"), halo);
	for (const struct tcam *tcam = tcams; tcam < tcams + ARRAY_SIZE(tcams); tcam++) {
		put_cost(result_table_add_row(costs, "TCAM, %s", tcam->size), tcam->cost);
		put_cost(result_table_add_row(costs, "SRAM-TCAM, %s", tcam->size),
			 sram_cost(p, tcam->cost));
		put_energy(p, halo, tcam,
			   result_table_add_row(energy, "%u, %s", tcam->rules, tcam->size));
	}
}
