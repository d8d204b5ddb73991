/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How full each node is, counting what guests may yet take as well as what they have. CPU load
 * counts only if it is tied to the node: the kernel's scheduler takes the rest to idle cores.
 */
#pragma once

#include "decide/model.h"

struct demand {
	double cores, bytes;
};

struct move {
	const struct guest_state *guest;
	nodemask nodes;
};

struct node_usage {
	const struct snapshot *snapshot;
	double cores[NODES_MAX], bytes[POOLS_MAX][NODES_MAX];
	double other_cores[NODES_MAX]; /* the part of `cores` that is no guest's */
};

void node_usage_init(struct node_usage *usage, const struct snapshot *snapshot);
/* Wherever there is a `sign`, 1 books something and -1 takes it back. */
void node_usage_add(struct node_usage *usage, int node, unsigned int pool, struct demand demand,
		    int sign);

/* The usable cores on those nodes that are within the guest's range. */
unsigned int node_usage_cores_for(const struct snapshot *snapshot, const struct guest_state *guest,
				  nodemask nodes);
/* Whether the scheduler can take an unplaced guest, and in time its memory, to any node. */
bool node_usage_can_roam(const struct snapshot *snapshot, const struct guest_state *guest);
/* How much each core that the guest uses adds to a node's tied load, if it sits on `nodes`. */
double node_usage_weight(const struct snapshot *snapshot, const struct guest_state *guest,
			 nodemask nodes, int node);
/* What a guest would take of a node if it sat on `nodes`: with room for bursts, at its maximum. */
struct demand node_usage_claim(const struct snapshot *snapshot, const struct guest_state *guest,
			       nodemask nodes, int node);
/* What node_usage_init() counts for a guest on a node. */
struct demand node_usage_footprint(const struct snapshot *snapshot, const struct guest_state *guest,
				   int node);

/* Whether a node stays within the limits with `extra` added. `share` may be NULL. */
enum obstacle node_usage_check(const struct node_usage *usage, int node, unsigned int pool,
			       struct demand extra, double *share);
bool node_usage_has_room(const struct node_usage *usage, struct move move);
/* The nodes that lack the memory for a move. */
nodemask node_usage_lacking_memory(const struct node_usage *usage, struct move move);
/* A move's CPU load leaves at once; its memory only when it is seen to be gone. */
void node_usage_move(struct node_usage *usage, struct move move, int sign);
/*
 * Guests can trade places where none could move alone, since CPU load leaves at once. Books the
 * moves that fit together, leaves only those in the array, and returns their number.
 */
size_t node_usage_trade(struct node_usage *usage, struct move *moves, size_t count);

/* Whether the nodes, taken together, are within the limit on memory. */
bool node_usage_memory_fits(const struct node_usage *usage, nodemask nodes, unsigned int pool);
/* The share of a pool that moves may fill: all of it for huge pages, which nothing else uses. */
double node_usage_pool_limit(const struct thresholds *limits, unsigned int pool);

/* The sum of a per-node array over some nodes. */
double nodes_sum(const double *values, nodemask nodes);
unsigned int nodes_cores(const struct snapshot *snapshot, nodemask nodes);
double nodes_capacity(const struct snapshot *snapshot, nodemask nodes, unsigned int pool);
nodemask nodes_all(const struct snapshot *snapshot);
