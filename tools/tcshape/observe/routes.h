/* SPDX-License-Identifier: BSD-2-Clause */
/* A snapshot of the interfaces by which the kernel would send to the peers. */
#pragma once

#include "config/link_info.h"

/* The route to an address, or to the first address of a prefix. */
struct peer_route {
	int *ifindexes; /* several for a multipath route */
	size_t count;	/* 0 if there is no route */
	bool is_default;
	bool local;	  /* the address is this host's own */
	int neighbour_on; /* for a link-local address, the first interface that knows it, or 0 */
};

struct routes {
	struct peer_route uplink; /* the default route */
	const struct peers *peers;
	struct peer_route items[]; /* by selector */
};

struct routes *routes_observe(struct netlink *netlink, const struct peers *peers,
			      struct error *error);
void routes_free(struct routes *routes);
DEFINE_CLEANUP(struct routes *, routes_free)
