/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Turns a packet into the TCP reset or the ICMP error that refuses it. For tc. */
#pragma once

#include "bpf/pipeline/act.h"

#define ICMP4_PORT_UNREACHABLE 3
#define ICMP4_PROHIBITED 13
#define ICMP6_PROHIBITED 1
#define ICMP6_PORT_UNREACHABLE 4

/* In skb->tc_index. An answer meets our next hook, where its flow's rule would drop it. */
INLINE __u16 rejection_tag(void)
{
	return (settings.tag_seed & 0x1fff) | 0x2000;
}

INLINE bool is_rejection(const struct __sk_buff *skb)
{
	return skb->tc_index == rejection_tag();
}

/* RFC 9293, 3.10.7.1. The TCP header stays in place, since a device may yet finish its checksum. */
__noinline int make_reset(struct __sk_buff *skb, const struct visit *visit)
{
	if (!visit)
		return -EINVAL;

	const struct packet *packet = &visit->packet;
	__u32 at = packet->l3_offset + rewrite_header_bytes(&packet->tuple);
	__u32 check_at = at + offsetof(struct tcphdr, check);
	__u32 end = packet->tcp_seq + packet->l3_offset + packet->ip_bytes - packet->l4_offset -
		    packet->tcp_header_bytes + !!(packet->tcp_flags & PACKET_SYN) +
		    !!(packet->tcp_flags & PACKET_FIN);
	__be32 words[sizeof(struct tcphdr) / sizeof(__be32)] = {
		bpf_htonl(bpf_ntohs(packet->tuple.dst_port) << 16 |
			  bpf_ntohs(packet->tuple.src_port)),
	};
	__u32 flags = PACKET_RST;

	if (packet->tcp_flags & PACKET_ACK) {
		words[1] = bpf_htonl(packet->tcp_ack);
	} else {
		words[2] = bpf_htonl(end);
		flags |= PACKET_ACK;
	}
	words[3] = bpf_htonl(sizeof(words) / 4 << 28 | flags << 16);
	if (bpf_skb_change_tail(skb, packet->l4_offset + sizeof(words), 0) ||
	    (at != packet->l4_offset &&
	     bpf_skb_adjust_room(skb, at - packet->l4_offset, BPF_ADJ_ROOM_NET, 0)))
		return -EINVAL;
	return rewrite_new_header(skb, false, packet->l3_offset, &packet->tuple, true, IPPROTO_TCP,
				  sizeof(words)) ||
	       bpf_skb_store_bytes(skb, at, words, sizeof(words), 0) ||
	       bpf_l4_csum_replace(skb, check_at, 0,
				   csum_fold32(csum_pseudo_header(&packet->tuple, sizeof(words))),
				   BPF_F_PSEUDO_HDR) ||
	       bpf_l4_csum_replace(skb, check_at, 0,
				   csum_fold32(csum_words(words, sizeof(words) / 4)), 0);
}

/* Every system fails a UDP socket at once for a closed port, but not for a prohibition. */
__noinline int make_unreachable(struct __sk_buff *skb, const struct visit *visit)
{
	if (!visit)
		return -EINVAL;

	bool udp = visit->packet.tuple.protocol == IPPROTO_UDP;
	struct icmp_header icmp = { ICMP4_UNREACHABLE,
				    .code = udp ? ICMP4_PORT_UNREACHABLE : ICMP4_PROHIBITED };

	if (visit->packet.tuple.ipv6)
		icmp = (struct icmp_header){ ICMP6_UNREACHABLE, .code = udp ? ICMP6_PORT_UNREACHABLE
									    : ICMP6_PROHIBITED };
	return icmp_answer(skb, &visit->packet, icmp);
}

/* Fails for a frame that was sent to a group. */
__noinline int turn_frame(struct __sk_buff *skb)
{
	struct ethhdr link;

	return bpf_skb_load_bytes(skb, 0, &link, sizeof(link)) || link.h_dest[0] & 1 ||
	       bpf_skb_store_bytes(skb, 0, link.h_source, ETH_ALEN, 0) ||
	       bpf_skb_store_bytes(skb, ETH_ALEN, link.h_dest, ETH_ALEN, 0);
}

INLINE enum fate reject(struct __sk_buff *skb, const struct visit *visit)
{
	const struct packet *packet = &visit->packet;

	if (packet->l3_offset > ETH_HLEN || !may_answer(packet) || packet->tcp_flags & PACKET_RST ||
	    (packet->l3_offset && turn_frame(skb)))
		return FATE_DROP;
	if (packet->tuple.protocol == IPPROTO_TCP ? make_reset(skb, visit)
						  : make_unreachable(skb, visit))
		return FATE_DROP;
	skb->tc_index = rejection_tag();
	return FATE_ANSWER;
}
