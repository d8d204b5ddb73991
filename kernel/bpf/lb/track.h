/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Finds a packet's flow, follows the flow's life cycle, and plans where the packet goes. */
#pragma once

#include "bpf/lb/job.h"
#include "bpf/lb/flow.h"

/* A deadline is set this much late, and then left alone for as long. */
#define LB_REFRESH_SLACK LB_TICKS(250000000)
/* How far from the expected sequence number a client's FIN or first ACK is believed. */
#define LB_SEQUENCE_WINDOW (1U << 23)
/* And its RST: by what the backend may have yet to acknowledge. It challenges any other. */
#define LB_RESET_WINDOW (1U << 17)

enum lb_match {
	LB_MATCH_NONE,
	LB_MATCH_FLOW,	  /* the plan is complete */
	LB_MATCH_SERVICE, /* no flow; the plan names the service */
	LB_MATCH_DEAD,	  /* a flow whose backend is down */
	LB_MATCH_PORT,	  /* no flow and no service, but a port that we use */
};

LB_INLINE bool lb_is_syn(const struct packet *packet)
{
	return (packet->tcp_flags & (PACKET_SYN | PACKET_ACK | PACKET_RST | PACKET_FIN)) ==
	       PACKET_SYN;
}

LB_INLINE bool lb_is_near(__u32 sequence, __u32 expected)
{
	return sequence - expected + LB_SEQUENCE_WINDOW < 2 * LB_SEQUENCE_WINDOW;
}

/* With direct return we see only the client's side, and must take its word. */
LB_INLINE enum lb_flow_state lb_after_direct(enum lb_flow_state state, const struct packet *packet)
{
	if (packet->tcp_flags & (PACKET_FIN | PACKET_RST))
		return LB_FLOW_CLOSED;
	return state == LB_FLOW_OPENING && packet->tcp_flags & PACKET_ACK ? LB_FLOW_ESTABLISHED
									  : state;
}

/* Anyone can forge a client's packet, so it opens or closes a flow only with the right numbers. */
LB_INLINE enum lb_flow_state lb_after_client(enum lb_flow_state state, const struct lb_flow *flow,
					     const struct packet *packet)
{
	if (packet->tcp_flags & PACKET_RST)
		return packet->tcp_seq + 1 - flow->client_next < LB_RESET_WINDOW ? LB_FLOW_CLOSED
										 : state;
	if (state == LB_FLOW_ANSWERED && packet->tcp_flags & PACKET_ACK &&
	    lb_is_near(packet->tcp_ack, flow->backend_next))
		state = LB_FLOW_ESTABLISHED;
	if (!(packet->tcp_flags & PACKET_FIN) || !lb_is_near(packet->tcp_seq, flow->client_next))
		return state;
	if (state == LB_FLOW_ESTABLISHED)
		return LB_FLOW_CLIENT_CLOSED;
	return state == LB_FLOW_BACKEND_CLOSED ? LB_FLOW_CLOSED : state;
}

LB_INLINE enum lb_flow_state lb_after_backend(enum lb_flow_state state, const struct lb_flow *flow,
					      const struct packet *packet)
{
	if (packet->tcp_flags & PACKET_RST)
		return LB_FLOW_CLOSED;
	/* Unless it is a repeat, whatever connection the flow had before is gone. */
	if (packet->tcp_flags & PACKET_SYN)
		return state == LB_FLOW_OPENING || packet->tcp_seq + 1 != flow->backend_next
			       ? LB_FLOW_ANSWERED
			       : state;
	if (!(packet->tcp_flags & PACKET_FIN))
		return state;
	if (state == LB_FLOW_ESTABLISHED || state == LB_FLOW_ANSWERED) /* by TCP Fast Open */
		return LB_FLOW_BACKEND_CLOSED;
	return state == LB_FLOW_CLIENT_CLOSED ? LB_FLOW_CLOSED : state;
}

LB_INLINE enum lb_flow_state lb_after(enum lb_flow_state state, const struct lb_flow *flow,
				      const struct packet *packet, bool reply)
{
	if (packet->tuple.protocol != IPPROTO_TCP)
		return LB_FLOW_ESTABLISHED; /* by a reply, or by a second datagram */
	if (reply)
		return lb_after_backend(state, flow, packet);
	if (flow->forward == LB_FORWARD_DSR)
		return lb_after_direct(state, packet);
	return lb_after_client(state, flow, packet);
}

LB_INLINE __u64 lb_timeout(enum lb_flow_state state, const struct lb_slot *slot)
{
	/* With direct return, a flow that the client has closed may be only half closed. */
	if (state == LB_FLOW_CLOSED && slot->flow->forward != LB_FORWARD_DSR)
		return LB_CLOSED_TIMEOUT;
	if (state == LB_FLOW_OPENING || state == LB_FLOW_ANSWERED)
		return LB_OPENING_TIMEOUT;
	return lb_idle_timeout(slot->backend);
}

LB_INLINE void lb_note_sequence(enum lb_flow_state state, struct lb_flow *flow,
				const struct packet *packet, bool reply)
{
	if ((packet->tcp_flags & (PACKET_ACK | PACKET_RST)) != PACKET_ACK)
		return;
	if (reply)
		flow->client_next = packet->tcp_ack;
	if (reply && packet->tcp_flags & PACKET_SYN)
		flow->backend_next = packet->tcp_seq + 1;
	if (!reply && (state >= LB_FLOW_ESTABLISHED || flow->forward == LB_FORWARD_DSR))
		flow->backend_next = packet->tcp_ack;
}

LB_INLINE void lb_advance(const struct lb_slot *slot, const struct packet *packet, bool reply,
			  __u64 now)
{
	__u64 word = slot->seen;

	/* The second try is for the other direction having moved the flow at the same moment. */
	LB_UNROLLED
	for (int attempt = 0; attempt < 2; attempt++) {
		enum lb_flow_state before = lb_word_state(word);
		enum lb_flow_state after = lb_after(before, slot->flow, packet, reply);
		__u64 deadline = now + lb_timeout(after, slot);

		lb_note_sequence(after, slot->flow, packet, reply);
		if (after == before && lb_word_deadline(word) - deadline <= LB_REFRESH_SLACK)
			return;
		/* A half-open flow's deadline is its place in the queue to leave: no slack. */
		deadline += after == LB_FLOW_ANSWERED ? 0 : LB_REFRESH_SLACK;
		if (lb_slot_move(LB_TABLES, slot, word,
				 lb_word(lb_word_tag(word), after, deadline)))
			return;
		word = LB_READ(*slot->word);
		if (!lb_word_is_live(word, now) || lb_word_tag(word) != lb_word_tag(slot->seen))
			return;
	}
}

LB_INLINE void lb_plan_direct(const struct lb_backend *backend, __u16 id,
			      const struct packet_tuple *tuple, struct lb_plan *plan)
{
	plan->tuple = *tuple;
	plan->service = backend->service;
	plan->backend = id;
	plan->delivery = backend->reach == LB_REACH_LINK ? LB_DELIVER_DIRECT : LB_DELIVER_TUNNEL;
	plan->reply = false;
	plan->forward = LB_FORWARD_DSR;
}

LB_INLINE void lb_plan_request(const struct lb_slot *slot, const struct packet_tuple *tuple,
			       struct lb_plan *plan)
{
	const struct lb_backend *backend = slot->backend;

	lb_plan_direct(backend, slot->flow->backend, tuple, plan);
	if (slot->flow->forward == LB_FORWARD_DSR)
		return;
	plan->forward = slot->flow->forward;
	plan->delivery = backend->reach == LB_REACH_HOST ? LB_DELIVER_LOCAL : LB_DELIVER_ROUTED;
	plan->tuple.src = slot->flow->source;
	plan->tuple.src_port = slot->flow->source_port;
	plan->tuple.dst = backend->address;
	plan->tuple.dst_port = backend->port;
}

LB_INLINE void lb_plan_reply(const struct lb_slot *slot, const struct packet_tuple *tuple,
			     struct lb_plan *plan)
{
	const struct lb_backend *backend = slot->backend;

	plan->tuple = *tuple;
	plan->service = backend->service;
	plan->backend = slot->flow->backend;
	plan->reply = true;
	plan->forward = slot->flow->forward;
	if (slot->flow->from_host)
		plan->delivery = LB_DELIVER_LOCAL;
	else
		plan->delivery =
			backend->reach == LB_REACH_HOST ? LB_DELIVER_ONWARD : LB_DELIVER_ROUTED;
	plan->tuple.src = backend->service_address;
	plan->tuple.src_port = backend->service_port;
	plan->tuple.dst = slot->flow->client;
	plan->tuple.dst_port = slot->flow->client_port;
}

/* Whether the packet begins a new flow on the tuple of this one. */
LB_INLINE bool lb_supersedes(const struct packet *packet, const struct lb_slot *slot)
{
	enum lb_backend_state backend = slot->backend->state;
	enum lb_flow_state state = lb_word_state(slot->seen);

	if (packet->tuple.protocol != IPPROTO_TCP)
		return backend >= LB_BACKEND_REMOVED;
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

LB_INLINE enum lb_match lb_match_request(struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	int number = lb_flow_find(LB_TABLES, &packet->tuple, job->now);
	struct lb_slot slot;

	if (!lb_found(number, &slot) || slot.flow->client_port != packet->tuple.src_port)
		return LB_MATCH_NONE;
	if (lb_supersedes(packet, &slot)) {
		lb_flow_clear(LB_TABLES, number, slot.seen, job->now);
		return LB_MATCH_NONE;
	}
	lb_plan_request(&slot, &packet->tuple, &job->plan);
	if (slot.backend->state == LB_BACKEND_DOWN)
		return LB_MATCH_DEAD;
	if (!job->returned)
		lb_advance(&slot, packet, false, job->now);
	return LB_MATCH_FLOW;
}

LB_INLINE enum lb_match lb_match_reply(struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	int number = lb_flow_find_reply(LB_TABLES, &packet->tuple, job->now, LB_NO_SLOT);
	struct lb_slot slot;

	if (!lb_found(number, &slot) || slot.flow->source_port != packet->tuple.dst_port)
		return LB_MATCH_NONE;
	/* The client has used the port again, to call the backend directly. */
	if (lb_word_state(slot.seen) == LB_FLOW_CLOSED &&
	    (packet->tcp_flags & (PACKET_SYN | PACKET_RST)) == PACKET_SYN &&
	    packet->tcp_ack != slot.flow->first_seq + 1) {
		lb_flow_clear(LB_TABLES, number, slot.seen, job->now);
		return LB_MATCH_NONE;
	}
	lb_plan_reply(&slot, &packet->tuple, &job->plan);
	lb_advance(&slot, packet, true, job->now);
	return LB_MATCH_FLOW;
}

/* The tuple of the other direction. It lasts until the next call. */
LB_INLINE struct packet_tuple *lb_reverse(struct lb_job *job, const struct packet_tuple *tuple)
{
	job->reversed = *tuple;
	packet_reverse(&job->reversed);
	return &job->reversed;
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

	const struct lb_endpoint *sender =
		lb_endpoint_find(&tuple->src, tuple->src_port, tuple->protocol);

	return sender && sender->is_backend;
}

/* For a packet with ports. Returns an enum lb_match. */
LB_SHARED int lb_match(struct lb_job *job)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	if (!state || !job)
		return LB_MATCH_NONE;

	const struct packet_tuple *tuple = &job->packet.tuple;
	__u8 to = state->ports[tuple->dst_port];
	bool from_backend = state->ports[tuple->src_port] & LB_PORT_BACKEND;

	if (!to && !from_backend)
		return LB_MATCH_NONE;

	enum lb_match match = to & LB_PORT_SERVICE ? lb_match_request(job) : LB_MATCH_NONE;

	if (!match && from_backend)
		match = lb_match_reply(job);
	if (match)
		return match;

	const struct lb_endpoint *target =
		to & LB_PORT_SERVICE
			? lb_endpoint_find(&tuple->dst, tuple->dst_port, tuple->protocol)
			: NULL;

	if (!target || !target->service)
		return LB_MATCH_PORT;
	job->plan.service = target->service;
	return LB_MATCH_SERVICE;
}
