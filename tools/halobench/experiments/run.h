/* SPDX-License-Identifier: BSD-2-Clause */
/* A run of the model: its parameters, its experiments, and the tables that they fill. */
#pragma once

#include "report/result_table.h"
#include "model/flow_table.h"
#include "model/readings.h"
#include "model/tuples.h"

#define RUN_MAX_TABLES 20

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
	FINDING_CUCKOO_FILL,
	FINDING_SINGLE_HASH_FILL_LEAST,
	FINDING_SINGLE_HASH_FILL_MOST,
	FINDING_COUNT,
};

struct run {
	struct params given; /* as the user set them */
	struct params params;
	struct figure findings[FINDING_COUNT]; /* NAN until an experiment finds them */
	size_t table_count;
	struct result_table tables[RUN_MAX_TABLES];
};

/* HALO's throughput over software's. */
struct gains {
	struct figure blocking, nonblocking;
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
	{ "blocking", "BLOCKING", 2, NULL }, \
	{ "nonblocking", "NON-BLOCKING", 2, NULL }, \
	{ "overlapped", "OVERLAPPED", 2, NULL }
/* clang-format on */
#define COMPARISON_CELLS (METHOD_SRAM_TCAM + 1)
#define SPEEDUP_UNIT "throughput over software's"

/* Release it with free(). */
struct run *run_new(const struct params *given);
struct result_table *run_add_table(struct run *run, const struct result_form *form);
/* Keeps the larger of a finding and `value`, or the smaller for one that is a least. */
void run_find(struct run *run, enum finding finding, struct figure value);
/* Finds the gains of a workload of one table, or of tuples. */
void run_find_single(struct run *run, const struct gains *gains);
void run_find_tuples(struct run *run, const struct gains *gains);
/* Lists those under each reading, if there are any. */
void run_list_readings(struct run *run);
/* Sets the findings so far beside the paper's figures, if there are any. */
void run_summarise(struct run *run);

/* Fills cells[METHOD_SOFTWARE] with cycles for a packet, and the rest with speed-ups over that. */
void run_compare(const struct params *params, const struct workload *workload, double *cells);
/* The same, and returns the gains under every reading. */
struct gains run_compare_readings(const struct params *params, const struct workload *workload,
				  double *cells);
/* As run_compare() for a workload on a vnf_table, over its bulk lookup. */
void run_compare_bulk(const struct params *params, const struct workload *workload, double *cells);

/* Each adds its tables to the run. */
typedef void experiment(struct run *run);
experiment experiment_table_sizes, experiment_tuples, experiment_bulk, experiment_cores;
experiment experiment_sensitivity, experiment_breakdown;
experiment experiment_flow_register, experiment_single_hash;
experiment experiment_corunner, experiment_functions, experiment_energy;

/* The user's own workloads. For rules, `trace` may be NULL. */
void experiment_rules(struct run *run, const struct rule_set *set, const struct trace *trace);
void experiment_flows(struct run *run, const struct trace *trace);

/* These two write to stdout, and return a negative errno or 0. */
int output_parameters(const struct run *run, bool json);
int output_results(const struct run *run, bool json);
/* Makes the folder if it is missing, and writes KEY.svg there for each table so far with a plot. */
int output_plots(const struct run *run, const char *folder, struct error *error);
