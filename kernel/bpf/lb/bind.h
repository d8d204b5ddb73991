/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Gives a new flow the source that its backend is to see. Include maps.h or lbd's tables.h first.
 *
 * A busy service must use a port again while the backend still holds it in TIME_WAIT. The backend
 * then takes a SYN only if its sequence number follows the last connection's, and its time stamp,
 * if it has one, does too. So the new flow's numbers are shifted past those of the closed flow
 * whose port it takes, and its SYN loses the time stamp: see segment.h.
 */
#pragma once

#include "bpf/lb/flow.h"

#define LB_PORT_TRIES 64
#define LB_PRIVILEGED_PORTS 1024

/*
 * After this many ports that were all in use, a flow may lose its port for having been silent: for
 * half of its timeout, and with each further try for half as long, down to the following.
 */
#define LB_TRIES_FOR_FREE_PORT 8
#define LB_REST_HALF_OPEN LB_TICKS(125000000)
#define LB_REST_ANSWERED_UDP LB_TICKS(250000000)
#define LB_REST_OTHER_UDP LB_SECONDS(10)

LB_INLINE bool lb_in_subnet(const struct lb_backend *backend, const union packet_address *client)
{
	__u64 high = bpf_be64_to_cpu(client->halves[0] ^ backend->address.halves[0]);
	__u64 low = bpf_be64_to_cpu(client->halves[1] ^ backend->address.halves[1]);
	__u32 bits = backend->subnet_bits;

	if (bits <= 64)
		return bits && !(high >> (64 - bits));
	return !high && !(low >> (128 - bits));
}

/* A client is hidden behind us if the backend could not answer it, or would do so directly. */
LB_INLINE enum lb_forward lb_forward_for(lb_tables_t t, const struct lb_service *service,
					 const struct lb_backend *backend,
					 const struct lb_flow *flow)
{
	const union packet_address *client = &flow->client;

	if (lb_is_ipv6(client) != lb_is_ipv6(&backend->address))
		return LB_FORWARD_FULLNAT;
	if (backend->reach == LB_REACH_HOST)
		return LB_FORWARD_NAT;
	if (flow->from_host && lb_is_loopback(client))
		return LB_FORWARD_FULLNAT;
	/* The backend would answer itself. */
	if (service->forward == LB_FORWARD_DSR &&
	    packet_same_address(client, lb_service_address(t, flow, backend)))
		return LB_FORWARD_FULLNAT;
	if (service->forward == LB_FORWARD_NAT && lb_in_subnet(backend, client))
		return LB_FORWARD_FULLNAT;
	return service->forward;
}

/*
 * Gives a claimed slot's record a source to try. Full NAT's ports go in turn, so that each rests as
 * long as it can; after a taken one they are random, to leave a run of long-lived flows. Returns
 * false for a port that a service has.
 */
LB_SHARED int lb_flow_pick_source(lb_tables_t t, struct lb_flow *flow, int again)
{
	const struct lb_state *state = lb_state_at(t, 0);
	struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;
	const struct lb_service *service = backend ? lb_service_at(t, backend->service) : NULL;

	if (!state || !service)
		return false;

	/* As conntrack does, nat keeps the address, and a privileged port stays privileged. */
	if (flow->forward == LB_FORWARD_NAT) {
		if (again && bpf_ntohs(flow->client_port) < LB_PRIVILEGED_PORTS)
			flow->source_port = bpf_htons(LB_PRIVILEGED_PORTS / 2 +
						      lb_random() % (LB_PRIVILEGED_PORTS / 2));
		else if (again)
			flow->source_port = bpf_htons(LB_PRIVILEGED_PORTS +
						      lb_random() % (65536 - LB_PRIVILEGED_PORTS));
		return true;
	}

	__u32 turn = again ? lb_random() : __sync_fetch_and_add(&backend->port_cursor, 1);
	__u32 first = 0, count = LB_READ(service->source_count);

	if (lb_is_ipv6(&service->sources[0]) != lb_is_ipv6(&backend->address)) {
		first = count;
		count = LB_READ(service->other_source_count);
	}
	/* The host would route its answers to any other address away. */
	if (count && backend->reach != LB_REACH_HOST) {
		flow->source = service->sources[(first + turn % count) % LB_SOURCES_MAX];
		turn /= count;
	} else {
		flow->source = backend->source;
	}
	flow->source_port = bpf_htons(state->first_source_port + turn % state->source_port_count);
	return !(state->ports[LB_READ(flow->source_port)] & LB_PORT_AVOIDED);
}

/* The shift that puts a SYN well after `end`, a number as the backend counts. Never 0. */
LB_INLINE __u16 lb_shift_past(__u32 first_seq, __u32 end)
{
	return (__u16)(((end - first_seq) >> 16) + 2) ?: 1;
}

LB_INLINE __u32 lb_shift_bytes(__u16 shift)
{
	return (__u32)shift << 16;
}

/* Whether a flow gives its port up to one that has tried this many others. */
LB_INLINE bool lb_yields(const struct lb_slot *rival, const struct lb_flow *claimant, __u32 tries,
			 __u64 now)
{
	enum lb_flow_state state = lb_word_state(rival->seen);
	bool tcp = lb_is_tcp(rival->flow, rival->backend);
	__u64 deadline = lb_word_deadline(rival->seen), rest;

	if (deadline <= now || (tcp && state == LB_FLOW_CLOSED))
		return true;
	if (state == LB_FLOW_CLAIMED)
		return false;
	/* nat takes back at once only the port of a flow that has left this backend. */
	if (claimant->forward == LB_FORWARD_NAT && !tries)
		return state == LB_FLOW_CLOSED && rival->flow->backend == claimant->backend;
	if (tries < LB_TRIES_FOR_FREE_PORT ||
	    (state >= LB_FLOW_ESTABLISHED && (tcp || tries < LB_PORT_TRIES / 2)))
		return false;

	__u64 timeout = lb_timeout(state, rival->flow, rival->backend);
	__u64 least = tcp			? LB_REST_HALF_OPEN
		      : state == LB_FLOW_CLOSED ? LB_REST_ANSWERED_UDP
						: LB_REST_OTHER_UDP;

	rest = timeout >> (tries - LB_TRIES_FOR_FREE_PORT + 1) % 64;
	return deadline + (rest > least ? rest : least) <= now + timeout;
}

/*
 * Two slots have entered one reply tuple. Returns the rival's word if the claimant may have it, and
 * then shifts the claimant's numbers if need be; else LB_HELD.
 */
#define LB_HELD (~0ULL)

LB_SHARED __u64 lb_index_contest(lb_tables_t t, struct lb_flow *claimant, __u32 rival, __u32 tries,
				 __u64 now)
{
	struct lb_slot slot;

	if (!claimant || !lb_slot_at(t, rival, &slot) || !slot.seen)
		return 0;
	if (!lb_yields(&slot, claimant, tries, now))
		return LB_HELD;
	if (lb_is_tcp(slot.flow, slot.backend) && lb_word_state(slot.seen) == LB_FLOW_CLOSED &&
	    !claimant->origin)
		claimant->shift =
			lb_shift_past(claimant->first_seq,
				      slot.flow->client_next + lb_shift_bytes(slot.flow->shift));
	return slot.seen;
}

/*
 * Makes replies lead to a claimed slot, unless another flow keeps that tuple. It enters first and
 * looks second, with a swap's barrier between, so two CPUs cannot both get one tuple. Returns
 * LB_NO_SLOT, a rival's slot, or LB_LOST_RACE.
 */
LB_SHARED int lb_index_enter(lb_tables_t t, __u32 number, __u64 now)
{
	struct lb_slot slot;
	bool added = false;

	if (!lb_slot_at(t, number, &slot))
		return LB_LOST_RACE;

	struct packet_tuple reply = { slot.backend->address, slot.flow->source,
				      lb_backend_port(slot.flow, slot.backend),
				      slot.flow->source_port,
				      .protocol = lb_protocol(slot.flow, slot.backend) };

	LB_UNROLLED
	for (int tries = 0; tries < LB_RACE_TRIES; tries++)
		added = added || lb_index_add(t, number, &reply);
	return added ? lb_flow_find_reply(t, &reply, now, number) : LB_LOST_RACE;
}

LB_SHARED int lb_index_leave(lb_tables_t t, __u32 number)
{
	struct lb_slot slot;

	if (lb_slot_at(t, number, &slot))
		lb_index_remove(t, number, slot.flow);
	return false;
}

/* Claims the source that the record of this claimed slot has. */
LB_INLINE bool lb_flow_claim_source(lb_tables_t t, __u32 number, struct lb_flow *flow, __u32 tries,
				    __u64 now)
{
	int rival = lb_index_enter(t, number, now);

	if (rival < 0)
		return rival == LB_NO_SLOT;

	__u64 word = lb_index_contest(t, flow, rival, tries, now);

	return !word || (word != LB_HELD && lb_flow_clear(t, rival, word, now)) ||
	       lb_index_leave(t, number);
}

/* Chooses how a claimed slot's flow is forwarded. Returns whether it needs a source. */
LB_SHARED int lb_flow_choose_forward(lb_tables_t t, struct lb_flow *flow)
{
	const struct lb_backend *backend = flow ? lb_backend_at(t, flow->backend) : NULL;
	const struct lb_service *service = backend ? lb_service_at(t, backend->service) : NULL;

	if (!service)
		return false;
	flow->forward = lb_forward_for(t, service, backend, flow);
	flow->source = flow->client;
	flow->source_port = flow->client_port;
	return flow->forward != LB_FORWARD_DSR;
}

/* Ties a claimed slot to the backend that its record names. Fails if no port is free. */
LB_INLINE bool lb_flow_bind(lb_tables_t t, __u32 number, struct lb_flow *flow, __u64 now)
{
	if (!lb_flow_choose_forward(t, flow))
		return true;
	for (__u64 tries = 0; tries < LB_PORT_TRIES; tries++) {
		if (lb_flow_pick_source(t, flow, tries) &&
		    lb_flow_claim_source(t, number, flow, tries, now))
			return true;
	}
	return false;
}
