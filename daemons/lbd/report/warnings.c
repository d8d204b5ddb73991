// SPDX-License-Identifier: BSD-2-Clause
#include "report/warnings.h"

#include "observe/health.h"
#include "common/log.h"

#define UNANSWERED_PACKETS 3

static void warn_of_ports(struct backend *backend, const struct lb_backend *record)
{
	uint64_t shortages = LB_READ(record->drops[LB_DROP_NO_SOURCE_PORT]);

	if (shortages > backend->port_shortages)
		log_warning(
			"[service %s]: out of source ports for backend %s, and %llu flows refused: give the service more addresses with \"source =\"",
			backend->service->name, endpoint_text(&backend->endpoint).text,
			(unsigned long long)(shortages - backend->port_shortages));
	backend->port_shortages = shortages;
}

/* A backend that passes its checks and never answers a client answers past us. */
static void warn_of_silence(struct backend *backend, const struct tables *tables)
{
	const struct service_config *config = backend->service->config;

	if (backend->silence_logged || config->protocol != IPPROTO_TCP ||
	    config->forward != LB_FORWARD_NAT || !backend->health || backend->down ||
	    !health_probe_status(backend->health)->passed)
		return;

	struct lb_stats stats = tables_stats(tables, backend->id);

	if (stats.packets[1] || stats.packets[0] < UNANSWERED_PACKETS)
		return;
	backend->silence_logged = true;
	log_warning(
		"[service %s]: backend %s is up, but none of its replies has passed this host: route its clients through this host, or set forward = fullnat",
		config->name, endpoint_text(&backend->endpoint).text);
}

void warnings_from_counters(struct registry *registry)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config)
			continue;
		warn_of_ports(backend, &registry->tables->backends[backend->id]);
		warn_of_silence(backend, registry->tables);
	}
}
