// SPDX-License-Identifier: BSD-2-Clause
#include "observe/backend_probes.h"

#include "common/log.h"

#define UNANSWERED_PACKETS 3

static void on_health(void *context, bool up)
{
	struct backend *backend = context;

	backend->down = !up;
	backend->ramp_start_ns = up ? units_now_ns() : 0;
	backend->service->registry->weights_stale = true;
}

void backend_probes_report(struct registry *registry)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->down == backend->reported_down)
			continue;
		backend->reported_down = backend->down;
		if (!backend->down)
			log_info("[service %s]: backend %s is up", backend->service->name,
				 endpoint_text(&backend->endpoint).text);
		else if (backend->health)
			log_warning("[service %s]: backend %s is down: %s", backend->service->name,
				    endpoint_text(&backend->endpoint).text,
				    health_probe_status(backend->health)->error);
	}
}

static void on_load(void *context)
{
	struct backend *backend = context;

	backend->service->registry->weights_stale = true;
}

static int sync_health(struct backend_probes *watch, struct backend *backend,
		       const struct sockaddr *address)
{
	const struct service_config *config = backend->config ? backend->service->config : NULL;

	if (!config || config->check != CHECK_ON) {
		health_probe_free(TAKE(backend->health));
		backend->down &= !config;
		return 0;
	}
	if (backend->health)
		return health_probe_configure(backend->health, &config->health);
	watch->health = watch->health ?: health_new(watch->base, 0);
	if (watch->health)
		backend->health = health_probe_new(watch->health, address, &config->health,
						   on_health, backend);
	if (!backend->health)
		return -ENOMEM;
	health_probe_seed(backend->health, !backend->down);
	return 0;
}

static int sync_load(struct backend_probes *watch, struct backend *backend,
		     const struct sockaddr *address)
{
	const struct service_config *config = backend->config ? backend->service->config : NULL;
	uint32_t earlier =
		backend->service->registry->tables->backends[backend->id].free_millicores;

	if (!config || config->load != LOAD_SNMP) {
		load_probe_free(TAKE(backend->load));
		return 0;
	}
	if (backend->load)
		return load_probe_configure(backend->load, &config->snmp);
	watch->load = watch->load ?: load_new(watch->base, 0);
	if (watch->load)
		backend->load =
			load_probe_new(watch->load, address, &config->snmp, on_load, backend);
	if (!backend->load)
		return -ENOMEM;
	if (earlier)
		load_probe_seed(backend->load, earlier / 1000.0);
	return 0;
}

int backend_probes_sync(struct backend_probes *watch, struct registry *registry)
{
	int outcome = 0;

	REGISTRY_FOR_BACKENDS(registry, backend) {
		struct sockaddr_storage address;

		endpoint_to_sockaddr(&backend->endpoint, &address);
		outcome = sync_health(watch, backend, (struct sockaddr *)&address) ?: outcome;
		outcome = sync_load(watch, backend, (struct sockaddr *)&address) ?: outcome;
	}
	return outcome;
}

void backend_probes_clear(struct backend_probes *watch, struct registry *registry)
{
	if (registry) {
		REGISTRY_FOR_BACKENDS(registry, backend) {
			health_probe_free(TAKE(backend->health));
			load_probe_free(TAKE(backend->load));
		}
	}
	health_free(TAKE(watch->health));
	load_free(TAKE(watch->load));
}

double backend_probes_free_cores(const struct backend *backend)
{
	return backend->load ? load_probe_status(backend->load)->free_cores : 0;
}

double backend_probes_neutral_capacity(const struct service *service)
{
	const struct load_status *statuses[LB_SERVICE_BACKENDS_MAX];
	const struct service_config *config = service->config;

	if (config->load != LOAD_SNMP)
		return 1;
	for (size_t i = 0; i < config->backend_count; i++) {
		const struct backend *backend =
			registry_backend(service, &config->backends[i].endpoint);

		statuses[i] = backend->load ? load_probe_status(backend->load) : NULL;
	}
	return load_neutral(statuses, config->backend_count);
}

static void watch_ports(struct backend *backend, const struct lb_backend *record)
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
static void watch_replies(struct backend *backend, const struct tables *tables)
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

void backend_probes_counters(struct registry *registry)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config)
			continue;
		watch_ports(backend, &registry->tables->backends[backend->id]);
		watch_replies(backend, registry->tables);
	}
}
