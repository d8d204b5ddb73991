/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Changes a packet and mends its checksums. `xdp` says what `ctx` is, and must be a constant. */
#pragma once

#include <vnf/bpf/parse.h>
#include "bpf/pipeline/maps.h"

#define EDIT_ICMP_CHECK_OFFSET 2

PARSE_INLINE long edit_load(void *ctx, bool xdp, __u32 offset, void *to, __u32 bytes)
{
	return xdp ? bpf_xdp_load_bytes(ctx, offset, to, bytes)
		   : bpf_skb_load_bytes(ctx, offset, to, bytes);
}

PARSE_INLINE long edit_store(void *ctx, bool xdp, __u32 offset, const void *from, __u32 bytes,
			     __u64 flags)
{
	return xdp ? bpf_xdp_store_bytes(ctx, offset, (void *)from, bytes)
		   : bpf_skb_store_bytes(ctx, offset, from, bytes, flags);
}

/* What the helpers for tc do, where a checksum is always complete. */
PARSE_INLINE long edit_xdp_checksum(void *ctx, __u32 offset, __u32 difference, bool udp)
{
	__u16 check;
	__u64 sum;

	if (bpf_xdp_load_bytes(ctx, offset, &check, sizeof(check)))
		return -1;
	if (udp && !check)
		return 0;
	sum = (__u64)(__u16)~check + difference;
	for (int i = 0; i < 3; i++)
		sum = (sum & 0xffff) + (sum >> 16);
	check = ~sum;
	if (udp && !check)
		check = 0xffff;
	return bpf_xdp_store_bytes(ctx, offset, &check, sizeof(check));
}

PARSE_INLINE long edit_ip_checksum(void *ctx, bool xdp, const struct packet *packet,
				   __u32 difference)
{
	__u32 offset = packet->l3_offset + __builtin_offsetof(struct iphdr, check);

	return xdp ? edit_xdp_checksum(ctx, offset, difference, false)
		   : bpf_l3_csum_replace(ctx, offset, 0, difference, 0);
}

PARSE_INLINE long edit_l4_checksum(void *ctx, bool xdp, const struct packet *packet,
				   __u32 difference, __u64 flags)
{
	bool udp = packet->tuple.protocol == IPPROTO_UDP;
	__u32 offset = packet->l4_offset;

	if (udp)
		offset += __builtin_offsetof(struct udphdr, check);
	else if (packet->tuple.protocol == IPPROTO_TCP)
		offset += __builtin_offsetof(struct tcphdr, check);
	else if (packet->tuple.protocol == IPPROTO_ICMPV6)
		offset += EDIT_ICMP_CHECK_OFFSET;
	else
		return 0;
	if (xdp)
		return edit_xdp_checksum(ctx, offset, difference, udp);
	return bpf_l4_csum_replace(ctx, offset, 0, difference,
				   flags | (udp ? BPF_F_MARK_MANGLED_0 : 0));
}

/* What replacing one word by another adds to a checksum. */
PARSE_INLINE __u32 edit_difference(__u32 from, __u32 to)
{
	__u64 sum = (__u64)~from + to;

	return sum + (sum >> 32);
}

PARSE_INLINE long edit_dscp(void *ctx, bool xdp, const struct packet *packet, __u8 dscp)
{
	__u32 shift = packet->tuple.ipv6 ? 22 : 18;
	__be32 old, new;

	if (edit_load(ctx, xdp, packet->l3_offset, &old, sizeof(old)))
		return -1;
	new = (old & ~bpf_htonl(0x3fu << shift)) | bpf_htonl((__u32)dscp << shift);
	if (new == old)
		return 0;
	if (packet->tuple.ipv6)
		return edit_store(ctx, xdp, packet->l3_offset, &new, sizeof(new),
				  BPF_F_RECOMPUTE_CSUM);
	return edit_store(ctx, xdp, packet->l3_offset, &new, sizeof(new), 0)
		       ?: edit_ip_checksum(ctx, xdp, packet, edit_difference(old, new));
}

PARSE_INLINE long edit_addresses(void *ctx, bool xdp, const struct packet *packet,
				 const struct packet_tuple *to)
{
	__u32 difference = bpf_csum_diff((__be32 *)&packet->tuple, 32, (__be32 *)to, 32, 0);
	__be32 ipv4[] = { to->src.words[3], to->dst.words[3] };
	__u32 at = packet->l3_offset;
	long err;

	/* IPv6 has no checksum of its own to offset the change in the device's sum. */
	if (packet->tuple.ipv6)
		err = edit_store(ctx, xdp, at + __builtin_offsetof(struct ipv6hdr, saddr), to, 32,
				 BPF_F_RECOMPUTE_CSUM);
	else
		err = edit_store(ctx, xdp, at + __builtin_offsetof(struct iphdr, saddr), ipv4, 8, 0)
			      ?: edit_ip_checksum(ctx, xdp, packet, difference);
	return err ?: edit_l4_checksum(ctx, xdp, packet, difference, BPF_F_PSEUDO_HDR);
}

PARSE_INLINE long edit_ports(void *ctx, bool xdp, const struct packet *packet,
			     const struct packet_tuple *to)
{
	struct udphdr udp = { .check = 1 };
	__u32 old, new;

	if (packet->tuple.protocol != IPPROTO_TCP && packet->tuple.protocol != IPPROTO_UDP)
		return 0;
	if (!xdp && packet->tuple.protocol == IPPROTO_UDP &&
	    edit_load(ctx, xdp, packet->l4_offset, &udp, sizeof(udp)))
		return -1;
	__builtin_memcpy(&old, &packet->tuple.src_port, sizeof(old));
	__builtin_memcpy(&new, &to->src_port, sizeof(new));
	/* With no checksum to offset it, the device's sum changes. A tunnel's end relies on that.
	 */
	return edit_store(ctx, xdp, packet->l4_offset, &new, sizeof(new),
			  udp.check ? 0 : BPF_F_RECOMPUTE_CSUM)
		       ?: edit_l4_checksum(ctx, xdp, packet, edit_difference(old, new), 0);
}

PARSE_INLINE long edit_apply(void *ctx, bool xdp, const struct packet *packet, __u8 actions,
			     const struct pipeline_edit *edit)
{
	if (actions & PIPELINE_REWRITE && (edit_addresses(ctx, xdp, packet, &edit->tuple) ||
					   edit_ports(ctx, xdp, packet, &edit->tuple)))
		return -1;
	if (actions & PIPELINE_SET_MACS && packet->l3_offset >= ETH_HLEN)
		return edit_store(ctx, xdp, 0, edit->macs, sizeof(edit->macs), 0);
	return 0;
}
