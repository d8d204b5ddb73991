/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The addresses and ports of a flow. Include maps.h or lbd's tables.h first.
 *
 * Most flows called their service's key, which the backend's record repeats. A wide flow called
 * another of its addresses, ports or protocols, and notes which in its own record.
 */
#pragma once

#include "bpf/lb/places.h"

#include <linux/in.h>

#define LB_LOOPBACK_NETWORK 127

LB_INLINE bool lb_is_ipv6(const union packet_address *address)
{
	return address->halves[0] || address->words[2] != bpf_htonl(0xffff);
}

LB_INLINE bool lb_is_loopback(const union packet_address *address)
{
	if (!lb_is_ipv6(address))
		return *(const __u8 *)&address->words[3] == LB_LOOPBACK_NETWORK;
	return !address->halves[0] && address->halves[1] == bpf_cpu_to_be64(1);
}

LB_INLINE __u8 lb_protocol(const struct lb_flow *flow, const struct lb_backend *backend)
{
	if (!flow->wide)
		return backend->protocol;
	return flow->udp ? IPPROTO_UDP : IPPROTO_TCP;
}

LB_INLINE bool lb_is_tcp(const struct lb_flow *flow, const struct lb_backend *backend)
{
	return lb_protocol(flow, backend) == IPPROTO_TCP;
}

LB_INLINE __be16 lb_service_port(const struct lb_flow *flow, const struct lb_backend *backend)
{
	return flow->wide ? flow->service_port : backend->service_port;
}

LB_INLINE __be16 lb_backend_port(const struct lb_flow *flow, const struct lb_backend *backend)
{
	return backend->port ?: lb_service_port(flow, backend);
}

LB_INLINE const union packet_address *lb_service_address(lb_tables_t t, const struct lb_flow *flow,
							 const struct lb_backend *backend)
{
	const struct lb_address *called =
		flow->wide ? lb_address_at(t, flow->service_address) : NULL;

	return called ? &called->address : &backend->service_address;
}

/* `address` is the id of the tuple's destination. */
LB_INLINE void lb_set_service(struct lb_flow *flow, const struct lb_backend *backend,
			      const struct packet_tuple *tuple, __u16 address)
{
	bool wide = tuple->dst_port != backend->service_port ||
		    tuple->protocol != backend->protocol ||
		    !packet_same_address(&tuple->dst, &backend->service_address);

	flow->wide = wide;
	flow->udp = wide && tuple->protocol == IPPROTO_UDP;
	flow->service_address = wide ? address : 0;
	flow->service_port = wide ? tuple->dst_port : 0;
}

LB_INLINE __u16 lb_lane(const struct lb_flow *flow)
{
	return flow->lane ? flow->backend : 0;
}

LB_INLINE bool lb_is_request(lb_tables_t t, const struct lb_flow *flow,
			     const struct lb_backend *backend, const struct packet_tuple *tuple)
{
	return flow->client_port == tuple->src_port &&
	       packet_same_address(&flow->client, &tuple->src) && lb_lane(flow) == tuple->vlan &&
	       lb_service_port(flow, backend) == tuple->dst_port &&
	       lb_protocol(flow, backend) == tuple->protocol &&
	       packet_same_address(lb_service_address(t, flow, backend), &tuple->dst);
}

LB_INLINE bool lb_is_reply(const struct lb_flow *flow, const struct lb_backend *backend,
			   const struct packet_tuple *tuple)
{
	return flow->source_port == tuple->dst_port &&
	       packet_same_address(&flow->source, &tuple->dst) &&
	       packet_same_address(&backend->address, &tuple->src) &&
	       lb_backend_port(flow, backend) == tuple->src_port &&
	       lb_protocol(flow, backend) == tuple->protocol;
}

/* Of its requests. */
LB_SHARED __u32 lb_flow_own_tag(lb_tables_t t, const struct lb_flow *flow)
{
	const struct lb_state *state = lb_state_at(t, 0);
	const struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;

	if (!state || !backend)
		return 0;
	return lb_flow_tag(lb_hash_parts(state->hash_key, flow->client.words,
					 lb_service_address(t, flow, backend)->words,
					 flow->client_port, lb_service_port(flow, backend),
					 lb_protocol(flow, backend) | lb_lane(flow) << 8));
}

LB_INLINE __u64 lb_reply_hash(const struct lb_state *state, const struct lb_flow *flow,
			      const struct lb_backend *backend)
{
	return lb_hash_parts(state->hash_key, backend->address.words, flow->source.words,
			     lb_backend_port(flow, backend), flow->source_port,
			     lb_protocol(flow, backend));
}

/* A client address is one to its service, whichever of the service's addresses it calls. */
LB_SHARED __u64 lb_client_hash(lb_tables_t t, __u32 service_id, const union packet_address *client)
{
	const struct lb_state *state = lb_state_at(t, 0);
	const struct lb_service *service = lb_service_at(t, service_id);

	if (!state || !service || !client)
		return 0;
	return lb_hash_parts(state->hash_key, client->words, service->key.address.words, 0,
			     service->key.port, service->key.protocol);
}

/* Each IP version has its own prefixes, or ::/0 would hold all of IPv4 too. */
LB_INLINE __u32 lb_access_list(__u32 service_id, bool ipv6, const struct lb_endpoint_key *key)
{
	return service_id + (ipv6 != lb_is_ipv6(&key->address)) * LB_SERVICE_RECORDS;
}

/* The size of its header of the PROXY protocol, or 0 if it has none. */
LB_INLINE __u32 lb_proxy_bytes(const struct lb_flow *flow)
{
	if (!flow->proxy)
		return 0;
	return 16 + 2 * (lb_is_ipv6(&flow->client) ? 16 : 4) + 2 * sizeof(__be16);
}
