// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/route.h"

static void add_link(struct route *route, int ifindex)
{
	for (size_t i = 0; i < route->count; i++)
		if (route->ifindexes[i] == ifindex)
			return;
	if (route->count < ROUTE_LINKS_MAX)
		route->ifindexes[route->count++] = ifindex;
}

static void add_hops(struct route *route, struct nlattr *hops)
{
	struct rtnexthop *hop = nla_data(hops);

	for (int left = nla_len(hops); left >= (int)sizeof(*hop) && RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop))
		add_link(route, hop->rtnh_ifindex);
}

static int read_route(struct nlmsghdr *reply, void *context)
{
	const struct rtmsg *header = nlmsg_data(reply);
	struct nlattr *found[RTA_MAX + 1];
	struct route *route = context;

	if (nlmsg_parse(reply, sizeof(*header), found, RTA_MAX, NULL) < 0)
		return -EBADMSG;
	route->type = header->rtm_type;
	route->length = header->rtm_dst_len;
	route->protocol = header->rtm_protocol;
	/* VPNs and some providers write the default as 0.0.0.0/1 and its twin, or 2000::/3. */
	route->is_default = route->length <= (header->rtm_family == AF_INET ? 1 : 3);
	route->has_gateway = found[RTA_GATEWAY] || found[RTA_VIA];
	if (found[RTA_MULTIPATH])
		add_hops(route, found[RTA_MULTIPATH]);
	else if (found[RTA_OIF])
		add_link(route, nla_get_s32(found[RTA_OIF]));
	if (found[RTA_PREFSRC])
		route->source = address_from_raw(header->rtm_family, nla_data(found[RTA_PREFSRC]));
	if (found[RTA_GATEWAY])
		route->gateway = address_from_raw(header->rtm_family, nla_data(found[RTA_GATEWAY]));
	if (found[RTA_VIA]) {
		const struct rtvia *via = nla_data(found[RTA_VIA]);

		route->gateway = address_from_raw(via->rtvia_family, via->rtvia_addr);
	}
	return 0;
}

/* What the kernel answers for no route, and for routes of type unreachable, prohibit, blackhole. */
static bool means_no_route(int error)
{
	return error == -ENETUNREACH || error == -EHOSTUNREACH || error == -EACCES ||
	       error == -EINVAL || error == -EOPNOTSUPP;
}

int route_vrf(void)
{
	static _Atomic int known = -1;

	if (known < 0) {
		CLEANUP(close) int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
		int ifindex = 0;

		getsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &ifindex,
			   &(socklen_t){ sizeof(ifindex) });
		known = ifindex;
	}
	return known;
}

int route_lookup(struct netlink *netlink, const struct address *to, enum route_view view,
		 struct route *route)
{
	const struct rtmsg header = {
		.rtm_family = address_family(to),
		.rtm_dst_len = 8 * address_raw_size(to),
		.rtm_flags = view,
	};
	struct nl_msg *request = netlink_request(netlink, RTM_GETROUTE, 0, &header, sizeof(header));

	*route = (struct route){};
	nla_put(request, RTA_DST, address_raw_size(to), address_raw(to));
	if (route_vrf())
		nla_put_u32(request, RTA_OIF, route_vrf());

	int status = netlink_ask(netlink, read_route, route);

	return means_no_route(status) ? 0 : status;
}

/*
 * Looking up addresses that nobody is given follows the policy rules, and spares a dump of what may
 * be a full BGP table. Either IPv4 range may have a route of its own, as a bogon.
 */
int route_default(struct netlink *netlink, struct route *route)
{
	const struct address unassigned[] = {
		address_from_raw(AF_INET, (uint8_t[]){ 240, 0, 0, 1 }),
		address_from_raw(AF_INET, (uint8_t[]){ 203, 0, 113, 255 }),
		{ .bytes = { 0x3e, 0xff } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(unassigned); i++) {
		int status = route_lookup(netlink, &unassigned[i], ROUTE_ENTRY, route);

		if (status || (route->count && route->is_default))
			return status;
	}
	*route = (struct route){};
	return 0;
}

struct netlink *route_monitor(struct error *error)
{
	/* A rule or a nexthop can change where packets go, with no word of any route. */
	static const int groups[] = { RTNLGRP_LINK,	    RTNLGRP_IPV4_IFADDR,
				      RTNLGRP_IPV4_ROUTE,   RTNLGRP_IPV6_IFADDR,
				      RTNLGRP_IPV6_ROUTE,   RTNLGRP_IPV4_RULE,
				      RTNLGRP_IPV6_RULE,    RTNLGRP_NEXTHOP,
				      RTNLGRP_IPV4_NETCONF, RTNLGRP_IPV6_NETCONF };
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_ROUTE, error);

	for (size_t i = 0; netlink && i < ARRAY_SIZE(groups); i++)
		if (netlink_error(netlink, error, netlink_join(netlink, groups[i]),
				  "cannot watch links and routes"))
			return NULL;
	return TAKE(netlink);
}
