/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Seeded random hosts, run through the simulator on the shipped defaults, and judged from its true
 * state by arithmetic that shares nothing with the policy. For the property test and the benchmark.
 */
#pragma once

#include "report/simulator.h"

/* Load bursts and changes until TRIAL_STEADY_S. Places are held for ten minutes after that. */
#define TRIAL_BURSTS_S 120
#define TRIAL_STEADY_S 720
#define TRIAL_SETTLED_S (TRIAL_STEADY_S + 900)
#define TRIAL_END_S (TRIAL_SETTLED_S + 300)
#define TRIAL_GUESTS_MAX 48
/* No guest's work may wait for a larger share than with no daemon, by more than this. */
#define TRIAL_WAIT_RULE 0.02

enum placer_kind {
	PLACER_NONE,
	PLACER_STATIC,
	PLACER_GREEDY,
	PLACER_VNUIOAD,
	PLACER_COUNT,
};

struct trial_result {
	/* The share of each guest's work that waited: while load changed, and once it was steady.
	 */
	double waits[TRIAL_GUESTS_MAX][2];
	double harm;	    /* the most that any of those is above no daemon's */
	int overfills;	    /* moves that took a node past its limit on memory */
	double fullest_cpu; /* the most tied load, as a share of its cores, that a move took a node
			       to */
	int late_moves;	    /* actions after TRIAL_SETTLED_S */
	int settled_s;	    /* from TRIAL_STEADY_S to the last action */
	double moved_bytes; /* of pages */
	/* Packets a second with threads and memory on their NIC's node: at the end, and on average.
	 */
	double local_pps, mean_local_pps;
};

struct trial {
	struct trial_result results[PLACER_COUNT];
	double best_pps, mean_best_pps; /* upper bounds of those two, under TRIAL_WAIT_RULE */
};

/* trial_hosts.c. `nodes` and `guests` are 0 for random numbers. */
struct scenario *trial_scenario(unsigned int seed, int nodes, int guests, double noise);

/* trial_peers.c: what vnuioad is compared with, in the form of policy_decide(). */
int trial_no_daemon(const struct snapshot *host, uint64_t now_ns, struct decision *decisions);
int trial_static(const struct snapshot *host, uint64_t now_ns, struct decision *decisions);
int trial_greedy(const struct snapshot *host, uint64_t now_ns, struct decision *decisions);

/* trial_bound.c: the most local traffic that is possible at this moment of a run with no daemon. */
double trial_bound(const struct simulator *simulator);

/* Runs no daemon and vnuioad, and the other two if `with_peers`. */
struct trial trial_run(unsigned int seed, double noise, bool with_peers);
