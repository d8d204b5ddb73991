// SPDX-License-Identifier: BSD-2-Clause
#include "act/endpoints.h"

#include "act/flow_walk.h"
#include "act/wanted.h"
#include "bpf/lb/marks.h"
#include "common/array.h"

#define LINGERING_USES (LB_PORT_SERVICE | LB_PORT_BACKEND)

/* All that is being gathered. */
struct wishes {
	struct registry *registry;
	const struct network *network;
	struct vnf_table *endpoints, *ranges;
	struct vnf_table *address_ids;
	uint8_t addresses_in_use[LB_ADDRESS_RECORDS / NBBY];
	uint32_t next_address;
	uint8_t ports[PORT_COUNT]; /* in host order */
};

static void wishes_free(struct wishes *wishes)
{
	if (!wishes)
		return;
	vnf_table_destroy(wishes->endpoints);
	vnf_table_destroy(wishes->ranges);
	vnf_table_destroy(wishes->address_ids);
	free(wishes);
}

DEFINE_CLEANUP(struct wishes *, wishes_free)

static bool is_free(const struct lb_address *record)
{
	return !record->address.halves[0] && !record->address.halves[1];
}

static int read_addresses(struct wishes *wishes)
{
	const struct lb_address *records = wishes->registry->tables->addresses;
	const struct network *network = wishes->network;
	int result = wanted_create(LB_ADDRESS_RECORDS, &wishes->address_ids);
	uint32_t id;

	for (id = 1; !result && id < LB_ADDRESS_RECORDS; id++) {
		if (!is_free(&records[id]))
			result = vnf_table_put(
				wishes->address_ids,
				&(struct lb_endpoint_key){ .address = records[id].address }, &id);
	}
	ARRAY_FOREACH(listener, network->listeners, result ? 0 : network->listener_count) {
		struct lb_endpoint_key key = { .address = tables_address(&listener->address) };

		if (vnf_table_lookup(wishes->address_ids, &key, &id) == 0)
			setbit(wishes->addresses_in_use, id);
	}
	return result;
}

static bool note_address(void *in_use, UNUSED uint32_t number, const struct lb_flow *flow,
			 UNUSED uint64_t word)
{
	if (flow->wide)
		setbit((uint8_t *)in_use, flow->service_address % LB_ADDRESS_RECORDS);
	return false;
}

/* Frees the records that neither a listener nor a flow has. */
static void reclaim_addresses(struct wishes *wishes)
{
	const struct tables *tables = wishes->registry->tables;
	uint32_t cursor = 0;

	while ((cursor = flow_walk(tables, cursor, 0, note_address, wishes->addresses_in_use)))
		;
	for (uint32_t id = 1; id < LB_ADDRESS_RECORDS; id++) {
		if (isclr(wishes->addresses_in_use, id))
			tables->addresses[id] = (struct lb_address){};
	}
	wishes->next_address = 0;
}

static uint32_t find_free_address(struct wishes *wishes)
{
	while (++wishes->next_address < LB_ADDRESS_RECORDS) {
		if (is_free(&wishes->registry->tables->addresses[wishes->next_address]))
			return wishes->next_address;
	}
	return 0;
}

/* Returns its id, or a negative errno. */
static int enter_address(struct wishes *wishes, const struct listener *listener)
{
	struct lb_endpoint_key key = { .address = tables_address(&listener->address) };
	uint32_t id;

	if (vnf_table_lookup(wishes->address_ids, &key, &id) < 0) {
		id = find_free_address(wishes);
		if (!id)
			reclaim_addresses(wishes);
		id = id ?: find_free_address(wishes);
		if (!id || vnf_table_put(wishes->address_ids, &key, &id) < 0)
			return -ENOSPC;
		setbit(wishes->addresses_in_use, id);
		wishes->registry->tables->addresses[id].address = key.address;
	}
	wishes->registry->tables->addresses[id].placement = listener->placement;
	return id;
}

/* Adds to what is wanted of a key. The first service to have an address keeps its entry for port 0.
 */
static int want(struct wishes *wishes, struct lb_endpoint_key key, struct lb_endpoint more)
{
	struct lb_endpoint value = {};

	vnf_table_lookup(wishes->endpoints, &key, &value);
	value.service = value.service ?: more.service;
	value.address = value.address ?: more.address;
	value.is_backend |= more.is_backend;
	value.on_any_port |= more.on_any_port;
	return vnf_table_put(wishes->endpoints, &key, &value);
}

/* With its address under port 0. */
static int want_endpoint(struct wishes *wishes, const struct endpoint *endpoint, uint8_t protocol,
			 struct lb_endpoint value)
{
	return want(wishes,
		    tables_key(&(struct endpoint){ .address = endpoint->address }, protocol), value)
		       ?: want(wishes, tables_key(endpoint, protocol), value);
}

static int want_range(struct wishes *wishes, const struct listener *listener,
		      struct lb_endpoint value)
{
	struct lb_range_key key = { .protocol = listener->protocol };
	int result = 0;

	memcpy(key.address, &listener->address, sizeof(key.address));
	for (uint32_t port = listener->first_port; !result && port <= listener->last_port;) {
		uint32_t bits = __builtin_ctz(port);

		while (port + (1U << bits) - 1 > listener->last_port)
			bits--;
		key.bits = LB_RANGE_KEY_BITS - bits;
		key.port = htons(port);
		result = vnf_table_put(wishes->ranges, &key, &value);
		port += 1U << bits;
	}
	return result;
}

static void want_ports(struct wishes *wishes, uint32_t first, uint32_t last, uint8_t use)
{
	for (uint32_t port = first; port <= last; port++)
		wishes->ports[port] |= use;
}

static int want_listener(struct wishes *wishes, const struct service *service,
			 const struct listener *listener)
{
	struct port_range lent = wishes->network->ephemeral_ports;
	uint16_t first = listener->first_port, last = listener->last_port;
	int address = enter_address(wishes, listener);
	struct lb_endpoint value = { service->id, .address = address };
	struct endpoint endpoint = { listener->address, first == last ? first : 0 };

	if (address < 0)
		return address;
	want_ports(wishes, first, last, LB_PORT_SERVICE | (first == last ? 0 : LB_PORT_RANGE));
	if (first != last && listener->holder_ifindex)
		want_ports(wishes, MAX(first, lent.first), MIN(last, lent.first + lent.count - 1),
			   LB_PORT_EPHEMERAL);
	return want_endpoint(wishes, &endpoint, listener->protocol, value)
		       ?: (first == last ? 0 : want_range(wishes, listener, value));
}

static bool listens_at(const struct service_routes *routes, const struct endpoint *endpoint)
{
	ARRAY_FOREACH(listener, routes->listeners, routes->listener_count) {
		if (address_equal(&listener->address, &endpoint->address) &&
		    listener_has_port(listener, endpoint->port))
			return true;
	}
	return false;
}

static int want_service(struct wishes *wishes, const struct service *service,
			const struct service_routes *routes)
{
	const struct service_config *config = service->config;
	bool any_port = false, loops = false;
	int result = 0;

	ARRAY_FOREACH(backend, config->backends, config->backend_count) {
		any_port |= !backend->endpoint.port;
		loops = loops || (routes->colocated && listens_at(routes, &backend->endpoint));
	}
	wishes->registry->tables->services[service->id].loops = loops;
	ARRAY_FOREACH(listener, routes->listeners, routes->listener_count) {
		result = result ?: want_listener(wishes, service, listener);
		if (any_port)
			want_ports(wishes, listener->first_port, listener->last_port,
				   LB_PORT_BACKEND);
	}
	return result;
}

static int want_quic_id(struct wishes *wishes, const struct backend *backend)
{
	union packet_address id = {};

	memcpy(&id, backend->config->quic_id, backend->config->quic_id_bytes);
	return want(wishes, lb_quic_id_key(backend->service->id, &id),
		    (struct lb_endpoint){ .service = backend->id });
}

static int want_backend(struct wishes *wishes, const struct backend *backend)
{
	const struct service_config *config = backend->service->config;
	struct lb_endpoint value = { .is_backend = true, .on_any_port = !backend->endpoint.port };
	uint8_t protocol = backend->service->key.protocol;
	int result = want_endpoint(wishes, &backend->endpoint, protocol, value);

	if (backend->endpoint.port)
		wishes->ports[backend->endpoint.port] |= LB_PORT_BACKEND;
	/* A service may have given up the protocol of its key. */
	if (!result && config && (protocol == IPPROTO_TCP ? config->udp : config->tcp))
		result = want_endpoint(wishes, &backend->endpoint,
				       protocol == IPPROTO_TCP ? IPPROTO_UDP : IPPROTO_TCP, value);
	if (!result && backend->config && backend->config->quic_id_bytes)
		result = want_quic_id(wishes, backend);
	return result;
}

static int gather(struct wishes *wishes, const struct config *config)
{
	const struct registry *registry = wishes->registry;
	const struct network *network = wishes->network;
	size_t ranges = 0;

	ARRAY_FOREACH(listener, network->listeners, network->listener_count)
		ranges += listener->first_port != listener->last_port;

	int result = wanted_create(2 * network->listener_count + 5UL * registry->backend_end +
					   registry->relay_count,
				   &wishes->endpoints);

	result = result ?: wanted_create(ranges * LB_RANGE_PREFIXES_MAX, &wishes->ranges);
	result = result ?: read_addresses(wishes);
	for (size_t i = 0; !result && i < config->service_count; i++)
		result = want_service(wishes, registry_service(registry, &config->services[i]),
				      &network->service_routes[i]);
	REGISTRY_FOR_BACKENDS(registry, backend)
		result = result ?: want_backend(wishes, backend);
	ARRAY_FOREACH(relay, registry->relays, registry->relay_count)
		result = result ?: want(wishes, *relay, (struct lb_endpoint){});
	for (uint32_t port = 0; port < PORT_COUNT; port++)
		wishes->ports[port] |=
			isset(network->avoided_ports.bits, port) ? LB_PORT_AVOIDED : 0;
	return result;
}

static void write_ports(struct registry *registry)
{
	struct registry_ports *ports = &registry->ports;
	uint8_t *in_force = registry->tables->state->ports;

	ports->linger = false;
	for (uint32_t port = 0; port < PORT_COUNT; port++) {
		uint8_t uses = ports->wanted[port] | (ports->seen[port] & LINGERING_USES);

		ports->linger |= uses != ports->wanted[port];
		if (in_force[port] != uses)
			in_force[port] = uses;
	}
}

static uint64_t digest_of(const struct network *network)
{
	uint64_t digest = lb_mix((uint64_t)network->ephemeral_ports.first << 32 |
				 network->ephemeral_ports.count);

	ARRAY_FOREACH(it, network->listeners, network->listener_count) {
		union packet_address address = tables_address(&it->address);

		digest = lb_mix(lb_mix(digest + address.halves[0]) + address.halves[1]);
		digest = lb_mix(digest + ((uint64_t)it->first_port << 32 |
					  (uint64_t)it->last_port << 16 | it->placement << 1 |
					  !it->holder_ifindex));
	}
	for (size_t i = 0; i < sizeof(network->avoided_ports.bits); i++)
		digest = lb_mix(digest + network->avoided_ports.bits[i]);
	return digest;
}

int endpoints_sync(struct registry *registry, const struct config *config,
		   const struct network *network)
{
	CLEANUP(wishes_free) struct wishes *wishes = calloc(1, sizeof(*wishes));
	const struct tables *tables = registry->tables;
	bool routed = false;

	if (!wishes)
		return -ENOMEM;
	wishes->registry = registry;
	wishes->network = network;

	int result = gather(wishes, config);

	if (result < 0)
		return result;
	for (uint32_t port = 0; port < PORT_COUNT; port++) {
		registry->ports.seen[port] |= tables->state->ports[port];
		registry->ports.wanted[port] = wishes->ports[ntohs(port)];
	}
	write_ports(registry);
	ARRAY_FOREACH(listener, network->listeners, network->listener_count)
		routed |= listener->placement != LB_PLACED_LOCAL;
	tables->state->routed = routed;
	registry->listeners_digest = digest_of(network);
	return wanted_apply(wishes->ranges, tables->ranges_fd)
		       ?: wanted_apply(wishes->endpoints, tables->endpoints_fd);
}

bool endpoints_are_stale(const struct registry *registry, const struct network *network)
{
	return digest_of(network) != registry->listeners_digest;
}

void endpoints_note_flow(struct registry *registry, const struct lb_flow *flow)
{
	const struct lb_backend *record = &registry->tables->backends[flow->backend];

	registry->ports.seen[lb_service_port(flow, record)] |= LB_PORT_SERVICE;
	registry->ports.seen[lb_backend_port(flow, record)] |= LB_PORT_BACKEND;
}

void endpoints_end_pass(struct registry *registry)
{
	if (registry->ports.linger)
		write_ports(registry);
	memset(registry->ports.seen, 0, sizeof(registry->ports.seen));
}
