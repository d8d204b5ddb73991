// SPDX-License-Identifier: BSD-2-Clause
#include "common/net/link.h"

#include "common/array.h"

#include <netinet/in.h>
#include <string.h>

#include <linux/ip.h>

static int read_counters(struct link *link, struct nlattr **found)
{
	struct rtnl_link_stats64 stats = {};
	struct nlattr *vf;
	int left;

	nla_memcpy(&stats, found[IFLA_STATS64], sizeof(stats));
	link->packets = stats.rx_packets + stats.tx_packets;
	if (!found[IFLA_VFINFO_LIST])
		return 0;
	/* The kernel lists them in the order of their numbers. */
	nla_for_each_nested(vf, found[IFLA_VFINFO_LIST], left)
	{
		struct nlattr *counts = nla_find(nla_data(vf), nla_len(vf), IFLA_VF_STATS);
		uint64_t *sum = array_append(&link->vf_packets, &link->vf_count, sizeof(*sum));
		uint64_t sent = 0;

		if (!sum)
			return -ENOMEM;
		netlink_copy_nested(counts, IFLA_VF_STATS_RX_PACKETS, sum, sizeof(*sum));
		netlink_copy_nested(counts, IFLA_VF_STATS_TX_PACKETS, &sent, sizeof(sent));
		*sum += sent;
	}
	return 0;
}

static int read_link(struct nlmsghdr *reply, void *context)
{
	const struct ifinfomsg *header = nlmsg_data(reply);
	struct nlattr *found[IFLA_MAX + 1];
	struct links *links = context;

	if (nlmsg_parse(reply, sizeof(*header), found, IFLA_MAX, NULL) < 0)
		return -EBADMSG;

	struct link *link = array_append(&links->items, &links->count, sizeof(*link));

	if (!link)
		return -ENOMEM;
	link->ifindex = header->ifi_index;
	link->flags = header->ifi_flags;
	link->type = header->ifi_type;
	nla_memcpy(link->name, found[IFLA_IFNAME], sizeof(link->name) - 1);
	netlink_copy_nested(found[IFLA_LINKINFO], IFLA_INFO_KIND, link->kind,
			    sizeof(link->kind) - 1);
	nla_memcpy(&link->queue_packets, found[IFLA_TXQLEN], sizeof(link->queue_packets));
	nla_memcpy(&link->master, found[IFLA_MASTER], sizeof(link->master));
	if (!found[IFLA_LINK_NETNSID])
		nla_memcpy(&link->parent, found[IFLA_LINK], sizeof(link->parent));
	if (found[IFLA_ADDRESS] && nla_len(found[IFLA_ADDRESS]) == ETH_ALEN)
		nla_memcpy(link->mac, found[IFLA_ADDRESS], ETH_ALEN);
	return read_counters(link, found);
}

static int read_address(struct nlmsghdr *reply, void *links)
{
	const struct ifaddrmsg *header = nlmsg_data(reply);
	struct link *link = links_by_index(links, (int)header->ifa_index);

	if (link && header->ifa_scope < RT_SCOPE_LINK)
		link->addressed = true;
	return 0;
}

static int compare_links(const void *a, const void *b)
{
	return ((const struct link *)a)->ifindex - ((const struct link *)b)->ifindex;
}

int links_read(struct netlink *netlink, enum links_detail detail, struct links *links,
	       struct error *error)
{
	static const struct ifinfomsg every_link;
	static const struct ifaddrmsg every_address;

	*links = (struct links){};
	nla_put_u32(
		netlink_request(netlink, RTM_GETLINK, NLM_F_DUMP, &every_link, sizeof(every_link)),
		IFLA_EXT_MASK,
		detail == LINKS_COUNTERS ? RTEXT_FILTER_VF : RTEXT_FILTER_SKIP_STATS);

	int status = netlink_ask(netlink, read_link, links);

	if (links->count)
		qsort(links->items, links->count, sizeof(*links->items), compare_links);
	if (!status && detail == LINKS_ADDRESSES) {
		netlink_request(netlink, RTM_GETADDR, NLM_F_DUMP, &every_address,
				sizeof(every_address));
		status = netlink_ask(netlink, read_address, links);
	}
	return netlink_error(netlink, error, status, "cannot list the interfaces");
}

void links_free(struct links *links)
{
	for (size_t i = 0; i < links->count; i++)
		free(links->items[i].vf_packets);
	free(links->items);
	*links = (struct links){};
}

int link_forward_ipv4(const struct link *link, struct error *error)
{
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_ROUTE, error);
	const struct ifinfomsg header = { .ifi_index = link->ifindex };

	if (!netlink)
		return -EIO;

	struct nl_msg *request = netlink_request(netlink, RTM_SETLINK, 0, &header, sizeof(header));
	struct nlattr *families = nla_nest_start(request, IFLA_AF_SPEC);
	struct nlattr *ipv4 = nla_nest_start(request, AF_INET);
	struct nlattr *settings = nla_nest_start(request, IFLA_INET_CONF);

	nla_put_u32(request, IPV4_DEVCONF_FORWARDING, 1);
	nla_nest_end(request, settings);
	nla_nest_end(request, ipv4);
	nla_nest_end(request, families);
	return netlink_error(netlink, error, netlink_commit(netlink),
			     "cannot turn IPv4 forwarding on for %s", link->name);
}

struct link *links_by_index(const struct links *links, int ifindex)
{
	const struct link key = { .ifindex = ifindex };

	return links->count ? bsearch(&key, links->items, links->count, sizeof(key), compare_links)
			    : NULL;
}

struct link *links_by_name(const struct links *links, const char *name)
{
	for (size_t i = 0; i < links->count; i++)
		if (strcmp(links->items[i].name, name) == 0)
			return &links->items[i];
	return NULL;
}

bool link_has_ethernet(const struct link *link)
{
	return link->type == ARPHRD_ETHER || link->type == ARPHRD_LOOPBACK;
}

int link_check_name(const char *name, struct error *error)
{
	bool valid = *name && strlen(name) < IF_NAMESIZE;

	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		valid &= *c > ' ' && *c != '/' && *c != ':' && *c != 0x7f;
	if (valid)
		return 0;
	return error_set(
		error, EINVAL,
		"\"%.100s\" cannot be an interface's name: that has 1 to %d characters, and no space, / or :",
		name, IF_NAMESIZE - 1);
}
