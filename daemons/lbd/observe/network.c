// SPDX-License-Identifier: BSD-2-Clause
#include "observe/network.h"

#include "common/array.h"
#include "common/net/route.h"

#include <string.h>

#define ARPHRD_IP6GRE 823 /* which the C library lacks */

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

static struct address find_own_source(struct netlink *netlink, const struct service_config *service,
				      int family)
{
	ARRAY_FOREACH(source, &service->sources[0], service->source_count) {
		if (address_family(source) == family &&
		    find_path(netlink, source).reach == LB_REACH_HOST)
			return *source;
	}
	return (struct address){};
}

static void observe_backends(struct network *network, struct netlink *netlink,
			     const struct service_config *service, struct service_routes *routes)
{
	const struct address own_sources[] = { find_own_source(netlink, service, AF_INET),
					       find_own_source(netlink, service, AF_INET6) };

	for (size_t i = 0; i < service->backend_count; i++) {
		const struct backend_config *backend = &service->backends[i];
		struct path *path = &routes->paths[i];

		*path = find_path(netlink, &backend->endpoint.address);
		path->own_source =
			own_sources[address_family(&backend->endpoint.address) == AF_INET6];
		routes->colocated |= path->reach == LB_REACH_HOST ||
				     endpoint_compare(&backend->endpoint, &backend->named);

		struct interface *interface = network_interface(network, path->ifindex);

		if (interface && path->reach != LB_REACH_HOST) {
			interface->to_backend = true;
			interface->local_traffic |=
				service->forward == LB_FORWARD_DSR && service->check == CHECK_ON;
			routes->remote = routes->remote ?: path;
		}
	}
}

/* Returns the link by which the host's own packets for the address leave. */
static int observe_address(const struct network *network, struct netlink *netlink, bool obeys,
			   struct listener *listener)
{
	const struct address *address = &listener->address;
	struct path own = find_path(netlink, address);
	struct route entry;

	if (own.reach == LB_REACH_HOST && route_lookup(netlink, address, ROUTE_ENTRY, &entry) == 0)
		listener->holder_ifindex = entry.ifindexes[0];
	listener->unrouted = !own.ifindex || (own.ifindex == network->tun_ifindex &&
					      !has_wider_route(netlink, address));
	listener->on_link =
		own.ifindex && own.ifindex != network->tun_ifindex && own.reach == LB_REACH_LINK;
	if (obeys && (own.reach != LB_REACH_HOST || is_claimed(netlink, address)))
		listener->placement = LB_PLACED_ROUTED;
	return own.ifindex ?: network->tun_ifindex;
}

/* An address of `*` is the host's, even while it is tentative and so has no local route. */
static void observe_listeners(struct network *network, struct netlink *netlink, bool obeys)
{
	ARRAY_FOREACH(listener, network->listeners, network->listener_count) {
		int ifindex = network->vrf_ifindex ?: LB_LOOPBACK_IFINDEX;

		if (listener->wildcard)
			listener->holder_ifindex = ifindex;
		else
			ifindex = observe_address(network, netlink, obeys, listener);

		struct interface *interface = network_interface(network, ifindex);

		network->needs_tun |= listener->unrouted;
		if (interface)
			interface->local_traffic = true;
	}
}

bool network_can_read(const struct link *link)
{
	static const unsigned int types[] = { ARPHRD_ETHER, ARPHRD_NONE,   ARPHRD_PPP,
					      ARPHRD_RAWIP, ARPHRD_TUNNEL, ARPHRD_TUNNEL6,
					      ARPHRD_SIT,   ARPHRD_IPGRE,  ARPHRD_IP6GRE };

	/* Multipoint GRE leaves the outer headers on. */
	if (link->type == ARPHRD_IPGRE && !(link->flags & IFF_POINTOPOINT))
		return false;
	ARRAY_FOREACH(type, &types[0], ARRAY_SIZE(types)) {
		if (link->type == *type)
			return true;
	}
	return false;
}

bool network_wants_xdp(const struct interface *interface)
{
	return interface->balanced && interface->ethernet && !interface->spare;
}

static bool is_kind(const struct link *link, const char *kind)
{
	return link && strcmp(link->kind, kind) == 0;
}

const struct link *network_vrf_of(const struct network *network, const struct link *link)
{
	const struct link *master = links_by_index(&network->links, link->master);

	if (is_kind(link, "vrf"))
		return link;
	return is_kind(master, "vrf") ? master : NULL;
}

/* lbd's and dpid's own devices, and the veth pair in which tcshape's packets wait. */
static bool is_of_suite(const struct link *link)
{
	static const char *const prefixes[] = { "vnf", "tcw-", "tcr-" };

	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (strncmp(link->name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return false;
}

/*
 * Whether packets for the host can come by a link with no address. A port hands its packets to its
 * master. A link that is down may be about to move into a container, where a hook would follow it.
 */
static bool may_receive(const struct network *network, const struct link *link)
{
	const struct link *master = links_by_index(&network->links, link->master);

	return link->flags & IFF_UP && network_can_read(link) &&
	       (!master || is_kind(master, "vrf")) && !is_kind(link, "ifb") &&
	       !is_kind(link, "macvtap") && !is_kind(link, "dummy") && !is_kind(link, "vrf") &&
	       !is_of_suite(link);
}

/* Whether the link gets packets off a named one's wire: as its master, or as its macvlan. */
static bool is_above_named(const struct network *network, const struct link *link)
{
	const struct interface *parent = network_interface(network, link->parent);

	if (is_kind(link, "macvlan") || is_kind(link, "ipvlan"))
		return parent && (parent->named || is_above_named(network, parent->link));
	if (!is_kind(link, "bridge") && !is_kind(link, "bond") && !is_kind(link, "team"))
		return false;
	ARRAY_FOREACH(port, network->interfaces, network->links.count) {
		if (port->named && port->link->master == link->ifindex)
			return true;
	}
	return false;
}

static void choose_interface(const struct network *network, const struct config *config,
			     struct interface *it)
{
	bool allowed = !config->interface_count || it->named || is_above_named(network, it->link);
	bool likely = it->named || it->to_backend || it->link->addressed;
	const struct link *vrf = network_vrf_of(network, it->link);

	if (it->loopback || (vrf ? vrf->ifindex : 0) != network->vrf_ifindex)
		return;
	it->balanced = it->to_backend || (allowed && (likely || may_receive(network, it->link)));
	it->replies_only = it->balanced && !allowed;
	it->autodetected = it->balanced && !it->named && !it->to_backend;
	it->spare = it->balanced && !likely;
}

static bool is_served(const struct network *network, const struct route *route)
{
	ARRAY_FOREACH(ifindex, &route->ifindexes[0], route->count) {
		const struct interface *it = network_interface(network, *ifindex);

		if (it && it->balanced && !it->replies_only)
			return true;
	}
	return false;
}

/* While a named interface is absent, one that leads to backends counts only if clients use it too.
 */
static bool is_deaf(const struct network *network, struct netlink *netlink,
		    const struct config *config)
{
	bool absent = false;
	struct route route;

	for (size_t i = 0; i < config->interface_count; i++)
		absent |= !links_by_name(&network->links, config->interfaces[i]);
	if (!absent)
		return false;
	ARRAY_FOREACH(it, network->interfaces, network->links.count) {
		if (it->balanced && !it->to_backend)
			return false;
	}
	ARRAY_FOREACH(listener, network->listeners, network->listener_count) {
		if (route_lookup(netlink, &listener->address, ROUTE_ENTRY, &route) == 0 &&
		    is_served(network, &route))
			return false;
	}
	return route_default(netlink, &route) < 0 || !is_served(network, &route);
}

static void choose_interfaces(struct network *network, const struct config *config)
{
	bool local_backend = false;

	for (size_t i = 0; i < config->service_count; i++)
		local_backend |= network->service_routes[i].colocated;
	for (size_t i = 0; i < config->interface_count; i++) {
		struct interface *named = interface_of(
			network, links_by_name(&network->links, config->interfaces[i]));

		if (named)
			named->named = true;
	}
	ARRAY_FOREACH(it, network->interfaces, network->links.count) {
		choose_interface(network, config, it);
		it->local_traffic |= local_backend && (it->balanced || it->loopback);
		it->verdicts = it->loopback && config->firewall == FIREWALL_OBEY;
	}
}

static int compare_addresses(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct address));
}

static bool ranges_over(const struct listener *listener, struct port_range ports)
{
	return listener->holder_ifindex && listener->first_port != listener->last_port &&
	       listener->last_port >= ports.first &&
	       listener->first_port < ports.first + ports.count;
}

/* A late answer to a port that is also a service's would pass for a new client. */
static int observe_ports(struct network *network, const struct config *config)
{
	CLEANUP(free)
	struct address *sources = calloc(
		config->backend_count + LB_SOURCES_MAX * config->service_count, sizeof(*sources));
	size_t count = 0;

	if (!sources)
		return -ENOMEM;
	ARRAY_FOREACH(path, network->paths, config->backend_count)
		sources[count++] = path->source;
	ARRAY_FOREACH(service, config->services, config->service_count) {
		ARRAY_FOREACH(source, &service->sources[0], service->source_count)
			sources[count++] = *source;
	}
	qsort(sources, count, sizeof(*sources), compare_addresses);
	network->ephemeral_ports = source_ports_of_host();
	ARRAY_FOREACH(listener, network->listeners, network->listener_count) {
		network->ranges_ephemeral |= ranges_over(listener, network->ephemeral_ports);
		if (listener->wildcard || bsearch(&listener->address, sources, count,
						  sizeof(*sources), compare_addresses))
			port_set_add(&network->avoided_ports, listener->first_port,
				     listener->last_port);
	}
	network->source_ports = source_ports_choose(
		network->ephemeral_ports, &network->avoided_ports, &network->shares_ports);
	return 0;
}

struct address_reading {
	const struct network *network;
	struct wildcard *wildcard;
};

static int read_address(struct nlmsghdr *reply, void *context)
{
	const struct address_reading *reading = context;
	const struct ifaddrmsg *header = nlmsg_data(reply);
	const struct link *link = links_by_index(&reading->network->links, (int)header->ifa_index);
	/* Where it has both, the second is the peer's. */
	struct nlattr *raw = nlmsg_find_attr(reply, sizeof(*header), IFA_LOCAL)
				     ?: nlmsg_find_attr(reply, sizeof(*header), IFA_ADDRESS);

	if (!link || !raw || header->ifa_flags & IFA_F_DADFAILED ||
	    (header->ifa_family != AF_INET && header->ifa_family != AF_INET6))
		return 0;

	const struct link *vrf = network_vrf_of(reading->network, link);
	struct address address = address_from_raw(header->ifa_family, nla_data(raw));
	struct wildcard *wildcard = reading->wildcard;

	if ((vrf ? vrf->ifindex : 0) != reading->network->vrf_ifindex ||
	    address_is_link_local(&address) || address_is_multicast(&address))
		return 0;
	if (!array_append(&wildcard->addresses, &wildcard->address_count, sizeof(address)))
		return -ENOMEM;
	wildcard->addresses[wildcard->address_count - 1] = address;
	return 0;
}

static int find_listeners(struct network *network, struct netlink *netlink,
			  const struct config *config)
{
	static const struct ifaddrmsg every_address;
	CLEAR(wildcard_clear) struct wildcard wildcard = {};
	int result = 0;

	if (listeners_have_wildcard(config)) {
		netlink_request(netlink, RTM_GETADDR, NLM_F_DUMP, &every_address,
				sizeof(every_address));
		result = netlink_ask(netlink, read_address,
				     &(struct address_reading){ network, &wildcard })
				 ?: wildcard_finish(&wildcard, config);
	}
	for (size_t i = 0; !result && i < config->service_count; i++) {
		size_t before = network->listener_count;

		result = listeners_expand(&config->services[i], &wildcard, &network->listeners,
					  &network->listener_count);
		network->service_routes[i].listener_count = network->listener_count - before;
	}
	/* Only now has the array ceased to move. */
	for (size_t i = 0, at = 0; network->listeners && i < config->service_count; i++) {
		network->service_routes[i].listeners = &network->listeners[at];
		at += network->service_routes[i].listener_count;
	}
	return result;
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
	network->paths = calloc(config->backend_count + 1, sizeof(*network->paths));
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
		observe_backends(network, netlink, &config->services[i],
				 &network->service_routes[i]);
	}
	if (netlink_error(netlink, error, find_listeners(network, netlink, config),
			  "cannot list the addresses to listen on"))
		return -EIO;
	observe_listeners(network, netlink, config->firewall == FIREWALL_OBEY);
	choose_interfaces(network, config);
	network->deaf = is_deaf(network, netlink, config);
	return observe_ports(network, config) < 0 ? error_no_memory(error) : 0;
}

struct network *network_observe(const struct config *config, int tun_ifindex, struct error *error)
{
	CLEANUP(network_free) struct network *network = calloc(1, sizeof(*network));

	if (!network) {
		error_no_memory(error);
		return NULL;
	}
	network->tun_ifindex = tun_ifindex;
	network->vrf_ifindex = route_vrf();
	return observe(network, config, error) < 0 ? NULL : TAKE(network);
}

void network_claim(struct network *network)
{
	bool claims = false;

	ARRAY_FOREACH(listener, network->listeners, network->listener_count) {
		if (listener->placement == LB_PLACED_ROUTED && !listener->on_link &&
		    address_family(&listener->address) == AF_INET) {
			listener->placement = LB_PLACED_CLAIMED;
			claims = true;
		}
	}
	/* For the host's own connections, and for its ARP: see lb_on_own_arp(). */
	ARRAY_FOREACH(it, network->interfaces, network->links.count)
		it->local_traffic |= claims && (it->loopback || (it->balanced && it->ethernet));
}

bool network_serves(const struct network *network, const struct config *config, int family,
		    uint8_t protocol)
{
	ARRAY_FOREACH(listener, network->listeners, network->listener_count) {
		if (address_family(&listener->address) == family &&
		    (!protocol || listener->protocol == protocol))
			return true;
	}
	ARRAY_FOREACH(service, config->services, config->service_count) {
		if (protocol && !(protocol == IPPROTO_TCP ? service->tcp : service->udp))
			continue;
		ARRAY_FOREACH(backend, service->backends, service->backend_count) {
			if (address_family(&backend->endpoint.address) == family)
				return true;
		}
	}
	return false;
}

void network_free(struct network *network)
{
	if (!network)
		return;
	links_free(&network->links);
	free(network->interfaces);
	free(network->service_routes);
	free(network->paths);
	free(network->listeners);
	free(network);
}
