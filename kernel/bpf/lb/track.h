/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Finds a packet's flow, and plans where the packet goes. */
#pragma once

#include "bpf/lb/states.h"

#define LB_SYN_PATIENCE LB_TICKS(500000000) /* a SYN that comes again sooner is a duplicate */

enum lb_match {
	LB_MATCH_NONE,
	LB_MATCH_FLOW,	     /* the plan is complete */
	LB_MATCH_SERVICE,    /* no flow; the plan names the service */
	LB_MATCH_DEAD,	     /* a flow whose backend is down */
	LB_MATCH_PORT,	     /* no flow and no service, but a port that we use */
	LB_MATCH_RETIRED,    /* TCP from a backend that the client has left */
	LB_MATCH_SUPERSEDED, /* a flow that is to make way for a new one */
	/* For retry.h. The plan is that of the flow as it is. */
	LB_MATCH_LEAVING,   /* a request that should go to another backend */
	LB_MATCH_REFUSED,   /* the backend's answer to a SYN is a reset, */
	LB_MATCH_TIME_WAIT, /* or an acknowledgement of an earlier connection */
};

LB_INLINE void lb_plan_direct(const struct lb_backend *backend, __u16 id,
			      const struct packet_tuple *tuple, struct lb_plan *plan)
{
	plan->tuple = *tuple;
	plan->service = backend->service;
	plan->backend = id;
	plan->delivery = backend->reach == LB_REACH_LINK ? LB_DELIVER_DIRECT : LB_DELIVER_TUNNEL;
	plan->reply = false;
	plan->forward = LB_FORWARD_DSR;
	plan->shift = 0;
}

LB_INLINE __u8 lb_chores_of(const struct lb_flow *flow)
{
	return flow->logged * LB_CHORE_TALLY | (flow->proxy + 3) / 4 * LB_CHORE_PROXY;
}

LB_INLINE void lb_plan_request(__u32 number, const struct lb_slot *slot,
			       const struct packet_tuple *tuple, struct lb_plan *plan)
{
	const struct lb_backend *backend = slot->backend;

	lb_plan_direct(backend, slot->flow->backend, tuple, plan);
	plan->slot = number;
	plan->chores = lb_chores_of(slot->flow);
	if (backend->unit && tuple->protocol == IPPROTO_UDP)
		plan->chores |= backend->unit == LB_UNIT_QUIC ? LB_CHORE_QUIC : LB_CHORE_LANE;
	if (slot->flow->forward == LB_FORWARD_DSR)
		return;
	plan->forward = slot->flow->forward;
	plan->delivery = backend->reach == LB_REACH_HOST ? LB_DELIVER_LOCAL : LB_DELIVER_ROUTED;
	plan->shift = slot->flow->shift;
	plan->tuple.src = slot->flow->source;
	plan->tuple.src_port = slot->flow->source_port;
	plan->tuple.dst = backend->address;
	plan->tuple.dst_port = backend->port ?: tuple->dst_port;
	plan->tuple.ipv6 = lb_is_ipv6(&backend->address);
}

LB_INLINE void lb_plan_reply(__u32 number, const struct lb_slot *slot,
			     const struct packet_tuple *tuple, struct lb_plan *plan)
{
	const struct lb_backend *backend = slot->backend;
	const struct lb_flow *flow = slot->flow;

	plan->service = backend->service;
	plan->backend = flow->backend;
	plan->reply = true;
	plan->forward = flow->forward;
	plan->shift = flow->shift;
	plan->slot = number;
	plan->chores = lb_chores_of(flow);
	if (flow->from_host)
		plan->delivery = LB_DELIVER_LOCAL;
	else if (backend->reach == LB_REACH_HOST && flow->forward == LB_FORWARD_NAT)
		plan->delivery = LB_DELIVER_ONWARD;
	else
		plan->delivery = LB_DELIVER_ROUTED;
	plan->tuple.src = *lb_service_address(LB_TABLES, flow, backend);
	plan->tuple.src_port = lb_service_port(flow, backend);
	plan->tuple.dst = flow->client;
	plan->tuple.dst_port = flow->client_port;
	plan->tuple.protocol = tuple->protocol;
	plan->tuple.ipv6 = lb_is_ipv6(&flow->client);
}

/* Whether the packet begins a new flow on the tuple of this one. */
LB_INLINE bool lb_supersedes(const struct packet *packet, const struct lb_slot *slot)
{
	enum lb_backend_state backend = slot->backend->state;
	enum lb_flow_state state = lb_word_state(slot->seen);

	if (packet->tuple.protocol != IPPROTO_TCP)
		return backend >= LB_BACKEND_REMOVED ||
		       (backend == LB_BACKEND_SHUT && slot->backend->sheds_udp);
	if (!lb_is_syn(packet))
		return false;
	if (state == LB_FLOW_CLOSED || backend == LB_BACKEND_DOWN)
		return true;
	if (packet->tcp_seq == slot->flow->first_seq)
		return false; /* a retransmission, or a late duplicate */
	/* On a live connection it may be forged: the backend finds out, with a challenge ACK. */
	return state < LB_FLOW_ESTABLISHED || backend != LB_BACKEND_OPEN;
}

/* Another CPU may have given the slot to a new flow since it was found: compare a port too. */
LB_INLINE bool lb_found(int number, struct lb_slot *slot)
{
	return number != LB_NO_SLOT && lb_slot_at(LB_TABLES, number, slot) &&
	       lb_word_state(slot->seen) >= LB_FLOW_CLOSED;
}

/* Frees a flow's tuple for a new connection. */
LB_SHARED int lb_flow_supersede(__u32 number, __u64 word, __u64 now)
{
	struct lb_slot slot;

	if (!lb_slot_at(LB_TABLES, number, &slot))
		return false;

	bool tcp = lb_is_tcp(slot.flow, slot.backend);
	bool down = slot.backend->state == LB_BACKEND_DOWN || (!tcp && slot.backend->sheds_udp);

	lb_log_explain(LB_TABLES, number, slot.flow,
		       down  ? LB_END_BACKEND_DOWN
		       : tcp ? LB_END_REPLACED
			     : LB_END_BACKEND_REMOVED);
	if (!tcp)
		return lb_flow_clear(LB_TABLES, number, word, now);
	/* Once it has expired, lbd tells its backend. */
	if (lb_word_state(word) >= LB_FLOW_ESTABLISHED)
		return LB_SWAP(
			*slot.word, word,
			lb_word(lb_word_tag(word), lb_word_state(word), now - LB_SECONDS(1)));
	if (lb_word_state(word) == LB_FLOW_CLOSED && lb_is_disguised(slot.flow))
		return lb_flow_retire(LB_TABLES, number, word, now);
	return lb_flow_clear(LB_TABLES, number, word, now);
}

/*
 * Whether a request should go elsewhere: a SYN that had no answer, or a datagram for a backend that
 * has failed other flows, or has long taken no new ones. Under direct return the answers to a SYN
 * do not pass us, so the client might get two.
 */
LB_INLINE bool lb_is_leaving(const struct packet *packet, const struct lb_slot *slot, __u64 now)
{
	const struct lb_backend *backend = slot->backend;

	if (packet->tuple.protocol == IPPROTO_TCP)
		return lb_is_syn(packet) && lb_word_state(slot->seen) == LB_FLOW_OPENING &&
		       slot->flow->forward != LB_FORWARD_DSR &&
		       now > slot->flow->opened + LB_SYN_PATIENCE;
	if (lb_is_winding_down(backend))
		return lb_word_deadline(slot->seen) <
		       now + lb_idle_timeout(slot->flow, backend) / 2;
	return backend->strikes >= LB_STRIKES_TO_LEAVE && lb_is_shunned(backend, now);
}

LB_INLINE enum lb_match lb_match_failed(struct lb_job *job, int number, const struct lb_slot *slot,
					enum lb_match match)
{
	job->failed = number;
	job->failed_word = slot->seen;
	return match;
}

LB_SHARED int lb_match_request(struct lb_job *job)
{
	if (!job)
		return LB_MATCH_NONE;

	const struct packet *packet = &job->packet;
	int number = lb_flow_find(LB_TABLES, &packet->tuple, job->now);
	struct lb_slot slot;

	if (!lb_found(number, &slot) || slot.flow->client_port != packet->tuple.src_port)
		return LB_MATCH_NONE;
	if (lb_supersedes(packet, &slot))
		return lb_match_failed(job, number, &slot, LB_MATCH_SUPERSEDED);
	lb_plan_request(number, &slot, &packet->tuple, &job->plan);
	if (slot.backend->state == LB_BACKEND_DOWN)
		return LB_MATCH_DEAD;
	if (lb_is_leaving(packet, &slot, job->now))
		return lb_match_failed(job, number, &slot, LB_MATCH_LEAVING);
	if (job->returned)
		lb_sync_opened(&slot);
	else
		lb_advance(job, &slot);
	return LB_MATCH_FLOW;
}

/* Whether it acknowledges the flow's SYN, and perhaps the data that came with that. */
LB_INLINE bool lb_answers_syn(const struct packet *packet, const struct lb_flow *flow)
{
	return packet->tcp_flags & PACKET_ACK && packet->tcp_ack + lb_proxy_bytes(flow) -
								 lb_shift_bytes(flow->shift) -
								 flow->first_seq - 1 <
							 0xffff;
}

/* For a reply to a flow that is closed, or still opening. */
LB_INLINE enum lb_match lb_match_unsettled(struct lb_job *job, int number,
					   const struct lb_slot *slot)
{
	const struct packet *packet = &job->packet;
	__u8 flags = packet->tcp_flags & (PACKET_SYN | PACKET_ACK | PACKET_RST | PACKET_FIN);
	bool answers = lb_answers_syn(packet, slot->flow);

	if (lb_word_state(slot->seen) == LB_FLOW_OPENING) {
		if (flags & PACKET_RST && answers)
			return lb_match_failed(job, number, slot, LB_MATCH_REFUSED);
		if (flags == PACKET_ACK && !answers && !slot->flow->shift)
			return lb_match_failed(job, number, slot, LB_MATCH_TIME_WAIT);
		return LB_MATCH_FLOW;
	}
	/* The client has used the port again, to call the backend directly. */
	if ((flags & (PACKET_SYN | PACKET_RST)) == PACKET_SYN && !answers) {
		lb_flow_clear(LB_TABLES, number, slot->seen, job->now);
		job->plan = (struct lb_plan){};
		return LB_MATCH_NONE;
	}
	return lb_is_retired(LB_TABLES, slot->flow, slot->seen) ? LB_MATCH_RETIRED : LB_MATCH_FLOW;
}

LB_SHARED int lb_match_reply(struct lb_job *job)
{
	if (!job)
		return LB_MATCH_NONE;

	const struct packet *packet = &job->packet;
	int number = lb_flow_find_reply(LB_TABLES, &packet->tuple, job->now, LB_NO_SLOT);
	struct lb_slot slot;

	if (!lb_found(number, &slot) || slot.flow->source_port != packet->tuple.dst_port)
		return LB_MATCH_NONE;
	lb_plan_reply(number, &slot, &packet->tuple, &job->plan);
	if (lb_word_state(slot.seen) <= LB_FLOW_OPENING) {
		enum lb_match match = lb_match_unsettled(job, number, &slot);

		/* A late datagram still goes to its client. */
		if (match == LB_MATCH_RETIRED && packet->tuple.protocol == IPPROTO_UDP)
			return LB_MATCH_FLOW;
		if (match != LB_MATCH_FLOW)
			return match;
	}
	if (packet->tuple.protocol == IPPROTO_UDP || packet->tcp_flags & PACKET_SYN)
		lb_acquit(slot.backend);
	lb_advance(job, &slot);
	return LB_MATCH_FLOW;
}

/* The tuple of the other direction. It lasts until the next call. */
LB_INLINE struct packet_tuple *lb_reverse(struct lb_job *job, const struct packet_tuple *tuple)
{
	job->reversed = *tuple;
	packet_reverse(&job->reversed);
	return &job->reversed;
}

LB_SHARED int lb_is_backend(const union packet_address *address, __u32 port, __u32 protocol)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	if (!state || !address)
		return false;

	const struct lb_endpoint *found = lb_endpoint_find(address, port, protocol);

	if (found && found->is_backend)
		return true;
	found = lb_endpoint_find(address, 0, protocol);
	return found && found->on_any_port && state->ports[(__u16)port] & LB_PORT_SERVICE;
}

/*
 * The answer to an evicted flow would leave untranslated, and looks just like the answer to a
 * client that called the backend directly. So while flows are being evicted, direct calls are
 * remembered.
 */
LB_INLINE bool lb_is_orphan(struct lb_state *state, struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	const struct packet_tuple *tuple = &packet->tuple;
	bool tcp = tuple->protocol == IPPROTO_TCP;
	__u64 hash;

	if (job->now >= (tcp ? state->evicting_until[0] : state->evicting_until[1]) ||
	    (tcp && !(packet->tcp_flags & PACKET_SYN)))
		return false;
	if (state->ports[tuple->dst_port] & LB_PORT_BACKEND && !(packet->tcp_flags & PACKET_ACK)) {
		hash = lb_hash(state->hash_key, lb_reverse(job, tuple));
		state->direct[hash % LB_DIRECT_TAGS] = hash >> 32;
	}
	hash = lb_hash(state->hash_key, tuple);
	if (state->direct[hash % LB_DIRECT_TAGS] == hash >> 32)
		return false;

	return lb_is_backend(&tuple->src, tuple->src_port, tuple->protocol);
}

/* Whether a packet for a service's port is the host's business all the same. */
LB_INLINE bool lb_is_for_host(const struct lb_job *job, __u32 service_id, __u32 use)
{
	const struct lb_service *service = lb_service_at(LB_TABLES, service_id);
	const struct packet *packet = &job->packet;
	const struct packet_tuple *tuple = &packet->tuple;

	if (!service)
		return true;
	/* An answer to one of its clients, or to a container for which it masquerades. */
	if (use & LB_PORT_EPHEMERAL && tuple->protocol == IPPROTO_TCP && !lb_is_syn(packet) &&
	    service->forward != LB_FORWARD_DSR)
		return true;
	if (job->origin == LB_FROM_NETWORK)
		return lb_is_loopback(&tuple->dst);
	/* A check, or a packet that has been balanced already. */
	return service->loops && lb_is_backend(&tuple->dst, tuple->dst_port, tuple->protocol);
}

/* For a packet that has no flow. */
LB_SHARED int lb_match_service(struct lb_job *job, __u32 use)
{
	const struct lb_endpoint *target =
		job && use & LB_PORT_SERVICE ? lb_listener_find(&job->packet.tuple, use) : NULL;

	if (!target || lb_is_for_host(job, target->service, use))
		return LB_MATCH_PORT;
	job->plan.service = target->service;
	job->opening.service = target->service;
	job->opening.address = target->address;
	job->opening.backend = 0;
	job->opening.from_host = job->origin != LB_FROM_NETWORK;
	job->opening.moves = 0;
	return LB_MATCH_SERVICE;
}

/* For a packet with ports. */
LB_INLINE enum lb_match lb_match(struct lb_job *job)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	if (!state)
		return LB_MATCH_NONE;

	const struct packet_tuple *tuple = &job->packet.tuple;
	__u8 to = state->ports[tuple->dst_port];
	enum lb_match match = to & LB_PORT_SERVICE ? lb_match_request(job) : LB_MATCH_NONE;

	if (match == LB_MATCH_SUPERSEDED)
		lb_flow_supersede(job->failed, job->failed_word, job->now);
	else if (match)
		return match;
	if (state->ports[tuple->src_port] & LB_PORT_BACKEND)
		return lb_match_reply(job) ?: lb_match_service(job, to);
	return to ? lb_match_service(job, to) : LB_MATCH_NONE;
}
