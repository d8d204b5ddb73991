/* SPDX-License-Identifier: BSD-2-Clause */
/* What the host's network looks like at one moment, as far as it matters to a config. */
#pragma once

#include "config/config.h"
#include "common/net/route.h"

#include <linux/if_ether.h>

struct link {
	int ifindex;
	char name[IF_NAMESIZE];
	uint8_t mac[ETH_ALEN];
	bool ethernet, loopback, veth;
	bool addressed;	   /* it is up, and has an address that is not link-local */
	bool to_backend;   /* the route to a backend leaves by it */
	bool balanced;	   /* named in the config, or chosen for it */
	bool autodetected; /* chosen only because clients might come by it */
	/* The host's own packets for a service, or from a local backend, pass it. */
	bool local_traffic;
};

/* The way to a backend. */
struct path {
	int ifindex; /* 0 if there is none */
	enum lb_reach reach;
	struct address source, gateway;
	uint8_t subnet_bits;
};

struct service_routes {
	struct path *paths;	   /* one for each backend of the service */
	const struct path *remote; /* the first that leaves this host, or NULL */
	bool unrouted;		   /* but for the outlet, this host has no route to the service */
};

struct network {
	struct link *links; /* all, by ifindex */
	size_t link_count;
	int tun_ifindex; /* or 0 */
	bool needs_tun;
	struct service_routes *service_routes; /* one for each service */
	struct path *paths;
	uint16_t first_ephemeral_port, last_ephemeral_port;
};

/* With no config, only the links. */
struct network *network_observe(const struct config *config, int tun_ifindex, struct error *error);
void network_free(struct network *network);
DEFINE_CLEANUP(struct network *, network_free)

struct link *network_link(const struct network *network, int ifindex);
struct link *network_link_named(const struct network *network, const char *name);
bool network_forwards(const struct link *link, int family);

/* The ports for full NAT: the longest run that the host does not use for its own connections. */
struct port_range {
	uint32_t first, count;
	bool shared; /* the host leaves too few, so these overlap with its own */
};

struct port_range network_source_ports(const struct network *network);
