// SPDX-License-Identifier: BSD-2-Clause
#include "act/nft_endpoints.h"

#include "common/array.h"

#include <netinet/udp.h>
#include <string.h>

/* How nft(8) numbers the types of keys, and joins them. */
#define TYPE_PORT 13
#define TYPE_BITS 6

/* Each part fills whole registers. */
struct key {
	uint8_t bytes[sizeof(struct address) + NFT_REG32_SIZE];
};

struct set_name {
	char text[32];
};

struct members {
	struct listener *items;
	size_t count;
};

static void members_clear(struct members *members)
{
	free(members->items);
}

static void add_member(struct nft_batch *batch, struct members *members, struct listener member)
{
	batch->failed |= listeners_append(&members->items, &members->count, member) < 0;
}

static struct key key_of(const struct listener *member, uint16_t port)
{
	size_t bytes = address_raw_size(&member->address);
	struct key key = {};

	memcpy(key.bytes, address_raw(&member->address), bytes);
	memcpy(&key.bytes[bytes], &(uint16_t){ htons(port) }, sizeof(port));
	return key;
}

static struct set_name name_of(uint8_t protocol, const char *name)
{
	struct set_name out;

	snprintf(out.text, sizeof(out.text), "%s_%s", protocol_name(protocol), name);
	return out;
}

/* With no range it is a hash table, in which a lookup costs the same at any size. */
static void add_set(struct nft_batch *batch, const struct version *version, uint8_t protocol,
		    const char *name, const struct members *members)
{
	const uint32_t parts[] = { version->address_bytes, sizeof(uint16_t) };
	uint32_t key_bytes = version->address_bytes + NFT_REG32_SIZE;
	bool ranges = false;

	ARRAY_FOREACH(member, members->items, members->count)
		ranges |= member->protocol == protocol && member->first_port != member->last_port;
	nft_add_set(batch, name_of(protocol, name).text, version->type << TYPE_BITS | TYPE_PORT,
		    key_bytes);
	if (ranges)
		nft_allow_intervals(batch, parts, ARRAY_SIZE(parts));
	ARRAY_FOREACH(member, members->items, members->count) {
		struct key first = key_of(member, member->first_port);
		struct key last = key_of(member, member->last_port);

		if (member->protocol == protocol)
			nft_add_element(batch, &first, ranges ? &last : NULL, key_bytes);
	}
}

static void add_sets(struct nft_batch *batch, const struct version *version, const char *name,
		     struct members *members)
{
	members->count = listeners_merge(members->items, members->count);
	ARRAY_FOREACH(protocol, nft_protocols, NFT_PROTOCOL_COUNT)
		add_set(batch, version, *protocol, name, members);
}

void nft_add_services(struct nft_batch *batch, const struct version *version, const char *name,
		      const struct config *config, const struct network *network, bool only_direct)
{
	CLEAR(members_clear) struct members members = {};

	for (size_t i = 0; i < config->service_count; i++) {
		const struct service_routes *routes = &network->service_routes[i];

		if (only_direct && config->services[i].forward != LB_FORWARD_DSR)
			continue;
		ARRAY_FOREACH(listener, routes->listeners, routes->listener_count) {
			if (nft_is_of(version, &listener->address))
				add_member(batch, &members, *listener);
		}
	}
	add_sets(batch, version, name, &members);
}

/* `ports` are the service's, by protocol. */
static void add_backend(struct nft_batch *batch, struct members *members,
			const struct endpoint *backend, const struct members *ports)
{
	ARRAY_FOREACH(range, ports->items, ports->count) {
		if (!backend->port || range == ports->items ||
		    range->protocol != range[-1].protocol)
			add_member(batch, members, listener_at_backend(range, backend));
	}
}

static void add_backends_of(struct nft_batch *batch, const struct version *version,
			    struct members *members, const struct service_config *service,
			    const struct service_routes *routes, bool own)
{
	CLEAR(members_clear) struct members ports = {};

	ARRAY_FOREACH(listener, routes->listeners, routes->listener_count)
		add_member(batch, &ports, listener_at_backend(listener, &(struct endpoint){}));
	ports.count = listeners_merge(ports.items, ports.count);
	for (size_t i = 0; i < service->backend_count; i++) {
		const struct endpoint *backend = &service->backends[i].endpoint;

		if (nft_is_of(version, &backend->address) &&
		    (routes->paths[i].reach == LB_REACH_HOST) == own)
			add_backend(batch, members, backend, &ports);
	}
}

bool nft_add_backends(struct nft_batch *batch, const struct version *version, const char *name,
		      const struct config *config, const struct network *network, bool own)
{
	CLEAR(members_clear) struct members members = {};

	for (size_t i = 0; i < config->service_count; i++)
		add_backends_of(batch, version, &members, &config->services[i],
				&network->service_routes[i], own);
	if (members.count)
		add_sets(batch, version, name, &members);
	return members.count;
}

static void if_in_set(struct nft_batch *batch, const struct version *version, uint8_t protocol,
		      const char *set, uint32_t address_at, uint32_t port_at)
{
	nft_if_protocol(batch, protocol);
	nft_load_payload(batch, 0, NFT_PAYLOAD_NETWORK_HEADER, address_at, version->address_bytes);
	nft_load_payload(batch, (int)version->address_bytes / NFT_REG32_SIZE,
			 NFT_PAYLOAD_TRANSPORT_HEADER, port_at, sizeof(uint16_t));
	nft_if_in_set(batch, name_of(protocol, set).text);
}

void nft_if_for(struct nft_batch *batch, const struct version *version, uint8_t protocol,
		const char *set)
{
	if_in_set(batch, version, protocol, set, version->source_at + version->address_bytes,
		  offsetof(struct udphdr, dest));
}

void nft_if_from(struct nft_batch *batch, const struct version *version, uint8_t protocol,
		 const char *set)
{
	if_in_set(batch, version, protocol, set, version->source_at,
		  offsetof(struct udphdr, source));
}

void nft_if_from_host_of(struct nft_batch *batch, const struct version *version, uint8_t protocol,
			 const char *set)
{
	if_in_set(batch, version, protocol, set, version->source_at, offsetof(struct udphdr, dest));
}
