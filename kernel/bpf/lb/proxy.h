/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Puts a header of the PROXY protocol, version 2, ahead of a client's stream. For tc.
 *
 * The SYN's sequence number is lowered by the header's size. That leaves a gap before the client's
 * first byte, which the header fills as a segment of its own. So no data is moved, no segment
 * grows, and all later numbers, those in SACK blocks too, are the client's.
 *
 * Until the backend has acknowledged the header, its acknowledgements are raised to the client's
 * first byte. If the header is lost, the client so finds that byte lost, and sends it again; or it
 * answers a second SYN-ACK. Either brings the header once more.
 */
#pragma once

#include "bpf/lb/track.h"

#define LB_PROXY_COMMAND 0x21 /* version 2, PROXY */
#define LB_PROXY_TCP4 0x11
#define LB_PROXY_TCP6 0x21

struct lb_proxy_header {
	__be32 signature[3];
	__u8 command, transport;
	__be16 bytes; /* of what follows */
	union {
		struct {
			__be32 src, dst;
			__be16 src_port, dst_port;
		} ipv4;
		struct {
			__be32 src[4], dst[4];
			__be16 src_port, dst_port;
		} ipv6;
	};
};

/* Puts the packet's TCP header in job->header, to be sent without its payload. */
LB_INLINE bool lb_header_keep(struct __sk_buff *skb, struct lb_job *job)
{
	__builtin_memset(&job->header, 0, sizeof(job->header));
	if (!lb_header_copy(skb, false, job, false))
		return false;
	job->header.tcp.check = 0;
	job->header.tcp.fin = 0;
	job->header.tcp.urg = 0;
	return true;
}

/* Turns a client's segment into the header, and keeps its options. */
LB_SHARED int lb_make_proxy_header(struct __sk_buff *skb, struct lb_job *job, __u32 bytes)
{
	if (!job || !lb_header_keep(skb, job))
		return false;

	const struct packet_tuple *tuple = &job->packet.tuple;
	struct lb_proxy_header *header =
		(void *)&job->header.words[LB_READ(job->packet.tcp_header_bytes) / 4 % 16];

	job->header.tcp.seq = bpf_htonl(job->packet.tcp_seq - bytes);
	job->header.tcp.psh = 1;
	header->signature[0] = bpf_htonl(0x0d0a0d0a);
	header->signature[1] = bpf_htonl(0x000d0a51);
	header->signature[2] = bpf_htonl(0x5549540a);
	header->command = LB_PROXY_COMMAND;
	header->transport = tuple->ipv6 ? LB_PROXY_TCP6 : LB_PROXY_TCP4;
	header->bytes = bpf_htons(bytes - offsetof(struct lb_proxy_header, ipv4));
	if (tuple->ipv6) {
		rewrite_copy(&header->ipv6, tuple, sizeof(header->ipv6));
	} else {
		header->ipv4.src = tuple->src.words[3];
		header->ipv4.dst = tuple->dst.words[3];
		header->ipv4.src_port = tuple->src_port;
		header->ipv4.dst_port = tuple->dst_port;
	}
	return lb_make_segment(skb, job, tuple, bytes);
}

/* Data that comes with a SYN would take the header's place. The client sends it again. */
LB_SHARED int lb_strip_syn(struct __sk_buff *skb, struct lb_job *job)
{
	return job && lb_header_keep(skb, job) && lb_make_segment(skb, job, &job->packet.tuple, 0);
}

LB_INLINE void lb_proxy_reply(struct lb_job *job, const struct lb_slot *slot)
{
	const struct packet *packet = &job->packet;
	struct lb_flow *flow = slot->flow;
	__u32 bytes = lb_proxy_bytes(flow), ack = packet->tcp_ack - lb_shift_bytes(flow->shift);
	__u32 missing = flow->first_seq + 1 - ack;

	if (packet->tcp_flags & PACKET_SYN) {
		job->plan.lead = bytes;
		/* The backend says which SYN it has taken, and so where the gap is. */
		if (lb_word_state(slot->seen) == LB_FLOW_ANSWERED) {
			flow->first_seq = ack + bytes - 1;
			flow->proxy = LB_PROXY_OWED;
		}
	} else if (flow->proxy == LB_PROXY_DELIVERED || !(packet->tcp_flags & PACKET_ACK)) {
		return;
	} else if (missing - 1 < bytes) {
		job->plan.lead = missing;
	} else if (lb_word_state(slot->seen) > LB_FLOW_ANSWERED && (__s32)missing <= 0) {
		flow->proxy = LB_PROXY_DELIVERED;
		/* A copy that still owed it would take all past 2 GiB for a forged header. */
		if (lb_sync_on && lb_sync_is_shared(flow, slot->backend, slot->seen))
			lb_sync_report(flow, slot->seen);
	}
}

enum lb_proxy_step {
	LB_PROXY_FORWARD,
	LB_PROXY_DISCARD,
	LB_PROXY_STRIP,
	LB_PROXY_INSERT, /* the plan's `lead` is the header's size */
};

/*
 * Whether a client's segment could lead to a header of the client's own. `offset` is from its first
 * byte. A backend that sends SYN cookies takes the handshake's last step again, at any offset that
 * the acknowledgement matches, whenever it has no connection. So that must not end unknown to us.
 */
LB_INLINE bool lb_may_forge(const struct packet *packet, const struct lb_slot *slot, __s32 offset)
{
	enum lb_flow_state state = lb_word_state(slot->seen);
	const struct lb_flow *flow = slot->flow;
	bool has_data = lb_payload_bytes(packet) || packet->fragment;

	if (packet->tcp_flags & PACKET_RST)
		return state != LB_FLOW_CLOSED;
	if (state == LB_FLOW_CLOSED)
		return has_data;
	if (flow->proxy == LB_PROXY_DELIVERED)
		return state == LB_FLOW_BACKEND_CLOSED && has_data &&
		       (__u32)-offset - 1 < LB_SEGMENT_BYTES_MAX;
	return offset < 0 || state == LB_FLOW_OPENING ||
	       flow->backend_next - packet->tcp_ack >= LB_RESET_WINDOW;
}

LB_INLINE enum lb_proxy_step lb_proxy_request(struct lb_job *job, const struct lb_slot *slot)
{
	const struct packet *packet = &job->packet;
	struct lb_flow *flow = slot->flow;
	__s32 offset = packet->tcp_seq - flow->first_seq - 1;

	if (packet->tcp_flags & PACKET_SYN) {
		job->plan.lead = lb_proxy_bytes(flow);
		return lb_payload_bytes(packet) || packet->fragment ? LB_PROXY_STRIP
								    : LB_PROXY_FORWARD;
	}
	if (lb_may_forge(packet, slot, offset))
		return LB_PROXY_DISCARD;
	if (flow->proxy == LB_PROXY_DELIVERED)
		return LB_PROXY_FORWARD;
	if (packet->tcp_flags & PACKET_RST) {
		if (!offset && flow->proxy == LB_PROXY_OWED)
			job->plan.lead = lb_proxy_bytes(flow);
		return LB_PROXY_FORWARD;
	}
	if (offset)
		return LB_PROXY_FORWARD;
	/* The first data follows its header. Should it come again, it brings another. */
	if (lb_segment_length(packet) && flow->proxy == LB_PROXY_SENT) {
		flow->proxy = LB_PROXY_OWED;
		return LB_PROXY_FORWARD;
	}
	flow->proxy = LB_PROXY_SENT;
	job->plan.lead = lb_proxy_bytes(flow);
	return LB_PROXY_INSERT;
}

LB_SHARED int lb_proxy_follow(struct lb_job *job)
{
	struct lb_slot slot;

	if (!job || !lb_slot_at(LB_TABLES, job->plan.slot, &slot))
		return LB_PROXY_DISCARD;
	if (!job->plan.reply)
		return lb_proxy_request(job, &slot);
	lb_proxy_reply(job, &slot);
	return LB_PROXY_FORWARD;
}

/* Whether the packet is past all this, and so may be forwarded at XDP. */
LB_SHARED int lb_proxy_is_done(const struct lb_job *job)
{
	struct lb_slot slot;

	return job && !(job->packet.tcp_flags & (PACKET_SYN | PACKET_RST)) &&
	       lb_slot_at(LB_TABLES, job->plan.slot, &slot) &&
	       lb_word_state(slot.seen) == LB_FLOW_ESTABLISHED &&
	       slot.flow->proxy == LB_PROXY_DELIVERED;
}

/* For a packet with LB_CHORE_PROXY. Returns an action, or LB_DO_DELIVER. */
LB_INLINE int lb_on_proxied(struct __sk_buff *skb, struct lb_job *job)
{
	enum lb_proxy_step step = lb_proxy_follow(job);

	if (step == LB_PROXY_STRIP)
		return lb_resend(skb, job, lb_strip_syn(skb, job));
	if (step != LB_PROXY_INSERT)
		return step == LB_PROXY_FORWARD ? LB_DO_DELIVER : TC_ACT_SHOT;

	__u32 bytes = job->plan.lead;

	job->plan.lead = 0;
	job->plan.chores = 0;
	/* A copy takes the data in once more, behind the header. At egress it would overtake that.
	 */
	if (lb_segment_length(&job->packet) && job->origin != LB_FROM_EGRESS)
		bpf_clone_redirect(skb, skb->ifindex, BPF_F_INGRESS);
	return lb_resend(skb, job, lb_make_proxy_header(skb, job, bytes));
}
