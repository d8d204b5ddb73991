// SPDX-License-Identifier: BSD-2-Clause
#include "act/map_sync.h"

#include "bpf/lb/marks.h"
#include "common/array.h"
#include "config/listens.h"
#include "act/backend_probes.h"
#include "act/wanted.h"
#include "decide/weights.h"

#define STANDING_NS (5 * NS_PER_S) /* by then a poll has seen the load */
#define SHORT_SCHEDULE_POINTS 64

/* Where one prefix is both allowed and denied, it is denied. */
static int want_rule(struct vnf_table *wanted, const struct service *service,
		     const struct access_rule *rule)
{
	struct lb_access_key key = { 32 + prefix_bits(&rule->prefix),
				     .service = lb_access_list(
					     service->id,
					     address_family(&rule->prefix.address) == AF_INET6,
					     &service->key) };
	uint32_t allowed = rule->allow;

	if (!listens_on_family(service->config, address_family(&rule->prefix.address)))
		return 0;
	memcpy(key.client, &rule->prefix.address, sizeof(key.client));
	if (allowed)
		vnf_table_lookup(wanted, &key, &allowed);
	return vnf_table_put(wanted, &key, &allowed);
}

static int sync_access(const struct registry *registry, const struct config *config)
{
	CLEANUP(vnf_table_destroy) struct vnf_table *wanted = NULL;
	int result = wanted_create(config->rule_count, &wanted);

	REGISTRY_FOR_SERVICES(registry, service) {
		for (size_t i = 0; service->config && i < service->config->rule_count; i++)
			result = result ?: want_rule(wanted, service, &service->config->rules[i]);
	}
	return result ?: wanted_apply(wanted, registry->tables->access_fd);
}

static enum lb_access access_of(const struct service_config *config)
{
	for (size_t i = 0; i < config->rule_count; i++) {
		if (config->rules[i].allow)
			return LB_ACCESS_IF_ALLOWED;
	}
	return config->rule_count ? LB_ACCESS_UNLESS_DENIED : LB_ACCESS_OPEN;
}

static void sync_quota(const struct service *service)
{
	const struct service_config *config = service->config;
	const struct tables *tables = service->registry->tables;
	struct lb_quota *quota = &tables->quotas[service->id];
	uint64_t ports = (uint64_t)tables->state->source_port_count * MAX(config->source_count, 1) *
			 service->backend_count;

	quota->max_flows = config->max_flows;
	quota->max_client_flows = config->max_client_flows;
	quota->ports = config->forward == LB_FORWARD_FULLNAT ? MIN(ports, UINT32_MAX) : 0;
}

/* Those of the first one's IP version come first. */
static void sync_sources(const struct service_config *config, struct lb_service *record)
{
	int family = address_family(&config->sources[0]);
	uint8_t count = 0, others = 0;

	ARRAY_FOREACH(source, &config->sources[0], config->source_count) {
		if (address_family(source) == family)
			record->sources[count++] = tables_address(source);
	}
	ARRAY_FOREACH(source, &config->sources[0], config->source_count) {
		if (address_family(source) != family)
			record->sources[count + others++] = tables_address(source);
	}
	__atomic_store_n(&record->source_count, count, __ATOMIC_RELEASE);
	__atomic_store_n(&record->other_source_count, others, __ATOMIC_RELEASE);
}

static uint8_t quic_id_bytes_of(const struct service_config *config)
{
	uint8_t bytes = 0;

	ARRAY_FOREACH(backend, config->backends, config->backend_count)
		bytes = MAX(bytes, backend->quic_id_bytes);
	return bytes;
}

static void sync_backend(const struct backend *backend, struct lb_backend *record)
{
	const struct service_config *config = backend->service->config;
	uint32_t tcp = LB_TICKS(config->idle_timeout_ns) / 16;
	uint32_t udp = LB_TICKS(config->udp_idle_timeout_ns) / 16;

	record->idle_ticks_16 = record->protocol == IPPROTO_TCP ? tcp : udp;
	record->other_idle_ticks_16 = record->protocol == IPPROTO_TCP ? udp : tcp;
	record->max_flows = backend->config->max_flows;
	record->unit = config->schedule_by;
}

int map_sync_settings(const struct registry *registry, const struct config *config)
{
	const struct tables *tables = registry->tables;
	int result = sync_access(registry, config);

	tables->state->max_flows = MIN(config->max_flows, tables_capacity(tables));
	tables->state->several_services = config->service_count > 1;
	tables->state->hybrid = config->datapath == DATAPATH_HYBRID;
	REGISTRY_FOR_SERVICES(registry, service) {
		struct lb_service *record = &tables->services[service->id];

		if (!service->config)
			continue;
		sync_sources(service->config, record);
		record->proxies = service->config->proxy_protocol;
		record->logs = service->config->log;
		record->quic = service->config->schedule_by == LB_UNIT_QUIC;
		record->quic_id_bytes = quic_id_bytes_of(service->config);
		record->affinity_s = howmany(service->config->affinity_ns, NS_PER_S);
		record->forward = service->config->forward;
		record->access = access_of(service->config);
		record->heeds_backlog = service->config->load == LOAD_SNMP &&
					service->config->scheduler == LB_SCHEDULER_WRR;
		sync_quota(service);
	}
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (backend->config)
			sync_backend(backend, &tables->backends[backend->id]);
	}
	return result;
}

void map_sync_paths(const struct registry *registry, const struct config *config,
		    const struct network *network)
{
	struct port_range ports = network->source_ports;

	registry->tables->state->first_source_port = ports.first;
	registry->tables->state->source_port_count = ports.count;
	REGISTRY_FOR_SERVICES(registry, service) {
		if (service->config)
			sync_quota(service);
	}
	registry->tables->state->tun_ifindex = network->tun_ifindex;
	REGISTRY_FOR_BACKENDS(registry, backend) {
		if (!backend->config)
			continue;

		const struct service_config *service = backend->service->config;
		const struct service_routes *routes =
			&network->service_routes[service - config->services];
		const struct path *path = &routes->paths[backend->config - service->backends];
		struct lb_backend *record = &registry->tables->backends[backend->id];

		if (!path->ifindex)
			continue; /* the route may well come back as it was */
		record->source = tables_address(&path->source);
		record->reach = path->reach;
		record->subnet_bits = path->subnet_bits;
	}
}

static struct lb_link *record_of(const struct tables *tables, const struct interface *interface)
{
	return &tables->links[interface->link->ifindex % LB_LINK_RECORDS];
}

static void sync_link(struct lb_link *record, const struct interface *interface)
{
	uint8_t flags = interface->loopback   ? LB_LINK_LOOPBACK
			: interface->ethernet ? 0
					      : LB_LINK_BARE_IP;

	if (interface->replies_only)
		flags |= LB_LINK_REPLIES_ONLY;
	if (strcmp(interface->link->kind, "bridge") == 0)
		flags |= LB_LINK_BRIDGE;
	memcpy(record->mac, interface->link->mac, sizeof(record->mac));
	record->flags = flags;
}

/* An ifindex is not used again, so in time a container's link shares a record with one of ours. */
void map_sync_links(const struct tables *tables, const struct network *network)
{
	uint8_t served[LB_LINK_RECORDS / NBBY] = {};
	const struct interface *end = network->interfaces + network->links.count;

	for (const struct interface *interface = network->interfaces; interface < end;
	     interface++) {
		if (interface->balanced || interface->local_traffic) {
			setbit(served, interface->link->ifindex % LB_LINK_RECORDS);
			sync_link(record_of(tables, interface), interface);
		}
	}
	for (const struct interface *interface = network->interfaces; interface < end;
	     interface++) {
		if (isclr(served, interface->link->ifindex % LB_LINK_RECORDS)) {
			sync_link(record_of(tables, interface), interface);
			record_of(tables, interface)->xdp = 0;
		}
	}
}

void map_sync_xdp(const struct tables *tables, const struct network *network)
{
	for (size_t i = 0; i < network->links.count; i++) {
		const struct interface *interface = &network->interfaces[i];

		if (interface->balanced || interface->local_traffic)
			record_of(tables, interface)->xdp =
				network_wants_xdp(interface)
					? vnf_xdp_features(interface->link->ifindex)
					: 0;
	}
}

static int sync_maglev(struct service *service, const struct candidate *candidates, size_t count)
{
	CLEANUP(free) struct lb_maglev_chunk *chunks = calloc(LB_MAGLEV_CHUNKS, sizeof(*chunks));
	int fd = service->registry->tables->maglev_fd;

	if (!chunks || weights_maglev(candidates, count, (uint16_t *)chunks) < 0)
		return -ENOMEM;
	service->has_maglev = true;
	for (uint16_t i = 0; i < LB_MAGLEV_CHUNKS; i++) {
		if (bpf_map_update_elem(fd, &(struct lb_maglev_key){ service->id, i }, &chunks[i],
					0) < 0)
			return -errno;
	}
	return 0;
}

/* The first chunk comes first and goes last, so it tells whether a killed lbd left any. */
static void withdraw_maglev(struct service *service)
{
	int fd = service->registry->tables->maglev_fd;
	struct lb_maglev_chunk first;

	if (service->has_maglev &&
	    bpf_map_lookup_elem(fd, &(struct lb_maglev_key){ service->id, 0 }, &first) == -ENOENT)
		service->has_maglev = false;
	for (int i = LB_MAGLEV_CHUNKS - 1; service->has_maglev && i >= 0; i--)
		bpf_map_delete_elem(fd, &(struct lb_maglev_key){ service->id, i });
	service->has_maglev = false;
}

/* Returns whether any of them is in its slow start. */
static bool describe_candidates(const struct service *service, uint64_t now_ns,
				struct candidate *candidates)
{
	const struct service_config *config = service->config;
	double neutral = backend_probes_neutral_capacity(service);
	bool ramping = false;

	for (size_t i = 0; i < config->backend_count; i++) {
		const struct backend *backend =
			registry_backend(service, &config->backends[i].endpoint);

		candidates[i] = (struct candidate){
			.endpoint = backend->endpoint,
			.id = backend->id,
			.configured = backend->config->weight,
			.backup = backend->config->backup,
			.backup_rank = backend->config->backup_rank,
			.usable = !backend->down && !backend->drained && !backend->unproven &&
				  !backend->obstacle,
			.capacity = backend_probes_free_cores(backend) ?: neutral,
			.ramp = weights_ramp(backend->ramp_start_ns, config->slow_start_ns, now_ns),
		};
		ramping |= candidates[i].ramp < 1;
	}
	return ramping;
}

static uint64_t digest_of(const struct service *service, const struct candidate *candidates)
{
	uint64_t digest = 1 + service->config->scheduler;

	for (size_t i = 0; i < service->config->backend_count; i++)
		digest = lb_mix(digest + ((uint64_t)candidates[i].id << 32 | candidates[i].points));
	return digest;
}

/* Writes the service's schedule into the bank that is not in force, from *next_share on. */
static int prepare_service(struct service *service, uint32_t bank, uint32_t *next_share,
			   struct candidate *candidates, uint64_t now_ns)
{
	struct registry *registry = service->registry;
	struct lb_service *record = &registry->tables->services[service->id];
	size_t count = service->config->backend_count;

	registry->weights_stale |= describe_candidates(service, now_ns, candidates);
	weights_decide(candidates, count);
	for (size_t i = 0; i < count; i++)
		registry->backends[candidates[i].id]->weight = candidates[i].weight;
	record->schedules[bank] =
		weights_schedule(candidates, count, &registry->tables->shares[*next_share]);
	record->schedules[bank].first_share = *next_share;
	*next_share += record->schedules[bank].share_count + record->schedules[bank].standby_count;

	uint64_t digest = digest_of(service, candidates);
	int result = 0;

	if (digest == service->weights_digest)
		return 0;
	/* Short schedules that alternate could fall in step with the phase, and favour one. */
	if (record->schedules[bank].total < SHORT_SCHEDULE_POINTS)
		__sync_fetch_and_add(&record->phase, PHASE_JUMP);
	if (service->config->scheduler == LB_SCHEDULER_MAGLEV)
		result = sync_maglev(service, candidates, count);
	__atomic_store_n(&record->scheduler, service->config->scheduler, __ATOMIC_RELEASE);
	service->weights_digest = result < 0 ? 0 : digest;
	return result;
}

/* A UDP flow has no connection to keep. A removed backend has no check left to ask. */
static bool loses_flows(const struct backend *backend)
{
	const struct service_config *config = backend->service->config;

	if (!backend->config)
		return backend->service->registry->tables->backends[backend->id].state ==
		       LB_BACKEND_DOWN;
	if (config->on_down != ON_DOWN_AUTO)
		return config->on_down == ON_DOWN_RESET;
	return backend->silent || !config->tcp;
}

static enum lb_backend_state state_of(const struct backend *backend)
{
	if (backend->down && loses_flows(backend))
		return LB_BACKEND_DOWN;
	if (!backend->config)
		return LB_BACKEND_REMOVED;
	return backend->weight > 0 ? LB_BACKEND_OPEN : LB_BACKEND_SHUT;
}

/* A backend opens before a schedule names it, and shuts after none does. */
static void sync_states(const struct registry *registry, bool open)
{
	REGISTRY_FOR_BACKENDS(registry, backend) {
		struct lb_backend *record = &registry->tables->backends[backend->id];
		enum lb_backend_state state = state_of(backend);

		if (open == (state == LB_BACKEND_OPEN) && record->state != state)
			__atomic_store_n(&record->state, state, __ATOMIC_RELEASE);
		record->drained = backend->drained;
		record->failing = backend->down;
		record->sheds_udp = backend->down && backend->config &&
				    backend->service->config->on_down != ON_DOWN_KEEP;
		record->unproven = backend->unproven;
		record->free_millicores = backend_probes_free_cores(backend) * 1000;
	}
}

int map_sync_weights(struct registry *registry, uint64_t now_ns)
{
	CLEANUP(free)
	struct candidate *candidates = malloc(LB_SERVICE_BACKENDS_MAX * sizeof(*candidates));
	uint32_t bank = !registry->tables->state->bank, next_share = bank * LB_BACKENDS_MAX;
	int outcome = 0;

	if (!candidates)
		return -ENOMEM;
	registry->weights_stale = false;
	REGISTRY_FOR_SERVICES(registry, service) {
		if (service->config) {
			outcome = prepare_service(service, bank, &next_share, candidates, now_ns)
					  ?: outcome;
		} else {
			registry->tables->services[service->id].schedules[bank] =
				(struct lb_schedule){};
			service->weights_digest = 0;
		}
	}
	sync_states(registry, true);
	__atomic_store_n(&registry->tables->state->bank, bank, __ATOMIC_SEQ_CST);
	sync_states(registry, false);
	REGISTRY_FOR_SERVICES(registry, service) {
		bool available =
			registry->tables->services[service->id].schedules[bank].share_count &&
			!service->obstacle && !registry->joining;

		registry->routes_stale |= available != service->available;
		service->available = available;
		if (!service->config || service->config->scheduler != LB_SCHEDULER_MAGLEV)
			withdraw_maglev(service);
	}
	registry->weights_stale |= outcome < 0;
	return outcome;
}

void map_sync_backlogs(struct registry *registry, uint64_t now_ns)
{
	bool turns = now_ns - registry->standing_ns >= STANDING_NS;

	if (turns)
		registry->standing_ns = now_ns;
	REGISTRY_FOR_BACKENDS(registry, backend) {
		struct lb_backend *record = &registry->tables->backends[backend->id];
		int32_t open = registry->tables->services[backend->service->id].heeds_backlog
				       ? MAX(LB_READ(record->active), 0)
				       : 0;
		int32_t standing = MIN(turns ? backend->fewest_open : record->standing, open);

		backend->fewest_open = turns ? open : MIN(backend->fewest_open, open);
		if (record->standing != standing)
			record->standing = standing;
	}
}
