/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The routes that lbd keeps, all marked with its own protocol number:
 *
 * - in route_table, one to each service address that can take flows, for a routing daemon to
 * announce;
 * - in the main table, one to the VIP tun for each service address that has no other.
 */
#pragma once

#include "observe/network.h"
#include "decide/registry.h"

#define VIP_ROUTES_PROTOCOL 118

int vip_routes_sync(const struct registry *registry, const struct config *config,
		    const struct network *network, struct error *error);

/* Removes them all. Returns how many of them were for announcing, or a negative errno. */
int vip_routes_clear(struct error *error);
