/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions to the kernel about routes. Errors are as in netlink.h. */
#pragma once

#include "common/net/address.h"
#include "common/net/netlink.h"

#define ROUTE_LINKS_MAX 64

/* All zero if there is no route. */
struct route {
	unsigned char type;		/* RTN_UNICAST, or RTN_LOCAL for an address of this host */
	int ifindexes[ROUTE_LINKS_MAX]; /* distinct; several for the entry of a multipath route */
	size_t count;

	/* Of ROUTE_ENTRY: */
	unsigned int length; /* of its prefix */
	bool is_default;
	unsigned char protocol; /* who made it */

	/* Of ROUTE_NEXT_HOP: */
	bool has_gateway;
	struct address gateway;
	struct address source; /* what this host would send from; all zero if it has nothing */
};

enum route_view {
	ROUTE_NEXT_HOP,		       /* the way that a packet of this host would take */
	ROUTE_ENTRY = RTM_F_FIB_MATCH, /* the entry of the routing table that it would match */
};

/* The ifindex of the VRF that this process runs in, as by "ip vrf exec", or 0. Lookups go there. */
int route_vrf(void);

int route_lookup(struct netlink *netlink, const struct address *to, enum route_view view,
		 struct route *route);
/* The entry of IPv4's default route, or else of IPv6's. */
int route_default(struct netlink *netlink, struct route *route);

/* A socket that becomes readable when a link, an address, a route or forwarding changes. */
struct netlink *route_monitor(struct error *error);
