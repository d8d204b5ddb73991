// SPDX-License-Identifier: BSD-2-Clause
#include "act/helpers.h"

#include <linux/veth.h>
#include <string.h>

#define PREFIX_LENGTH 4
/* The length of each slot's queue too. */
#define IFB_QUEUE_PACKETS 32000
#define VETH_MTU 65535

static const char *const prefixes[HELPER_COUNT] = { "tcs-", "tcw-", "tcr-" };

/* Its address marks a device as ours. Unlike an alias, that is set in the step that makes a link.
 */
struct link helper_describe(enum helper helper, int served_ifindex)
{
	struct link link = { .mac = { 0x02, 't', 'c', 's', 'h', 'p' } };

	snprintf(link.kind, sizeof(link.kind), "%s", helper == HELPER_IFB ? "ifb" : "veth");
	snprintf(link.name, sizeof(link.name), "%s%d", prefixes[helper], served_ifindex);
	return link;
}

int helper_serves(const struct link *link)
{
	int served = (int)strtol(link->name + PREFIX_LENGTH, NULL, 10);

	for (enum helper helper = 0; helper < HELPER_COUNT; helper++) {
		const struct link ours = helper_describe(helper, served);

		if (strcmp(link->name, ours.name) == 0 && strcmp(link->kind, ours.kind) == 0 &&
		    memcmp(link->mac, ours.mac, ETH_ALEN) == 0)
			return served;
	}
	return 0;
}

bool helpers_are_up(const struct link helpers[HELPER_COUNT])
{
	return helpers[HELPER_IFB].flags & helpers[HELPER_WAIT].flags &
	       helpers[HELPER_RETURN].flags & IFF_UP;
}

static struct nl_msg *link_request(struct netlink *netlink, int type, int flags, int ifindex,
				   unsigned int raised)
{
	const struct ifinfomsg header = { .ifi_index = ifindex,
					  .ifi_flags = raised,
					  .ifi_change = raised };

	return netlink_request(netlink, type, flags, &header, sizeof(header));
}

static void put_identity(struct nl_msg *request, const struct link *link)
{
	nla_put_string(request, IFLA_IFNAME, link->name);
	nla_put(request, IFLA_ADDRESS, ETH_ALEN, link->mac);
}

static int find_index(struct link *link)
{
	link->ifindex = (int)if_nametoindex(link->name);
	return link->ifindex ? 0 : -errno;
}

static int add_ifb(struct netlink *netlink, struct link *ifb)
{
	struct nl_msg *request =
		link_request(netlink, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, 0, 0);
	struct nlattr *info = nla_nest_start(request, IFLA_LINKINFO);

	nla_put_string(request, IFLA_INFO_KIND, ifb->kind);
	nla_nest_end(request, info);
	put_identity(request, ifb);
	nla_put_u32(request, IFLA_TXQLEN, IFB_QUEUE_PACKETS);
	return netlink_commit(netlink) ?: find_index(ifb);
}

static int add_pair(struct netlink *netlink, struct link *splitter, struct link *other)
{
	struct nl_msg *request =
		link_request(netlink, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, 0, 0);

	put_identity(request, splitter);
	nla_put_u32(request, IFLA_MTU, VETH_MTU);
	nla_put_u32(request, IFLA_GSO_MAX_SEGS, 1);

	struct nlattr *info = nla_nest_start(request, IFLA_LINKINFO);

	nla_put_string(request, IFLA_INFO_KIND, splitter->kind);

	struct nlattr *data = nla_nest_start(request, IFLA_INFO_DATA);
	struct nlattr *peer = nla_nest_start(request, VETH_INFO_PEER);

	nlmsg_append(request, &(struct ifinfomsg){}, sizeof(struct ifinfomsg), NLMSG_ALIGNTO);
	put_identity(request, other);
	nla_put_u32(request, IFLA_MTU, VETH_MTU);
	nla_nest_end(request, peer);
	nla_nest_end(request, data);
	nla_nest_end(request, info);
	return netlink_commit(netlink) ?: find_index(splitter) ?: find_index(other);
}

/* With a link-local address, a helper would add a route and send solicitations to nowhere. */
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

static int provide(struct netlink *netlink, struct link *helpers, enum helper helper)
{
	struct link *link = &helpers[helper];
	int status = 0;

	if (!link->ifindex)
		status = helper == HELPER_IFB ? add_ifb(netlink, link)
					      : add_pair(netlink, &helpers[HELPER_RETURN],
							 &helpers[HELPER_WAIT]);
	if (!status && !(link->flags & IFF_UP))
		status = raise_without_address(netlink, link->ifindex);
	return status;
}

int helpers_provide(struct netlink *netlink, struct link helpers[HELPER_COUNT], struct error *error)
{
	for (enum helper helper = 0; helper < HELPER_COUNT; helper++) {
		const struct link *link = &helpers[helper];
		int status = provide(netlink, helpers, helper);

		if (status == -EOPNOTSUPP)
			return error_set(error, status, "%s: try `modprobe %s`",
					 helper == HELPER_IFB ? "this kernel has no IFB devices"
							      : "this kernel has no veth devices",
					 link->kind);
		if (status)
			return netlink_error(netlink, error, status, "cannot set up the device %s",
					     link->name);
	}
	return 0;
}

/* One end of the pair takes the other with it. */
int helpers_delete(struct netlink *netlink, const struct link helpers[HELPER_COUNT],
		   struct error *error)
{
	for (int helper = HELPER_COUNT - 1; helper >= 0; helper--) {
		if (!helpers[helper].ifindex)
			continue;
		link_request(netlink, RTM_DELLINK, 0, helpers[helper].ifindex, 0);

		int status = netlink_commit(netlink);

		if (status && status != -ENODEV)
			return netlink_error(netlink, error, status, "cannot delete %s",
					     helpers[helper].name);
	}
	return 0;
}
