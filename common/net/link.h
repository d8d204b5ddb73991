/* SPDX-License-Identifier: BSD-2-Clause */
/* A snapshot of the network namespace's links. Errors are as in netlink.h. */
#pragma once

#include "common/net/netlink.h"

#include <net/ethernet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdbool.h>

struct link {
	int ifindex;
	int master, parent; /* in this namespace, or 0 */
	char name[IF_NAMESIZE];
	char kind[16];	    /* such as "veth"; empty for a physical device */
	unsigned int flags; /* IFF_* */
	unsigned int type;  /* ARPHRD_* */
	uint32_t queue_packets;
	uint8_t mac[ETH_ALEN]; /* all zero if it has an address of another size */

	/* With LINKS_ADDRESSES: whether it has an IP address that is not link-local. */
	bool addressed;
	/* With LINKS_COUNTERS: both directions together, and the same by virtual function. */
	uint64_t packets, *vf_packets;
	size_t vf_count;
};

struct links {
	struct link *items; /* by ifindex */
	size_t count;
};

enum links_detail {
	LINKS_PLAIN,
	LINKS_ADDRESSES,
	LINKS_COUNTERS,
};

/* Free `links` whatever the outcome. */
int links_read(struct netlink *netlink, enum links_detail detail, struct links *links,
	       struct error *error);
void links_free(struct links *links);

/* Sets net.ipv4.conf.NAME.forwarding, also where /proc/sys is read-only. */
int link_forward_ipv4(const struct link *link, struct error *error);

/* NULL if there is none. */
struct link *links_by_index(const struct links *links, int ifindex);
struct link *links_by_name(const struct links *links, const char *name);

/* Whether its packets start with an Ethernet header, as loopback's do too. */
bool link_has_ethernet(const struct link *link);
/* Fails for a name that the kernel would give no link. */
int link_check_name(const char *name, struct error *error);
