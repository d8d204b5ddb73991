// SPDX-License-Identifier: BSD-2-Clause
/* The paper's Figure 8: how well flow registers of several sizes count. */
#include "experiments/run.h"
#include "model/flow_register.h"

#define LEAST_BITS 16
/* The paper's register, and the count below which it hands lookups to software. */
#define HYBRID_BITS 32
#define HYBRID_FLOWS 64

static const struct result_form register_form = {
	.key = "flow_register",
	.title = "The flow register's accuracy",
	.note = "The mean error of its estimate, in percent, by its size. IN SOFTWARE is the share of\n"
		"windows in which 32 bits count under 64 flows, so that hybrid mode chooses software.",
	.rows = "flows",
	.columns = { { "error_percent_16", "16 BITS", 1, NULL },
		     { "error_percent_32", "32 BITS", 1, NULL },
		     { "error_percent_64", "64 BITS", 1, NULL },
		     { "error_percent_128", "128 BITS", 1, NULL },
		     { "error_percent_256", "256 BITS", 1, NULL },
		     { "software_percent", "IN SOFTWARE %", 1, NULL } },
};

static double mean_error_percent(uint32_t bits, uint32_t flows, uint32_t windows)
{
	double sum = 0;

	for (uint32_t window = 0; window < windows; window++)
		sum += fabs(flow_register_estimate(bits, flows, window) - flows);
	return 100 * sum / windows / flows;
}

static double software_percent(uint32_t flows, uint32_t windows)
{
	uint32_t few = 0;

	for (uint32_t window = 0; window < windows; window++)
		few += flow_register_estimate(HYBRID_BITS, flows, window) < HYBRID_FLOWS;
	return 100.0 * few / windows;
}

void experiment_flow_register(struct run *run)
{
	static const uint32_t counts[] = { 8, 16, 32, 48, 64, 96, 128, 256, 512, 1024 };
	struct result_table *table = run_add_table(run, &register_form);
	uint32_t windows = run->params.register_windows;

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		double *cell = result_table_add_row(table, "%u", counts[i]);

		for (uint32_t bits = LEAST_BITS; bits <= FLOW_REGISTER_MAX_BITS; bits *= 2)
			*cell++ = mean_error_percent(bits, counts[i], windows);
		*cell = software_percent(counts[i], windows);
	}
}
