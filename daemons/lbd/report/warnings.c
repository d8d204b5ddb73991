// SPDX-License-Identifier: BSD-2-Clause
#include "report/warnings.h"

#include "common/log.h"

#define SHUT_NS (30 * NS_PER_S)

static void warn_of_ports(struct backend *backend, const struct lb_backend *record)
{
	uint64_t shortages = LB_READ(record->drops[LB_DROP_NO_SOURCE_PORT]);

	if (shortages > backend->port_shortages)
		log_warning(
			"[service %s]: out of source ports for backend %s, and %llu flows refused: give the service more addresses with \"source =\"",
			backend->service->name, registry_backend_name(backend).text,
			(unsigned long long)(shortages - backend->port_shortages));
	backend->port_shortages = shortages;
}

/* Only packets tell what a rule set does. One that bans some clients still lets others pass. */
static void warn_of_firewall(struct service *service, struct lb_service *record, uint64_t now_ns)
{
	uint64_t drops = LB_READ(record->drops[LB_DROP_FIREWALL]);
	bool dropped = drops > service->firewall_drops;

	service->firewall_drops = drops;
	if (__atomic_exchange_n(&record->admitted, false, __ATOMIC_RELAXED)) {
		service->admitted_ns = now_ns;
		service->shut_logged = false;
	}
	if (!dropped || service->shut_logged ||
	    (service->admitted_ns && now_ns - service->admitted_ns < SHUT_NS))
		return;
	service->shut_logged = true;
	log_warning(
		"[service %s]: the host's firewall lets no client reach %s: open it for input, as with \"ufw allow %u/%s\", or set firewall = bypass%s",
		service->name, endpoint_text(&service->config->listen).text,
		service->config->listen.port, protocol_name(service->config->protocol),
		record->placement == LB_PLACED_ROUTED
			? "; if a rule demands a local address, put this one on lo"
			: "");
}

void warnings_from_counters(struct registry *registry)
{
	REGISTRY_FOR_SERVICES(registry, service) {
		if (service->config)
			warn_of_firewall(service, &registry->tables->services[service->id],
					 units_now_ns());
	}
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config)
			continue;
		warn_of_ports(backend, &registry->tables->backends[backend->id]);
	}
}
