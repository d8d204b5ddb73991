// SPDX-License-Identifier: BSD-2-Clause
#include "act/backend_probes.h"

#include "bpf/lb/marks.h"
#include "observe/check/spawner.h"
#include "common/array.h"
#include "common/log.h"

#include <event2/event.h>

#define FIRST_CHECK_WAIT_NS NS_PER_S
#define FIRST_CHECK_WAIT_MAX_NS (5 * NS_PER_S) /* for a service that has no other backend */
#define FIRST_CHECK_STEP_US 50000
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

DEFINE_CLEANUP(struct event_base *, event_base_free)
DEFINE_CLEANUP(struct health *, health_free)

static void on_health(void *context, bool up)
{
	struct backend *backend = context;

	if (up)
		lb_acquit(&backend->service->registry->tables->backends[backend->id]);
	if (backend->down || !up)
		backend->ramp_start_ns = up ? units_now_ns() : 0;
	backend->down = !up;
	backend->silent = health_probe_status(backend->health)->silent;
	backend->unproven = false;
	backend->service->registry->weights_stale = true;
}

void backend_probes_report(struct registry *registry)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->down != backend->reported_down && !backend->down)
			log_info("[service %s]: backend %s is up", backend->service->name,
				 registry_backend_name(backend).text);
		else if (backend->down != backend->reported_down && backend->health)
			log_warning("[service %s]: backend %s is down: %s", backend->service->name,
				    registry_backend_name(backend).text,
				    health_probe_status(backend->health)->error);
		backend->reported_down = backend->down;
	}
}

static void on_load(void *registry)
{
	((struct registry *)registry)->weights_stale = true;
}

static bool is_checked(const struct backend *backend)
{
	return backend->config && backend->service->config->check == CHECK_ON;
}

/* Whether the service's flows reach the backend at this port. */
static bool carries_traffic(const struct backend *backend, uint16_t port)
{
	const struct service_config *service = backend->service->config;

	if (backend->config->named.port)
		return port == backend->config->named.port;
	ARRAY_FOREACH(listen, service->listens, service->listen_count) {
		if (port >= listen->first_port && port <= listen->last_port)
			return true;
	}
	return false;
}

/* A name from an SRV record is a stranger's text, and goes into a request or a command line. */
static void name_host(struct health_options *options, const char *host)
{
	size_t length = strspn(host, HOST_CHARACTERS);
	bool usual_port = options->port == (options->kind == HEALTH_HTTPS ? 443 : 80);

	if (!length || host[length] || *host == '-' || length > HEALTH_HOST_SIZE - sizeof(":65535"))
		return;
	length -= host[length - 1] == '.';
	snprintf(options->host, HEALTH_HOST_SIZE, "%.*s", (int)length, host);
	if (health_options_use_http(options) && !usual_port)
		snprintf(options->host + length, HEALTH_HOST_SIZE - length, ":%u", options->port);
}

/* The service's check, as it is for one backend. It borrows the shared parts of the options. */
struct backend_check {
	struct endpoint endpoint;
	struct health_options options;
};

static struct backend_check check_of(const struct backend *backend)
{
	const struct service_config *service = backend->service->config;
	struct backend_check check = { backend->config->named, service->health };
	struct health_options *options = &check.options;

	check.endpoint.port = check.endpoint.port ?: service->listen.port;
	options->port = backend->config->check_port ?: options->port ?: check.endpoint.port;
	options->subject.proxy_protocol &= carries_traffic(backend, options->port);
	snprintf(options->service, sizeof(options->service), "%s", service->name);
	if (!*options->host && backend->config->host)
		name_host(options, backend->config->host);
	return check;
}

/* Replaces the backend's probe, if it has one, by one that goes on from there in `health`. */
static int move_probe(struct backend *backend, struct health *health)
{
	struct health_status status = { .up = !backend->down && !backend->unproven,
					.unproven = backend->unproven,
					.silent = backend->silent };
	struct backend_check check = check_of(backend);

	if (backend->health)
		status = *health_probe_status(backend->health);
	health_probe_free(TAKE(backend->health));
	if (health)
		backend->health = health_probe_new(health, &check.endpoint, &check.options, false,
						   on_health, backend);
	if (!backend->health)
		return -ENOMEM;
	health_probe_resume(backend->health, &status);
	return 0;
}

static int sync_health(struct backend_probes *probes, struct backend *backend)
{
	if (!is_checked(backend)) {
		if (backend->config)
			backend->down = backend->silent = false;
		backend->unproven = false;
		health_probe_free(TAKE(backend->health));
		return 0;
	}
	probes->health = probes->health ?: health_new(probes->base, probes->spawner);
	if (!backend->health)
		return move_probe(backend, probes->health);

	struct backend_check check = check_of(backend);

	health_probe_configure(backend->health, &check.endpoint, &check.options);
	return 0;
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

int backend_probes_prepare(struct backend_probes *probes, const struct config *config,
			   struct error *error)
{
	probes->spawner = probes->spawner ?: spawner_start();
	if (!probes->spawner)
		return error_no_memory(error);
	ARRAY_FOREACH(service, config->services, config->service_count) {
		if (service->health.kind != HEALTH_EXEC)
			continue;
		if (spawner_check(probes->spawner, error) == 0)
			break;
		error_format_prefix(error, "check = exec");
		return keys_blame(service, error);
	}
	return 0;
}

void backend_probes_finish(struct backend_probes *probes)
{
	spawner_free(TAKE(probes->spawner));
}

int backend_probes_sync(struct backend_probes *probes, struct registry *registry)
{
	int outcome = 0;

	REGISTRY_FOR_BACKENDS(registry, backend) {
		const struct service_config *config =
			backend->config ? backend->service->config : NULL;

		outcome = sync_health(probes, backend) ?: outcome;
		outcome = sync_load(probes, backend, config) ?: outcome;
	}
	return outcome;
}

static void set_path(struct backend *backend, const struct config *config,
		     const struct network *network)
{
	const struct service_config *service = backend->service->config;
	const struct service_routes *routes = &network->service_routes[service - config->services];
	const struct path *way = &routes->paths[backend->config - service->backends];
	struct health_path path = { .service = service->listen.address };

	if (way->reach != LB_REACH_HOST) {
		if (service->forward == LB_FORWARD_DSR)
			path.direct_tag = LB_CHECK_TAG | backend->id;
		if (service->forward == LB_FORWARD_FULLNAT)
			path.source = way->own_source;
	}
	health_probe_set_path(backend->health, &path);
}

void backend_probes_set_paths(struct registry *registry, const struct config *config,
			      const struct network *network)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->health && backend->config)
			set_path(backend, config, network);
	}
}

/* How long the first checks that are still under way are worth waiting for, in all. */
static uint64_t patience_ns(const struct registry *registry)
{
	uint8_t served[LB_SERVICE_RECORDS / NBBY] = {};
	uint64_t patience = 0;

	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->config && !backend->unproven && !backend->down && !backend->drained)
			setbit(served, backend->service->id);
	}
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->unproven && !backend->obstacle)
			patience = MAX(patience, isset(served, backend->service->id)
							 ? FIRST_CHECK_WAIT_NS
							 : FIRST_CHECK_WAIT_MAX_NS);
	}
	return patience;
}

/* The daemon's loop cannot be entered again, so these checks have one of their own meanwhile. */
void backend_probes_prove(struct backend_probes *probes, struct registry *registry,
			  const struct config *config, const struct network *network)
{
	if (!patience_ns(registry))
		return;

	CLEANUP(event_base_free) struct event_base *base = event_base_new();
	CLEANUP(health_free)
	struct health *health = base ? health_new(base, probes->spawner) : NULL;
	uint8_t moved[LB_BACKEND_RECORDS / NBBY] = {};
	uint64_t start_ns = units_now_ns();

	if (!health)
		return;
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->unproven && move_probe(backend, health) == 0)
			setbit(moved, backend->id);
	}
	backend_probes_set_paths(registry, config, network);
	event_base_loopexit(base, &(struct timeval){});
	while (units_now_ns() - start_ns < patience_ns(registry)) {
		if (event_base_got_exit(base))
			event_base_loopexit(base, &(struct timeval){ 0, FIRST_CHECK_STEP_US });
		event_base_loop(base, EVLOOP_ONCE);
	}
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (isset(moved, backend->id))
			move_probe(backend, probes->health);
	}
	backend_probes_set_paths(registry, config, network);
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
