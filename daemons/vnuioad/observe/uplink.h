/* SPDX-License-Identifier: BSD-2-Clause */
/* The physical NICs behind a guest's port, found by a walk over the host's links. */
#pragma once

#include "config/config.h"
#include "observe/definition.h"
#include "common/net/link.h"
#include "common/report/json.h"

#define UPLINKS_MAX 16

struct link_state {
	int node;   /* a NIC's node id, or -1; -ENODEV for a link that is no NIC */
	double pps; /* smoothed */
	/* Of a PF that counts nothing for each VF: the packets of the whole port. */
	uint64_t port_packets;
	double port_pps;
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

/* Adds one with no share if there is none of that name. NULL if there is no room for it. */
struct uplink *uplinks_get(struct uplinks *uplinks, const char *name);
/* Several NICs share the port's traffic as they share their own. `override` may be NULL. */
struct uplinks uplinks_find(const struct network *network, const struct config *config,
			    const struct override *override, const struct port *port);

/* uplink_resolve.c: what the kernel's links do not show. Any thread; may block. */
/* Finds a passed-through device's node, and for a VF its PF and number, in ROOT/sys. */
void uplink_resolve_pci(const char *root, struct port *port);
/* Also asks libvirt about networks, and Open vSwitch about bridges. What fails stays unknown.
 * Without a connection, each tap is looked for in Open vSwitch. */
void uplink_resolve(virConnectPtr connection, const char *root, struct definition *definition);
void port_add_uplink(struct port *port, const char *name);

/* vf_counters.c: for a PF whose driver counts nothing for each VF. */
/* The packets of the whole port, both ways. 0 for any other link, or an unknown driver. */
uint64_t vf_read_port_packets(const struct link *pf);
/* The rate of all its VFs that are no links of the host. */
double vf_uncounted_pps(const struct network *network, const char *root, const struct link *pf);

/* ovs.c: the Bridge, Port and Interface tables of the local database, or NULL. */
json_t *ovs_read_tables(void);
/* Adds the ports of an Open vSwitch bridge, and of those patched to it. */
void ovs_find_uplinks(const json_t *tables, struct port *port);
