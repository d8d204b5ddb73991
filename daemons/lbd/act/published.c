// SPDX-License-Identifier: BSD-2-Clause
#include "act/published.h"

#include "observe/dnat.h"
#include "common/array.h"
#include "common/log.h"
#include "common/net/route.h"

/* A rule may choose among several targets. The one in use stays while it is among them. */
#define TRIES 64

struct sockets {
	struct netlink *netfilter, *routes;
};

/* A backend with no port is asked at the service's first, and a rule must keep that port. */
static int ask_rules(struct netlink *netfilter, const struct service_config *service,
		     const struct endpoint *named, struct endpoint *target)
{
	struct endpoint asked = { named->address, named->port ?: service->listen.port };
	int result = dnat_find(netfilter, &asked, service->protocol, target);

	if (!named->port)
		*target = target->port == asked.port ? (struct endpoint){ target->address, 0 }
						     : *named;
	return result;
}

/* A rule that keeps the packet on this host applies to forwarded ones by itself. */
static struct endpoint find_target(const struct sockets *sockets,
				   const struct service_config *service,
				   const struct backend_config *backend)
{
	struct endpoint target;
	struct route route;

	for (int tries = 0; tries < TRIES; tries++) {
		if (ask_rules(sockets->netfilter, service, &backend->named, &target) < 0)
			return backend->endpoint;
		if (!endpoint_compare(&target, &backend->named) ||
		    !endpoint_compare(&target, &backend->endpoint))
			return target;
		if (route_lookup(sockets->routes, &target.address, ROUTE_NEXT_HOP, &route) < 0)
			return backend->endpoint;
		if (route.type == RTN_LOCAL)
			return backend->named;
		if (!endpoint_compare(&backend->endpoint, &backend->named))
			break;
	}
	return target;
}

static bool follow_backend(const struct sockets *sockets, const struct service_config *config,
			   struct backend_config *backend, const struct registry *registry)
{
	struct endpoint target = find_target(sockets, config, backend);

	if (!endpoint_compare(&target, &backend->endpoint))
		return false;

	const struct service *service = registry_service(registry, config);
	const struct backend *before =
		service ? registry_backend(service, &backend->endpoint) : NULL;

	backend->inherits_drain = before && before->drained;
	backend->endpoint = target;
	if (endpoint_compare(&target, &backend->named))
		log_info("[service %s]: backend %s is a published port, and leads to %s",
			 config->name, backend_text(&backend->named).text,
			 backend_text(&target).text);
	return true;
}

static bool follow_service(const struct sockets *sockets, struct service_config *service,
			   const struct path *paths, const struct registry *registry)
{
	bool changed = false;

	for (size_t i = 0; i < service->backend_count; i++) {
		struct backend_config *backend = &service->backends[i];

		backend->previous = backend->endpoint;
		backend->inherits_drain = false;
		if (paths[i].reach == LB_REACH_HOST ||
		    endpoint_compare(&backend->endpoint, &backend->named))
			changed |= follow_backend(sockets, service, backend, registry);
	}
	return changed;
}

bool published_follow(struct config *config, const struct network *network,
		      const struct registry *registry)
{
	struct sockets sockets = {};
	struct error ignored; /* the next call tries again */
	bool changed = false;

	for (size_t i = 0; i < config->service_count; i++) {
		const struct service_routes *routes = &network->service_routes[i];

		if (!routes->colocated)
			continue;
		sockets.netfilter = sockets.netfilter ?: netlink_open(NETLINK_NETFILTER, &ignored);
		sockets.routes = sockets.routes ?: netlink_open(NETLINK_ROUTE, &ignored);
		if (sockets.netfilter && sockets.routes)
			changed |= follow_service(&sockets, &config->services[i], routes->paths,
						  registry);
	}
	netlink_close(sockets.netfilter);
	netlink_close(sockets.routes);
	return changed;
}

void published_revert(struct config *config)
{
	ARRAY_FOREACH(service, config->services, config->service_count) {
		ARRAY_FOREACH(backend, service->backends, service->backend_count)
			backend->endpoint = backend->previous;
	}
}
