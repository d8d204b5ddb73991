/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a workload on the machine. Every run of a simulation starts from the same warm LLC. */
#pragma once

#include "model/timing.h"

struct simulation {
	const struct params *params;
	const struct workload *workload;
	struct cache warm_llc;
	struct packet packets[PARAMS_MAX_BATCH];
	uint64_t first_packet; /* those before it warmed the LLC */
	unsigned int cores;    /* that run the workload: 1 unless the caller changes it */
	enum level forced;     /* LEVEL_ANY unless the caller changes it */
};

/* For each packet, averaged over the measured ones. */
struct outcome {
	double cycles; /* elapsed, so it falls as cores are added */
	struct spent spent;
	double llc_reads, dram_reads; /* for software, its misses in L2 and in the LLC */
};

struct corunner_outcome {
	double cycles_per_instruction;
	double l1_miss_ratio;
};

struct simulation *simulation_new(const struct params *params, const struct workload *workload);
void simulation_free(struct simulation *simulation);
DEFINE_CLEANUP(struct simulation *, simulation_free)

struct outcome simulation_run(struct simulation *simulation, enum method method);
/*
 * Runs a function beside `*method` on the core's other thread, or alone if that is NULL. The
 * function loads at random from a small hot set and from `cold_kib` of other data.
 */
struct corunner_outcome simulation_corun(struct simulation *simulation, const enum method *method,
					 double cold_kib);
