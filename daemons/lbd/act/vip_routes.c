// SPDX-License-Identifier: BSD-2-Clause
#include "act/vip_routes.h"

#include "common/array.h"

#define METRIC 65000 /* so that anyone else's route to the same address wins */

struct kept_route {
	struct address address;
	uint32_t table;
	int ifindex;		      /* 0 for one to announce, which leads nowhere */
	const struct address *source; /* or NULL */
};

struct kept_routes {
	struct kept_route *items;
	size_t count;
};

static void routes_clear(struct kept_routes *routes)
{
	free(routes->items);
}

static int routes_add(struct kept_routes *routes, struct kept_route route)
{
	struct kept_route *added = array_append(&routes->items, &routes->count, sizeof(route));

	if (added)
		*added = route;
	return added ? 0 : -ENOMEM;
}

static int compare_routes(const void *a, const void *b)
{
	return memcmp(a, b, offsetof(struct kept_route, ifindex));
}

static void routes_sort(struct kept_routes *routes)
{
	if (routes->count)
		qsort(routes->items, routes->count, sizeof(*routes->items), compare_routes);
}

static bool routes_have(const struct kept_routes *routes, const struct kept_route *route)
{
	return routes->count &&
	       bsearch(route, routes->items, routes->count, sizeof(*route), compare_routes);
}

static int on_route(struct nlmsghdr *reply, void *routes)
{
	const struct rtmsg *header = nlmsg_data(reply);
	struct nlattr *found[RTA_MAX + 1];

	if (nlmsg_parse(reply, sizeof(*header), found, RTA_MAX, NULL) < 0 ||
	    header->rtm_protocol != VIP_ROUTES_PROTOCOL || !found[RTA_DST] || !found[RTA_TABLE] ||
	    !found[RTA_PRIORITY] || nla_get_u32(found[RTA_PRIORITY]) != METRIC)
		return 0;
	return routes_add(routes,
			  (struct kept_route){
				  address_from_raw(header->rtm_family, nla_data(found[RTA_DST])),
				  .table = nla_get_u32(found[RTA_TABLE]),
			  });
}

static int list_ours(struct netlink *netlink, int family, struct kept_routes *routes)
{
	const struct rtmsg filter = { .rtm_family = family, .rtm_protocol = VIP_ROUTES_PROTOCOL };

	netlink_request(netlink, RTM_GETROUTE, NLM_F_DUMP, &filter, sizeof(filter));
	return netlink_ask(netlink, on_route, routes);
}

static int change_route(struct netlink *netlink, bool add, const struct kept_route *route,
			struct error *error)
{
	const struct address *address = &route->address;
	struct rtmsg header = {
		.rtm_family = address_family(address),
		.rtm_dst_len = 8 * address_raw_size(address),
		.rtm_protocol = VIP_ROUTES_PROTOCOL,
		.rtm_scope = RT_SCOPE_NOWHERE,
	};

	if (add) {
		header.rtm_type = route->ifindex ? RTN_UNICAST : RTN_BLACKHOLE;
		header.rtm_scope = route->ifindex ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
	}

	struct nl_msg *request =
		netlink_request(netlink, add ? RTM_NEWROUTE : RTM_DELROUTE,
				add ? NLM_F_CREATE | NLM_F_EXCL : 0, &header, sizeof(header));

	nla_put(request, RTA_DST, address_raw_size(address), address_raw(address));
	nla_put_u32(request, RTA_TABLE, route->table);
	nla_put_u32(request, RTA_PRIORITY, METRIC);
	if (route->ifindex)
		nla_put_u32(request, RTA_OIF, route->ifindex);
	if (route->source)
		nla_put(request, RTA_PREFSRC, address_raw_size(address),
			address_raw(route->source));

	int result = netlink_commit(netlink);

	if (result == -EEXIST || result == -ESRCH || result == -ENOENT)
		return 0;
	return netlink_error(netlink, error, result, "cannot %s the route to %s",
			     add ? "add" : "remove", address_text(address).text);
}

/* Returns how many announced routes it removed. */
static int reconcile(struct kept_routes *wanted, struct error *error)
{
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_ROUTE, error);
	__attribute__((cleanup(routes_clear))) struct kept_routes present = {};
	int withdrawn = 0;

	if (!netlink)
		return -EIO;

	int result =
		list_ours(netlink, AF_INET, &present) ?: list_ours(netlink, AF_INET6, &present);

	netlink_error(netlink, error, result, "cannot list the routes to the service addresses");
	routes_sort(&present);
	routes_sort(wanted);
	for (size_t i = 0; i < present.count; i++) {
		if (routes_have(wanted, &present.items[i]))
			continue;
		result = change_route(netlink, false, &present.items[i], error) ?: result;
		withdrawn += present.items[i].table != RT_TABLE_MAIN;
	}
	for (size_t i = 0; i < wanted->count; i++) {
		if (!routes_have(&present, &wanted->items[i]))
			result = change_route(netlink, true, &wanted->items[i], error) ?: result;
	}
	return result ?: withdrawn;
}

/* An address that the backends can surely answer. */
static const struct address *source_for(const struct service_routes *routes)
{
	const struct address *source = routes->remote ? &routes->remote->source : NULL;

	return source && !address_is_any(source) && !address_is_link_local(source) ? source : NULL;
}

int vip_routes_sync(const struct registry *registry, const struct config *config,
		    const struct network *network, struct error *error)
{
	__attribute__((cleanup(routes_clear))) struct kept_routes wanted = {};
	int result = 0;

	for (size_t i = 0; !result && i < config->service_count; i++) {
		const struct address *address = &config->services[i].listen.address;
		const struct service_routes *routes = &network->service_routes[i];

		if (config->route_table &&
		    registry_service(registry, &config->services[i])->available)
			result = routes_add(
				&wanted,
				(struct kept_route){ *address, .table = config->route_table });
		if (!result && routes->unrouted && network->tun_ifindex)
			result = routes_add(&wanted, (struct kept_route){ *address, RT_TABLE_MAIN,
									  network->tun_ifindex,
									  source_for(routes) });
	}
	if (result < 0)
		return error_no_memory(error);
	result = reconcile(&wanted, error);
	return MIN(result, 0);
}

int vip_routes_clear(struct error *error)
{
	return reconcile(&(struct kept_routes){}, error);
}
