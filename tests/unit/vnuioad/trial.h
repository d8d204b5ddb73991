/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Seeded random hosts, run through the simulator and judged from its true state by arithmetic that
 * shares nothing with the policy. For the property test and the benchmark.
 */
#pragma once

#include "report/simulator.h"

struct trial {
	int overfills;	/* moves that took a node past a limit */
	int moves;	/* actions in all */
	int late_moves; /* actions after the load had been steady for TRIAL_SETTLE_S */
	int settled_s;	/* from the last change of load to the last action */
	bool searched;	/* small enough for the exhaustive search */
	double local_pps, best_pps;
};

#define TRIAL_SETTLE_S 420

/* `guests` is 0 for a random number. The load changes once, after two minutes. */
struct scenario *trial_scenario(unsigned int seed, int nodes, int guests, double noise);
struct trial trial_run(unsigned int seed, double noise);
