// SPDX-License-Identifier: BSD-2-Clause
#include "observe/routes.h"

#include <linux/neighbour.h>
#include <string.h>

#include "common/net/route.h"

static int keep_route(const struct route *route, struct peer_route *kept)
{
	*kept = (struct peer_route){
		.ifindexes = calloc(route->count + 1, sizeof(*kept->ifindexes)),
		.count = route->count,
		.is_default = route->is_default,
		.local = route->type == RTN_LOCAL,
	};
	if (!kept->ifindexes)
		return -ENOMEM;
	memcpy(kept->ifindexes, route->ifindexes, route->count * sizeof(*kept->ifindexes));
	return 0;
}

static int read_neighbour(struct nlmsghdr *reply, void *context)
{
	struct routes *routes = context;
	const struct ndmsg *neighbour = nlmsg_data(reply);
	struct shape_key key = { .bits = SHAPE_KIND_BITS + 128, .kind = SHAPE_IPV6 };

	nla_memcpy(key.value, nlmsg_find_attr(reply, sizeof(*neighbour), NDA_DST),
		   sizeof(key.value));

	const struct selector *selector = peers_find_selector(routes->peers, &key);

	if (selector && !(neighbour->ndm_state & (NUD_INCOMPLETE | NUD_FAILED))) {
		int *ifindex = &routes->items[selector - routes->peers->selectors].neighbour_on;

		*ifindex = *ifindex ?: neighbour->ndm_ifindex;
	}
	return 0;
}

static int observe(struct netlink *netlink, const struct peers *peers, struct routes *routes)
{
	const struct ndmsg neighbours = { .ndm_family = AF_INET6 };
	bool any_link_local = false;
	struct route route;
	int status = route_default(netlink, &route) ?: keep_route(&route, &routes->uplink);

	routes->peers = peers;
	for (size_t i = 0; i < peers->selector_count && !status; i++) {
		const struct shape_key *key = &peers->selectors[i].key;
		const struct address to = match_address(key);

		any_link_local |= match_is_link_local(key);
		if (key->kind != SHAPE_MARK && !match_is_unspecified(key))
			status = route_lookup(netlink, &to, ROUTE_ENTRY, &route)
					 ?: keep_route(&route, &routes->items[i]);
	}
	if (status || !any_link_local)
		return status;
	netlink_request(netlink, RTM_GETNEIGH, NLM_F_DUMP, &neighbours, sizeof(neighbours));
	return netlink_ask(netlink, read_neighbour, routes);
}

struct routes *routes_observe(struct netlink *netlink, const struct peers *peers,
			      struct error *error)
{
	CLEANUP(routes_free)
	struct routes *routes =
		calloc(1, sizeof(*routes) + peers->selector_count * sizeof(routes->items[0]));
	int status = routes ? observe(netlink, peers, routes) : -ENOMEM;

	return netlink_error(netlink, error, status, "cannot look up routes") ? NULL : TAKE(routes);
}

void routes_free(struct routes *routes)
{
	if (!routes)
		return;
	for (size_t i = 0; i < routes->peers->selector_count; i++)
		free(routes->items[i].ifindexes);
	free(routes->uplink.ifindexes);
	free(routes);
}
