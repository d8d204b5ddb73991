/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions to the kernel about routes and links, over rtnetlink. */
#pragma once

#include "support/address.h"

#include <linux/rtnetlink.h>
#include <netlink/socket.h>

DEFINE_CLEANUP(struct nl_sock *, nl_socket_free)

/* A connected NETLINK_ROUTE socket. */
struct nl_sock *route_socket(struct error *error);
/* A non-blocking socket that becomes readable when a link, an address or a route changes. */
struct nl_sock *route_monitor(struct error *error);
/* Reads the monitor empty. */
void route_monitor_drain(struct nl_sock *monitor);

struct route {
	unsigned char type; /* RTN_UNICAST, or RTN_LOCAL for an address of this host */
	int ifindex;
	bool has_gateway;
	struct address gateway;
	struct address source; /* what this host would send from; all zero if it has nothing */
};

/* The way that a packet of this host would take to `to`; -ENETUNREACH if there is none. */
int route_lookup(struct nl_sock *socket, const struct address *to, struct route *route);
/* The prefix length of the entry that route_lookup() uses: 0 for a default route. */
int route_lookup_length(struct nl_sock *socket, const struct address *to);
