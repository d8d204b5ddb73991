/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Turns a packet into the TCP reset or the ICMP error that answers it. For tc. */
#pragma once

#include "bpf/lb/rewrite.h"
#include "bpf/lb/track.h"

#define LB_QUOTE_BYTES 256

struct lb_icmp {
	__u8 type, code;
	__sum16 check;
	__be32 mtu;
};

enum lb_icmp_type {
	LB_ICMP_UNREACHABLE = 3,
	LB_ICMP_TIME_EXCEEDED = 11,
	LB_ICMP_PARAMETER_PROBLEM = 12,
	LB_ICMP6_UNREACHABLE = 1,
	LB_ICMP6_TOO_BIG = 2,
	LB_ICMP6_TIME_EXCEEDED = 3,
	LB_ICMP6_PARAMETER_PROBLEM = 4,
};

/* Both ends are multiples of four bytes from the IP header. */
LB_SHARED __u32 lb_sum_bytes(struct __sk_buff *skb, __u32 from, __u32 to)
{
	__u64 sum = 0;

	for (__u64 at = 0; at < LB_QUOTE_BYTES && from + at < to; at += sizeof(__be32)) {
		__be32 word = 0;

		bpf_skb_load_bytes(skb, from + at, &word, sizeof(word));
		sum += word;
	}
	return lb_fold32(sum);
}

LB_SHARED int lb_make_reset(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	const struct packet_tuple *back = lb_reverse(job, &packet->tuple);
	__u32 l4_offset = packet->l3_offset + lb_ip_header_bytes(back);
	__u32 check_at = l4_offset + __builtin_offsetof(struct tcphdr, check);
	__u32 consumed = packet->ip_bytes - (packet->l4_offset - packet->l3_offset) -
			 packet->tcp_header_bytes + !!(packet->tcp_flags & PACKET_SYN) +
			 !!(packet->tcp_flags & PACKET_FIN);
	bool acks = packet->tcp_flags & PACKET_ACK;
	union {
		struct tcphdr tcp;
		__be32 words[sizeof(struct tcphdr) / 4];
	} reset = { .tcp = {
			    .source = back->src_port,
			    .dest = back->dst_port,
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
	return lb_write_header(parse_span(skb), packet->l3_offset, back, sizeof(reset)) &&
	       !bpf_skb_store_bytes(skb, l4_offset, &reset, sizeof(reset), 0) &&
	       !bpf_l4_csum_replace(skb, check_at, 0,
				    lb_fold32(lb_sum_pseudo_header(back, sizeof(reset))),
				    BPF_F_PSEUDO_HDR) &&
	       !bpf_l4_csum_replace(skb, check_at, 0,
				    lb_fold32(lb_sum_words(reset.words, sizeof(reset) / 4)), 0);
}

/*
 * A device may still be due to finish the checksum of what is now only quoted, which would spoil
 * the ICMP checksum, and eBPF cannot call that off. So give the field the one value that finishing
 * leaves as it is: f = ~(rest + f), which is half of ~rest.
 */
LB_INLINE void lb_settle_checksum(struct __sk_buff *skb, const struct packet *packet, __u32 end)
{
	__u32 offset = lb_checksum_offset(packet);
	__u16 field = 0;

	if (bpf_skb_store_bytes(skb, offset, &field, sizeof(field), 0))
		return;
	field = ~lb_fold(lb_sum_bytes(skb, packet->l4_offset, end));
	field = field >> 1 | field << 15;
	bpf_skb_store_bytes(skb, offset, &field, sizeof(field), 0);
}

LB_INLINE struct lb_icmp lb_icmp_for(enum lb_drop reason, bool ipv6, __u16 mtu)
{
	if (reason == LB_DROP_TOO_BIG)
		return (struct lb_icmp){ ipv6 ? LB_ICMP6_TOO_BIG : LB_ICMP_UNREACHABLE,
					 ipv6 ? 0 : 4, .mtu = bpf_htonl(mtu) };
	if (reason == LB_DROP_TTL_EXCEEDED)
		return (struct lb_icmp){ .type = ipv6 ? LB_ICMP6_TIME_EXCEEDED
						      : LB_ICMP_TIME_EXCEEDED };
	/* Port unreachable. */
	return (struct lb_icmp){ .type = ipv6 ? LB_ICMP6_UNREACHABLE : LB_ICMP_UNREACHABLE,
				 .code = ipv6 ? 4 : 3 };
}

LB_SHARED int lb_make_icmp(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	struct packet_tuple *back = lb_reverse(job, &packet->tuple);
	struct lb_icmp icmp = lb_icmp_for(job->drop, back->ipv6, job->mtu);
	__u32 quoted =
		(packet->ip_bytes < LB_QUOTE_BYTES ? packet->ip_bytes : LB_QUOTE_BYTES) & ~3U;
	__u32 end = packet->l3_offset + quoted, header_bytes = lb_ip_header_bytes(back);

	back->protocol = back->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP;
	if (end > skb->len || bpf_skb_change_tail(skb, end, 0))
		return false;
	lb_settle_checksum(skb, packet, end);
	icmp.check = ~lb_fold((__u64)lb_sum_bytes(skb, packet->l3_offset, end) +
			      bpf_htons(icmp.type << 8 | icmp.code) + icmp.mtu +
			      (back->ipv6 ? lb_sum_pseudo_header(back, sizeof(icmp) + quoted) : 0));
	return !bpf_skb_adjust_room(skb, header_bytes + sizeof(icmp), BPF_ADJ_ROOM_MAC, 0) &&
	       lb_write_header(parse_span(skb), packet->l3_offset, back, sizeof(icmp) + quoted) &&
	       !bpf_skb_store_bytes(skb, packet->l3_offset + header_bytes, &icmp, sizeof(icmp), 0);
}

LB_INLINE bool lb_is_unicast(const struct packet_tuple *tuple, const union packet_address *address)
{
	if (tuple->ipv6)
		return bpf_ntohl(address->words[0]) >> 24 != 0xff &&
		       (address->halves[0] || address->halves[1]);
	return address->words[3] && bpf_ntohl(address->words[3]) >> 28 < 0xe;
}

/* Returns false if the packet is to have no answer. */
LB_INLINE bool lb_make_answer(struct __sk_buff *skb, struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	enum lb_drop reason = job->drop;

	if (!lb_has_ports(packet) || packet->tcp_flags & PACKET_RST ||
	    !lb_is_unicast(&packet->tuple, &packet->tuple.src))
		return false;
	if (reason == LB_DROP_DENIED || reason == LB_DROP_NO_ROUTE ||
	    reason == LB_DROP_REWRITE_FAILED)
		return false;
	if (packet->tuple.protocol == IPPROTO_TCP && reason != LB_DROP_TOO_BIG &&
	    reason != LB_DROP_TTL_EXCEEDED)
		return lb_make_reset(skb, job);
	return lb_make_icmp(skb, job);
}
