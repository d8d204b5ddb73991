/* SPDX-License-Identifier: BSD-2-Clause */
/* Where each guest should end up, leaving aside when it may go there. */
#pragma once

#include "decide/node_usage.h"

/* Fills each decision's target, reason, NIC node and obstacle. Fails only with -ENOMEM. */
int plan_targets(const struct node_usage *usage, struct decision *decisions);

/* The placement with room that is closest to a starting guest's NICs; no nodes if there is none. */
struct placement plan_start(const struct snapshot *snapshot, const struct guest_state *guest,
			    bool beside_nic_only);

/* Less of a guest's memory than this is not worth a move, even when it is in another's way. */
#define PLAN_STRAY_SHARE 0.02

/* Why memory cannot be moved to `nodes`, or MEMORY_IS_REMOTE if it can. */
enum memory_reason plan_memory_obstacle(const struct snapshot *snapshot,
					const struct guest_state *guest, nodemask nodes);
