/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Turns a packet into the TCP reset or the ICMP message that answers it. For tc. */
#pragma once

#include "bpf/lb/track.h"
#include "bpf/lb/versions.h"

#define LB_ECHO4_REQUEST 8
#define LB_ECHO4_REPLY 0
#define LB_ECHO6_REQUEST 128
#define LB_ECHO6_REPLY 129

LB_SHARED int lb_make_reset(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	const struct packet_tuple *back = lb_reverse(job, &packet->tuple);
	bool acks = packet->tcp_flags & PACKET_ACK;
	struct tcphdr *tcp = lb_header_new(job, back, acks ? packet->tcp_ack : 0, 0);

	tcp->rst = 1;
	tcp->ack = !acks;
	tcp->ack_seq = acks ? 0 : bpf_htonl(packet->tcp_seq + lb_segment_length(packet));
	return lb_make_segment(skb, job, back, 0);
}

LB_INLINE struct icmp_header lb_icmp_for(enum lb_drop reason, bool ipv6, __u16 mtu)
{
	if (reason == LB_DROP_TOO_BIG)
		return icmp_too_big(ipv6, mtu);
	if (reason == LB_DROP_TTL_EXCEEDED)
		return (struct icmp_header){ .type = ipv6 ? ICMP6_TIME_EXCEEDED
							  : ICMP4_TIME_EXCEEDED };
	return (struct icmp_header){ .type = ipv6 ? ICMP6_UNREACHABLE : ICMP4_UNREACHABLE,
				     .code = ipv6 ? LB_ICMP6_PORT_UNREACHABLE
						  : LB_ICMP4_PORT_UNREACHABLE };
}

LB_SHARED int lb_make_icmp(struct __sk_buff *skb, const struct lb_job *job)
{
	return job && !icmp_answer(skb, &job->packet,
				   lb_icmp_for(job->drop, job->packet.tuple.ipv6, job->mtu));
}

/* Swapping the addresses changes no checksum. */
LB_SHARED int lb_make_echo(struct __sk_buff *skb, const struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	const struct packet_tuple *tuple = &packet->tuple;
	__u8 request = tuple->ipv6 ? LB_ECHO6_REQUEST : LB_ECHO4_REQUEST;
	__u8 reply = tuple->ipv6 ? LB_ECHO6_REPLY : LB_ECHO4_REPLY;

	if (tuple->protocol != (tuple->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP) ||
	    packet->icmp_type != request || packet->fragment ||
	    packet->l4_offset != packet->l3_offset + rewrite_header_bytes(tuple))
		return false;
	return !rewrite_new_header(skb, false, packet->l3_offset, tuple, true, tuple->protocol,
				   packet->ip_bytes - rewrite_header_bytes(tuple)) &&
	       !bpf_skb_store_bytes(skb, packet->l4_offset, &reply, sizeof(reply), 0) &&
	       !bpf_l4_csum_replace(skb, packet->l4_offset + sizeof(__u16), bpf_htons(request << 8),
				    bpf_htons(reply << 8), sizeof(__u16));
}

/* Returns false if the packet is to have no answer. */
LB_INLINE bool lb_make_answer(struct __sk_buff *skb, struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	enum lb_drop reason = job->drop;

	if (packet->tcp_flags & PACKET_RST ||
	    (reason == LB_DROP_NO_FLOW && lb_sync_is_learning(job)) ||
	    !packet_is_unicast(&packet->tuple, &packet->tuple.src))
		return false;
	if (!packet_has_ports(packet))
		return reason == LB_DROP_NONE && lb_make_echo(skb, job);
	if (reason == LB_DROP_DENIED || reason == LB_DROP_FIREWALL || reason == LB_DROP_NO_ROUTE ||
	    reason == LB_DROP_REWRITE_FAILED)
		return false;
	if (packet->tuple.protocol == IPPROTO_TCP && reason != LB_DROP_TOO_BIG &&
	    reason != LB_DROP_TTL_EXCEEDED)
		return lb_make_reset(skb, job);
	return lb_make_icmp(skb, job);
}
