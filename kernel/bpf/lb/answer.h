/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Turns a packet into the TCP reset or the ICMP error that answers it. For tc. */
#pragma once

#include "bpf/lb/track.h"

LB_SHARED int lb_make_reset(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	const struct packet_tuple *tuple = &packet->tuple;
	__u32 l4_offset = packet->l3_offset + rewrite_header_bytes(tuple);
	__u32 check_at = l4_offset + __builtin_offsetof(struct tcphdr, check);
	__u32 consumed = packet->ip_bytes - (packet->l4_offset - packet->l3_offset) -
			 packet->tcp_header_bytes + !!(packet->tcp_flags & PACKET_SYN) +
			 !!(packet->tcp_flags & PACKET_FIN);
	bool acks = packet->tcp_flags & PACKET_ACK;
	union {
		struct tcphdr tcp;
		__be32 words[sizeof(struct tcphdr) / 4];
	} reset = { .tcp = {
			    .source = tuple->dst_port,
			    .dest = tuple->src_port,
			    .seq = acks ? bpf_htonl(packet->tcp_ack) : 0,
			    .ack_seq = acks ? 0 : bpf_htonl(packet->tcp_seq + consumed),
			    .doff = sizeof(struct tcphdr) / 4,
			    .rst = 1,
			    .ack = !acks,
		    } };

	/* The TCP header stays the same one, in case a device is to finish its checksum. */
	if (bpf_skb_change_tail(skb, packet->l4_offset + sizeof(reset), 0) ||
	    (packet->l4_offset != l4_offset &&
	     bpf_skb_adjust_room(skb, l4_offset - packet->l4_offset, BPF_ADJ_ROOM_NET, 0)))
		return false;
	return !rewrite_new_header(skb, false, packet->l3_offset, tuple, true, IPPROTO_TCP,
				   sizeof(reset)) &&
	       !bpf_skb_store_bytes(skb, l4_offset, &reset, sizeof(reset), 0) &&
	       !bpf_l4_csum_replace(skb, check_at, 0,
				    csum_fold32(csum_pseudo_header(tuple, sizeof(reset))),
				    BPF_F_PSEUDO_HDR) &&
	       !bpf_l4_csum_replace(skb, check_at, 0,
				    csum_fold32(csum_words(reset.words, sizeof(reset) / 4)), 0);
}

LB_INLINE struct icmp_header lb_icmp_for(enum lb_drop reason, bool ipv6, __u16 mtu)
{
	if (reason == LB_DROP_TOO_BIG)
		return icmp_too_big(ipv6, mtu);
	if (reason == LB_DROP_TTL_EXCEEDED)
		return (struct icmp_header){ .type = ipv6 ? ICMP6_TIME_EXCEEDED
							  : ICMP4_TIME_EXCEEDED };
	/* Port unreachable. */
	return (struct icmp_header){ .type = ipv6 ? ICMP6_UNREACHABLE : ICMP4_UNREACHABLE,
				     .code = ipv6 ? 4 : 3 };
}

LB_SHARED int lb_make_icmp(struct __sk_buff *skb, const struct lb_job *job)
{
	return job && !icmp_answer(skb, &job->packet,
				   lb_icmp_for(job->drop, job->packet.tuple.ipv6, job->mtu));
}

/* Returns false if the packet is to have no answer. */
LB_INLINE bool lb_make_answer(struct __sk_buff *skb, struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	enum lb_drop reason = job->drop;

	if (!packet_has_ports(packet) || packet->tcp_flags & PACKET_RST ||
	    !packet_is_unicast(&packet->tuple, &packet->tuple.src))
		return false;
	if (reason == LB_DROP_DENIED || reason == LB_DROP_NO_ROUTE ||
	    reason == LB_DROP_REWRITE_FAILED)
		return false;
	if (packet->tuple.protocol == IPPROTO_TCP && reason != LB_DROP_TOO_BIG &&
	    reason != LB_DROP_TTL_EXCEEDED)
		return lb_make_reset(skb, job);
	return lb_make_icmp(skb, job);
}
