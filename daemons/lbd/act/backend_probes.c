// SPDX-License-Identifier: BSD-2-Clause
#include "act/backend_probes.h"

#include "common/log.h"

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

static void on_load(void *registry)
{
	((struct registry *)registry)->weights_stale = true;
}

static int sync_health(struct backend_probes *probes, struct backend *backend,
		       const struct service_config *config)
{
	if (!config || config->check != CHECK_ON) {
		health_probe_free(TAKE(backend->health));
		backend->down &= !config;
		return 0;
	}
	probes->health = probes->health ?: health_new(probes->base);
	if (backend->health)
		health_probe_configure(backend->health, &config->health);
	else if (probes->health)
		backend->health =
			health_probe_new(probes->health, &backend->endpoint, &config->health,
					 !backend->down, on_health, backend);
	return backend->health ? 0 : -ENOMEM;
}

static int sync_load(struct backend_probes *probes, struct backend *backend,
		     const struct service_config *config)
{
	struct registry *registry = backend->service->registry;

	if (!config || config->load != LOAD_SNMP) {
		load_probe_put(TAKE(backend->load));
		return 0;
	}
	probes->load = probes->load ?: load_new(probes->base, on_load, registry);

	struct load_probe *probe =
		probes->load ? load_probe_get(probes->load, &backend->endpoint.address,
					      &config->snmp, backend->load)
			     : NULL;

	if (!probe)
		return -ENOMEM;
	if (!backend->load)
		load_probe_seed(probe,
				registry->tables->backends[backend->id].free_millicores / 1000.0);
	load_probe_put(backend->load);
	backend->load = probe;
	return 0;
}

int backend_probes_sync(struct backend_probes *probes, struct registry *registry)
{
	int outcome = 0;

	REGISTRY_FOR_BACKENDS(registry, backend) {
		const struct service_config *config =
			backend->config ? backend->service->config : NULL;

		outcome = sync_health(probes, backend, config) ?: outcome;
		outcome = sync_load(probes, backend, config) ?: outcome;
	}
	return outcome;
}

void backend_probes_clear(struct backend_probes *probes, struct registry *registry)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		health_probe_free(TAKE(backend->health));
		load_probe_put(TAKE(backend->load));
	}
	health_free(TAKE(probes->health));
	load_free(TAKE(probes->load));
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
