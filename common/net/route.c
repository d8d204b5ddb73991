// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/route.h"

#include <netlink/attr.h>
#include <netlink/netlink.h>

struct nl_sock *route_socket(struct error *error)
{
	CLEANUP(nl_socket_free) struct nl_sock *socket = nl_socket_alloc();
	int result = socket ? nl_connect(socket, NETLINK_ROUTE) : -NLE_NOMEM;

	if (result < 0) {
		error_format(error, "cannot open a netlink socket: %s", nl_geterror(result));
		return NULL;
	}
	return TAKE(socket);
}

struct nl_sock *route_monitor(struct error *error)
{
	CLEANUP(nl_socket_free) struct nl_sock *socket = route_socket(error);

	if (!socket)
		return NULL;
	/* A rule or a nexthop can change where packets go, with no word of any route. */
	if (nl_socket_set_nonblocking(socket) < 0 ||
	    nl_socket_add_memberships(socket, RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR, RTNLGRP_IPV4_ROUTE,
				      RTNLGRP_IPV6_IFADDR, RTNLGRP_IPV6_ROUTE, RTNLGRP_IPV4_RULE,
				      RTNLGRP_IPV6_RULE, RTNLGRP_NEXTHOP, 0) < 0) {
		error_format(error, "cannot watch links and routes");
		return NULL;
	}
	return TAKE(socket);
}

void route_monitor_drain(struct nl_sock *monitor)
{
	char ignored;

	/* ENOBUFS says only that more changed than the socket could hold. */
	while (recv(nl_socket_get_fd(monitor), &ignored, 1, MSG_DONTWAIT) > 0 || errno == ENOBUFS)
		;
}

/* What the kernel answers for no route, and for routes of type unreachable, prohibit, blackhole. */
static bool means_no_route(int error)
{
	return error == -ENETUNREACH || error == -EHOSTUNREACH || error == -EACCES ||
	       error == -EINVAL || error == -EOPNOTSUPP;
}

/* Bypasses libnl's receive loop, which would turn the kernel's errno into a vaguer code. */
static int query(struct nl_sock *socket, const struct address *to, unsigned int flags,
		 struct nlmsghdr **reply)
{
	CLEANUP(nlmsg_free)
	struct nl_msg *request = nlmsg_alloc_simple(RTM_GETROUTE, NLM_F_REQUEST);
	struct rtmsg header = {
		.rtm_family = address_family(to),
		.rtm_dst_len = 8 * address_raw_size(to),
		.rtm_flags = flags,
	};
	struct sockaddr_nl sender;

	if (!request || nlmsg_append(request, &header, sizeof(header), NLMSG_ALIGNTO) < 0 ||
	    nla_put(request, RTA_DST, address_raw_size(to), address_raw(to)) < 0)
		return -ENOMEM;
	if (nl_send(socket, request) < 0 ||
	    nl_recv(socket, &sender, (unsigned char **)reply, NULL) <= 0)
		return -EIO;
	if ((*reply)->nlmsg_type != NLMSG_ERROR)
		return (*reply)->nlmsg_type == RTM_NEWROUTE ? 0 : -EIO;

	int refusal = ((const struct nlmsgerr *)nlmsg_data(*reply))->error;

	return means_no_route(refusal) ? -ENETUNREACH : refusal ?: -EIO;
}

int route_lookup(struct nl_sock *socket, const struct address *to, struct route *route)
{
	CLEANUP(free) struct nlmsghdr *reply = NULL;
	struct nlattr *found[RTA_MAX + 1];
	int result = query(socket, to, 0, &reply);

	if (result < 0)
		return result;
	if (nlmsg_parse(reply, sizeof(struct rtmsg), found, RTA_MAX, NULL) < 0 || !found[RTA_OIF])
		return -EIO;

	const struct rtmsg *header = nlmsg_data(reply);

	*route = (struct route){
		.type = header->rtm_type,
		.ifindex = nla_get_u32(found[RTA_OIF]),
		.has_gateway = found[RTA_GATEWAY] || found[RTA_VIA],
	};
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

static void add_interface(struct route_entry *entry, int ifindex)
{
	for (size_t i = 0; i < entry->count; i++) {
		if (entry->ifindexes[i] == ifindex)
			return;
	}
	if (entry->count < ROUTE_INTERFACES_MAX)
		entry->ifindexes[entry->count++] = ifindex;
}

static void add_hops(struct route_entry *entry, struct nlattr *hops)
{
	struct rtnexthop *hop = nla_data(hops);

	for (int left = nla_len(hops); left >= (int)sizeof(*hop) && RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop))
		add_interface(entry, hop->rtnh_ifindex);
}

int route_lookup_entry(struct nl_sock *socket, const struct address *to, struct route_entry *entry)
{
	CLEANUP(free) struct nlmsghdr *reply = NULL;
	int result = query(socket, to, RTM_F_FIB_MATCH, &reply);

	if (result < 0)
		return result;

	const struct rtmsg *header = nlmsg_data(reply);
	struct nlattr *hops = nlmsg_find_attr(reply, sizeof(*header), RTA_MULTIPATH);
	struct nlattr *interface = nlmsg_find_attr(reply, sizeof(*header), RTA_OIF);

	*entry = (struct route_entry){ .type = header->rtm_type, .length = header->rtm_dst_len };
	if (hops)
		add_hops(entry, hops);
	else if (interface)
		add_interface(entry, (int)nla_get_u32(interface));
	return 0;
}

int route_lookup_length(struct nl_sock *socket, const struct address *to)
{
	struct route_entry entry;

	return route_lookup_entry(socket, to, &entry) ?: entry.length;
}
