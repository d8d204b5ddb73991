// SPDX-License-Identifier: BSD-2-Clause
#include "act/ifb.h"

#include <string.h>

#define IFB_PREFIX "tcs-"
/* The length of each class's queue too: below some 360 Mbit/s, none needs a queue of its own. */
#define IFB_QUEUE_PACKETS 32000

/* What marks an IFB as ours. Unlike an alias, an address is set in the step that makes a link. */
static const unsigned char ifb_address[ETH_ALEN] = { 0x02, 't', 'c', 's', 'h', 'p' };

int ifb_serves(const struct link *link)
{
	if (strcmp(link->kind, "ifb") != 0 || memcmp(link->mac, ifb_address, ETH_ALEN) != 0 ||
	    strncmp(link->name, IFB_PREFIX, strlen(IFB_PREFIX)) != 0)
		return 0;
	return (int)strtol(link->name + strlen(IFB_PREFIX), NULL, 10);
}

void ifb_name_for(int served_ifindex, char name[IF_NAMESIZE])
{
	snprintf(name, IF_NAMESIZE, IFB_PREFIX "%d", served_ifindex);
}

int ifb_add(struct netlink *netlink, int served_ifindex, struct link *ifb)
{
	const struct ifinfomsg header = { 0 };
	struct nl_msg *request = netlink_request(netlink, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL,
						 &header, sizeof(header));

	*ifb = (struct link){ .queue_packets = IFB_QUEUE_PACKETS };
	ifb_name_for(served_ifindex, ifb->name);
	nla_put_string(request, IFLA_IFNAME, ifb->name);
	nla_put(request, IFLA_ADDRESS, ETH_ALEN, ifb_address);
	nla_put_u32(request, IFLA_TXQLEN, ifb->queue_packets);

	struct nlattr *info = nla_nest_start(request, IFLA_LINKINFO);

	nla_put_string(request, IFLA_INFO_KIND, "ifb");
	nla_nest_end(request, info);

	int error = netlink_commit(netlink);

	if (error)
		return error;
	ifb->ifindex = (int)if_nametoindex(ifb->name);
	return ifb->ifindex ? 0 : -errno;
}

/* With a link-local address, an IFB would add a route and send solicitations to nowhere. */
static int forgo_ipv6_address(struct netlink *netlink, int ifindex)
{
	const struct ifinfomsg header = { .ifi_index = ifindex };
	struct nl_msg *request = netlink_request(netlink, RTM_SETLINK, 0, &header, sizeof(header));
	struct nlattr *families = nla_nest_start(request, IFLA_AF_SPEC);
	struct nlattr *ipv6 = nla_nest_start(request, AF_INET6);

	nla_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
	nla_nest_end(request, ipv6);
	nla_nest_end(request, families);

	int error = netlink_commit(netlink);

	return error == -EAFNOSUPPORT ? 0 : error;
}

int ifb_raise(struct netlink *netlink, int ifindex)
{
	const struct ifinfomsg up = { .ifi_index = ifindex,
				      .ifi_flags = IFF_UP,
				      .ifi_change = IFF_UP };
	int error = forgo_ipv6_address(netlink, ifindex);

	if (error)
		return error;
	netlink_request(netlink, RTM_SETLINK, 0, &up, sizeof(up));
	return netlink_commit(netlink);
}

int ifb_delete(struct netlink *netlink, int ifindex)
{
	const struct ifinfomsg header = { .ifi_index = ifindex };

	netlink_request(netlink, RTM_DELLINK, 0, &header, sizeof(header));
	return netlink_commit(netlink);
}
