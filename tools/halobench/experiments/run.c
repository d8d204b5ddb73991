// SPDX-License-Identifier: BSD-2-Clause
#include "experiments/run.h"

#include "require.h"

#include <assert.h>

struct run *run_new(const struct params *given)
{
	struct run *run = allocate(1, sizeof(*run));

	run->given = *given;
	run->params = params_derive(given);
	for (int i = 0; i < FINDING_COUNT; i++)
		run->findings[i] = NAN;
	return run;
}

struct result_table *run_add_table(struct run *run, const struct result_form *form)
{
	assert(run->table_count < RUN_MAX_TABLES);
	run->tables[run->table_count].form = form;
	return &run->tables[run->table_count++];
}

void run_compare(const struct params *params, const struct workload *workload, double *cells)
{
	CLEANUP(simulation_free) struct simulation *simulation = simulation_new(params, workload);

	cells[METHOD_SOFTWARE] = simulation_run(simulation, METHOD_SOFTWARE).cycles;
	for (int method = METHOD_BLOCKING; method < COMPARISON_CELLS; method++)
		cells[method] = cells[METHOD_SOFTWARE] / simulation_run(simulation, method).cycles;
}

void run_compare_bulk(const struct params *params, const struct workload *workload, double *cells)
{
	struct params varied = *params;
	CLEANUP(simulation_free) struct simulation *simulation = simulation_new(&varied, workload);

	cells[0] = simulation_run(simulation, METHOD_BULK).cycles;
	cells[1] = cells[0] / simulation_run(simulation, METHOD_BLOCKING).cycles;
	cells[2] = cells[0] / simulation_run(simulation, METHOD_NONBLOCKING).cycles;
	varied.query_overlap = varied.query_lookups;
	cells[3] = cells[0] / simulation_run(simulation, METHOD_NONBLOCKING).cycles;
}

static const struct result_form summary_form = {
	.key = "paper",
	.title = "The model beside the paper",
	.note = "OFF BY is the model's distance from the paper's figure; 0 if it is within a bound.\n"
		"Agreement is no independent check: first_match and query_overlap were chosen with the\n"
		"paper's results in view. The experiment \"sensitivity\" gives the other choices.",
	.rows = "figure",
	.columns = { { "paper", "PAPER", 1, NULL },
		     { "model", "MODEL", 2, NULL },
		     { "off_by_percent", "OFF BY %", 0, NULL } },
};

/*
 * These are only ever compared with results: nothing in the model reads them. The paper does not
 * say which instruction its network functions use, so both are set beside its figures.
 */
static const struct {
	const char *label;
	double figure;
	double (*keep)(double, double);
} claims[FINDING_COUNT] = {
	[FINDING_SINGLE] = { "single lookup, blocking, best", 3.3, fmax },
	[FINDING_SINGLE_NONBLOCKING] = { "single lookup, non-blocking, best", 3.3 * 0.947, fmax },
	[FINDING_BEYOND_LLC] = { "beyond the LLC, blocking, mean", 2.1, fmax },
	[FINDING_TUPLES] = { "tuple search, best", 23.4, fmax },
	[FINDING_CORUNNER_HALO] = { "co-runner's slowdown %, HALO, most (a bound)", 3.2, fmax },
	[FINDING_CORUNNER_LEAST] = { "co-runner's slowdown %, software, least", 17, fmin },
	[FINDING_CORUNNER_MOST] = { "co-runner's slowdown %, software, most", 26, fmax },
	[FINDING_FUNCTIONS_LEAST] = { "network functions, blocking, least", 2.3, fmin },
	[FINDING_FUNCTIONS_MOST] = { "network functions, blocking, most", 2.7, fmax },
	[FINDING_FUNCTIONS_NONBLOCKING_LEAST] = { "network functions, non-blocking, least", 2.3,
						  fmin },
	[FINDING_FUNCTIONS_NONBLOCKING_MOST] = { "network functions, non-blocking, most", 2.7,
						 fmax },
};

void run_find(struct run *run, enum finding finding, double value)
{
	run->findings[finding] = claims[finding].keep(run->findings[finding], value);
}

void run_summarise(struct run *run)
{
	struct result_table *table = NULL;

	for (int i = 0; i < FINDING_COUNT; i++) {
		if (isnan(run->findings[i]))
			continue;
		table = table ?: run_add_table(run, &summary_form);

		double *cells = result_table_add_row(table, "%s", claims[i].label);
		double off_by = 100 * (run->findings[i] / claims[i].figure - 1);

		cells[0] = claims[i].figure;
		cells[1] = run->findings[i];
		cells[2] = i == FINDING_CORUNNER_HALO ? fmax(0, off_by) : off_by;
	}
}
