/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Affinity, as IPVS's persistence templates. The datapath's table holds only keyed hashes of the
 * clients, so their addresses are kept here, for a balancer that joins. Times are in ticks.
 */
#pragma once

#include "act/sync_flows.h"

/* Starts zeroed. */
struct sync_affinity {
	struct vnf_table *clients;
	uint64_t prune_cursor;
};

void sync_affinity_clear(struct sync_affinity *affinity);

/* `affinity` is NULL if there is nobody to pass it on to. */
enum sync_result sync_affinity_learn(struct sync_affinity *affinity,
				     const struct registry *registry,
				     const struct sync_entry *entry, uint64_t now);
/* Returns true, with `out` filled, if news of this flow calls for news of its client too. */
bool sync_affinity_follow(struct sync_affinity *affinity, const struct tables *tables,
			  const struct lb_flow *flow, uint64_t now, struct sync_entry *out);
/* Lists them all, from a cursor of 0. Returns 1, or -ENOENT for one that is over, or 0 at the end.
 */
int sync_affinity_next(struct sync_affinity *affinity, const struct tables *tables,
		       uint64_t *cursor, uint64_t now, struct sync_entry *out);
/* Forgets some of those that are over. */
void sync_affinity_prune(struct sync_affinity *affinity, const struct tables *tables, uint64_t now);
