/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Writes the registry into the datapath's tables, while packets are passing. Each function can be
 * repeated, and then changes only what differs. They return a negative errno.
 */
#pragma once

#include "observe/network.h"
#include "act/registry.h"

/* The settings of the balancer, its services and its backends. First after a new config. */
int map_sync_settings(const struct registry *registry, const struct config *config);
void map_sync_paths(const struct registry *registry, const struct config *config,
		    const struct network *network);

/* What the datapath must know of each link. Before attaching. */
void map_sync_links(const struct tables *tables, const struct network *network);
/* What each link's driver can do at XDP. After attaching, and again whenever it may change. */
void map_sync_xdp(const struct tables *tables, const struct network *network);

/* Decides all weights, and puts them in force at once. A slow start leaves weights_stale set. */
int map_sync_weights(struct registry *registry, uint64_t now_ns);

/* Tells standing flows from a backlog, by the fewest that a backend has lately had. Call it often.
 */
void map_sync_backlogs(struct registry *registry, uint64_t now_ns);
