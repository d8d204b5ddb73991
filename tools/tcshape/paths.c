// SPDX-License-Identifier: BSD-2-Clause
#include "paths.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/neighbour.h>

#include "key.h"
#include "support/route.h"

struct neighbour_search {
	const struct shape_key *key;
	struct paths *paths;
};

bool paths_has(const struct paths *paths, int index)
{
	for (size_t i = 0; i < paths->count; i++)
		if (paths->indexes[i] == index)
			return true;
	return false;
}

void paths_add(struct paths *paths, int index)
{
	if (paths->count < PATHS_MAX && !paths_has(paths, index))
		paths->indexes[paths->count++] = index;
}

int paths_by_route(struct rtnl *rtnl, const struct shape_key *key, struct paths *paths)
{
	const struct address to = key_address(key);
	struct route_entry entry;

	*paths = (struct paths){ 0 };
	if (key_is_unspecified(key))
		return 0;

	int error = route_lookup_entry(rtnl_socket(rtnl), &to, &entry);

	if (error)
		return error == -ENETUNREACH ? 0 : error;
	/* VPN clients and some providers write the default as 0.0.0.0/1 and its twin, or 2000::/3.
	 */
	paths->by_default = entry.length <= (key_family(key) == AF_INET ? 1 : 3);
	paths->local = entry.type == RTN_LOCAL;
	for (size_t i = 0; i < entry.count; i++)
		paths_add(paths, entry.ifindexes[i]);
	return 0;
}

static int read_neighbour(struct nlmsghdr *reply, void *context)
{
	const struct neighbour_search *search = context;
	const struct ndmsg *neighbour = nlmsg_data(reply);
	struct nlattr *address = nlmsg_find_attr(reply, sizeof(*neighbour), NDA_DST);

	if (address && !(neighbour->ndm_state & (NUD_INCOMPLETE | NUD_FAILED)) &&
	    nla_memcmp(address, search->key->value, key_size(search->key)) == 0)
		paths_add(search->paths, neighbour->ndm_ifindex);
	return 0;
}

int paths_by_neighbour(struct rtnl *rtnl, const struct shape_key *key, struct paths *paths)
{
	const struct ndmsg header = { .ndm_family = key_family(key) };

	*paths = (struct paths){ 0 };
	rtnl_request(rtnl, RTM_GETNEIGH, NLM_F_DUMP, &header, sizeof(header));
	return rtnl_ask(rtnl, read_neighbour, &(struct neighbour_search){ key, paths });
}

/* Looking up addresses that nobody is given spares a dump of what may be a full BGP table. */
int paths_by_default(struct rtnl *rtnl, struct paths *paths)
{
	const struct shape_key unassigned[] = {
		{ .kind = SHAPE_IPV4, .value = { htonl(0xf0000001) } },
		{ .kind = SHAPE_IPV6, .value = { htonl(0x3eff0000) } },
	};

	for (size_t i = 0; i < 2; i++) {
		int error = paths_by_route(rtnl, &unassigned[i], paths);

		if (error || (paths->count && paths->by_default))
			return error;
	}
	*paths = (struct paths){ 0 };
	return 0;
}
