// SPDX-License-Identifier: BSD-2-Clause
#include "observe/network.h"

#include "common/net/route.h"
#include "common/sysfs.h"

#define FIRST_UNPRIVILEGED_PORT 1024
#define SOURCE_PORTS_MIN 1024

static struct interface *interface_of(const struct network *network, const struct link *link)
{
	return link ? &network->interfaces[link - network->links.items] : NULL;
}

struct interface *network_interface(const struct network *network, int ifindex)
{
	return interface_of(network, links_by_index(&network->links, ifindex));
}

static struct path find_path(struct netlink *netlink, const struct address *to)
{
	struct route route;

	if (route_lookup(netlink, to, ROUTE_NEXT_HOP, &route) < 0 ||
	    (route.type != RTN_UNICAST && route.type != RTN_LOCAL))
		return (struct path){};

	struct path path = { route.ifindexes[0], LB_REACH_GATEWAY, route.source, route.gateway,
			     .subnet_bits = 128 };

	if (route.type == RTN_LOCAL) {
		path.reach = LB_REACH_HOST;
	} else if (!route.has_gateway) {
		path.reach = LB_REACH_LINK;
		if (route_lookup(netlink, to, ROUTE_ENTRY, &route) == 0 && route.length)
			path.subnet_bits = prefix_bits(&(struct prefix){ *to, route.length });
	}
	return path;
}

/* Our own route to the address hides any wider one, so ask about addresses beside it. */
static bool has_wider_route(struct netlink *netlink, const struct address *address)
{
	for (unsigned int bit = 0; bit < 16; bit++) {
		struct address beside = *address;
		struct route route;

		beside.words[3] ^= htonl(1U << bit);
		if (route_lookup(netlink, &beside, ROUTE_ENTRY, &route) < 0 || !route.type)
			break;
		if (route.length < 8 * address_raw_size(address) - bit)
			return true;
	}
	return false;
}

static bool is_claimed(struct netlink *netlink, const struct address *address)
{
	struct route route;

	return route_lookup(netlink, address, ROUTE_ENTRY, &route) == 0 &&
	       route.protocol == NETWORK_ROUTE_PROTOCOL;
}

static void observe_service(struct network *network, struct netlink *netlink, bool obeys,
			    const struct service_config *service, struct service_routes *routes)
{
	struct path own = find_path(netlink, &service->listen.address);
	struct interface *interface;

	for (size_t i = 0; i < service->backend_count; i++) {
		routes->paths[i] = find_path(netlink, &service->backends[i].endpoint.address);
		interface = network_interface(network, routes->paths[i].ifindex);
		if (interface && routes->paths[i].reach != LB_REACH_HOST) {
			interface->to_backend = true;
			routes->remote = routes->remote ?: &routes->paths[i];
			network->forwarded[address_family(&service->listen.address) == AF_INET6] =
				true;
		}
	}
	routes->unrouted = !own.ifindex || (own.ifindex == network->tun_ifindex &&
					    !has_wider_route(netlink, &service->listen.address));
	routes->on_link =
		own.ifindex && own.ifindex != network->tun_ifindex && own.reach == LB_REACH_LINK;
	if (obeys && (own.reach != LB_REACH_HOST || is_claimed(netlink, &service->listen.address)))
		routes->placement = LB_PLACED_ROUTED;
	network->needs_tun |= routes->unrouted;
	interface = network_interface(network, own.ifindex ?: network->tun_ifindex);
	if (interface)
		interface->local_traffic = true;
}

/* A client can come by any interface that has a route of its own: any that has an address. */
static void choose_interfaces(struct network *network, const struct config *config)
{
	bool local_backend = false;

	for (size_t i = 0; i < config->backend_count; i++)
		local_backend |=
			network->paths[i].ifindex && network->paths[i].reach == LB_REACH_HOST;
	for (size_t i = 0; i < config->interface_count; i++) {
		struct interface *named = interface_of(
			network, links_by_name(&network->links, config->interfaces[i]));

		if (named)
			named->balanced = !named->loopback;
	}
	for (size_t i = 0; i < network->links.count; i++) {
		struct interface *it = &network->interfaces[i];

		if (!config->interface_count)
			it->balanced = !it->loopback && (it->link->addressed || it->to_backend);
		it->autodetected = it->balanced && !config->interface_count && !it->to_backend;
		it->local_traffic |= local_backend && (it->balanced || it->loopback);
		it->verdicts = it->loopback && config->firewall == FIREWALL_OBEY;
		for (int ipv6 = 0; ipv6 < 2; ipv6++)
			it->forwarding_off[ipv6] =
				(it->balanced || it->local_traffic || it->loopback) &&
				network->forwarded[ipv6] &&
				!sysfs_number(0, "/proc/sys/net/ipv%d/conf/%s/forwarding",
					      ipv6 ? 6 : 4, it->link->name);
	}
}

static void observe_forwarding(struct network *network)
{
	const struct interface *loopback = network_interface(network, LB_LOOPBACK_IFINDEX);

	for (size_t i = 0; loopback && i < 2 * network->links.count; i++) {
		const struct interface *it = &network->interfaces[i / 2];

		network->needs_loopback[i % 2] |= (it->balanced || it->local_traffic) &&
						  it->forwarding_off[i % 2] &&
						  loopback->forwarding_off[i % 2];
	}
}

static void observe_ports(struct network *network)
{
	char text[64], *rest;
	bool known = !sysfs_read(text, sizeof(text), "/proc/sys/net/ipv4/ip_local_port_range");
	uint32_t first = strtoul(known ? text : "32768 60999", &rest, 10);
	uint32_t last = strtoul(rest, NULL, 10);
	struct port_range below = { .first = FIRST_UNPRIVILEGED_PORT };
	struct port_range above = { last + 1, UINT16_MAX - last };

	below.count = MAX(first, below.first) - below.first;
	network->ephemeral_ports = (struct port_range){ first, last + 1 - first };
	network->shares_ports = MAX(below.count, above.count) < SOURCE_PORTS_MIN;
	if (network->shares_ports)
		below.count = UINT16_MAX + 1 - below.first;
	network->source_ports = below.count >= above.count ? below : above;
}

static int observe(struct network *network, const struct config *config, struct error *error)
{
	CLEANUP(netlink_close) struct netlink *netlink = netlink_open(NETLINK_ROUTE, error);

	if (!netlink || links_read(netlink, LINKS_ADDRESSES, &network->links, error) < 0)
		return -EIO;
	if (!config)
		return 0;
	network->interfaces = calloc(network->links.count, sizeof(*network->interfaces));
	network->service_routes = calloc(config->service_count, sizeof(*network->service_routes));
	network->paths = calloc(config->backend_count, sizeof(*network->paths));
	if (!network->interfaces || !network->service_routes || !network->paths)
		return error_no_memory(error);
	for (size_t i = 0; i < network->links.count; i++) {
		const struct link *link = &network->links.items[i];

		network->interfaces[i] = (struct interface){
			.link = link,
			.ethernet = link->type == ARPHRD_ETHER,
			.loopback = link->flags & IFF_LOOPBACK,
		};
	}

	struct path *paths = network->paths;

	if (!links_by_index(&network->links, network->tun_ifindex))
		network->tun_ifindex = 0;
	for (size_t i = 0; i < config->service_count; i++) {
		network->service_routes[i].paths = paths;
		paths += config->services[i].backend_count;
		observe_service(network, netlink, config->firewall == FIREWALL_OBEY,
				&config->services[i], &network->service_routes[i]);
	}
	choose_interfaces(network, config);
	observe_forwarding(network);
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

void network_claim(struct network *network, const struct config *config)
{
	struct interface *loopback = network_interface(network, LB_LOOPBACK_IFINDEX);

	for (size_t i = 0; loopback && i < config->service_count; i++) {
		struct service_routes *routes = &network->service_routes[i];

		if (routes->placement == LB_PLACED_ROUTED && !routes->on_link &&
		    address_family(&config->services[i].listen.address) == AF_INET) {
			routes->placement = LB_PLACED_CLAIMED;
			loopback->local_traffic = true;
		}
	}
}

void network_free(struct network *network)
{
	if (!network)
		return;
	links_free(&network->links);
	free(network->interfaces);
	free(network->service_routes);
	free(network->paths);
	free(network);
}
