// SPDX-License-Identifier: BSD-2-Clause
#include "observe/links.h"

#include "decide/policy.h"
#include "common/net/route.h"

#include <netlink/route/link.h>
#include <netlink/route/link/sriov.h>
#include <string.h>

DEFINE_CLEANUP(struct rtnl_link *, rtnl_link_put)
DEFINE_CLEANUP(struct rtnl_link_vf *, rtnl_link_vf_put)

void links_clear(struct links *links)
{
	nl_cache_free(links->cache);
	nl_socket_free(links->socket);
	free(links->items);
	*links = (struct links){ 0 };
}

static int compare_links(const void *a, const void *b)
{
	return ((const struct link *)a)->ifindex - ((const struct link *)b)->ifindex;
}

const struct link *links_by_index(const struct links *links, int ifindex)
{
	struct link key = { .ifindex = ifindex };

	return links->count ? bsearch(&key, links->items, links->count, sizeof(key), compare_links)
			    : NULL;
}

const struct link *links_by_name(const struct links *links, const char *name)
{
	for (size_t i = 0; *name && i < links->count; i++) {
		if (strcmp(links->items[i].name, name) == 0)
			return &links->items[i];
	}
	return NULL;
}

static enum link_kind kind_of(const char *type)
{
	static const struct {
		const char *type;
		enum link_kind kind;
	} kinds[] = {
		{ "bridge", LINK_GROUP },    { "bond", LINK_GROUP },
		{ "team", LINK_GROUP },	     { "openvswitch", LINK_OVS },
		{ "vlan", LINK_STACKED },    { "macvlan", LINK_STACKED },
		{ "macvtap", LINK_STACKED }, { "ipvlan", LINK_STACKED },
		{ "ipvtap", LINK_STACKED },  { "macsec", LINK_STACKED },
		{ "vxlan", LINK_TUNNEL },    { "geneve", LINK_TUNNEL },
		{ "gretap", LINK_TUNNEL },   { "ip6gretap", LINK_TUNNEL },
	};

	for (size_t i = 0; type && i < ARRAY_SIZE(kinds); i++) {
		if (strcmp(type, kinds[i].type) == 0)
			return kinds[i].kind;
	}
	return LINK_OTHER;
}

static struct link describe(const struct links *old, struct rtnl_link *from, const char *root,
			    double seconds)
{
	int32_t elsewhere;
	struct link link = {
		.ifindex = rtnl_link_get_ifindex(from),
		.master = rtnl_link_get_master(from),
		.parent = rtnl_link_get_link_netnsid(from, &elsewhere) < 0
				  ? rtnl_link_get_link(from)
				  : 0,
		.up = rtnl_link_get_flags(from) & IFF_RUNNING,
		.packets = rtnl_link_get_stat(from, RTNL_LINK_RX_PACKETS) +
			   rtnl_link_get_stat(from, RTNL_LINK_TX_PACKETS),
	};
	const struct link *before = links_by_index(old, link.ifindex);

	snprintf(link.name, sizeof(link.name), "%s", rtnl_link_get_name(from) ?: "");
	if (before && strcmp(before->name, link.name) == 0) {
		link.kind = before->kind;
		link.node = before->node;
		link.pps = before->pps;
		if (link.packets >= before->packets)
			policy_smooth(&link.pps, (link.packets - before->packets) / seconds);
		return link;
	}
	link.node = topology_link_node(root, link.name);
	link.kind = link.node == -ENODEV ? kind_of(rtnl_link_get_type(from)) : LINK_NIC;
	link.node = MAX(link.node, -1);
	return link;
}

/* Asks the way to addresses that are set aside for documentation. Nothing is sent to them. */
static int find_default_route(struct nl_sock *socket)
{
	static const char *const far_away[] = { "203.0.113.255", "2001:db8:ffff::1" };

	for (size_t i = 0; i < ARRAY_SIZE(far_away); i++) {
		struct address address;
		struct route route;
		struct error ignored;

		if (address_parse(far_away[i], &address, &ignored) == 0 &&
		    route_lookup(socket, &address, &route) == 0)
			return route.ifindex;
	}
	return 0;
}

static int dump(struct links *links, struct error *error)
{
	links->socket = links->socket ?: route_socket(error);
	if (!links->socket)
		return -EIO;

	int result = links->cache ? nl_cache_refill(links->socket, links->cache)
				  : rtnl_link_alloc_cache(links->socket, AF_UNSPEC, &links->cache);

	if (result >= 0)
		return 0;
	/* The rest of a failed dump would confuse the next. */
	nl_socket_free(TAKE(links->socket));
	return error_set(error, EIO, "cannot list the network links: %s", nl_geterror(result));
}

int links_refresh(struct links *links, const char *root, double seconds, struct error *error)
{
	if (dump(links, error) < 0)
		return -EIO;

	struct link *items = calloc(nl_cache_nitems(links->cache) + 1, sizeof(*items));
	size_t count = 0;

	if (!items)
		return error_no_memory(error);
	for (struct nl_object *at = nl_cache_get_first(links->cache); at;
	     at = nl_cache_get_next(at))
		items[count++] = describe(links, (struct rtnl_link *)at, root, seconds);
	qsort(items, count, sizeof(*items), compare_links);
	free(links->items);
	links->items = items;
	links->count = count;
	links->default_route = find_default_route(links->socket);
	return 0;
}

uint64_t links_vf_packets(const struct links *links, const char *pf, int vf)
{
	CLEANUP(rtnl_link_put)
	struct rtnl_link *link = links->cache ? rtnl_link_get_by_name(links->cache, pf) : NULL;
	bool listed = link && vf >= 0 && rtnl_link_has_vf_list(link);
	CLEANUP(rtnl_link_vf_put)
	struct rtnl_link_vf *data = listed ? rtnl_link_vf_get(link, vf) : NULL;
	uint64_t received = 0, sent = 0;

	if (data) {
		rtnl_link_vf_get_stat(data, RTNL_LINK_VF_STATS_RX_PACKETS, &received);
		rtnl_link_vf_get_stat(data, RTNL_LINK_VF_STATS_TX_PACKETS, &sent);
	}
	return received + sent;
}
