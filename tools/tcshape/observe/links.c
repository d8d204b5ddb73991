// SPDX-License-Identifier: BSD-2-Clause
#include "observe/links.h"

#include <errno.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <netlink/route/link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#define IFB_PREFIX "tcs-"
/* The length of each class's queue too: below some 360 Mbit/s, none needs a queue of its own. */
#define IFB_QUEUE_PACKETS 32000

/* What marks an IFB as ours. Unlike an alias, an address is set in the step that makes a link. */
static const unsigned char ifb_address[ETH_ALEN] = { 0x02, 't', 'c', 's', 'h', 'p' };

static int served_index_of(struct rtnl_link *link)
{
	const char *kind = rtnl_link_get_type(link);
	const char *name = rtnl_link_get_name(link);
	struct nl_addr *address = rtnl_link_get_addr(link);

	if (!kind || strcmp(kind, "ifb") != 0 || !address || nl_addr_get_len(address) != ETH_ALEN ||
	    memcmp(nl_addr_get_binary_addr(address), ifb_address, ETH_ALEN) != 0 ||
	    strncmp(name, IFB_PREFIX, strlen(IFB_PREFIX)) != 0)
		return 0;
	return (int)strtol(name + strlen(IFB_PREFIX), NULL, 10);
}

static void add_link(struct nl_object *object, void *context)
{
	struct rtnl_link *from = (struct rtnl_link *)object;
	struct links *links = context;
	struct link *link = &links->items[links->count++];

	link->index = rtnl_link_get_ifindex(from);
	snprintf(link->name, sizeof(link->name), "%s", rtnl_link_get_name(from));
	link->type = rtnl_link_get_arptype(from);
	link->queue_packets = rtnl_link_get_txqlen(from);
	link->up = rtnl_link_get_flags(from) & IFF_UP;
	link->ifb_of = served_index_of(from);
}

int links_read(struct rtnl *rtnl, struct links *links)
{
	struct nl_cache *cache;

	*links = (struct links){ 0 };
	if (rtnl_link_alloc_cache(rtnl_socket(rtnl), AF_UNSPEC, &cache) < 0)
		return -EIO;
	links->items = calloc(nl_cache_nitems(cache) + 1, sizeof(*links->items));
	if (links->items)
		nl_cache_foreach(cache, add_link, links);
	nl_cache_free(cache);
	return links->items ? 0 : -ENOMEM;
}

bool links_remain(struct rtnl *rtnl, const struct links *links)
{
	for (size_t i = 0; i < links->count; i++) {
		struct ifreq request = { .ifr_ifindex = links->items[i].index };

		if (ioctl(nl_socket_get_fd(rtnl_socket(rtnl)), SIOCGIFNAME, &request) &&
		    errno == ENODEV)
			return false;
	}
	return true;
}

void links_free(struct links *links)
{
	free(links->items);
	*links = (struct links){ 0 };
}

const struct link *links_by_index(const struct links *links, int index)
{
	for (size_t i = 0; i < links->count; i++)
		if (links->items[i].index == index)
			return &links->items[i];
	return NULL;
}

const struct link *links_by_name(const struct links *links, const char *name)
{
	for (size_t i = 0; i < links->count; i++)
		if (strcmp(links->items[i].name, name) == 0)
			return &links->items[i];
	return NULL;
}

const struct link *links_ifb_of(const struct links *links, int index)
{
	for (size_t i = 0; i < links->count; i++)
		if (links->items[i].ifb_of == index)
			return &links->items[i];
	return NULL;
}

bool link_has_ethernet(const struct link *link)
{
	return link->type == ARPHRD_ETHER || link->type == ARPHRD_LOOPBACK;
}

bool link_can_be_shaped(const struct link *link)
{
	return !link->ifb_of &&
	       (link_has_ethernet(link) || link->type == ARPHRD_NONE || link->type == ARPHRD_RAWIP);
}

void link_ifb_name(int served_index, char name[IF_NAMESIZE])
{
	snprintf(name, IF_NAMESIZE, IFB_PREFIX "%d", served_index);
}

int link_add_ifb(struct rtnl *rtnl, int served_index, struct link *ifb)
{
	const struct ifinfomsg header = { 0 };
	struct nl_msg *request =
		rtnl_request(rtnl, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, &header, sizeof(header));

	*ifb = (struct link){ .queue_packets = IFB_QUEUE_PACKETS, .ifb_of = served_index };
	link_ifb_name(served_index, ifb->name);
	nla_put_string(request, IFLA_IFNAME, ifb->name);
	nla_put(request, IFLA_ADDRESS, ETH_ALEN, ifb_address);
	nla_put_u32(request, IFLA_TXQLEN, ifb->queue_packets);

	struct nlattr *info = nla_nest_start(request, IFLA_LINKINFO);

	nla_put_string(request, IFLA_INFO_KIND, "ifb");
	nla_nest_end(request, info);

	int error = rtnl_commit(rtnl);

	if (error)
		return error;
	ifb->index = (int)if_nametoindex(ifb->name);
	return ifb->index ? 0 : -errno;
}

/* With a link-local address, an IFB would add a route and send solicitations to nowhere. */
static int forgo_ipv6_address(struct rtnl *rtnl, int index)
{
	const struct ifinfomsg header = { .ifi_index = index };
	struct nl_msg *request = rtnl_request(rtnl, RTM_SETLINK, 0, &header, sizeof(header));
	struct nlattr *families = nla_nest_start(request, IFLA_AF_SPEC);
	struct nlattr *ipv6 = nla_nest_start(request, AF_INET6);

	nla_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
	nla_nest_end(request, ipv6);
	nla_nest_end(request, families);

	int error = rtnl_commit(rtnl);

	return error == -EAFNOSUPPORT ? 0 : error;
}

int link_raise_ifb(struct rtnl *rtnl, int index)
{
	const struct ifinfomsg up = { .ifi_index = index,
				      .ifi_flags = IFF_UP,
				      .ifi_change = IFF_UP };
	int error = forgo_ipv6_address(rtnl, index);

	if (error)
		return error;
	rtnl_request(rtnl, RTM_SETLINK, 0, &up, sizeof(up));
	return rtnl_commit(rtnl);
}

int link_delete(struct rtnl *rtnl, int index)
{
	const struct ifinfomsg header = { .ifi_index = index };

	rtnl_request(rtnl, RTM_DELLINK, 0, &header, sizeof(header));
	return rtnl_commit(rtnl);
}
