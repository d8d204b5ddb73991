/* SPDX-License-Identifier: BSD-2-Clause */
/* What the host's network looks like at one moment, as far as it matters to a config. */
#pragma once

#include "observe/listeners.h"
#include "observe/source_ports.h"
#include "common/net/link.h"

#define NETWORK_ROUTE_PROTOCOL 118 /* marks the routes and rules that lbd makes */

/* What lbd has to do with a link. */
struct interface {
	const struct link *link;
	bool ethernet, loopback;
	bool to_backend;   /* the route to a backend leaves by it */
	bool named;	   /* in the config */
	bool balanced;	   /* the datapath takes what comes by it */
	bool replies_only; /* but begins no flow, since the config names others */
	bool autodetected; /* chosen only because clients might come by it */
	bool spare;	   /* and has no address, so they are not even likely to */
	/* The host's own packets for a service, or from a local backend, pass it. */
	bool local_traffic;
	bool verdicts; /* what the firewall lets pass comes by it */
};

/* The way to a backend. */
struct path {
	int ifindex; /* 0 if there is none */
	enum lb_reach reach;
	struct address source, gateway;
	uint8_t subnet_bits;
	/* The service's first `source` of this IP version that is the host's, or all zero. */
	struct address own_source;
};

struct service_routes {
	struct listener *listeners; /* none, if `*` has no address left */
	size_t listener_count;
	struct path *paths;	   /* one for each backend of the service */
	const struct path *remote; /* the first that leaves this host, or NULL */
	bool colocated;		   /* some backend is this host */
};

struct network {
	struct links links;
	struct interface *interfaces; /* one for each link */
	int tun_ifindex;	      /* or 0 */
	int vrf_ifindex;	      /* of the VRF that lbd runs in, or 0 */
	bool needs_tun;
	bool deaf;			       /* no interface is left that clients could come by */
	struct service_routes *service_routes; /* one for each service */
	struct path *paths;
	struct listener *listeners; /* of all services, in their order */
	size_t listener_count;
	struct port_range ephemeral_ports;
	/* For full NAT, but for the avoided ones: those that a service has on one of its sources.
	 */
	struct port_range source_ports;
	struct port_set avoided_ports;
	bool ranges_ephemeral; /* a service's range has some of the host's ephemeral ports */
	bool shares_ports;     /* the host leaves too few, so the two overlap */
};

/* With no config, only the links. */
struct network *network_observe(const struct config *config, int tun_ifindex, struct error *error);
void network_free(struct network *network);
DEFINE_CLEANUP(struct network *, network_free)

/* Makes LB_PLACED_CLAIMED each IPv4 address that is routed here, which one on a link is not. */
void network_claim(struct network *network);

/* Whether a service listens on this family, or has a backend of it. Protocol 0 stands for any. */
bool network_serves(const struct network *network, const struct config *config, int family,
		    uint8_t protocol);

/* NULL if there is none. */
struct interface *network_interface(const struct network *network, int ifindex);

/* Whether the datapath can read the link's packets. */
bool network_can_read(const struct link *link);
bool network_wants_xdp(const struct interface *interface);
/* The VRF that the link is in, or is. NULL for none. */
const struct link *network_vrf_of(const struct network *network, const struct link *link);
