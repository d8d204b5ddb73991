/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Targets for the guests that the packing has left out. Such a guest is left to the scheduler,
 * unless a node near its NIC pays for the move, or its memory is in the way of a winner.
 */
#pragma once

#include "decide/packing.h"

/* How evicted guests choose among the placements with room. A plan tries them in this order. */
enum losers_method {
	LOSERS_BY_SCORE,
	LOSERS_AS_LAST_TIME, /* keeps a plan that an earlier decision drew, while it is carried out
			      */
	LOSERS_BY_LOT,
};

struct losers_choice {
	enum losers_method method;
	unsigned short random[3];
};

/*
 * Sets every item's target, and books the losers' in `planned`. One that has no target and does not
 * roam has found no place.
 */
void losers_place(const struct node_usage *present, struct node_usage *planned,
		  struct packing_item *items, size_t count, struct losers_choice *choice);

/* Whether a guest is better off there than where its memory is now, after paying for the move. */
bool losers_gains(const struct snapshot *snapshot, const struct guest_state *guest,
		  struct placement way);
/* The first obstacle, on the nodes `among`, to a guest that is to sit on `nodes`. */
enum obstacle losers_check(const struct node_usage *planned, const struct packing_item *item,
			   nodemask nodes, nodemask among, double *share);
