/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's network links and their packet counts, from one netlink dump a sample. */
#pragma once

#include "common/error.h"

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

enum link_kind {
	LINK_OTHER,
	LINK_NIC,
	LINK_GROUP,   /* a bridge, bond or team: it has ports */
	LINK_OVS,     /* the Open vSwitch datapath, or a bridge's own port */
	LINK_STACKED, /* a VLAN, macvtap or the like: it has a parent */
	LINK_TUNNEL,
};

struct link {
	int ifindex, master, parent;
	char name[IF_NAMESIZE];
	enum link_kind kind;
	int node; /* a NIC's node id, or -1 */
	bool up;
	uint64_t packets; /* in both directions */
	double pps;	  /* smoothed */
};

struct links {
	struct link *items; /* by ifindex */
	size_t count;
	int default_route; /* an ifindex, or 0 */
	struct nl_sock *socket;
	struct nl_cache *cache;
};

/* Starts from a zeroed one. `seconds` have passed since the last call. NICs are found in ROOT/sys.
 */
int links_refresh(struct links *links, const char *root, double seconds, struct error *error);
void links_clear(struct links *links);

/* NULL if there is none. */
const struct link *links_by_index(const struct links *links, int ifindex);
const struct link *links_by_name(const struct links *links, const char *name);

/* What a PF's driver has counted for one of its VFs; 0 if it does not say. */
uint64_t links_vf_packets(const struct links *links, const char *pf, int vf);
