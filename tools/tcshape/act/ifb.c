// SPDX-License-Identifier: BSD-2-Clause
#include "act/ifb.h"

#include <string.h>

#define IFB_PREFIX "tcs-"
/* The length of each class's queue too: below some 360 Mbit/s, none needs a queue of its own. */
#define IFB_QUEUE_PACKETS 32000

/* Its address marks an IFB as ours. Unlike an alias, that is set in the step that makes a link. */
struct link ifb_describe(int served_ifindex)
{
	struct link ifb = { .kind = "ifb",
			    .queue_packets = IFB_QUEUE_PACKETS,
			    .mac = { 0x02, 't', 'c', 's', 'h', 'p' } };

	snprintf(ifb.name, sizeof(ifb.name), IFB_PREFIX "%d", served_ifindex);
	return ifb;
}

int ifb_serves(const struct link *link)
{
	int served = (int)strtol(link->name + strlen(IFB_PREFIX), NULL, 10);
	const struct link ours = ifb_describe(served);

	if (strcmp(link->name, ours.name) != 0 || strcmp(link->kind, ours.kind) != 0)
		return 0;
	return memcmp(link->mac, ours.mac, ETH_ALEN) == 0 ? served : 0;
}

static struct nl_msg *link_request(struct netlink *netlink, int type, int flags, int ifindex,
				   unsigned int raised)
{
	const struct ifinfomsg header = { .ifi_index = ifindex,
					  .ifi_flags = raised,
					  .ifi_change = raised };

	return netlink_request(netlink, type, flags, &header, sizeof(header));
}

static int add(struct netlink *netlink, struct link *ifb)
{
	struct nl_msg *request =
		link_request(netlink, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, 0, 0);
	struct nlattr *info = nla_nest_start(request, IFLA_LINKINFO);

	nla_put_string(request, IFLA_INFO_KIND, ifb->kind);
	nla_nest_end(request, info);
	nla_put_string(request, IFLA_IFNAME, ifb->name);
	nla_put(request, IFLA_ADDRESS, ETH_ALEN, ifb->mac);
	nla_put_u32(request, IFLA_TXQLEN, ifb->queue_packets);

	int status = netlink_commit(netlink);

	ifb->ifindex = status ? 0 : (int)if_nametoindex(ifb->name);
	return status || ifb->ifindex ? status : -errno;
}

/* With a link-local address, an IFB would add a route and send solicitations to nowhere. */
static int raise_without_address(struct netlink *netlink, int ifindex)
{
	struct nl_msg *request = link_request(netlink, RTM_SETLINK, 0, ifindex, 0);
	struct nlattr *families = nla_nest_start(request, IFLA_AF_SPEC);
	struct nlattr *ipv6 = nla_nest_start(request, AF_INET6);

	nla_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
	nla_nest_end(request, ipv6);
	nla_nest_end(request, families);

	int status = netlink_commit(netlink);

	if (status && status != -EAFNOSUPPORT)
		return status;
	link_request(netlink, RTM_SETLINK, 0, ifindex, IFF_UP);
	return netlink_commit(netlink);
}

int ifb_provide(struct netlink *netlink, struct link *ifb, struct error *error)
{
	int status = ifb->ifindex ? 0 : add(netlink, ifb);

	if (status == -EOPNOTSUPP)
		return error_set(error, status,
				 "this kernel has no IFB devices: try `modprobe ifb`");
	if (!status && !(ifb->flags & IFF_UP))
		status = raise_without_address(netlink, ifb->ifindex);
	return netlink_error(netlink, error, status, "cannot set up the IFB device %s", ifb->name);
}

int ifb_delete(struct netlink *netlink, const struct link *ifb, struct error *error)
{
	link_request(netlink, RTM_DELLINK, 0, ifb->ifindex, 0);
	return netlink_error(netlink, error, netlink_commit(netlink), "cannot delete %s",
			     ifb->name);
}
