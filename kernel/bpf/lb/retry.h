/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Hides a dead backend from its clients. For tc.
 *
 * A flow that its backend fails is retired, and a new one on the client's tuple goes to another.
 * The client need not send anything again: the backend's reset becomes the SYN once more, and an
 * ICMP error gives back the datagram that it quotes.
 */
#pragma once

#include "bpf/lb/admit.h"

#define LB_MOVES_MEMORY LB_SECONDS(2) /* a UDP flow that lasted this long may move anew */
#define LB_QUOTE_BYTES_MAX 1280
#define LB_ICMP4_FRAGMENTATION_NEEDED 4

/* Describes the failed flow's request in job->request. */
LB_INLINE void lb_recall_request(struct lb_job *job, const struct lb_slot *slot)
{
	struct packet *request = &job->request;
	bool tcp = slot->backend->protocol == IPPROTO_TCP;

	request->tuple = job->packet.tuple;
	request->tuple.src = slot->flow->client;
	request->tuple.dst = slot->backend->service_address;
	request->tuple.src_port = slot->flow->client_port;
	request->tuple.dst_port = slot->backend->service_port;
	request->tuple.protocol = slot->backend->protocol;
	request->tcp_flags = tcp ? PACKET_SYN : 0;
	request->tcp_seq = tcp ? slot->flow->first_seq : 0;
	request->tcp_ack = tcp ? slot->flow->backend_next : 0;
}

/* A datagram with no error of its own leaves only for a backend that is in good standing. */
LB_INLINE __u32 lb_successor(const struct lb_job *job, const struct lb_slot *slot, bool failed)
{
	/* One lost SYN is no reason to use a backup, which may be a replica. */
	if (failed)
		return lb_pick_other(LB_TABLES, slot->flow->backend,
				     !lb_is_syn(&job->packet) ||
					     lb_is_shunned(slot->backend, job->now),
				     job->now);
	if (!lb_is_winding_down(slot->backend))
		return lb_pick_better(LB_TABLES, slot->flow->backend, true, job->now);

	__u32 id = lb_pick(LB_TABLES, slot->backend->service, &job->request.tuple, job->now);

	return id == slot->flow->backend ? 0 : id;
}

/*
 * Retires the flow job->failed if another backend can have it. Returns that backend, with the new
 * flow's source above it; or 0.
 */
LB_SHARED __u32 lb_flow_leave(struct lb_job *job, int failed)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->failed, &slot) || slot.seen != job->failed_word)
		return 0;
	lb_recall_request(job, &slot);
	if (failed)
		lb_strike(slot.backend, job->now);

	bool recent = slot.backend->protocol == IPPROTO_TCP ||
		      job->now < slot.flow->opened + LB_MOVES_MEMORY;
	__u32 moves = failed ? 1 + (recent ? slot.flow->moves : 0) : 0;
	__u32 next = moves <= LB_MOVES_MAX ? lb_successor(job, &slot, failed) : 0;

	if (next && failed)
		__sync_fetch_and_add(&slot.backend->retries, 1);
	return next ? (moves << 1 | slot.flow->from_host) << 16 | next : 0;
}

/* Plans job->request by the flow in this slot, which its client is to keep. */
LB_SHARED int lb_plan_retry(struct lb_job *job, int number)
{
	struct lb_slot slot;

	if (!job || number < 0 || !lb_found(number, &slot))
		return false;
	lb_plan_request(&slot, &job->request.tuple, &job->plan);
	lb_affinity_renew(LB_TABLES, lb_flow_hash(LB_TABLES, slot.flow, 0), slot.flow->backend);
	lb_sync_opened(&slot);
	return true;
}

/* Returns whether the flow has a new backend, and the plan leads there. */
LB_INLINE bool lb_move(struct lb_job *job, bool failed)
{
	__u32 next = lb_flow_leave(job, failed);

	return next && lb_flow_retire(LB_TABLES, job->failed, job->failed_word, job->now) &&
	       lb_plan_retry(job, lb_flow_enter(LB_TABLES, (__u16)next, &job->request, next >> 16));
}

/* Gives a flow that stays the state that its packet would have given it. */
LB_SHARED int lb_flow_stay(const struct lb_job *job)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->failed, &slot))
		return 0;

	enum lb_flow_state state =
		job->plan.reply ? LB_FLOW_CLOSED : lb_word_state(job->failed_word);

	return !lb_flow_change(job->failed, job->failed_word,
			       lb_word(lb_word_tag(job->failed_word), state,
				       job->now + lb_timeout(state, slot.flow, slot.backend)),
			       job->now);
}

/* The backend's acknowledgement tells where its last connection on this port ended. */
LB_SHARED int lb_pass_time_wait(struct lb_job *job)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->failed, &slot) || slot.seen != job->failed_word)
		return false;
	lb_recall_request(job, &slot);
	slot.flow->shift = lb_shift_past(slot.flow->first_seq, job->packet.tcp_ack);
	lb_plan_request(&slot, &job->request.tuple, &job->plan);
	return true;
}

/* The packet is one of our making now. */
LB_INLINE int lb_resend(struct __sk_buff *skb, struct lb_job *job, bool made)
{
	if (made &&
	    parse_linear(skb, job->packet.l3_offset ? 0 : skb->protocol, &job->packet) == PARSE_OK)
		return LB_DO_DELIVER;
	lb_count_drop(&job->plan, LB_DROP_REWRITE_FAILED);
	return TC_ACT_SHOT;
}

/* For the matches that name a failed flow. */
LB_INLINE int lb_on_failure(struct __sk_buff *skb, struct lb_job *job, enum lb_match match)
{
	if (match == LB_MATCH_TIME_WAIT)
		return lb_pass_time_wait(job) ? lb_resend(skb, job, lb_make_syn(skb, job))
					      : LB_DO_DELIVER;
	if (!lb_move(job, job->packet.tuple.protocol == IPPROTO_TCP))
		lb_flow_stay(job);
	else if (match == LB_MATCH_REFUSED)
		return lb_resend(skb, job, lb_make_syn(skb, job));
	return LB_DO_DELIVER;
}

enum lb_refusal {
	LB_NOT_REFUSED,
	LB_REFUSED_NOW,
	LB_REFUSED_BEFORE, /* by a backend that the flow has left since */
};

/* Whether the error in hand says that a SYN or a datagram cannot reach its backend. */
LB_SHARED int lb_error_refuses(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return LB_NOT_REFUSED;

	const struct packet *error = &job->packet, *quoted = &job->quoted;
	struct icmp_header icmp;
	struct lb_slot slot;
	__be32 seq;

	if (bpf_skb_load_bytes(skb, error->l4_offset, &icmp, sizeof(icmp)) ||
	    icmp.type != (error->tuple.ipv6 ? ICMP6_UNREACHABLE : ICMP4_UNREACHABLE) ||
	    (!error->tuple.ipv6 && icmp.code == LB_ICMP4_FRAGMENTATION_NEEDED))
		return LB_NOT_REFUSED;

	int number = lb_flow_find_reply(LB_TABLES, lb_reverse(job, &quoted->tuple), job->now,
					LB_NO_SLOT);

	if (!lb_found(number, &slot))
		return LB_NOT_REFUSED;
	lb_match_failed(job, number, &slot, LB_MATCH_REFUSED);
	if (lb_is_retired(LB_TABLES, slot.flow, slot.seen)) {
		lb_recall_request(job, &slot);
		return LB_REFUSED_BEFORE;
	}
	return quoted->tuple.protocol == IPPROTO_UDP ||
	       (lb_word_state(slot.seen) == LB_FLOW_OPENING &&
		!bpf_skb_load_bytes(skb, quoted->l4_offset + offsetof(struct tcphdr, seq), &seq,
				    sizeof(seq)) &&
		bpf_ntohl(seq) == slot.flow->first_seq + lb_shift_bytes(slot.flow->shift));
}

/* Sums the packet from an even offset to its end. */
LB_SHARED __u32 lb_sum_to_end(struct __sk_buff *skb, __u32 from)
{
	__u64 sum = 0;

	for (__u64 at = 0; at < LB_QUOTE_BYTES_MAX && from + at < skb->len; at += ICMP_QUOTE_BYTES)
		sum += icmp_sum(skb, from + at, skb->len);
	return csum_fold32(sum);
}

/*
 * Strips an error down to the datagram that it quotes. Between virtual devices nobody finishes a
 * checksum, so the quote may have an unfinished one.
 */
LB_SHARED int lb_unquote(struct __sk_buff *skb, const struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet *quoted = &job->quoted;
	__u32 end = quoted->l3_offset + quoted->ip_bytes;
	__u16 check;

	if (bpf_skb_change_tail(skb, end, 0) ||
	    bpf_skb_load_bytes(skb, csum_offset(quoted), &check, sizeof(check)))
		return false;
	if (check == rewrite_pending_sum(quoted)) {
		/* Zeros fill the last word. */
		if (bpf_skb_change_tail(skb, end + sizeof(__be32) - 1, 0))
			return false;
		check = (__u16)~csum_fold(lb_sum_to_end(skb, quoted->l4_offset)) ?: 0xffff;
		if (bpf_skb_change_tail(skb, end, 0) ||
		    bpf_skb_store_bytes(skb, csum_offset(quoted), &check, sizeof(check), 0))
			return false;
	}
	return !bpf_skb_adjust_room(skb, job->packet.l3_offset - quoted->l3_offset,
				    BPF_ADJ_ROOM_MAC, 0);
}

/* For a parsed error. Returns TC_ACT_UNSPEC if it is to be translated like any other. */
LB_INLINE int lb_on_refusal(struct __sk_buff *skb, struct lb_job *job)
{
	const struct packet *quoted = &job->quoted;
	enum lb_refusal refusal = lb_error_refuses(skb, job);

	if (refusal == LB_NOT_REFUSED || (refusal == LB_REFUSED_NOW && !lb_move(job, true)))
		return TC_ACT_UNSPEC;
	if (quoted->tuple.protocol == IPPROTO_TCP)
		return refusal == LB_REFUSED_NOW ? lb_resend(skb, job, lb_make_syn(skb, job))
						 : TC_ACT_SHOT;
	if (refusal == LB_REFUSED_BEFORE &&
	    !lb_plan_retry(job, lb_flow_find(LB_TABLES, &job->request.tuple, job->now)))
		return TC_ACT_SHOT;
	if (quoted->fragment || quoted->ip_bytes > LB_QUOTE_BYTES_MAX ||
	    quoted->l3_offset + quoted->ip_bytes < quoted->l4_offset + sizeof(struct udphdr) ||
	    !icmp_reaches(&job->packet, quoted->l3_offset + quoted->ip_bytes)) {
		lb_count_drop(&job->plan, LB_DROP_BACKEND_DOWN);
		return TC_ACT_SHOT;
	}
	return lb_resend(skb, job, lb_unquote(skb, job));
}
