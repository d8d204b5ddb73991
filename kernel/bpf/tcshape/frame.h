/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Finds the IP packet in a frame, also inside PPPoE and MPLS, and reads and sets its ECN bits. */
#pragma once

#include "bpf/tcshape/job.h"

#define PPPOE_BYTES 6
#define PPP_IPV4 0x21
#define PPP_IPV6 0x57
#define MPLS_LABELS_MAX 8
#define MPLS_BOTTOM 0x100

#define ECN_BITS 3
#define ECN_IPV6_SHIFT 4

/* Returns the offset of what a PPPoE session carries, or 0 if that is not IP. */
SHAPE_INLINE __u32 frame_skip_pppoe(struct __sk_buff *skb, __u32 offset)
{
	__u8 protocol[2];

	if (bpf_skb_load_bytes(skb, offset + PPPOE_BYTES, protocol, sizeof(protocol)))
		return 0;
	/* The two ends may agree to leave out the protocol's leading zero. */
	if (protocol[0] == PPP_IPV4 || protocol[0] == PPP_IPV6)
		return offset + PPPOE_BYTES + 1;
	if (!protocol[0] && (protocol[1] == PPP_IPV4 || protocol[1] == PPP_IPV6))
		return offset + PPPOE_BYTES + 2;
	return 0;
}

SHAPE_INLINE __u32 frame_skip_mpls(struct __sk_buff *skb, __u32 offset)
{
	__be32 label;

	for (int i = 0; i < MPLS_LABELS_MAX; i++) {
		if (bpf_skb_load_bytes(skb, offset, &label, sizeof(label)))
			return 0;
		offset += sizeof(label);
		if (label & bpf_htonl(MPLS_BOTTOM))
			return offset;
	}
	return 0;
}

/* For an Ethernet frame in which parse_skb() has found no IP. */
SHAPE_SHARED int frame_unwrap(struct __sk_buff *skb, struct packet *packet)
{
	__be16 type;
	__u8 version;

	if (!packet ||
	    bpf_skb_load_bytes(skb, packet->l3_offset - sizeof(type), &type, sizeof(type)))
		return 0;

	__u32 offset = packet->l3_offset;

	if (type == bpf_htons(ETH_P_PPP_SES))
		offset = frame_skip_pppoe(skb, offset);
	else if (type == bpf_htons(ETH_P_MPLS_UC) || type == bpf_htons(ETH_P_MPLS_MC))
		offset = frame_skip_mpls(skb, offset);
	else
		return 0;
	if (!offset || bpf_skb_load_bytes(skb, offset, &version, sizeof(version)))
		return 0;
	parse_pull(skb);
	type = bpf_htons(version >> 4 == 4 ? ETH_P_IP : ETH_P_IPV6);
	if (parse_ip(parse_span(skb), offset, type, packet) == PARSE_OK)
		parse_transport(parse_span(skb), packet);
	return 0;
}

/* Whether its sender has said that it understands marks. */
SHAPE_SHARED int frame_has_ecn(struct __sk_buff *skb, const struct packet *packet)
{
	__u8 class;

	if (!packet || bpf_skb_load_bytes(skb, packet->l3_offset + 1, &class, sizeof(class)))
		return false;
	return (class >> (packet->tuple.ipv6 ? ECN_IPV6_SHIFT : 0) & ECN_BITS) != 0;
}

/* Sets "congestion experienced". Returns whether it could. */
SHAPE_SHARED int frame_mark(struct __sk_buff *skb, const struct packet *packet)
{
	__be16 before, after;

	if (!packet || bpf_skb_load_bytes(skb, packet->l3_offset, &before, sizeof(before)))
		return false;
	if (packet->tuple.ipv6) {
		after = before | bpf_htons(ECN_BITS << ECN_IPV6_SHIFT);
		return !bpf_skb_store_bytes(skb, packet->l3_offset, &after, sizeof(after),
					    BPF_F_RECOMPUTE_CSUM);
	}
	/* These two changes cancel in a device's sum. */
	after = before | bpf_htons(ECN_BITS);
	return !bpf_l3_csum_replace(skb, packet->l3_offset + offsetof(struct iphdr, check), before,
				    after, sizeof(after)) &&
	       !bpf_skb_store_bytes(skb, packet->l3_offset, &after, sizeof(after), 0);
}
