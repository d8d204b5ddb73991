/* SPDX-License-Identifier: BSD-2-Clause */
/* The namespace's interfaces, and the IFB devices that tcshape makes. Errors are as in rtnl.h. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>

#include "act/rtnl.h"

struct link {
	int index;
	char name[IF_NAMESIZE];
	unsigned int type; /* ARPHRD_* */
	unsigned int queue_packets;
	bool up;
	int ifb_of; /* for one of our IFBs, the index of the interface that it serves; else 0 */
};

struct links {
	struct link *items;
	size_t count;
};

int links_read(struct rtnl *rtnl, struct links *links);
/* False if one has been deleted since they were read. */
bool links_remain(struct rtnl *rtnl, const struct links *links);
void links_free(struct links *links);

/* Each gives NULL if there is none. */
const struct link *links_by_index(const struct links *links, int index);
const struct link *links_by_name(const struct links *links, const char *name);
const struct link *links_ifb_of(const struct links *links, int index);

/* Whether packets start with an Ethernet header, and whether with that or with the IP header. */
bool link_has_ethernet(const struct link *link);
bool link_can_be_shaped(const struct link *link);

void link_ifb_name(int served_index, char name[IF_NAMESIZE]);
/* Makes the IFB of an interface, still down, and describes it in `ifb`. */
int link_add_ifb(struct rtnl *rtnl, int served_index, struct link *ifb);
int link_raise_ifb(struct rtnl *rtnl, int index);
int link_delete(struct rtnl *rtnl, int index);
