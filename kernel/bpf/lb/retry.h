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
#include "bpf/lb/versions.h"

#define LB_MOVES_MEMORY LB_SECONDS(2) /* a UDP flow that lasted this long may move anew */
#define LB_QUOTE_BYTES_MAX 1280

/* Describes the failed flow in job->request. */
LB_INLINE void lb_recall_request(struct lb_job *job, const struct lb_slot *slot)
{
	struct packet *request = &job->request.packet;
	const struct lb_flow *flow = slot->flow;
	bool tcp = lb_is_tcp(flow, slot->backend);

	request->tuple.src = flow->client;
	request->tuple.dst = *lb_service_address(LB_TABLES, flow, slot->backend);
	request->tuple.src_port = flow->client_port;
	request->tuple.dst_port = lb_service_port(flow, slot->backend);
	request->tuple.protocol = tcp ? IPPROTO_TCP : IPPROTO_UDP;
	request->tuple.ipv6 = lb_is_ipv6(&flow->client);
	request->tcp_flags = tcp ? PACKET_SYN : 0;
	request->tcp_seq = tcp ? flow->first_seq : 0;
	request->tcp_ack = tcp ? flow->backend_next : 0;
	job->request.address = flow->service_address;
	job->request.from_host = flow->from_host;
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

	__u32 id = lb_pick(LB_TABLES, slot->backend->service, &job->request.packet.tuple, job->now);

	return id == slot->flow->backend ? 0 : id;
}

/* Returns whether another backend can have the flow job->failed, and completes job->request. */
LB_SHARED int lb_flow_leave(struct lb_job *job, int failed)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->failed, &slot) || slot.seen != job->failed_word)
		return false;
	lb_recall_request(job, &slot);
	if (failed)
		lb_strike(slot.backend, job->now);

	bool recent = lb_is_tcp(slot.flow, slot.backend) ||
		      job->now < slot.flow->opened + LB_MOVES_MEMORY;
	__u32 moves = failed ? 1 + (recent ? slot.flow->moves : 0) : 0;
	__u32 next = moves <= LB_MOVES_MAX ? lb_successor(job, &slot, failed) : 0;

	if (next && failed)
		__sync_fetch_and_add(&slot.backend->retries, 1);
	job->request.backend = next;
	job->request.moves = moves;
	return next != 0;
}

/* Plans job->request by the flow in this slot, which its client is to keep. */
LB_SHARED int lb_plan_retry(struct lb_job *job, int number)
{
	struct lb_slot slot;

	if (!job || number < 0 || !lb_found(number, &slot))
		return false;
	lb_plan_request(number, &slot, &job->request.packet.tuple, &job->plan);
	job->plan.chores &= ~LB_CHORE_LANE;
	lb_affinity_renew(LB_TABLES,
			  lb_client_hash(LB_TABLES, slot.backend->service, &slot.flow->client),
			  slot.flow->backend);
	lb_sync_opened(&slot);
	return true;
}

/* Returns whether the flow has a new backend, and the plan leads there. */
LB_INLINE bool lb_move(struct lb_job *job, bool failed)
{
	return lb_flow_leave(job, failed) &&
	       lb_flow_retire(LB_TABLES, job->failed, job->failed_word, job->now) &&
	       lb_plan_retry(job, lb_flow_enter(LB_TABLES, &job->request));
}

/* Gives a flow that stays the state that its packet would have given it. */
LB_SHARED int lb_flow_stay(const struct lb_job *job)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->failed, &slot))
		return 0;

	enum lb_flow_state state =
		job->plan.reply ? LB_FLOW_CLOSED : lb_word_state(job->failed_word);

	return lb_flow_change(job, job->failed_word,
			      lb_word(lb_word_tag(job->failed_word), state,
				      job->now + lb_timeout(state, slot.flow, slot.backend)));
}

/* The backend's acknowledgement tells where its last connection on this port ended. */
LB_SHARED int lb_pass_time_wait(struct lb_job *job)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->failed, &slot) || slot.seen != job->failed_word)
		return false;
	lb_recall_request(job, &slot);
	slot.flow->shift = lb_shift_past(slot.flow->first_seq, job->packet.tcp_ack);
	lb_plan_request(job->failed, &slot, &job->request.packet.tuple, &job->plan);
	return true;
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
		bpf_ntohl(seq) == slot.flow->first_seq + lb_shift_bytes(slot.flow->shift) -
					  lb_proxy_bytes(slot.flow));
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
	if (check == rewrite_pending_sum(quoted) && !lb_finish_udp(skb, quoted->l4_offset, end))
		return false;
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
	    !lb_plan_retry(job, lb_flow_find(LB_TABLES, &job->request.packet.tuple, job->now)))
		return TC_ACT_SHOT;
	if (quoted->fragment || quoted->ip_bytes > LB_QUOTE_BYTES_MAX ||
	    quoted->l3_offset + quoted->ip_bytes < quoted->l4_offset + sizeof(struct udphdr) ||
	    !icmp_reaches(&job->packet, quoted->l3_offset + quoted->ip_bytes)) {
		lb_count_drop(&job->plan, LB_DROP_BACKEND_DOWN);
		return TC_ACT_SHOT;
	}
	return lb_resend(skb, job, lb_unquote(skb, job));
}
