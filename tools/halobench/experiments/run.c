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
		run->findings[i] = figure_of(NAN);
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

struct gains run_compare_readings(const struct params *params, const struct workload *workload,
				  double *cells)
{
	CLEANUP(simulation_free) struct simulation *simulation = simulation_new(params, workload);
	struct figure software = figure_cycles(simulation, METHOD_SOFTWARE);
	struct figure gains[COMPARISON_CELLS];

	cells[METHOD_SOFTWARE] = software.under[READING_AS_SET];
	for (int method = METHOD_BLOCKING; method < COMPARISON_CELLS; method++) {
		gains[method] = figure_divide(software, figure_cycles(simulation, method));
		cells[method] = gains[method].under[READING_AS_SET];
	}
	return (struct gains){ gains[METHOD_BLOCKING], gains[METHOD_NONBLOCKING] };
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
	.note = "The model's result is the range from LOW to HIGH, over the readings that the paper's\n"
		"text allows. AS SET is the one reading of the other tables; its default was chosen with\n"
		"the paper's results known. OFF BY is the range's distance from the paper's figure.",
	.rows = "figure",
	.columns = { { "paper", "PAPER", 1, NULL },
		     { "low", "LOW", 2, NULL },
		     { "high", "HIGH", 2, NULL },
		     { "model", "AS SET", 2, NULL },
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
	[FINDING_CUCKOO_FILL] = { "a full table's fill %, cuckoo, least", 95, fmin },
	[FINDING_SINGLE_HASH_FILL_LEAST] = { "a full table's fill %, single hash, least", 20,
					     fmin },
	[FINDING_SINGLE_HASH_FILL_MOST] = { "a full table's fill %, single hash, most", 20, fmax },
};

void run_find(struct run *run, enum finding finding, struct figure value)
{
	double *found = run->findings[finding].under;

	for (int i = 0; i <= READINGS; i++)
		found[i] = claims[finding].keep(found[i], value.under[i]);
}

void run_find_single(struct run *run, const struct gains *gains)
{
	run_find(run, FINDING_SINGLE, gains->blocking);
	run_find(run, FINDING_SINGLE_NONBLOCKING, gains->nonblocking);
}

void run_find_tuples(struct run *run, const struct gains *gains)
{
	run_find(run, FINDING_TUPLES, gains->blocking);
	run_find(run, FINDING_TUPLES, gains->nonblocking);
}

static bool is_found(const struct run *run, enum finding finding)
{
	return !isnan(run->findings[finding].under[READING_AS_SET]);
}

static const struct result_form readings_form = {
	.key = "readings",
	.title = "Each reading that the paper's text allows",
	.note = "HALO's best throughput over rte_hash's. The paper does not settle how many tuples\n"
		"software searches, whether a query's lookups overlap, or whether an engine computes\n"
		"in a few cycles or saves only the stated 48.1%.",
	.rows = "software searches; lookups run; engine",
	.columns = { { "single_lookup", "SINGLE: BLOCKING", 2, NULL },
		     { "single_lookup_nonblocking", "NON-BLOCKING", 2, NULL },
		     { "tuple_search", "TUPLES", 1, NULL } },
};

void run_list_readings(struct run *run)
{
	if (!is_found(run, FINDING_SINGLE) && !is_found(run, FINDING_TUPLES))
		return;

	struct result_table *table = run_add_table(run, &readings_form);

	for (int i = 0; i < READINGS; i++) {
		double *cells = result_table_add_row(
			table, "%s; %s; %s", i & READING_EVERY_TUPLE ? "every tuple" : "to a match",
			i & READING_OVERLAP ? "at once" : "in turn",
			i & READING_SAVING ? "stated saving" : "few cycles");

		cells[0] = run->findings[FINDING_SINGLE].under[i];
		cells[1] = run->findings[FINDING_SINGLE_NONBLOCKING].under[i];
		cells[2] = run->findings[FINDING_TUPLES].under[i];
	}
}

void run_summarise(struct run *run)
{
	struct result_table *table = NULL;

	for (int i = 0; i < FINDING_COUNT; i++) {
		if (!is_found(run, i))
			continue;
		table = table ?: run_add_table(run, &summary_form);

		double *cells = result_table_add_row(table, "%s", claims[i].label);
		struct range range = figure_range(run->findings[i]);
		double nearest = fmin(fmax(claims[i].figure, range.least), range.most);
		double off_by = 100 * (nearest / claims[i].figure - 1);

		cells[0] = claims[i].figure;
		cells[1] = range.least;
		cells[2] = range.most;
		cells[3] = run->findings[i].under[READING_AS_SET];
		cells[4] = i == FINDING_CORUNNER_HALO ? fmax(0, off_by) : off_by;
	}
}
