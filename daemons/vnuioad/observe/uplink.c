// SPDX-License-Identifier: BSD-2-Clause
#include "observe/uplink.h"

#include <string.h>

#define DEPTH_MAX 8
/* A NIC with less of the traffic than this is a bond's standby, and sees only broadcasts. */
#define SHARE_MIN 0.05

struct walk {
	const struct links *links;
	const struct config *config;
	struct uplinks found;
	bool routed;
};

static void add(struct walk *walk, const char *name, int node, double weight)
{
	const struct nic_config *override = config_nic(walk->config, name);
	struct uplinks *found = &walk->found;

	for (int i = 0; i < found->count; i++) {
		if (strcmp(found->items[i].name, name) == 0)
			return;
	}
	if (found->count == UPLINKS_MAX)
		return;

	struct uplink *uplink = &found->items[found->count++];

	*uplink =
		(struct uplink){ .node = override ? (int) override->node : node, .share = weight };
	snprintf(uplink->name, sizeof(uplink->name), "%s", name);
}

static void descend(struct walk *walk, const struct link *link, int depth);

static void follow_default_route(struct walk *walk)
{
	if (walk->routed)
		return;
	walk->routed = true;
	descend(walk, links_by_index(walk->links, walk->links->default_route), 0);
}

static void descend(struct walk *walk, const struct link *link, int depth)
{
	const struct links *links = walk->links;

	if (!link || depth > DEPTH_MAX)
		return;
	if (link->kind == LINK_NIC || config_nic(walk->config, link->name)) {
		add(walk, link->name, link->node, link->up ? link->pps + 1 : 1e-3);
	} else if (link->kind == LINK_STACKED || (link->kind == LINK_TUNNEL && link->parent)) {
		descend(walk, links_by_index(links, link->parent), depth + 1);
	} else if (link->kind == LINK_TUNNEL) {
		follow_default_route(walk);
	} else if (link->kind == LINK_OVS && link->master) {
		descend(walk, links_by_index(links, link->master), depth + 1);
	} else if (link->kind != LINK_OTHER) {
		for (const struct link *port = links->items; port < links->items + links->count;
		     port++) {
			if (port->master == link->ifindex && port->kind != LINK_OVS)
				descend(walk, port, depth + 1);
		}
	}
}

static void walk_port(struct walk *walk, const struct port *port)
{
	const struct link *link = links_by_name(walk->links, port->link);

	for (int i = 0; i < port->uplink_count; i++) {
		if (*port->uplinks[i])
			descend(walk, links_by_name(walk->links, port->uplinks[i]), 0);
		else
			follow_default_route(walk);
	}
	if (port->uplink_count)
		return;
	if (link && link->master)
		link = links_by_index(walk->links, link->master);
	else if (!link)
		link = links_by_name(walk->links, port->source);
	descend(walk, link, 0);
	if (!walk->found.count && !port->isolated && (link || *port->network))
		follow_default_route(walk);
}

/* Drops the NICs below `least`, and makes the shares of the rest add up to 1. */
static void normalize(struct uplinks *uplinks, double least)
{
	double total = 0;
	int kept = 0;

	for (int i = 0; i < uplinks->count; i++) {
		if (uplinks->items[i].share < least)
			continue;
		total += uplinks->items[i].share;
		uplinks->items[kept++] = uplinks->items[i];
	}
	uplinks->count = kept;
	for (int i = 0; i < kept; i++)
		uplinks->items[i].share /= total;
}

struct uplinks uplinks_find(const struct links *links, const struct config *config,
			    const struct guest_config *override, const struct port *port)
{
	struct walk walk = { links, config, .routed = false };

	if (port->ignored)
		return walk.found;
	if (override && override->node != CONFIG_NO_NODE)
		add(&walk, "(configured)", override->node, 1);
	else if (override && override->nic)
		descend(&walk, links_by_name(links, override->nic), 0);
	else if (*port->pci)
		add(&walk, *port->pf ? port->pf : port->pci, port->pci_node, 1);
	else
		walk_port(&walk, port);
	normalize(&walk.found, 0);
	normalize(&walk.found, SHARE_MIN);
	return walk.found;
}
