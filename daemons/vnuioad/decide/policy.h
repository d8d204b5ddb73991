/* SPDX-License-Identifier: BSD-2-Clause */
/* The decision: a pure function of a snapshot and the time. */
#pragma once

#include "decide/model.h"

extern const struct thresholds policy_defaults;

/*
 * Fills one decision for each guest. The caller carries out the actions, and hands each decision's
 * history back in the next snapshot. `now_ns` is above 0. Fails only with -ENOMEM.
 */
int policy_decide(const struct snapshot *snapshot, uint64_t now_ns, struct decision *decisions);

/* The nodes that a guest's threads run on: its placement, or else the node that they use most. */
nodemask policy_running_on(const struct snapshot *snapshot, const struct guest_state *guest);
/* Adds up an array by node, for those nodes and for the others. */
struct accesses policy_split(const struct snapshot *snapshot, const struct guest_state *guest,
			     const double *by_node);
/* Local and remote memory accesses, from the best source that has seen enough of them. */
enum access_source policy_accesses(const struct snapshot *snapshot, const struct guest_state *guest,
				   struct accesses *accesses);

/* Shares from 0 to 1, or NAN where unknown. */
struct affinities {
	double cpu_memory; /* of its memory accesses, those that are local */
	double cpu_nic;	   /* how close its threads run to its NICs */
	double nic_memory; /* of its memory, what is on its NICs' nodes */
};

struct affinities policy_affinities(const struct snapshot *snapshot,
				    const struct guest_state *guest);

/*
 * Folds a sample into a running average, as for every rate in a snapshot. Sample 0 only primes a
 * counter. Sample 1 is taken as it is, so that a fresh start never sees an idle host.
 */
void policy_smooth(double *average, double sample, uint64_t number);
