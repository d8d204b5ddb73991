/* SPDX-License-Identifier: BSD-2-Clause */
/* Which placements could hold a guest, whatever their load, and how good each is. */
#pragma once

#include "decide/node_usage.h"

/* The packet rate that plans go by. */
double placement_pps(const struct guest_state *guest);
bool placement_is_busy(const struct thresholds *limits, const struct guest_state *guest);

/*
 * The placement around `home`: that node, or if no single node could ever hold the guest, its
 * nearest neighbours too. Sets no nodes, and says why, if there is none.
 */
enum obstacle placement_around(const struct snapshot *snapshot, const struct guest_state *guest,
			       int home, struct placement *placement);
/* Whether the placement has a core for each vCPU, and more if it is only part of its nodes. */
bool placement_has_cpus(const struct snapshot *snapshot, const struct guest_state *guest,
			nodemask nodes);

/* The node itself, or for one with no CPUs the nearest that has some. */
int placement_nearest_with_cpus(const struct topology *topology, int node);

/* The packets a second that the guest would serve on their NIC's node. */
double placement_local_pps(const struct snapshot *snapshot, const struct guest_state *guest,
			   nodemask nodes);
/* Least distance over the distance from `node` to the guest's NICs: 1 beside them. */
double placement_closeness(const struct snapshot *snapshot, const struct guest_state *guest,
			   int node);
/* From 1 beside the guest's NICs to 0 on the farthest node. A shared socket or L3 counts. */
double placement_nearness(const struct snapshot *snapshot, const struct guest_state *guest,
			  int node);
/* The packets a second that must become local to pay for moving the memory that is on `from`. */
double placement_price_pps(const struct snapshot *snapshot, const struct guest_state *guest,
			   nodemask from);
/* The same, for making unpinned threads that keep `cores` busy run far from their memory. */
double placement_push_price_pps(const struct snapshot *snapshot, double cores);
/* How long it takes to move the memory that is on `from`; 0 if moves need not pay. */
uint64_t placement_move_ns(const struct snapshot *snapshot, const struct guest_state *guest,
			   nodemask from);
/* The share of the guest's resident memory that is on those nodes. */
double placement_memory_share(const struct snapshot *snapshot, const struct guest_state *guest,
			      nodemask nodes);
