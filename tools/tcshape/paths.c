// SPDX-License-Identifier: BSD-2-Clause
#include "paths.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/neighbour.h>

#include "key.h"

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

static void add_hops(struct paths *paths, struct nlattr *hops)
{
	struct rtnexthop *hop = nla_data(hops);

	for (int left = nla_len(hops); left >= (int)sizeof(*hop) && RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop))
		paths_add(paths, hop->rtnh_ifindex);
}

static int read_route(struct nlmsghdr *reply, void *context)
{
	struct paths *paths = context;
	const struct rtmsg *route = nlmsg_data(reply);
	struct nlattr *hops = nlmsg_find_attr(reply, sizeof(*route), RTA_MULTIPATH);
	struct nlattr *interface = nlmsg_find_attr(reply, sizeof(*route), RTA_OIF);

	/* VPN clients and some providers write the default as 0.0.0.0/1 and its twin, or 2000::/3.
	 */
	paths->by_default = route->rtm_dst_len <= (route->rtm_family == AF_INET ? 1 : 3);
	paths->local = route->rtm_type == RTN_LOCAL;
	if (hops)
		add_hops(paths, hops);
	else if (interface)
		paths_add(paths, (int)nla_get_u32(interface));
	return 0;
}

/* What the kernel answers for no route, and for routes of type unreachable, prohibit, blackhole. */
static bool means_no_route(int error)
{
	return error == -ENETUNREACH || error == -EHOSTUNREACH || error == -EACCES ||
	       error == -EINVAL || error == -EOPNOTSUPP;
}

int paths_by_route(struct rtnl *rtnl, const struct shape_key *key, struct paths *paths)
{
	const struct rtmsg header = {
		.rtm_family = key_family(key),
		.rtm_dst_len = key_size(key) * 8,
		.rtm_flags = RTM_F_FIB_MATCH,
	};

	*paths = (struct paths){ 0 };
	if (key_is_unspecified(key))
		return 0;
	nla_put(rtnl_request(rtnl, RTM_GETROUTE, 0, &header, sizeof(header)), RTA_DST,
		key_size(key), key->value);

	int error = rtnl_ask(rtnl, read_route, paths);

	return means_no_route(error) ? 0 : error;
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
