// SPDX-License-Identifier: BSD-2-Clause
#include "act/obstacles.h"

#include "decide/preflight.h"
#include "observe/health.h"

#include <string.h>

#define UNANSWERED_PACKETS 3
/* A service that counts as unavailable may get no more requests, and so could never recover. */
#define UNANSWERED_NS (30 * NS_PER_S)

static void set_obstacle(struct backend *backend, const char *text)
{
	if (strcmp(backend->obstacle ?: "", text) == 0)
		return;
	free(backend->obstacle);
	backend->obstacle = *text ? strdup(text) : NULL;
	backend->service->registry->weights_stale = true;
	if (*text)
		log_warning("[service %s]: backend %s gets no flows: %s", backend->service->name,
			    registry_backend_name(backend).text, text);
	else
		log_info("[service %s]: backend %s can be reached", backend->service->name,
			 registry_backend_name(backend).text);
}

void obstacles_of_backends(struct registry *registry, const struct config *config,
			   const struct network *network)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config)
			continue;

		const struct service_config *service = backend->service->config;
		const struct path *paths =
			network->service_routes[service - config->services].paths;
		struct error error;
		int result = preflight_check_backend(service, backend->config,
						     &paths[backend->config - service->backends],
						     network, &error);

		set_obstacle(backend, result < 0 ? error.text : "");
	}
}

/*
 * A backend that passes its checks and never answers a client answers past us. A datagram
 * may well need no answer.
 */
static bool answers_past_us(struct backend *backend, uint64_t now_ns)
{
	const struct service_config *config = backend->service->config;

	if (config->udp || config->forward == LB_FORWARD_DSR || !backend->health ||
	    !health_probe_status(backend->health)->passed)
		return false;

	struct lb_stats stats = tables_stats(backend->service->registry->tables, backend->id);

	if (stats.packets[1] || stats.packets[0] < UNANSWERED_PACKETS)
		return false;
	if (stats.packets[0] > backend->unanswered)
		backend->unanswered_ns = now_ns;
	backend->unanswered = stats.packets[0];
	if (!backend->silence_logged)
		log_warning(
			"[service %s]: backend %s is up, but none of its replies has passed this host: %s",
			config->name, registry_backend_name(backend).text,
			config->forward == LB_FORWARD_NAT
				? "route its clients through this host, or set forward = fullnat"
				: "route each source address to this host");
	backend->silence_logged = true;
	return backend->unanswered_ns && now_ns - backend->unanswered_ns < UNANSWERED_NS;
}

void obstacles_of_services(struct registry *registry, const struct network *network,
			   uint64_t now_ns)
{
	uint8_t heard[LB_SERVICE_RECORDS / NBBY] = {}, unheard[LB_SERVICE_RECORDS / NBBY] = {};

	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->config && answers_past_us(backend, now_ns))
			setbit(unheard, backend->service->id);
		else if (backend->config && backend->weight > 0)
			setbit(heard, backend->service->id);
	}
	REGISTRY_FOR_SERVICES(registry, service) {
		const char *obstacle = NULL;

		if (network->deaf)
			obstacle = "its clients' interface in \"interfaces =\" does not exist";
		else if (isset(unheard, service->id) && isclr(heard, service->id))
			obstacle = "no reply of its backends has passed this host";
		registry->weights_stale |= obstacle != service->obstacle;
		service->obstacle = obstacle;
	}
}
