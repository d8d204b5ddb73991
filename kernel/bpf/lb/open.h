/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Enters a new flow, within the limits of its service and its client. The datapath runs this, and
 * so does lbd. Include maps.h or lbd's tables.h first.
 */
#pragma once

#include "bpf/lb/bind.h"
#include "bpf/lb/quota.h"
#include "bpf/lb/schedule.h"

#define LB_BACKEND_TRIES 3
#define LB_MOVES_MAX 3

/* A failed lb_flow_open() gives this, with the backend that it concerns or 0. */
#define LB_REFUSAL(reason, backend) (-(int)((backend) << 8 | (reason)))
#define LB_REFUSAL_REASON(refusal) (-(refusal) & 0xff)
#define LB_REFUSAL_BACKEND(refusal) (-(refusal) >> 8)

/*
 * Makes a CPU wait for another that is opening the same flow. A different flow that shares the lock
 * takes it over, so nobody waits for a stranger, nor long for a killed lbd.
 */
LB_INLINE __u32 *lb_lock_of(lb_tables_t t, __u64 hash)
{
	struct lb_annex *annex = lb_annex_at(t, 0);

	return annex ? &LB_CHECKED(annex)->locks[hash % LB_LOCKS] : NULL;
}

LB_SHARED int lb_lock(lb_tables_t t, __u64 hash)
{
	__u32 *lock = lb_lock_of(t, hash), tag = hash >> 32 | 1;

	return lock && __sync_lock_test_and_set(lock, tag) == tag && lb_wait_while(lock, tag);
}

LB_SHARED int lb_unlock(lb_tables_t t, __u64 hash)
{
	__u32 *lock = lb_lock_of(t, hash);

	if (lock && LB_READ(*lock) == (__u32)(hash >> 32 | 1))
		*(volatile __u32 *)lock = 0;
	return 0;
}

/* Makes a bound slot live. Returns false if its backend has too many flows with it. */
LB_SHARED int lb_flow_publish(lb_tables_t t, __u32 number, __u64 word, __u64 now)
{
	struct lb_slot slot;

	return lb_slot_at(t, number, &slot) && lb_slot_move(t, &slot, lb_claimed(now), word) &&
	       (!slot.backend->max_flows ||
		LB_READ(slot.backend->active) <= (__s32)slot.backend->max_flows);
}

LB_SHARED int lb_count_flow(lb_tables_t t, __u32 backend)
{
	struct lb_stats *stats = lb_stats_at(t, lb_stats_shard() * LB_BACKEND_RECORDS + backend);

	if (stats)
		__sync_fetch_and_add(&stats->flows, 1);
	lb_count_scheduled(t);
	return 0;
}

/* Binds the flow of a claimed slot, to another backend if its own has no port left. */
LB_SHARED int lb_flow_settle(lb_tables_t t, __u32 number, struct lb_flow *flow, __u64 now)
{
	lb_quota_enrol(t, flow);

	int reason = lb_quota_check(t, flow, 0);

	if (reason || !flow)
		return reason;
	for (__u64 attempt = 0; attempt < LB_BACKEND_TRIES; attempt++) {
		if (lb_flow_bind(t, number, flow, now))
			return LB_DROP_NONE;

		__u32 other = flow->lane ? 0 : lb_pick_other(t, flow->backend, false, now);

		if (!other)
			break;
		flow->backend = other;
	}
	return flow->forward == LB_FORWARD_NAT ? LB_DROP_PORT_CONFLICT : LB_DROP_NO_SOURCE_PORT;
}

/* Writes the record of a claimed slot, and returns the word that is to publish it. */
LB_SHARED __u64 lb_flow_describe(lb_tables_t t, __u32 number, struct lb_flow *flow,
				 const struct lb_opening *opening, __u64 now)
{
	const struct lb_backend *backend = opening ? lb_backend_at(t, opening->backend) : NULL;
	const struct lb_service *service = backend ? lb_service_at(t, backend->service) : NULL;

	if (!flow || !service)
		return 0;

	const struct packet *packet = &opening->packet;

	*flow = (struct lb_flow){
		.client = packet->tuple.src,
		.client_port = packet->tuple.src_port,
		.backend = opening->backend,
		.from_host = opening->from_host,
		.moves = opening->moves,
		.client_next = packet->tcp_seq + 1,
		.backend_next = packet->tcp_ack,
		.first_seq = packet->tcp_seq,
		.opened = now,
	};
	lb_set_service(flow, backend, &packet->tuple, opening->address);
	if (packet->tuple.vlan)
		flow->lane = true;
	if (service->proxies && packet->tuple.protocol == IPPROTO_TCP)
		flow->proxy = LB_PROXY_OWED;
	if (service->logs)
		flow->logged = lb_tally_begin(t, number);

	/* Anyone can forge a packet from the middle of a flow, so such a flow stays evictable. */
	enum lb_flow_state state =
		packet->tcp_flags & PACKET_ACK ? LB_FLOW_ANSWERED : LB_FLOW_OPENING;

	return lb_word(0, state, now + lb_timeout(state, flow, backend));
}

LB_INLINE int lb_flow_create(lb_tables_t t, const struct lb_opening *opening, __u64 hash, __u64 now)
{
	const struct lb_backend *chosen = lb_backend_at(t, opening->backend);

	if (chosen && lb_is_full(chosen))
		return LB_REFUSAL(LB_DROP_BACKEND_LIMIT, 0);

	int number = lb_flow_claim(t, hash, now);
	struct lb_bucket *bucket = number < 0 ? NULL : lb_bucket_at(t, (__u32)number / LB_WAYS);

	if (!bucket)
		return LB_REFUSAL(LB_DROP_TABLE_FULL, 0);

	struct lb_flow *flow = &bucket->flows[(__u32)number % LB_WAYS];
	__u64 word = lb_flow_describe(t, number, flow, opening, now) | lb_flow_tag(hash);
	int reason = lb_flow_settle(t, number, flow, now);
	__u32 backend = flow->backend;

	if (reason) {
		lb_flow_clear(t, number, lb_claimed(now), now);
		return LB_REFUSAL(reason, reason == LB_DROP_NO_SOURCE_PORT ? backend : 0);
	}
	/* Another CPU has taken the backend's last place. */
	if (!lb_flow_publish(t, number, word, now)) {
		lb_log_explain(t, number, flow, LB_END_LIMIT);
		lb_flow_clear(t, number, word, now);
		return LB_REFUSAL(LB_DROP_BACKEND_LIMIT, 0);
	}
	lb_count_flow(t, backend);
	return number;
}

/* Gives the flow of a client's packet to its backend, unless it has one by now. Returns its slot.
 */
LB_SHARED int lb_flow_enter(lb_tables_t t, const struct lb_opening *opening)
{
	const struct lb_state *state = lb_state_at(t, 0);
	__u64 now = lb_now_exact(); /* under a flood, the oldest flow is milliseconds old */

	if (!state || !opening)
		return LB_REFUSAL(LB_DROP_TABLE_FULL, 0);

	__u64 hash = lb_hash(state->hash_key, &opening->packet.tuple);

	lb_lock(t, hash);

	int number = lb_flow_find(t, &opening->packet.tuple, now);

	if (number == LB_NO_SLOT)
		number = lb_flow_create(t, opening, hash, now);
	lb_unlock(t, hash);
	return number;
}

/* Schedules the flow of a client's packet, and enters both its directions. Returns its slot. */
LB_INLINE int lb_flow_open(lb_tables_t t, struct lb_opening *opening, __u64 now)
{
	if (!opening->backend)
		opening->backend = lb_pick(t, opening->service, &opening->packet.tuple, now);
	return opening->backend ? lb_flow_enter(t, opening) : LB_REFUSAL(LB_DROP_NO_BACKEND, 0);
}
