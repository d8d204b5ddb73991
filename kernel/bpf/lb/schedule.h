/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Chooses a backend for a new flow, and opens the flow. The datapath runs this, and so does lbd for
 * the hybrid datapath. Include maps.h or lbd's tables.h first.
 */
#pragma once

#include "bpf/lb/flow.h"

#define LB_LEASTCONN_CANDIDATES 64
#define LB_BACKEND_TRIES 3
#define LB_PORT_TRIES 64
#define LB_AFFINITY_SHIFT 14 /* from ticks to quarter seconds */

LB_INLINE const struct lb_schedule *lb_schedule_of(lb_tables_t t, const struct lb_service *service)
{
	const struct lb_state *state = lb_state_at(t, 0);
	__u32 bank = state ? LB_READ(state->bank) : 0;

	return (bank ? &service->schedules[1] : &service->schedules[0]) + order_after(bank);
}

/*
 * The share that is next in the weighted round robin. All CPUs turn one phase, which a change of
 * weights does not restart, so shares are right however few flows there are.
 */
LB_SHARED __u32 lb_next_share(lb_tables_t t, struct lb_service *service,
			      const struct lb_schedule *schedule)
{
	if (!service || !schedule)
		return 0;

	__u64 phase = __sync_fetch_and_add(&service->phase, schedule->step);
	__u32 point = (phase >> 32) * schedule->total >> 32;
	__u32 first = 0, count = schedule->share_count;

	for (__u64 most = LB_SERVICE_BACKENDS_MAX; most > 1 && count > 1; most /= 2) {
		__u32 half = count / 2;
		const struct lb_share *share =
			lb_share_at(t, schedule->first_share + first + half - 1);

		if (share && share->limit <= point)
			first += half;
		count -= half;
	}
	return first;
}

LB_INLINE __u32 lb_share_backend(lb_tables_t t, const struct lb_schedule *schedule, __u32 index)
{
	const struct lb_share *share = lb_share_at(t, schedule->first_share + index);

	return share ? share->backend : 0;
}

/* A share's open flows for each unit of its weight, times 2^32. */
LB_SHARED __u64 lb_share_load(lb_tables_t t, __u32 first_share, __u32 index)
{
	const struct lb_share *share = lb_share_at(t, first_share + index);
	const struct lb_share *before = index ? lb_share_at(t, first_share + index - 1) : NULL;
	const struct lb_backend *backend = share ? lb_backend_at(t, share->backend) : NULL;

	if (!backend)
		return ~0ULL;

	__s32 active = LB_READ(backend->active);
	__u32 weight = share->limit - (before ? before->limit : 0);

	return active > 0 && weight ? ((__u64)active << 32) / weight : 0;
}

/* Begins at the round robin's choice, which so settles ties. */
LB_SHARED __u32 lb_least_loaded(lb_tables_t t, const struct lb_schedule *schedule, __u32 start)
{
	__u64 least = ~0ULL;
	__u32 best = start;

	for (__u64 i = 0; schedule && i < LB_LEASTCONN_CANDIDATES && i < schedule->share_count;
	     i++) {
		__u32 index = (start + (__u32)i) % schedule->share_count;
		__u64 load = lb_share_load(t, schedule->first_share, index);

		if (load < least) {
			least = load;
			best = index;
		}
	}
	return best;
}

/* Unkeyed, and the same on every machine and in every release: balancers must choose alike. */
LB_INLINE __u32 lb_maglev_slot(const struct packet_tuple *tuple, bool by_address)
{
	__u64 hash = by_address ? 0 : bpf_ntohs(tuple->src_port);

	LB_UNROLLED
	for (int i = 0; i < 4; i++)
		hash = lb_mix(hash << 32 ^ hash >> 32 ^
			      (__u64)bpf_ntohl(tuple->src.words[i]) << 16);
	return lb_scale(hash >> 32, LB_MAGLEV_SLOTS);
}

LB_INLINE __u32 lb_choose(lb_tables_t t, __u32 service_id, struct lb_service *service,
			  const struct packet_tuple *tuple)
{
	const struct lb_schedule *schedule = lb_schedule_of(t, service);
	enum lb_scheduler scheduler = LB_READ(service->scheduler);

	if (!schedule->share_count)
		return 0;
	if (scheduler == LB_SCHEDULER_MAGLEV)
		return lb_maglev_at(t, service_id + order_after(scheduler),
				    lb_maglev_slot(tuple, service->affinity_s));

	__u32 index = lb_next_share(t, service, schedule);

	if (scheduler == LB_SCHEDULER_LEASTCONN)
		index = lb_least_loaded(t, schedule, index);
	return lb_share_backend(t, schedule, index);
}

/*
 * Stores `backend` as the choice for a client address if it is not 0; else recalls the choice, or
 * 0. An entry is a deadline in 32 bits, a tag in 16 and the backend in 16. The oldest makes room.
 */
LB_SHARED __u32 lb_affinity_use(lb_tables_t t, const struct packet_tuple *tuple, __u32 backend,
				__u64 now, __u64 lifetime)
{
	const struct lb_state *state = lb_state_at(t, 0);

	if (!state || !tuple)
		return 0;

	struct packet_tuple client = *tuple;

	client.src_port = 0;

	__u64 hash = lb_hash(state->hash_key, &client), oldest = ~0ULL;
	struct lb_line *line = lb_affinity_at(t, lb_scale(hash >> 32, state->bucket_count));
	__u32 at = 0;

	if (!line)
		return 0;
	LB_UNROLLED
	for (int way = 0; way < LB_WAYS; way++) {
		__u64 entry = LB_READ(line->words[way]);
		bool found = (__u16)(entry >> 16) == (__u16)hash;

		if (found && !backend)
			return entry >> 32 > now >> LB_AFFINITY_SHIFT ? (__u16)entry : 0;
		if (found || entry < oldest) {
			oldest = found ? 0 : entry;
			at = way;
		}
	}
	if (backend)
		line->words[at % LB_WAYS] = (((now + lifetime) >> LB_AFFINITY_SHIFT) + 1) << 32 |
					    (__u64)(__u16)hash << 16 | backend;
	return 0;
}

/* A backend that takes new flows, or 0. */
LB_SHARED __u32 lb_pick(lb_tables_t t, __u32 service_id, const struct packet_tuple *tuple,
			__u64 now)
{
	struct lb_service *service = lb_service_at(t, service_id);

	if (!service || !tuple)
		return 0;

	__u32 id = service->affinity_s ? lb_affinity_use(t, tuple, 0, now, 0) : 0;
	const struct lb_backend *backend = lb_backend_at(t, id);

	if (!backend || backend->state != LB_BACKEND_OPEN || backend->service != service_id)
		id = lb_choose(t, service_id, service, tuple);
	backend = lb_backend_at(t, id);
	if (!backend || backend->service != service_id)
		return 0;
	if (service->affinity_s)
		lb_affinity_use(t, tuple, id, now, LB_SECONDS(service->affinity_s));
	return id;
}

LB_INLINE bool lb_in_subnet(const struct lb_backend *backend, const union packet_address *client)
{
	__u64 high = bpf_be64_to_cpu(client->halves[0] ^ backend->address.halves[0]);
	__u64 low = bpf_be64_to_cpu(client->halves[1] ^ backend->address.halves[1]);
	__u32 bits = backend->subnet_bits;

	if (bits <= 64)
		return bits && !(high >> (64 - bits));
	return !high && !(low >> (128 - bits));
}

/* A neighbour of the backend would get its replies directly, so it must be hidden behind us. */
LB_INLINE enum lb_forward lb_forward_for(const struct lb_service *service,
					 const struct lb_backend *backend,
					 const union packet_address *client)
{
	if (backend->reach == LB_REACH_HOST)
		return LB_FORWARD_NAT;
	if (service->forward == LB_FORWARD_NAT && lb_in_subnet(backend, client))
		return LB_FORWARD_FULLNAT;
	return service->forward;
}

/*
 * Gives a claimed slot's record a source address and port of ours. Ports go in turn, so that each
 * rests as long as it can; after a taken one they are random, to leave a run of long-lived flows.
 */
LB_SHARED int lb_flow_pick_source(lb_tables_t t, struct lb_flow *flow, int again)
{
	const struct lb_state *state = lb_state_at(t, 0);
	struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;
	const struct lb_service *service = backend ? lb_service_at(t, backend->service) : NULL;

	if (!state || !service)
		return false;

	__u32 turn = again ? lb_random() : __sync_fetch_and_add(&backend->port_cursor, 1);
	__u32 count = LB_READ(service->source_count);

	if (count) {
		flow->source = service->sources[turn % count % LB_SOURCES_MAX];
		turn /= count;
	} else {
		flow->source = backend->source;
	}
	flow->source_port = bpf_htons(state->first_source_port + turn % state->source_port_count);
	return true;
}

/* Ties a claimed slot to a backend. Returns LB_DROP_NONE, or why it cannot be. */
LB_SHARED int lb_flow_bind(lb_tables_t t, __u32 number, __u64 now)
{
	struct lb_slot slot;

	if (!lb_slot_at(t, number, &slot))
		return LB_DROP_TABLE_FULL;

	const struct lb_service *service = lb_service_at(t, slot.backend->service);
	struct lb_flow *flow = slot.flow;

	if (!service)
		return LB_DROP_NO_BACKEND;
	flow->forward = lb_forward_for(service, slot.backend, &flow->client);
	flow->source = flow->client;
	flow->source_port = flow->client_port;
	if (flow->forward == LB_FORWARD_DSR)
		return LB_DROP_NONE;

	struct packet_tuple reply = { slot.backend->address, flow->source, slot.backend->port,
				      flow->source_port, .protocol = slot.backend->protocol };

	if (flow->forward != LB_FORWARD_FULLNAT)
		return lb_flow_claim_replies(t, number, &reply, now) ? LB_DROP_NONE
								     : LB_DROP_PORT_CONFLICT;
	for (__u64 tries = 0; tries < LB_PORT_TRIES && lb_flow_pick_source(t, flow, tries);
	     tries++) {
		reply.dst = flow->source;
		reply.dst_port = flow->source_port;
		if (lb_flow_claim_replies(t, number, &reply, now))
			return LB_DROP_NONE;
	}
	return LB_DROP_NO_SOURCE_PORT;
}

/* Makes a bound slot live, and returns its number. */
LB_SHARED int lb_flow_publish(lb_tables_t t, __u32 number, __u32 tag, int midway, __u64 now)
{
	struct lb_slot slot;

	if (!lb_slot_at(t, number, &slot))
		return number;

	struct lb_stats *stats =
		lb_stats_at(t, lb_stats_shard() * LB_BACKEND_RECORDS + slot.flow->backend);
	__u64 timeout = slot.backend->protocol == IPPROTO_TCP ? LB_OPENING_TIMEOUT
							      : lb_idle_timeout(slot.backend);

	/* Anyone can forge a packet from the middle of a flow, so such a flow stays evictable. */
	lb_slot_move(t, &slot, lb_claimed(now),
		     lb_word(tag, midway ? LB_FLOW_ANSWERED : LB_FLOW_OPENING, now + timeout));
	if (stats)
		__sync_fetch_and_add(&stats->flows, 1);
	return number;
}

/* A failed lb_flow_open() gives this, with the backend that it concerns or 0. */
#define LB_REFUSAL(reason, backend) (-(int)((backend) << 8 | (reason)))
#define LB_REFUSAL_REASON(refusal) (-(refusal) & 0xff)
#define LB_REFUSAL_BACKEND(refusal) (-(refusal) >> 8)

/* Schedules the flow of a client's packet, and enters both its directions. Returns its slot. */
LB_SHARED int lb_flow_open(lb_tables_t t, __u32 service_id, const struct packet *packet,
			   int from_host)
{
	const struct lb_state *state = lb_state_at(t, 0);
	__u64 now = lb_now_exact(); /* under a flood, the oldest flow is milliseconds old */
	struct lb_slot slot;

	if (!state || !packet)
		return LB_REFUSAL(LB_DROP_TABLE_FULL, 0);

	__u32 backend = lb_pick(t, service_id, &packet->tuple, now);

	if (!backend)
		return LB_REFUSAL(LB_DROP_NO_BACKEND, 0);

	__u64 hash = lb_hash(state->hash_key, &packet->tuple);
	int number = lb_flow_claim(t, hash, now), reason = LB_DROP_NONE;

	if (number < 0 || !lb_slot_at(t, number, &slot))
		return LB_REFUSAL(LB_DROP_TABLE_FULL, 0);
	*slot.flow = (struct lb_flow){
		.client_port = packet->tuple.src_port,
		.from_host = from_host,
		.client_next = packet->tcp_seq + 1,
		.first_seq = packet->tcp_seq,
		.opened = now,
	};
	slot.flow->client = packet->tuple.src; /* in the literal, it would pass through the stack */
	/* One client port cannot reach one backend through two services; another backend may do. */
	LB_UNROLLED
	for (int attempt = 0; attempt < LB_BACKEND_TRIES; attempt++) {
		if (attempt)
			backend = lb_pick(t, service_id, &packet->tuple, now) ?: backend;
		slot.flow->backend = backend;
		reason = lb_flow_bind(t, number, now);
		if (reason == LB_DROP_NONE)
			return lb_flow_publish(t, number, lb_flow_tag(hash),
					       packet->tcp_flags & PACKET_ACK, now);
	}
	lb_flow_clear(t, number, lb_claimed(now), now);
	return LB_REFUSAL(reason, backend);
}
