// SPDX-License-Identifier: BSD-2-Clause
#include "observe/uplink.h"

#include "decide/policy.h"
#include "common/text.h"
#include "common/net/route.h"

#include <string.h>

#define DEPTH_MAX 8
/* A NIC with less of the traffic than this is a bond's standby, and sees only broadcasts. */
#define SHARE_MIN 0.05

/* Kinds of link. A group has ports, and a stacked link has a parent. */
#define GROUPS "bridge bond team openvswitch"
#define STACKED "vlan macvlan macvtap ipvlan ipvtap macsec"
#define TUNNELS "vxlan geneve gretap ip6gretap"
/* The Open vSwitch datapath, or a bridge's own port. */
#define OVS "openvswitch"

struct walk {
	const struct network *network;
	const struct config *config;
	struct uplinks found;
	bool routed;
};

void network_clear(struct network *network)
{
	links_free(&network->links);
	free(network->states);
	*network = (struct network){ 0 };
}

static struct link_state sample_link(const struct network *old, const struct link *link,
				     const char *root, double seconds)
{
	const struct link *before = links_by_index(&old->links, link->ifindex);

	if (!before || strcmp(before->name, link->name) != 0)
		return (struct link_state){ .node = topology_link_node(root, link->name) };

	struct link_state state = old->states[before - old->links.items];

	if (link->packets >= before->packets)
		policy_smooth(&state.pps, (link->packets - before->packets) / seconds, UINT64_MAX);

	uint64_t port_packets = vf_read_port_packets(link);

	if (state.port_packets && port_packets >= state.port_packets)
		policy_smooth(&state.port_pps, (port_packets - state.port_packets) / seconds,
			      UINT64_MAX);
	else /* It starts level with the link's own rate. */
		state.port_pps = port_packets ? state.pps : 0;
	state.port_packets = port_packets;
	return state;
}

int network_sample(struct network *network, const char *root, double seconds, struct error *error)
{
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_ROUTE, error);
	CLEAR(network_clear) struct network now = { 0 };
	struct route route;

	if (!netlink || links_read(netlink, LINKS_COUNTERS, &now.links, error) < 0)
		return -EIO;
	now.states = calloc(now.links.count, sizeof(*now.states));
	if (!now.states)
		return error_no_memory(error);
	for (size_t i = 0; i < now.links.count; i++)
		now.states[i] = sample_link(network, &now.links.items[i], root, seconds);
	now.default_ifindex = route_default(netlink, &route) ? 0 : route.ifindexes[0];
	network_clear(network);
	*network = now;
	now.links = (struct links){ 0 };
	now.states = NULL;
	return 0;
}

struct uplink *uplinks_get(struct uplinks *uplinks, const char *name)
{
	ARRAY_FOREACH(uplink, uplinks->items, uplinks->count) {
		if (strcmp(uplink->name, name) == 0)
			return uplink;
	}
	if (uplinks->count == UPLINKS_MAX)
		return NULL;
	uplinks->items[uplinks->count].share = 0;
	snprintf(uplinks->items[uplinks->count].name, IF_NAMESIZE, "%s", name);
	return &uplinks->items[uplinks->count++];
}

static void add(struct walk *walk, const char *name, int node, double weight)
{
	const struct override *override = config_nic(walk->config, name);
	struct uplink *uplink = uplinks_get(&walk->found, name);

	if (uplink) {
		uplink->node = override ? (int) override->node : node;
		uplink->share = weight;
	}
}

static void descend(struct walk *walk, const struct link *link, int depth);

static void follow_default_route(struct walk *walk)
{
	if (walk->routed)
		return;
	walk->routed = true;
	descend(walk, links_by_index(&walk->network->links, walk->network->default_ifindex), 0);
}

static void descend(struct walk *walk, const struct link *link, int depth)
{
	const struct links *links = &walk->network->links;

	if (!link || depth > DEPTH_MAX)
		return;

	const struct link_state *state = &walk->network->states[link - links->items];
	bool tunnel = text_has_word(TUNNELS, link->kind);

	if (state->node != -ENODEV || config_nic(walk->config, link->name)) {
		add(walk, link->name, MAX(state->node, -1),
		    link->flags & IFF_RUNNING ? state->pps + 1 : 1e-3);
	} else if (text_has_word(STACKED, link->kind) || (tunnel && link->parent)) {
		descend(walk, links_by_index(links, link->parent), depth + 1);
	} else if (tunnel) {
		follow_default_route(walk);
	} else if (strcmp(link->kind, OVS) == 0 && link->master) {
		descend(walk, links_by_index(links, link->master), depth + 1);
	} else if (text_has_word(GROUPS, link->kind)) {
		ARRAY_FOREACH(port, links->items, links->count) {
			if (port->master == link->ifindex && strcmp(port->kind, OVS) != 0)
				descend(walk, port, depth + 1);
		}
	}
}

/* Proxmox VE's firewall gives each tap a bridge of its own, which a veth joins to the real one. */
static const struct link *bridge_beyond(const struct links *links, const struct link *bridge)
{
	const struct link *beyond = NULL;

	ARRAY_FOREACH(port, links->items, links->count) {
		if (port->master != bridge->ifindex || strcmp(port->kind, "veth") != 0)
			continue;

		const struct link *peer = links_by_index(links, port->parent);

		if (peer && peer->master && beyond)
			return NULL;
		if (peer && peer->master)
			beyond = links_by_index(links, peer->master);
	}
	return beyond;
}

static void walk_port(struct walk *walk, const struct port *port)
{
	const struct link *link = links_by_name(&walk->network->links, port->link);

	for (int i = 0; i < port->uplink_count; i++) {
		if (*port->uplinks[i])
			descend(walk, links_by_name(&walk->network->links, port->uplinks[i]), 0);
		else
			follow_default_route(walk);
	}
	if (port->uplink_count)
		return;
	if (link && link->master)
		link = links_by_index(&walk->network->links, link->master);
	else if (!link)
		link = links_by_name(&walk->network->links, port->source);
	descend(walk, link, 0);
	if (!walk->found.count && link)
		descend(walk, bridge_beyond(&walk->network->links, link), 0);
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

struct uplinks uplinks_find(const struct network *network, const struct config *config,
			    const struct override *override, const struct port *port)
{
	struct walk walk = { network, config, .routed = false };

	if (port->ignored)
		return walk.found;
	if (override && override->node != CONFIG_NO_NODE)
		add(&walk, "(configured)", override->node, 1);
	else if (override && override->nic)
		descend(&walk, links_by_name(&network->links, override->nic), 0);
	else if (*port->pci)
		add(&walk, *port->pf ? port->pf : port->pci, port->pci_node, 1);
	else
		walk_port(&walk, port);
	normalize(&walk.found, 0);
	normalize(&walk.found, SHARE_MIN);
	return walk.found;
}
