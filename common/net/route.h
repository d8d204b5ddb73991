/* SPDX-License-Identifier: BSD-2-Clause */
/* Questions to the kernel about routes and links, over rtnetlink. */
#pragma once

#include "common/net/address.h"

#include <linux/rtnetlink.h>
#include <netlink/msg.h>
#include <netlink/socket.h>

#define ROUTE_INTERFACES_MAX 64

DEFINE_CLEANUP(struct nl_msg *, nlmsg_free)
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

struct route_entry {
	unsigned char type;
	int length;			     /* of its prefix: 0 for a default route */
	int ifindexes[ROUTE_INTERFACES_MAX]; /* distinct; several for a multipath route */
	size_t count;
};

/* The entry of the routing table that route_lookup() uses, or only its prefix length. */
int route_lookup_entry(struct nl_sock *socket, const struct address *to, struct route_entry *entry);
int route_lookup_length(struct nl_sock *socket, const struct address *to);
