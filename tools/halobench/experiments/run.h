/* SPDX-License-Identifier: BSD-2-Clause */
/* A run of the model: its parameters, its experiments, and the tables that they fill. */
#pragma once

#include "report/result_table.h"
#include "model/simulation.h"

#include <vnf/classifier.h>

#define RUN_MAX_TABLES 16

/* The figures that the paper states too. */
enum finding {
	FINDING_SINGLE,
	FINDING_SINGLE_NONBLOCKING,
	FINDING_BEYOND_LLC,
	FINDING_TUPLES,
	FINDING_CORUNNER_HALO,
	FINDING_CORUNNER_LEAST,
	FINDING_CORUNNER_MOST,
	FINDING_FUNCTIONS_LEAST,
	FINDING_FUNCTIONS_MOST,
	FINDING_FUNCTIONS_NONBLOCKING_LEAST,
	FINDING_FUNCTIONS_NONBLOCKING_MOST,
	FINDING_COUNT,
};

struct run {
	struct params given; /* as the user set them */
	struct params params;
	double findings[FINDING_COUNT]; /* NAN until an experiment finds them */
	size_t table_count;
	struct result_table tables[RUN_MAX_TABLES];
};

/* The columns that run_compare() and run_compare_bulk() fill. */
/* clang-format off */
#define COMPARISON_COLUMNS \
	{ "software_cycles", "SOFTWARE CYCLES", 0, NULL }, \
	{ "blocking", "BLOCKING", 2, "HALO blocking" }, \
	{ "nonblocking", "NON-BLOCKING", 2, "HALO non-blocking" }, \
	{ "tcam", "TCAM", 2, "TCAM" }, \
	{ "sram_tcam", "SRAM-TCAM", 2, "SRAM-TCAM" }
#define BULK_COLUMNS \
	{ "bulk_cycles", "BULK CYCLES", 0, NULL }, \
	{ "blocking", "BLOCKING", 2, "HALO blocking" }, \
	{ "nonblocking", "NON-BLOCKING", 2, "HALO non-blocking" }, \
	{ "overlapped", "OVERLAPPED", 2, "HALO non-blocking, overlapped" }
/* clang-format on */
#define COMPARISON_CELLS (METHOD_SRAM_TCAM + 1)
#define SPEEDUP_UNIT "throughput over software's"

/* Returns NULL without memory. Release it with free(). */
struct run *run_new(const struct params *given);
struct result_table *run_add_table(struct run *run, const struct result_form *form);

/* Keeps the larger, or the smaller, of a finding and `value`. */
void run_keep_most(struct run *run, enum finding finding, double value);
void run_keep_least(struct run *run, enum finding finding, double value);

/* Fills cells[METHOD_SOFTWARE] with cycles for a packet, and the rest with speed-ups over that. */
int run_compare(const struct params *params, const struct workload *workload, double *cells);
/* The same for a workload on a vnf_table, over its bulk lookup. */
int run_compare_bulk(const struct params *params, const struct workload *workload, double *cells);

/* The experiments. Each adds its tables, and returns 0 or a negative errno. */
int experiment_table_sizes(struct run *run);
int experiment_tuples(struct run *run);
int experiment_bulk(struct run *run);
int experiment_cores(struct run *run);
int experiment_sensitivity(struct run *run);
int experiment_breakdown(struct run *run);
int experiment_corunner(struct run *run);
int experiment_functions(struct run *run);
int experiment_energy(struct run *run);

/* The user's own workloads. `headers` may be NULL for rules. */
int experiment_rules(struct run *run, const struct vnf_rule *rules, size_t rule_count,
		     const struct vnf_header *headers, size_t header_count);
int experiment_flows(struct run *run, const struct vnf_header *headers, size_t count);

/* Sets the findings so far beside the paper's figures, if there are any. */
void run_summarise(struct run *run);
