/* SPDX-License-Identifier: BSD-2-Clause */
/* The address that a periodic job talks to. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

union peer {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Copies an address, with another port unless that is 0. False unless it is IPv4 or IPv6. */
bool peer_set(union peer *peer, const struct sockaddr *address, uint16_t port);

uint16_t peer_port(const union peer *peer);

/* Orders two peers that peer_set() has filled. */
int peer_compare(const union peer *a, const union peer *b);

/* Returns a non-blocking socket that is connected or connecting, or a negative errno. */
int peer_connect(const union peer *peer, int type);

/* Whether an errno tells of a shortage on this host rather than of the peer or the way to it. */
bool peer_error_is_local(int error);
