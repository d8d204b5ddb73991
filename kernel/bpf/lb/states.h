/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A flow's life cycle. Anyone can forge a client's packet, so one opens or closes a flow only with
 * the right numbers, and wherever the backend's packets pass us, only those supply the numbers.
 */
#pragma once

#include "bpf/lb/segment.h"
#include "bpf/lb/evidence.h"
#include "bpf/lb/quota.h"
#include "bpf/lb/sync.h"

/* A deadline is set this much late, and then left alone for as long. */
#define LB_REFRESH_SLACK LB_TICKS(250000000)
/* How far from the expected sequence number a FIN or an ACK is believed. */
#define LB_SEQUENCE_WINDOW (1U << 23)
/* And a client's RST: by what the backend may have yet to acknowledge. It challenges any other. */
#define LB_RESET_WINDOW (1U << 17)
/* A UDP flow is established by this many datagrams with no pause. A DNS lookup has up to four. */
#define LB_STREAM_DATAGRAMS 8
#define LB_STREAM_PAUSE LB_SECONDS(2)

LB_INLINE bool lb_is_syn(const struct packet *packet)
{
	return (packet->tcp_flags & (PACKET_SYN | PACKET_ACK | PACKET_RST | PACKET_FIN)) ==
	       PACKET_SYN;
}

LB_INLINE bool lb_is_near(__u32 sequence, __u32 expected)
{
	return sequence - expected + LB_SEQUENCE_WINDOW < 2 * LB_SEQUENCE_WINDOW;
}

/* A retransmission, or a keep-alive probe, does not turn a number back. */
LB_INLINE void lb_note_next(__u32 *next, __u32 end)
{
	if (!*next || *next - end >= 2 * LB_SEQUENCE_WINDOW)
		*next = end;
}

/* With direct return we see only the client's side, and hold it to what it has sent before. */
LB_INLINE enum lb_flow_state lb_after_direct(enum lb_flow_state state, struct lb_flow *flow,
					     const struct packet *packet)
{
	if (packet->tcp_flags & PACKET_RST)
		return flow->client_next - packet->tcp_seq < LB_RESET_WINDOW ? LB_FLOW_CLOSED
									     : state;
	if ((packet->tcp_flags & (PACKET_SYN | PACKET_ACK)) != PACKET_ACK)
		return state;

	bool seq_fits = lb_is_near(packet->tcp_seq, flow->client_next);
	bool opens = state == LB_FLOW_OPENING;

	/* One exact number will do, as when the flow has been at another balancer. */
	if (opens ? !seq_fits
		  : !(seq_fits && lb_is_near(packet->tcp_ack, flow->backend_next)) &&
			    packet->tcp_seq != flow->client_next &&
			    packet->tcp_ack != flow->backend_next)
		return state;
	lb_note_next(&flow->client_next, packet->tcp_seq + lb_segment_length(packet));
	flow->backend_next = packet->tcp_ack;
	if (packet->tcp_flags & PACKET_FIN)
		return LB_FLOW_CLOSED;
	return opens ? LB_FLOW_ESTABLISHED : state;
}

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

LB_INLINE enum lb_flow_state lb_after_backend(enum lb_flow_state state, struct lb_flow *flow,
					      const struct packet *packet)
{
	/* During the handshake it resets a stray ACK too, and goes on. */
	if (packet->tcp_flags & PACKET_RST)
		return state != LB_FLOW_ANSWERED || packet->tcp_flags & PACKET_ACK ||
				       lb_is_near(packet->tcp_seq, flow->backend_next)
			       ? LB_FLOW_CLOSED
			       : state;
	if (packet->tcp_flags & PACKET_ACK)
		flow->client_next = packet->tcp_ack - lb_shift_bytes(flow->shift);
	/* Unless it is a repeat, whatever connection the flow had before is gone. */
	if (packet->tcp_flags & PACKET_SYN) {
		if (state != LB_FLOW_OPENING &&
		    flow->backend_next - packet->tcp_seq - 1 < LB_RESET_WINDOW)
			return state;
		flow->backend_next = packet->tcp_seq + 1;
		return LB_FLOW_ANSWERED;
	}
	if (state != LB_FLOW_OPENING)
		lb_note_next(&flow->backend_next, packet->tcp_seq + lb_segment_length(packet));
	if (!(packet->tcp_flags & PACKET_FIN))
		return state;
	if (state == LB_FLOW_ESTABLISHED || state == LB_FLOW_ANSWERED) /* by TCP Fast Open */
		return LB_FLOW_BACKEND_CLOSED;
	return state == LB_FLOW_CLIENT_CLOSED ? LB_FLOW_CLOSED : state;
}

/* Until it is a stream, a flow whose request has its answer is finished, and may make room. */
LB_INLINE enum lb_flow_state lb_after_datagram(__u64 word, const struct lb_slot *slot, bool reply,
					       __u64 now)
{
	if (lb_word_state(word) >= LB_FLOW_ESTABLISHED)
		return LB_FLOW_ESTABLISHED;
	if (lb_word_deadline(word) + LB_STREAM_PAUSE <
	    now + lb_idle_timeout(slot->flow, slot->backend))
		slot->flow->datagrams = 0;
	else if (++slot->flow->datagrams >= LB_STREAM_DATAGRAMS - 1)
		return LB_FLOW_ESTABLISHED;
	return reply ? LB_FLOW_CLOSED : LB_FLOW_OPENING;
}

/* On such a backend a UDP flow's time runs out: see lb_is_leaving(). QUIC's flows end by
 * themselves. */
LB_INLINE bool lb_is_winding_down(const struct lb_backend *backend)
{
	return backend->state == LB_BACKEND_SHUT && backend->unit != LB_UNIT_QUIC &&
	       !backend->failing && !backend->unproven;
}

/* The word that the packet gives its flow. */
LB_INLINE __u64 lb_word_after(const struct packet *packet, const struct lb_slot *slot, bool reply,
			      __u64 now)
{
	enum lb_flow_state before = lb_word_state(slot->seen), after;
	__u64 deadline = lb_word_deadline(slot->seen);

	if (packet->tuple.protocol != IPPROTO_TCP)
		after = lb_after_datagram(slot->seen, slot, reply, now);
	else if (reply)
		after = lb_after_backend(before, slot->flow, packet);
	else if (slot->flow->forward == LB_FORWARD_DSR)
		after = lb_after_direct(before, slot->flow, packet);
	else
		after = lb_after_client(before, slot->flow, packet);

	__u64 due = now + lb_timeout(after, slot->flow, slot->backend);

	if ((after != before || deadline - due > LB_REFRESH_SLACK) &&
	    (packet->tuple.protocol == IPPROTO_TCP || !lb_is_winding_down(slot->backend)))
		/* The deadline of a flow that may make room is its place in the queue: no slack. */
		deadline = due + (after >= LB_FLOW_ESTABLISHED ? LB_REFRESH_SLACK : 0);
	return lb_word(lb_word_tag(slot->seen), after, deadline);
}

/*
 * The word for a flow that would be established by `new`. Past a limit, a UDP flow goes on as one
 * that may make room, and a connection expires, so that lbd resets it.
 */
LB_SHARED __u64 lb_word_within_quota(const struct lb_job *job, __u32 number, __u64 old, __u64 new)
{
	bool active = lb_word_state(old) >= LB_FLOW_OPENING;
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, number, &slot) || slot.seen != old)
		return new;
	if (!active && !slot.flow->counted)
		lb_quota_enrol(LB_TABLES, slot.flow);

	enum lb_drop reason = lb_quota_check(LB_TABLES, slot.flow, active);

	if (!reason)
		return new;
	if (job->packet.tuple.protocol != IPPROTO_TCP)
		return lb_word(lb_word_tag(new), job->plan.reply ? LB_FLOW_CLOSED : LB_FLOW_OPENING,
			       lb_word_deadline(new) - LB_REFRESH_SLACK);
	lb_count_drop(&job->plan, reason);
	lb_log_explain(LB_TABLES, number, slot.flow, LB_END_LIMIT);
	return lb_word(lb_word_tag(new), lb_word_state(new), job->now - LB_SECONDS(1));
}

LB_SHARED int lb_tally_add(const struct lb_job *job, __u32 bytes)
{
	struct lb_tally *tally = job ? lb_tally_at(LB_TABLES, job->plan.slot) : NULL;

	if (tally)
		__sync_fetch_and_add(&tally->bytes[job->plan.reply & 1], bytes);
	return 0;
}

/* Gives the plan's flow a new word, unless it has lost the old one meanwhile. */
LB_SHARED int lb_flow_change(const struct lb_job *job, __u64 old, __u64 new)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->plan.slot, &slot))
		return true;
	if (!lb_slot_move(LB_TABLES, &slot, old, new))
		return false;
	lb_sync_moved(&slot, old, new, job->now);
	if (!slot.flow->logged || job->packet.tuple.protocol != IPPROTO_TCP ||
	    lb_word_state(new) != LB_FLOW_CLOSED || lb_word_state(old) == LB_FLOW_CLOSED)
		return true;

	enum lb_ending reset = job->plan.reply ? LB_END_BACKEND_RESET : LB_END_CLIENT_RESET;

	lb_tally_add(job, lb_payload_bytes(&job->packet));
	lb_log_end(LB_TABLES, job->plan.slot, slot.flow,
		   job->packet.tcp_flags & PACKET_RST ? reset : LB_END_CLOSED, lb_now_exact());
	return true;
}

/* lb_word_after(), for the plan's flow with the word `seen`. */
LB_SHARED __u64 lb_word_by_plan(const struct lb_job *job, __u64 seen)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->plan.slot, &slot))
		return seen;
	slot.seen = seen;
	return lb_word_after(&job->packet, &slot, job->plan.reply, job->now);
}

LB_INLINE bool lb_establishes(__u64 old, __u64 new)
{
	return lb_word_state(old) < LB_FLOW_ESTABLISHED &&
	       lb_word_state(new) >= LB_FLOW_ESTABLISHED;
}

/* Follows the packet in the plan's flow. */
LB_INLINE void lb_advance(const struct lb_job *job, const struct lb_slot *slot)
{
	bool adopted = lb_sync_adopt(slot->flow, &job->packet, job->plan.reply);
	__u64 seen = slot->seen, word = lb_word_by_plan(job, seen);

	if (lb_establishes(seen, word))
		word = lb_word_within_quota(job, job->plan.slot, seen, word);
	/* The other direction may have moved the flow at the same moment. */
	if (word != seen && !lb_flow_change(job, seen, word)) {
		word = LB_READ(*slot->word);
		if (lb_word_is_live(word, job->now) && lb_word_tag(word) == lb_word_tag(seen))
			lb_flow_change(job, word, lb_word_by_plan(job, word));
	}
	if (adopted)
		lb_sync_adopted(slot);
}
