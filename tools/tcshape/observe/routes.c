// SPDX-License-Identifier: BSD-2-Clause
#include "observe/routes.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/neighbour.h>

#include "config/match.h"
#include "common/net/route.h"

struct neighbour_search {
	const struct shape_key *key;
	struct routes *routes;
};

bool routes_has(const struct routes *routes, int index)
{
	for (size_t i = 0; i < routes->count; i++)
		if (routes->indexes[i] == index)
			return true;
	return false;
}

void routes_add(struct routes *routes, int index)
{
	if (routes->count < ROUTES_MAX && !routes_has(routes, index))
		routes->indexes[routes->count++] = index;
}

int routes_by_route(struct rtnl *rtnl, const struct shape_key *key, struct routes *routes)
{
	const struct address to = match_address(key);
	struct route_entry entry;

	*routes = (struct routes){ 0 };
	if (match_is_unspecified(key))
		return 0;

	int error = route_lookup_entry(rtnl_socket(rtnl), &to, &entry);

	if (error)
		return error == -ENETUNREACH ? 0 : error;
	/* VPN clients and some providers write the default as 0.0.0.0/1 and its twin, or 2000::/3.
	 */
	routes->by_default = entry.length <= (match_family(key) == AF_INET ? 1 : 3);
	routes->local = entry.type == RTN_LOCAL;
	for (size_t i = 0; i < entry.count; i++)
		routes_add(routes, entry.ifindexes[i]);
	return 0;
}

static int read_neighbour(struct nlmsghdr *reply, void *context)
{
	const struct neighbour_search *search = context;
	const struct ndmsg *neighbour = nlmsg_data(reply);
	struct nlattr *address = nlmsg_find_attr(reply, sizeof(*neighbour), NDA_DST);

	if (address && !(neighbour->ndm_state & (NUD_INCOMPLETE | NUD_FAILED)) &&
	    nla_memcmp(address, search->key->value, match_size(search->key)) == 0)
		routes_add(search->routes, neighbour->ndm_ifindex);
	return 0;
}

int routes_by_neighbour(struct rtnl *rtnl, const struct shape_key *key, struct routes *routes)
{
	const struct ndmsg header = { .ndm_family = match_family(key) };

	*routes = (struct routes){ 0 };
	rtnl_request(rtnl, RTM_GETNEIGH, NLM_F_DUMP, &header, sizeof(header));
	return rtnl_ask(rtnl, read_neighbour, &(struct neighbour_search){ key, routes });
}

/* Looking up addresses that nobody is given spares a dump of what may be a full BGP table. */
int routes_by_default(struct rtnl *rtnl, struct routes *routes)
{
	const struct shape_key unassigned[] = {
		{ .kind = SHAPE_IPV4, .value = { htonl(0xf0000001) } },
		{ .kind = SHAPE_IPV6, .value = { htonl(0x3eff0000) } },
	};

	for (size_t i = 0; i < 2; i++) {
		int error = routes_by_route(rtnl, &unassigned[i], routes);

		if (error || (routes->count && routes->by_default))
			return error;
	}
	*routes = (struct routes){ 0 };
	return 0;
}
