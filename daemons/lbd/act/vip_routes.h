/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The routes that lbd keeps, all marked with its own protocol number:
 *
 * - in route_table, one to each service address that can take flows, for a routing daemon to
 * announce;
 * - in the main table, one to the VIP tun for each service address that has no other. Without
 * it this host could not begin a connection there. The datapath picks the packets up at that
 * device;
 * - local ones to the service addresses that are not the host's, which take a packet to the
 * firewall's input hook: see enum lb_placement. A rule leads to their table.
 */
#pragma once

#include "observe/network.h"
#include "act/registry.h"

#include <vnf/tun.h>

/* Starts zeroed. The device goes with its descriptor, and its routes with it. */
struct vip_tun {
	struct vnf_tun device;
	bool wanted; /* there has been a try to make it */
	bool made;   /* at some time */
};

/* Makes it or puts it back, and returns whether it had to. One that was never made is no fault. */
bool vip_tun_ensure(struct vip_tun *tun, struct error *fault);

int vip_routes_sync(const struct registry *registry, const struct config *config,
		    const struct network *network, struct error *error);

/* Removes those for announcing. Returns their number, or a negative errno. */
int vip_routes_withdraw(struct error *error);
/* Removes them all, and the device for route lookups. */
int vip_routes_clear(struct error *error);
