// SPDX-License-Identifier: BSD-2-Clause
#include "act/relays.h"

#include "bpf/lb/marks.h"
#include "common/array.h"

#include <linux/neighbour.h>
#include <string.h>

struct search {
	const struct network *network;
	struct netlink *netlink; /* opened when it is first needed */
	struct lb_endpoint_key *relays;
	size_t count;
};

static void add(struct search *search, struct lb_endpoint_key key)
{
	if (array_append(&search->relays, &search->count, sizeof(key)))
		search->relays[search->count - 1] = key;
}

static int on_neighbour(struct nlmsghdr *reply, void *mac)
{
	struct nlattr *found = nlmsg_find_attr(reply, sizeof(struct ndmsg), NDA_LLADDR);

	if (found && nla_len(found) == ETH_ALEN)
		memcpy(mac, nla_data(found), ETH_ALEN);
	return 0;
}

/* The last address stays when the kernel forgets the neighbour. */
static void add_neighbour(struct search *search, struct backend *backend, int ifindex)
{
	const struct address *address = &backend->endpoint.address;
	const struct ndmsg header = { address_family(address), .ndm_ifindex = ifindex };
	struct error ignored; /* the next call tries again */

	search->netlink = search->netlink ?: netlink_open(NETLINK_ROUTE, &ignored);
	if (search->netlink) {
		nla_put(netlink_request(search->netlink, RTM_GETNEIGH, 0, &header, sizeof(header)),
			NDA_DST, address_raw_size(address), address_raw(address));
		netlink_ask(search->netlink, on_neighbour, backend->mac);
	}
	if (backend->mac[0] | backend->mac[1] | backend->mac[2])
		add(search, lb_relay_key(backend->service->id, backend->mac, 0));
}

static void add_tunnels(struct search *search, const struct service *service)
{
	ARRAY_FOREACH(link, search->network->links.items, search->network->links.count) {
		if (link->type == ARPHRD_TUNNEL || link->type == ARPHRD_TUNNEL6)
			add(search, lb_relay_key(service->id, (uint16_t[3]){}, link->ifindex));
	}
}

static void add_service(struct search *search, const struct service *service,
			const struct path *paths)
{
	const struct service_config *config = service->config;
	bool tunnels = false;

	for (size_t i = 0; i < config->backend_count; i++) {
		tunnels |= paths[i].reach == LB_REACH_GATEWAY;
		if (paths[i].ifindex && paths[i].reach == LB_REACH_LINK)
			add_neighbour(search,
				      registry_backend(service, &config->backends[i].endpoint),
				      paths[i].ifindex);
	}
	if (tunnels)
		add_tunnels(search, service);
}

bool relays_find(struct registry *registry, const struct config *config,
		 const struct network *network)
{
	struct search search = { .network = network };

	for (size_t i = 0; i < config->service_count; i++) {
		const struct service_routes *routes = &network->service_routes[i];

		if (config->services[i].forward == LB_FORWARD_DSR && routes->colocated)
			add_service(&search, registry_service(registry, &config->services[i]),
				    routes->paths);
	}

	bool changed = search.count != registry->relay_count ||
		       (search.count && memcmp(search.relays, registry->relays,
					       search.count * sizeof(*search.relays)) != 0);

	netlink_close(search.netlink);
	free(registry->relays);
	registry->relays = search.relays;
	registry->relay_count = search.count;
	return changed;
}
