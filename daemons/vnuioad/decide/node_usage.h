/* SPDX-License-Identifier: BSD-2-Clause */
/* How full each node is, counting what guests may yet take as well as what they have. */
#pragma once

#include "decide/model.h"

struct usage {
	double cores, bytes;
};

struct node_usage {
	const struct thresholds *limits;
	const struct snapshot *snapshot;
	double cores[NODES_MAX], bytes[NODES_MAX][POOLS_MAX];
};

void node_usage_init(struct node_usage *ledger, const struct thresholds *limits,
		     const struct snapshot *snapshot);
void node_usage_add(struct node_usage *ledger, int node, unsigned int pool, struct usage usage);

/* What a guest would use of a node, if it sat on `nodes`, at its configured maximum. */
struct usage node_usage_claim(const struct snapshot *snapshot, const struct guest_state *guest,
			      nodemask nodes, int node);
/* What node_usage_init() counts for a guest on a node. */
struct usage node_usage_footprint(const struct snapshot *snapshot, const struct guest_state *guest,
				  int node);

/* Whether a node stays within the limits with `extra` added. `share` may be NULL. */
enum obstacle node_usage_check(const struct node_usage *ledger, int node, unsigned int pool,
			       struct usage extra, double *share);
/* The same for a guest that moves to `nodes`. */
enum obstacle node_usage_check_move(const struct node_usage *ledger,
				    const struct guest_state *guest, nodemask nodes, double *share);
/* Those of `nodes` that lack the memory for that move. */
nodemask node_usage_lacking_memory(const struct node_usage *ledger, const struct guest_state *guest,
				   nodemask nodes);
/* Books a move. Its CPU load leaves at once; its memory only when it is seen to be gone. */
void node_usage_move(struct node_usage *ledger, const struct guest_state *guest, nodemask nodes);

struct move {
	const struct guest_state *guest;
	nodemask nodes;
};

/*
 * Guests can trade places where none could move alone, since CPU load leaves at once. Books the
 * moves that fit together, leaves only those in the array, and returns their number.
 */
size_t node_usage_trade(struct node_usage *ledger, struct move *moves, size_t count);

bool node_usage_is_overloaded(const struct node_usage *ledger, int node);
/* Whether the nodes, taken together, are within the limit on memory. */
bool node_usage_memory_fits(const struct node_usage *ledger, nodemask nodes, unsigned int pool);
/* The share of a pool that moves may fill: all of it for huge pages, which nothing else uses. */
double node_usage_pool_limit(const struct thresholds *limits, unsigned int pool);

/* The sum of a per-node array over some nodes. */
double nodes_sum(const double *values, nodemask nodes);
nodemask nodes_all(const struct snapshot *snapshot);
