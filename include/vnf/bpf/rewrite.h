/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Changes a parsed packet and mends its checksums, whatever offloads it has. `xdp` says whether
 * `ctx` is of XDP or tc, and must be a constant. Each function returns 0, or an error after which
 * the packet must be dropped. Pointers into the packet do not outlast a call.
 */
#pragma once

#include <vnf/bpf/csum.h>

/*
 * Define this as 1 in a tc program that changes most of its packets. Writing in place is faster
 * than a helper, but the kernel then copies the headers of every shared packet beforehand.
 */
#ifndef REWRITE_IN_PLACE
#define REWRITE_IN_PLACE 0
#endif

#define REWRITE_TTL 64 /* of a new header */

PARSE_INLINE long rewrite_copy(void *to, const void *from, const __u32 bytes)
{
	if (bytes % 4 == 0)
		__builtin_memcpy((__u32 *)to, (const __u32 *)from, bytes);
	else if (bytes % 2 == 0)
		__builtin_memcpy((__u16 *)to, (const __u16 *)from, bytes);
	else
		__builtin_memcpy(to, from, bytes);
	return 0;
}

/* These two are for headers. `bytes` is a constant; if 2 or 4 divides it, so it must the address.
 */
PARSE_INLINE long rewrite_load(void *ctx, bool xdp, __u32 offset, void *to, const __u32 bytes)
{
	const void *at = parse_at(parse_span_any(ctx, xdp), offset, bytes);

	return at ? rewrite_copy(to, at, bytes) : -1;
}

PARSE_INLINE long rewrite_store(void *ctx, bool xdp, __u32 offset, const void *from,
				const __u32 bytes)
{
	if (!xdp && !REWRITE_IN_PLACE)
		return bpf_skb_store_bytes(ctx, offset, from, bytes, 0);

	void *at = parse_at(parse_span_any(ctx, xdp), offset, bytes);

	return at ? rewrite_copy(at, from, bytes) : -1;
}

/* Mends a checksum that is surely finished. Returns 1 for UDP's zero, which means none. */
PARSE_INLINE long rewrite_checksum(void *ctx, bool xdp, __u32 offset, __u64 change, bool udp)
{
	__u16 check;

	if (rewrite_load(ctx, xdp, offset, &check, sizeof(check)))
		return -1;
	if (udp && !check)
		return 1;
	check = ~csum_fold(change + (__u16)~check);
	if (udp && !check)
		check = 0xffff;
	return rewrite_store(ctx, xdp, offset, &check, sizeof(check));
}

/* What a rewrite adds to the sums over the addresses and over the ports. */
struct rewrite_change {
	__u32 addresses, ports;
};

/* Writes all but the transport checksum. */
PARSE_INLINE long rewrite_fields(void *ctx, bool xdp, const struct packet *packet,
				 const struct packet_tuple *to, __u8 hops,
				 struct rewrite_change *change)
{
	const struct packet_tuple *from = &packet->tuple;
	__u32 ip = packet->l3_offset;
	__u8 ttl = packet->ttl - hops;

	if (from->ipv6) {
		change->addresses = csum_change(csum_addresses(from), csum_addresses(to));
		if (rewrite_store(ctx, xdp, ip + offsetof(struct ipv6hdr, saddr), to, 32) ||
		    (hops &&
		     rewrite_store(ctx, xdp, ip + offsetof(struct ipv6hdr, hop_limit), &ttl, 1)))
			return -1;
	} else {
		__be32 both[] = { to->src.words[3], to->dst.words[3] };

		change->addresses = csum_fold32((__u64)~from->src.words[3] + ~from->dst.words[3] +
						both[0] + both[1]);
		if (rewrite_store(ctx, xdp, ip + offsetof(struct iphdr, saddr), both, 8) ||
		    (hops && rewrite_store(ctx, xdp, ip + offsetof(struct iphdr, ttl), &ttl, 1)) ||
		    rewrite_checksum(ctx, xdp, ip + offsetof(struct iphdr, check),
				     (__u64)change->addresses + (hops ? bpf_htons(0xfeff) : 0),
				     false))
			return -1;
	}
	change->ports = 0;
	if (!packet_has_ports(packet) ||
	    (from->src_port == to->src_port && from->dst_port == to->dst_port))
		return 0;
	change->ports =
		(__u16)~from->src_port + (__u16)~from->dst_port + to->src_port + to->dst_port;
	return rewrite_store(ctx, xdp, packet->l4_offset, &to->src_port, 4);
}

/* Whether it has a transport checksum that covers its addresses. */
PARSE_INLINE bool rewrite_has_pseudo_header(const struct packet *packet)
{
	return packet_has_ports(packet) || (packet->tuple.protocol == IPPROTO_ICMPV6 &&
					    packet->fragment != PACKET_LATER_FRAGMENT);
}

/* A checksum that is left for a device to finish holds the sum of the pseudo-header alone. */
PARSE_INLINE bool rewrite_may_be_pending(const struct __sk_buff *skb, const struct packet *packet,
					 __u16 check)
{
	__u16 bytes = packet->ip_bytes - (packet->l4_offset - packet->l3_offset);

	return skb->gso_size || check == csum_fold(csum_pseudo_header(&packet->tuple, bytes));
}

/*
 * The helper knows whether a checksum is pending, but is slow. A pending one covers no ports, and
 * moves with the addresses where a finished one moves against them, so one call tells too.
 */
PARSE_INLINE long rewrite_by_helper(struct __sk_buff *skb, const struct packet *packet,
				    __u16 before, const struct rewrite_change *change)
{
	__u64 flags = packet->tuple.protocol == IPPROTO_UDP ? BPF_F_MARK_MANGLED_0 : 0;
	__u32 offset = csum_offset(packet);
	__u16 after;

	if (bpf_l4_csum_replace(skb, offset, 0, change->addresses, flags | BPF_F_PSEUDO_HDR) ||
	    rewrite_load(skb, false, offset, &after, sizeof(after)))
		return -1;
	if (!change->ports ||
	    (after != before && after == csum_fold((__u64)before + change->addresses)))
		return 0;
	return bpf_l4_csum_replace(skb, offset, 0, change->ports, flags);
}

/*
 * Gives the packet the addresses of `to`, which are of its own family, and any ports. Lowers the
 * TTL by `hops`, which is 0 or 1.
 */
PARSE_INLINE long rewrite_tuple(void *ctx, bool xdp, const struct packet *packet,
				const struct packet_tuple *to, __u8 hops)
{
	struct rewrite_change change;
	__u16 check;

	if (rewrite_fields(ctx, xdp, packet, to, hops, &change))
		return -1;

	/* What a device's sum over the whole packet is out by; IPv4's header evens itself out. */
	__u64 excess =
		packet->tuple.ipv6 ? (__u64)change.addresses + (hops ? bpf_htons(0xfffe) : 0) : 0;
	long result = 0;

	if (rewrite_has_pseudo_header(packet)) {
		if (rewrite_load(ctx, xdp, csum_offset(packet), &check, sizeof(check)))
			return -1;
		if (!xdp && rewrite_may_be_pending(ctx, packet, check)) {
			result = rewrite_by_helper(ctx, packet, check, &change);
		} else {
			result = rewrite_checksum(ctx, xdp, csum_offset(packet),
						  (__u64)change.addresses + change.ports,
						  packet->tuple.protocol == IPPROTO_UDP);
			excess += result ? change.ports : (__u32)~change.addresses;
		}
	}
	if (!xdp && excess)
		bpf_csum_update(ctx, csum_fold32(excess));
	return result < 0 ? -1 : 0;
}

PARSE_INLINE long rewrite_dscp(void *ctx, bool xdp, const struct packet *packet, __u8 dscp)
{
	__u32 shift = packet->tuple.ipv6 ? 22 : 18, ip = packet->l3_offset;
	__be32 old, new;

	if (rewrite_load(ctx, xdp, ip, &old, sizeof(old)))
		return -1;
	new = (old & ~bpf_htonl(0x3fu << shift)) | bpf_htonl((__u32)dscp << shift);
	if (new == old)
		return 0;
	if (rewrite_store(ctx, xdp, ip, &new, sizeof(new)))
		return -1;
	if (!packet->tuple.ipv6)
		return rewrite_checksum(ctx, xdp, ip + offsetof(struct iphdr, check),
					csum_change(old, new), false);
	if (!xdp)
		bpf_csum_update(ctx, csum_change(old, new));
	return 0;
}

PARSE_INLINE __u32 rewrite_header_bytes(const struct packet_tuple *tuple)
{
	return tuple->ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

/*
 * Writes a new IP header between the tuple's addresses, which change places if it goes `back`. IPv4
 * may be fragmented, since nobody would hear an ICMP error about it.
 */
PARSE_INLINE long rewrite_new_header(void *ctx, bool xdp, __u32 offset,
				     const struct packet_tuple *tuple, const bool back,
				     __u8 protocol, __u16 payload_bytes)
{
	const union packet_address *src = back ? &tuple->dst : &tuple->src;
	const union packet_address *dst = back ? &tuple->src : &tuple->dst;
	union {
		struct iphdr v4;
		__be32 words[sizeof(struct iphdr) / 4];
	} ip;

	if (tuple->ipv6) {
		ip.words[0] = bpf_htonl(6 << 28);
		ip.words[1] = bpf_htonl((__u32)payload_bytes << 16 | protocol << 8 | REWRITE_TTL);
		return rewrite_store(ctx, xdp, offset, &ip, offsetof(struct ipv6hdr, saddr)) ||
		       rewrite_store(ctx, xdp, offset + offsetof(struct ipv6hdr, saddr), src, 16) ||
		       rewrite_store(ctx, xdp, offset + offsetof(struct ipv6hdr, daddr), dst, 16);
	}
	ip.v4 = (struct iphdr){ .version = 4,
				.ihl = sizeof(ip.v4) / 4,
				.tot_len = bpf_htons(sizeof(ip.v4) + payload_bytes),
				.id = bpf_get_prandom_u32(),
				.ttl = REWRITE_TTL,
				.protocol = protocol,
				.saddr = src->words[3],
				.daddr = dst->words[3] };
	ip.v4.check = ~csum_fold(csum_words(ip.words, sizeof(ip.v4) / 4));
	return rewrite_store(ctx, xdp, offset, &ip, sizeof(ip.v4));
}
