/* SPDX-License-Identifier: BSD-2-Clause */
/* The physical NICs behind a guest's port, found by a walk over the host's links. */
#pragma once

#include "config/config.h"
#include "observe/definition.h"
#include "common/net/link.h"

#define UPLINKS_MAX 16

struct link_state {
	int node;   /* a NIC's node id, or -1; -ENODEV for a link that is no NIC */
	double pps; /* smoothed */
};

/* The host's links, from one netlink dump a sample. Starts zeroed. */
struct network {
	struct links links;
	struct link_state *states; /* one for each link */
	int default_ifindex;	   /* of the default route, or 0 */
};

/* `seconds` have passed since the last call. NICs are found in ROOT/sys. */
int network_sample(struct network *network, const char *root, double seconds, struct error *error);
void network_clear(struct network *network);

struct uplink {
	char name[IF_NAMESIZE];
	int node;     /* an id, or -1 */
	double share; /* of the port's traffic */
};

struct uplinks {
	struct uplink items[UPLINKS_MAX];
	int count;
};

/* Several NICs share the port's traffic as they share their own. `override` may be NULL. */
struct uplinks uplinks_find(const struct network *network, const struct config *config,
			    const struct guest_config *override, const struct port *port);
