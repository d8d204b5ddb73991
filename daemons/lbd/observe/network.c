// SPDX-License-Identifier: BSD-2-Clause
#include "observe/network.h"

#include "common/text.h"

#include <net/if_arp.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <string.h>

#define FIRST_UNPRIVILEGED_PORT 1024
#define SOURCE_PORTS_MIN 1024

DEFINE_CLEANUP(struct nl_cache *, nl_cache_free)

static int compare_links(const void *a, const void *b)
{
	return ((const struct link *)a)->ifindex - ((const struct link *)b)->ifindex;
}

struct link *network_link(const struct network *network, int ifindex)
{
	struct link key = { .ifindex = ifindex };

	return bsearch(&key, network->links, network->link_count, sizeof(key), compare_links);
}

struct link *network_link_named(const struct network *network, const char *name)
{
	for (size_t i = 0; i < network->link_count; i++) {
		if (strcmp(network->links[i].name, name) == 0)
			return &network->links[i];
	}
	return NULL;
}

static struct link describe_link(struct rtnl_link *from)
{
	struct nl_addr *mac = rtnl_link_get_addr(from);
	struct link link = {
		.ifindex = rtnl_link_get_ifindex(from),
		.ethernet = rtnl_link_get_arptype(from) == ARPHRD_ETHER,
		.loopback = rtnl_link_get_flags(from) & IFF_LOOPBACK,
		.veth = strcmp(rtnl_link_get_type(from) ?: "", "veth") == 0,
	};

	snprintf(link.name, sizeof(link.name), "%s", rtnl_link_get_name(from));
	if (mac && nl_addr_get_len(mac) == ETH_ALEN)
		memcpy(link.mac, nl_addr_get_binary_addr(mac), ETH_ALEN);
	return link;
}

static int observe_links(struct network *network, struct nl_sock *socket, struct error *error)
{
	CLEANUP(nl_cache_free) struct nl_cache *links = NULL;
	CLEANUP(nl_cache_free) struct nl_cache *addresses = NULL;
	int result = rtnl_link_alloc_cache(socket, AF_UNSPEC, &links)
			     ?: rtnl_addr_alloc_cache(socket, &addresses);

	if (result < 0)
		return error_set(error, EIO, "cannot list the interfaces: %s", nl_geterror(result));
	network->links = calloc(nl_cache_nitems(links) + 1, sizeof(*network->links));
	if (!network->links)
		return error_no_memory(error);
	for (struct nl_object *at = nl_cache_get_first(links); at; at = nl_cache_get_next(at))
		network->links[network->link_count++] = describe_link((struct rtnl_link *)at);
	qsort(network->links, network->link_count, sizeof(*network->links), compare_links);
	for (struct nl_object *at = nl_cache_get_first(addresses); at; at = nl_cache_get_next(at)) {
		struct rtnl_addr *address = (struct rtnl_addr *)at;
		struct link *link = network_link(network, rtnl_addr_get_ifindex(address));

		if (link && rtnl_addr_get_scope(address) < RT_SCOPE_LINK)
			link->addressed = true;
	}
	return 0;
}

static struct path find_path(struct nl_sock *socket, const struct address *to)
{
	struct route route;

	if (route_lookup(socket, to, &route) < 0 ||
	    (route.type != RTN_UNICAST && route.type != RTN_LOCAL))
		return (struct path){};

	struct path path = { route.ifindex, LB_REACH_GATEWAY, route.source, route.gateway,
			     .subnet_bits = 128 };

	if (route.type == RTN_LOCAL) {
		path.reach = LB_REACH_HOST;
	} else if (!route.has_gateway) {
		int length = route_lookup_length(socket, to);

		path.reach = LB_REACH_LINK;
		if (length > 0)
			path.subnet_bits = prefix_bits(&(struct prefix){ *to, length });
	}
	return path;
}

/* Our own route to the address hides any wider one, so ask about addresses beside it. */
static bool has_wider_route(struct nl_sock *socket, const struct address *address)
{
	for (int bit = 0; bit < 16; bit++) {
		struct address beside = *address;

		beside.words[3] ^= htonl(1U << bit);

		int length = route_lookup_length(socket, &beside);

		if (length >= 0 && length < (int)(8 * address_raw_size(address)) - bit)
			return true;
		if (length < 0)
			break;
	}
	return false;
}

static void observe_service(struct network *network, struct nl_sock *socket,
			    const struct service_config *service, struct service_routes *routes)
{
	struct path own = find_path(socket, &service->listen.address);
	struct link *link;

	for (size_t i = 0; i < service->backend_count; i++) {
		routes->paths[i] = find_path(socket, &service->backends[i].endpoint.address);
		link = network_link(network, routes->paths[i].ifindex);
		if (link && routes->paths[i].reach != LB_REACH_HOST) {
			link->to_backend = true;
			routes->remote = routes->remote ?: &routes->paths[i];
		}
	}
	routes->unrouted = !own.ifindex || (own.ifindex == network->tun_ifindex &&
					    !has_wider_route(socket, &service->listen.address));
	network->needs_tun |= routes->unrouted;
	link = network_link(network, own.ifindex ?: network->tun_ifindex);
	if (link)
		link->local_traffic = true;
}

/*
 * A client can come by any interface that has a route of its own, which is any that has an address.
 */
static void choose_links(struct network *network, const struct config *config)
{
	bool local_backend = false;

	for (size_t i = 0; i < config->backend_count; i++)
		local_backend |=
			network->paths[i].ifindex && network->paths[i].reach == LB_REACH_HOST;
	for (size_t i = 0; i < config->interface_count; i++) {
		struct link *link = network_link_named(network, config->interfaces[i]);

		if (link)
			link->balanced = !link->loopback;
	}
	for (size_t i = 0; i < network->link_count; i++) {
		struct link *link = &network->links[i];

		if (!config->interface_count)
			link->balanced = !link->loopback && (link->addressed || link->to_backend);
		link->autodetected =
			link->balanced && !config->interface_count && !link->to_backend;
		link->local_traffic |= local_backend && (link->balanced || link->loopback);
	}
}

static void observe_ports(struct network *network)
{
	struct error ignored;
	CLEANUP(free)
	char *text = text_read_file("/proc/sys/net/ipv4/ip_local_port_range", 64, &ignored);
	char *rest;

	network->first_ephemeral_port = strtoul(text ?: "32768 60999", &rest, 10);
	network->last_ephemeral_port = strtoul(rest, NULL, 10);
}

static int observe(struct network *network, const struct config *config, struct error *error)
{
	CLEANUP(nl_socket_free) struct nl_sock *socket = route_socket(error);

	if (!socket || observe_links(network, socket, error) < 0)
		return -EIO;
	if (!config)
		return 0;
	network->service_routes = calloc(config->service_count, sizeof(*network->service_routes));
	network->paths = calloc(config->backend_count, sizeof(*network->paths));
	if (!network->service_routes || !network->paths)
		return error_no_memory(error);

	struct path *paths = network->paths;

	if (!network_link(network, network->tun_ifindex))
		network->tun_ifindex = 0;
	for (size_t i = 0; i < config->service_count; i++) {
		network->service_routes[i].paths = paths;
		paths += config->services[i].backend_count;
		observe_service(network, socket, &config->services[i], &network->service_routes[i]);
	}
	choose_links(network, config);
	observe_ports(network);
	return 0;
}

struct network *network_observe(const struct config *config, int tun_ifindex, struct error *error)
{
	CLEANUP(network_free) struct network *network = calloc(1, sizeof(*network));

	if (!network) {
		error_no_memory(error);
		return NULL;
	}
	network->tun_ifindex = tun_ifindex;
	return observe(network, config, error) < 0 ? NULL : TAKE(network);
}

void network_free(struct network *network)
{
	if (!network)
		return;
	free(network->links);
	free(network->service_routes);
	free(network->paths);
	free(network);
}

bool network_forwards(const struct link *link, int family)
{
	struct error ignored;
	char path[80];

	snprintf(path, sizeof(path), "/proc/sys/net/ipv%d/conf/%s/forwarding",
		 family == AF_INET ? 4 : 6, link->name);

	CLEANUP(free) char *text = text_read_file(path, 64, &ignored);

	return text && *text != '0';
}

struct port_range network_source_ports(const struct network *network)
{
	struct port_range below = { .first = FIRST_UNPRIVILEGED_PORT };
	struct port_range above = { network->last_ephemeral_port + 1,
				    .count = UINT16_MAX - network->last_ephemeral_port };

	below.count = MAX(network->first_ephemeral_port, below.first) - below.first;
	if (MAX(below.count, above.count) < SOURCE_PORTS_MIN)
		return (struct port_range){ below.first, UINT16_MAX + 1 - below.first, true };
	return below.count >= above.count ? below : above;
}
