/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Chooses at most one option for each item, so that the nodes hold them and their value is
 * greatest: a knapsack with several sacks and two weights. It tries a few greedy orders, then
 * searches for a bounded number of steps, which is exact for the dozen or so guests that compete on
 * most hosts.
 */
#pragma once

#include "decide/node_usage.h"

#define PACKING_OPTIONS_MAX 5
#define PACKING_NONE (-1)

struct packing_option {
	struct placement placement;
	double value;
	bool stays;	    /* the guest is there now */
	bool wanted;	    /* the last decision chose it */
	struct demand cost; /* on the placement's home; see packing_cost() for the rest */
};

struct packing_item {
	const struct guest_state *guest;
	/* Copies: among thousands of guests, each look at one misses the cache. */
	double pps;
	unsigned int pool;
	/* What the node usage still counts for the guest, and an option therefore gets for nothing.
	 */
	bool keeps_cores;
	nodemask keeps_memory;
	struct packing_option options[PACKING_OPTIONS_MAX]; /* by falling value */
	int option_count;
	int choice; /* the result: an index in `options`, or PACKING_NONE */
	/* For the caller. */
	struct decision *decision;
	bool roams; /* it is left to the scheduler, and its memory where it is */
	bool arrived;
};

/* What the node usage still counts for an item on a node, and what sitting on `nodes` adds to that.
 */
struct demand packing_kept(const struct snapshot *snapshot, const struct packing_item *item,
			   int node);
struct demand packing_cost(const struct snapshot *snapshot, const struct packing_item *item,
			   nodemask nodes, int node);

/*
 * Sets each item's choice, and books it in the node usage. Guests that are on a node may all stay,
 * even past its limits, as long as none joins them.
 */
int packing_solve(struct node_usage *usage, struct packing_item *items, size_t count);
