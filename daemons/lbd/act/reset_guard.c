// SPDX-License-Identifier: BSD-2-Clause
#include "act/reset_guard.h"

#include "common/array.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <string.h>

#define BEFORE_CONNTRACK (-310)
#define TCP_FLAGS_AT 13

/* How nft(8) numbers the types of keys, and joins them. */
#define TYPE_IPV4 7
#define TYPE_IPV6 8
#define TYPE_PORT 13
#define TYPE_BITS 6

static uint32_t address_bytes(const struct nft_batch *batch)
{
	return batch->family == NFPROTO_IPV4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static bool is_guarded(const struct nft_batch *batch, const struct service_config *service)
{
	return service->protocol == IPPROTO_TCP &&
	       address_raw_size(&service->listen.address) == address_bytes(batch);
}

static void add_endpoint_set(struct nft_batch *batch, const char *name)
{
	nft_add_set(batch, name,
		    (batch->family == NFPROTO_IPV4 ? TYPE_IPV4 : TYPE_IPV6) << TYPE_BITS |
			    TYPE_PORT,
		    address_bytes(batch) + NFT_REG32_SIZE);
}

static void add_endpoint(struct nft_batch *batch, const struct endpoint *endpoint)
{
	uint8_t key[sizeof(struct address) + NFT_REG32_SIZE] = {};
	uint32_t bytes = address_bytes(batch);

	memcpy(key, address_raw(&endpoint->address), bytes);
	memcpy(&key[bytes], &(uint16_t){ htons(endpoint->port) }, sizeof(uint16_t));
	nft_add_element(batch, key, bytes + NFT_REG32_SIZE);
}

/* A reset for a backend on this host passes the stack once the datapath has translated it. */
static void add_sets(struct nft_batch *batch, const struct config *config,
		     const struct network *network)
{
	add_endpoint_set(batch, "tcp_services");
	ARRAY_FOREACH(service, config->services, config->service_count) {
		if (is_guarded(batch, service))
			add_endpoint(batch, &service->listen);
	}
	add_endpoint_set(batch, "tcp_backends");
	ARRAY_FOREACH(service, config->services, config->service_count) {
		const struct path *paths =
			network->service_routes[service - config->services].paths;

		for (size_t i = 0; is_guarded(batch, service) && i < service->backend_count; i++) {
			if (paths[i].reach != LB_REACH_HOST)
				add_endpoint(batch, &service->backends[i].endpoint);
		}
	}
}

/*
 * One that answers a segment of no known connection: refusals and aborts have the ACK flag too.
 * One with a priority has passed the datapath.
 */
static void add_reset_rule(struct nft_batch *batch)
{
	nft_add_rule(batch);
	nft_load_meta(batch, 0, NFT_META_L4PROTO);
	nft_if_equal(batch, &(uint8_t){ IPPROTO_TCP }, sizeof(uint8_t));
	nft_load_payload(batch, 0, NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS_AT, sizeof(uint8_t));
	nft_if_equal(batch, &(uint8_t){ TH_RST }, sizeof(uint8_t));
	nft_load_meta(batch, 0, NFT_META_PRIORITY);
	nft_if_equal(batch, &(uint32_t){ 0 }, sizeof(uint32_t));
}

static void if_endpoint(struct nft_batch *batch, bool destination, const char *set)
{
	uint32_t bytes = address_bytes(batch);
	uint32_t source_at = batch->family == NFPROTO_IPV4 ? offsetof(struct iphdr, saddr)
							   : offsetof(struct ip6_hdr, ip6_src);

	nft_load_payload(batch, 0, NFT_PAYLOAD_NETWORK_HEADER, source_at + destination * bytes,
			 bytes);
	nft_load_payload(batch, (int)bytes / NFT_REG32_SIZE, NFT_PAYLOAD_TRANSPORT_HEADER,
			 destination * sizeof(uint16_t), sizeof(uint16_t));
	nft_if_in_set(batch, set);
}

static void guard_against_host(struct nft_batch *batch, struct port_range ports)
{
	nft_add_chain(batch, "own_resets", NF_INET_LOCAL_OUT, BEFORE_CONNTRACK);
	/* The kernel's have no owner. Those of lbd have. */
	add_reset_rule(batch);
	nft_load_meta(batch, 0, NFT_META_SKUID);
	nft_unless_equal(batch, &(uint32_t){ UINT32_MAX }, sizeof(uint32_t));
	nft_verdict(batch, NF_ACCEPT);

	add_reset_rule(batch);
	if_endpoint(batch, false, "tcp_services");
	nft_verdict(batch, NF_DROP);

	add_reset_rule(batch);
	nft_load_payload(batch, 0, NFT_PAYLOAD_TRANSPORT_HEADER, 0, sizeof(uint16_t));
	nft_if_port_within(batch, ports.first, ports.first + ports.count - 1);
	if_endpoint(batch, true, "tcp_backends");
	nft_verdict(batch, NF_DROP);
}

/*
 * Under br_netfilter, a bridge's prerouting hook comes before the datapath. A rule set that is
 * saved must load again, so a link goes by its name, and only by one that nft(8) can quote.
 */
static bool is_hooked(const struct interface *interface)
{
	return interface->balanced && !interface->spare &&
	       strcmp(interface->link->kind, "bridge") != 0 &&
	       !strpbrk(interface->link->name, "\"\\*");
}

/* See lb_on_reset(). */
static void guard_against_clients(struct nft_batch *batch, const struct network *network)
{
	nft_add_plain_chain(batch, "hooked");
	ARRAY_FOREACH(interface, network->interfaces, network->links.count) {
		char name[IF_NAMESIZE] = {};

		if (!is_hooked(interface))
			continue;
		memcpy(name, interface->link->name, strlen(interface->link->name));
		nft_add_rule(batch);
		nft_load_meta(batch, 0, NFT_META_IIFNAME);
		nft_if_equal(batch, name, sizeof(name));
		nft_verdict(batch, NF_DROP);
	}
	nft_add_chain(batch, "unseen_resets", NF_INET_PRE_ROUTING, BEFORE_CONNTRACK);
	add_reset_rule(batch);
	if_endpoint(batch, true, "tcp_backends");
	nft_jump(batch, "hooked");
}

void reset_guard_add(struct nft_batch *batch, const struct config *config,
		     const struct network *network)
{
	add_sets(batch, config, network);
	guard_against_host(batch, network->source_ports);
	guard_against_clients(batch, network);
}
