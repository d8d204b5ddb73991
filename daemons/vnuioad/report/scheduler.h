/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The simulator's model of the kernel's scheduler. A placed or pinned guest stays on its nodes. Any
 * other runs on its own node until every core there is busy, and then spills over to the nodes with
 * the least load. The threads on a node share it equally.
 */
#pragma once

#include "config/scenario.h"

/* What a core's second thread adds to its throughput. */
#define SCHEDULER_SMT_GAIN 0.25

struct cpu_demand {
	double cores; /* the threads that the guest wants to run */
	int runs_on;  /* while it has no placement; -1 for all nodes alike */
	/* The result: the share of its work that waits, for a CPU or for a busy SMT sibling. */
	double wait;
};

/* Sets the CPU use and waits of the host's guests, and the load of its nodes. */
void scheduler_run(struct snapshot *host, const double *other_cores, struct cpu_demand *demands);
