/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs the real policy against a model of a host, one simulated second a step. Threads move at
 * once, memory at SIMULATOR_BYTES_PER_S, and accesses follow resident pages. report/scheduler.h
 * shares out the CPUs.
 */
#pragma once

#include "report/scheduler.h"

#define SIMULATOR_BYTES_PER_S 0x1p30

struct simulator {
	const struct scenario *scenario;
	/* policy_decide(), unless a benchmark puts another policy in its place. */
	int (*decide)(const struct snapshot *snapshot, uint64_t now_ns, struct decision *decisions);
	uint64_t elapsed_ns;
	/* The last decision: what the policy saw, through noise and smoothing, and what it said. */
	struct snapshot seen;
	struct decision *decisions;
	/* The true loads, placements and memory at that moment, before its actions took effect. */
	struct snapshot truth;

	struct cpu_demand *demands; /* by guest */
	double other_cores[NODES_MAX], other_bytes[NODES_MAX];
	double (*nic_pps)[TOPOLOGY_NICS_MAX]; /* by guest and NIC */
	size_t next_change;
	unsigned short random[3];
};

/* Both arguments must outlive it. NULL for lack of memory. */
struct simulator *simulator_new(const struct scenario *scenario, const struct thresholds *limits);
void simulator_free(struct simulator *simulator);
DEFINE_CLEANUP(struct simulator *, simulator_free)

/* Carries out the last decisions, lets a second pass, and decides again. */
int simulator_step(struct simulator *simulator);

/* The packets a second that placed guests serve on their NIC's node. */
double simulator_local_pps(const struct simulator *simulator);
