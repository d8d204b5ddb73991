// SPDX-License-Identifier: BSD-2-Clause
#include "act/registry.h"

#include "common/array.h"

#include <search.h>

static int compare_services(const void *left, const void *right)
{
	const struct service *a = left, *b = right;

	return memcmp(&a->key, &b->key, sizeof(a->key));
}

static int compare_backends(const void *left, const void *right)
{
	const struct backend *a = left, *b = right;

	return a->service->id - b->service->id ?: endpoint_compare(&a->endpoint, &b->endpoint);
}

struct service *registry_service_by_key(const struct registry *registry,
					const struct endpoint *endpoint, uint8_t protocol)
{
	struct service key = { .key = tables_key(endpoint, protocol) };
	struct service **found = tfind(&key, &registry->service_tree, compare_services);

	return found ? *found : NULL;
}

struct service *registry_service(const struct registry *registry,
				 const struct service_config *config)
{
	struct service *found = registry->services[config->id];

	for (size_t i = 0; !found && i < config->listen_count; i++) {
		struct endpoint first = { config->listens[i].address,
					  config->listens[i].first_port };

		if (config->tcp)
			found = registry_service_by_key(registry, &first, IPPROTO_TCP);
		if (config->udp && !found)
			found = registry_service_by_key(registry, &first, IPPROTO_UDP);
	}
	return found;
}

struct backend *registry_backend(const struct service *service, const struct endpoint *endpoint)
{
	struct backend key = { .service = (struct service *)service, .endpoint = *endpoint };
	struct backend **found = tfind(&key, &service->registry->backend_tree, compare_backends);

	return found ? *found : NULL;
}

bool registry_is_shunned(const struct backend *backend)
{
	return lb_is_shunned(&backend->service->registry->tables->backends[backend->id],
			     lb_now_exact());
}

struct address_text registry_backend_name(const struct backend *backend)
{
	return backend_text(backend->config ? &backend->config->named : &backend->endpoint);
}

static struct service *add_service(struct registry *registry, uint32_t id,
				   const struct lb_endpoint_key *key)
{
	CLEANUP(free) struct service *service = malloc(sizeof(*service));
	struct endpoint listen = tables_endpoint(&key->address, key->port);

	if (!service)
		return NULL;
	*service = (struct service){ registry, *key, id, .has_maglev = true };
	snprintf(service->name, sizeof(service->name), "%s", endpoint_text(&listen).text);
	if (!tsearch(service, &registry->service_tree, compare_services))
		return NULL;
	registry->service_end = MAX(registry->service_end, id + 1);
	registry->services[id] = service;
	return TAKE(service);
}

static struct backend *add_backend(struct service *service, uint32_t id,
				   const struct endpoint *endpoint)
{
	CLEANUP(free) struct backend *backend = malloc(sizeof(*backend));
	struct registry *registry = service->registry;

	if (!backend)
		return NULL;
	*backend = (struct backend){ service, *endpoint, id, .referenced_pass = registry->pass };
	if (!tsearch(backend, &registry->backend_tree, compare_backends))
		return NULL;
	service->backend_count++;
	registry->backend_end = MAX(registry->backend_end, id + 1);
	registry->backends[id] = backend;
	return TAKE(backend);
}

static int adopt(struct registry *registry)
{
	const struct tables *tables = registry->tables;

	registry->evicted = tables->state->evicted;
	for (uint32_t id = 1; id < LB_SERVICE_RECORDS; id++) {
		const struct lb_service *record = &tables->services[id];

		if (!record->key.protocol)
			continue;
		if (!add_service(registry, id, &record->key))
			return -ENOMEM;
		registry->services[id]->firewall_drops = record->drops[LB_DROP_FIREWALL];
		for (int reason = 0; reason < LB_DROP_COUNT; reason++)
			registry->services[id]->refusals[reason] =
				*tables_drops(tables, id, reason);
	}
	for (uint32_t id = 1; id < LB_BACKEND_RECORDS; id++) {
		const struct lb_backend *record = &tables->backends[id];
		struct service *service = registry->services[record->service % LB_SERVICE_RECORDS];
		struct endpoint endpoint = tables_endpoint(&record->address, record->port);

		if (record->state == LB_BACKEND_FREE || !service)
			continue;

		struct backend *backend = add_backend(service, id, &endpoint);

		if (!backend)
			return -ENOMEM;
		backend->silent = record->state == LB_BACKEND_DOWN;
		backend->down = backend->silent || record->failing;
		backend->unproven = record->unproven;
		backend->unanswered = tables_stats(tables, id).packets[0];
		backend->reported_down = backend->down;
		backend->drained = record->drained;
		backend->port_shortages = record->drops[LB_DROP_NO_SOURCE_PORT];
	}
	return 0;
}

struct registry *registry_new(const struct tables *tables, struct error *error)
{
	CLEANUP(registry_free) struct registry *registry = calloc(1, sizeof(*registry));

	if (registry)
		registry->tables = tables;
	if (registry && adopt(registry) == 0)
		return TAKE(registry);
	return error_null(error, "out of memory");
}

static void free_backend(void *backend)
{
	free(((struct backend *)backend)->obstacle);
	free(backend);
}

void registry_free(struct registry *registry)
{
	if (!registry)
		return;
	tdestroy(registry->backend_tree, free_backend);
	tdestroy(registry->service_tree, free);
	free(registry->relays);
	free(registry);
}

/* A record counts as in use from its last field on, so one half written by a killed lbd is free. */
static struct service *create_service(struct registry *registry, uint32_t id,
				      const struct service_config *config)
{
	struct lb_endpoint_key key = tables_key(&config->listen, config->protocol);
	struct service *service = add_service(registry, id, &key);
	struct lb_service *record = &registry->tables->services[id];

	if (!service)
		return NULL;
	service->has_maglev = false;
	registry->tables->quotas[id] = (struct lb_quota){};
	*record = (struct lb_service){ .key = { key.address, .port = key.port },
				       .phase = PHASE_JUMP };
	__atomic_store_n(&record->key.protocol, key.protocol, __ATOMIC_RELEASE);
	return service;
}

static struct backend *create_backend(struct service *service, uint32_t id,
				      const struct endpoint *endpoint)
{
	const struct tables *tables = service->registry->tables;
	struct backend *backend = add_backend(service, id, endpoint);

	if (!backend)
		return NULL;
	for (uint32_t shard = 0; shard < tables->state->stats_shards; shard++)
		tables->stats[shard * LB_BACKEND_RECORDS + id] = (struct lb_stats){};
	tables->backends[id] = (struct lb_backend){
		.service_address = service->key.address,
		.service_port = service->key.port,
		.address = tables_address(&endpoint->address),
		.port = htons(endpoint->port),
		.service = service->id,
		.protocol = service->key.protocol,
	};
	__atomic_store_n(&tables->backends[id].state, LB_BACKEND_REMOVED, __ATOMIC_RELEASE);
	return backend;
}

static int no_record(const char *kind, struct error *error)
{
	return error_set(
		error, ENOSPC,
		"too many removed %ss still have flows: reload again when those have ended", kind);
}

static int reserve_backends(struct service *service, const struct service_config *config,
			    uint32_t *next_id, struct error *error)
{
	for (size_t i = 0; i < config->backend_count; i++) {
		const struct endpoint *endpoint = &config->backends[i].endpoint;

		if (registry_backend(service, endpoint))
			continue;
		while (*next_id < LB_BACKEND_RECORDS && service->registry->backends[*next_id])
			++*next_id;
		if (*next_id == LB_BACKEND_RECORDS)
			return no_record("backend", error);
		if (!create_backend(service, *next_id, endpoint))
			return error_no_memory(error);
	}
	return 0;
}

/*
 * A service that has given up its key goes on as the one that serves some other port of its own.
 * Under direct return, checks go to the key's address, so that must stay.
 */
static uint16_t find_forebear(const struct registry *registry, const struct service_config *config,
			      const uint8_t *taken)
{
	ARRAY_FOREACH(listen, config->listens,
		      config->forward == LB_FORWARD_DSR ? 0 : config->listen_count) {
		for (int last = 0; last < 2; last++) {
			struct endpoint at = { listen->address,
					       last ? listen->last_port : listen->first_port };
			uint16_t id =
				tables_listener(registry->tables, &at, config->protocol).service;

			if (registry->services[id % LB_SERVICE_RECORDS] && isclr(taken, id))
				return id;
		}
	}
	return 0;
}

static int reserve_services(struct registry *registry, struct config *config, struct error *error)
{
	uint8_t taken[LB_SERVICE_RECORDS / NBBY] = {};
	uint32_t next_id = 1;

	ARRAY_FOREACH(it, config->services, config->service_count) {
		const struct service *service = registry_service(registry, it);

		it->id = service ? service->id : 0;
		setbit(taken, it->id);
	}
	ARRAY_FOREACH(it, config->services, config->service_count) {
		it->id = it->id ?: find_forebear(registry, it, taken);
		while (!it->id && next_id < LB_SERVICE_RECORDS && registry->services[next_id])
			next_id++;
		if (!it->id && next_id == LB_SERVICE_RECORDS)
			return no_record("service", error);
		if (!it->id && !create_service(registry, next_id, it))
			return error_no_memory(error);
		it->id = it->id ?: next_id;
		setbit(taken, it->id);
	}
	return 0;
}

/* A service gets a new record when another takes the address that was its key. */
static void hand_down_drains(const struct registry *registry, const struct service_config *config)
{
	const struct service *heir = registry->services[config->id];

	if (heir->config)
		return;
	REGISTRY_FOR_SERVICES(registry, service) {
		if (!service->config || strcmp(service->name, config->name) != 0)
			continue;
		ARRAY_FOREACH(it, config->backends, config->backend_count) {
			const struct backend *before = registry_backend(service, &it->endpoint);

			registry_backend(heir, &it->endpoint)->drained |= before && before->drained;
		}
	}
}

int registry_reserve(struct registry *registry, struct config *config, struct error *error)
{
	int result = reserve_services(registry, config, error);
	uint32_t backend_id = 1;

	ARRAY_FOREACH(it, config->services, config->service_count)
		result = result
				 ?: reserve_backends(registry->services[it->id], it, &backend_id,
						     error);
	ARRAY_FOREACH(it, config->services, result ? 0 : config->service_count)
		hand_down_drains(registry, it);
	return result;
}

static void commit_service(struct service *service, const struct service_config *config,
			   uint64_t now_ns)
{
	const struct tables *tables = service->registry->tables;
	bool was_serving = lb_schedule_of(tables, &tables->services[service->id])->share_count;

	service->config = config;
	snprintf(service->name, sizeof(service->name), "%s", config->name);
	for (size_t i = 0; i < config->backend_count; i++) {
		struct backend *backend = registry_backend(service, &config->backends[i].endpoint);

		backend->config = &config->backends[i];
		backend->drained |= backend->config->inherits_drain;
		if (tables->backends[backend->id].state != LB_BACKEND_REMOVED)
			continue;
		backend->unproven = !backend->down;
		if (was_serving)
			backend->ramp_start_ns = now_ns;
	}
}

void registry_commit(struct registry *registry, const struct config *config, uint64_t now_ns)
{
	REGISTRY_FOR_SERVICES(registry, service)
		service->config = NULL;
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->config)
			backend->referenced_pass = registry->pass;
		backend->config = NULL;
	}
	for (size_t i = 0; i < config->service_count; i++)
		commit_service(registry_service(registry, &config->services[i]),
			       &config->services[i], now_ns);
	/* If it is put back, it is as a new backend. */
	REGISTRY_FOR_BACKENDS(registry, backend)
		backend->drained &= backend->config != NULL;
	registry->weights_stale = true;
}

/* So that no total ever falls. */
static void bequeath(struct lb_service *heir, struct lb_stats stats, const __u64 *drops)
{
	tables_add_stats(&heir->retired, &stats);
	for (int reason = 0; reason < LB_DROP_ROOM; reason++)
		__sync_fetch_and_add(&heir->drops[reason], drops[reason]);
}

static void remove_backend(struct registry *registry, struct backend *backend)
{
	bequeath(&registry->tables->services[backend->service->id],
		 tables_stats(registry->tables, backend->id),
		 registry->tables->backends[backend->id].drops);
	registry->tables->backends[backend->id].state = LB_BACKEND_FREE;
	registry->backends[backend->id] = NULL;
	backend->service->backend_count--;
	tdelete(backend, &registry->backend_tree, compare_backends);
	free_backend(backend);
}

static void remove_service(struct registry *registry, struct service *service)
{
	struct lb_service *record = &registry->tables->services[service->id];

	bequeath(&registry->tables->services[0], record->retired, record->drops);
	for (int reason = LB_DROP_ROOM; reason < LB_DROP_COUNT; reason++)
		*tables_drops(registry->tables, 0, reason) +=
			*tables_drops(registry->tables, service->id, reason);
	record->key.protocol = 0;
	registry->services[service->id] = NULL;
	tdelete(service, &registry->service_tree, compare_services);
	free(service);
}

bool registry_end_pass(struct registry *registry)
{
	bool freed = false;

	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config && backend->referenced_pass < registry->pass) {
			remove_backend(registry, backend);
			freed = true;
		}
	}
	REGISTRY_FOR_SERVICES(registry, service) {
		if (!service->config && !service->backend_count)
			remove_service(registry, service);
	}
	registry->pass++;
	return freed;
}

bool registry_has_removed(const struct registry *registry)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config)
			return true;
	}
	return false;
}
