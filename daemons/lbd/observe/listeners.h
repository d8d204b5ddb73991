/* SPDX-License-Identifier: BSD-2-Clause */
/* What each service listens on, with `*` replaced by the addresses that the host has now. */
#pragma once

#include "config/config.h"

/* One range of ports, of one address and protocol. No two listeners of a config overlap. */
struct listener {
	struct address address;
	uint16_t first_port, last_port;
	uint8_t protocol;
	bool wildcard; /* it comes from `*` */

	/* Of the address: */
	enum lb_placement placement;
	bool unrouted;	    /* but for the VIP tun, this host has no route to it */
	bool on_link;	    /* it is a neighbour's, as on a VRRP standby */
	int holder_ifindex; /* of the link that has it, or 0; under `*`, of loopback or the VRF */
};

/* What `*` stands for. */
struct wildcard {
	struct address *addresses; /* the host's, each once */
	size_t address_count;
	struct listener *named; /* which win over it, in the order of listener_compare() */
	size_t named_count;
};

/* By address, protocol and first port. */
int listener_compare(const void *a, const void *b);
/* Port 0 stands for any. */
bool listener_has_port(const struct listener *listener, uint16_t port);

/* What a backend gets of it: the same ports, unless the backend has one. */
struct listener listener_at_backend(const struct listener *listener,
				    const struct endpoint *backend);

/* To an array that began as NULL. */
int listeners_append(struct listener **listeners, size_t *count, struct listener listener);
/* Sorts them, and joins those that overlap. Returns how many are left. */
size_t listeners_merge(struct listener *listeners, size_t count);

bool listeners_have_wildcard(const struct config *config);

/* Completes a wildcard that has its addresses, in any order. These two fail only for memory. */
int wildcard_finish(struct wildcard *wildcard, const struct config *config);
/* Appends the service's to an array, leaving what is "of the address" zero. */
int listeners_expand(const struct service_config *service, const struct wildcard *wildcard,
		     struct listener **listeners, size_t *count);
void wildcard_clear(struct wildcard *wildcard);
