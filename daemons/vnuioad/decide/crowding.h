/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Unpinned guests take no room, as the scheduler moves them off a node whose cores are all busy.
 * But they then run far from their memory, and a newcomer's traffic must pay for that.
 */
#pragma once

#include "decide/packing.h"

/*
 * Withdraws each move whose traffic would not pay for the threads that it pushes off its nodes, and
 * adds those nodes to the decision's `crowded`. The items come busiest first, with their reasons.
 * Returns whether it has withdrawn any.
 */
bool crowding_withdraw(const struct node_usage *present, const struct decision *decisions,
		       const struct packing_item *items, size_t count);
