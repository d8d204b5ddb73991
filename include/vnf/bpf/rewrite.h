/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Changes a parsed packet and mends its checksums, whatever offloads it has. `xdp` says whether
 * `ctx` is of XDP or tc, and must be a constant. Each function returns 0, or an error after which
 * the packet must be dropped. Pointers into the packet do not outlast a call. At XDP, first ask
 * rewrite_needs_tc().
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

/* A header to edit, and then to commit: the packet's own, or else a copy in `buffer`. Or NULL. */
PARSE_INLINE void *rewrite_open(void *ctx, bool xdp, __u32 offset, void *buffer, const __u32 bytes)
{
	if (xdp || REWRITE_IN_PLACE)
		return parse_at(parse_span_any(ctx, xdp), offset, bytes);
	return rewrite_load(ctx, xdp, offset, buffer, bytes) ? NULL : buffer;
}

PARSE_INLINE long rewrite_commit(void *ctx, bool xdp, __u32 offset, const void *header,
				 const __u32 bytes)
{
	return xdp || REWRITE_IN_PLACE ? 0 : bpf_skb_store_bytes(ctx, offset, header, bytes, 0);
}

/* Mends a checksum that is surely finished. Returns 1 for UDP's zero, which means none. */
PARSE_INLINE long rewrite_checksum(void *ctx, bool xdp, __u32 offset, __u64 change, bool udp)
{
	__u16 buffer, *check = rewrite_open(ctx, xdp, offset, &buffer, sizeof(buffer));

	if (!check)
		return -1;
	if (udp && !*check)
		return 1;
	*check = ~csum_fold(change + (__u16) ~*check);
	if (udp && !*check)
		*check = 0xffff;
	return rewrite_commit(ctx, xdp, offset, check, sizeof(*check));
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

	if (from->ipv6) {
		struct ipv6hdr buffer,
			*ip = rewrite_open(ctx, xdp, packet->l3_offset, &buffer, sizeof(buffer));

		if (!ip)
			return -1;
		change->addresses = csum_change(csum_addresses(from), csum_addresses(to));
		rewrite_copy(&ip->saddr, &to->src, sizeof(ip->saddr));
		rewrite_copy(&ip->daddr, &to->dst, sizeof(ip->daddr));
		ip->hop_limit -= hops;
		if (rewrite_commit(ctx, xdp, packet->l3_offset, ip, sizeof(*ip)))
			return -1;
	} else {
		struct iphdr buffer,
			*ip = rewrite_open(ctx, xdp, packet->l3_offset, &buffer, sizeof(buffer));

		if (!ip)
			return -1;
		change->addresses = csum_fold32((__u64)~ip->saddr + ~ip->daddr + to->src.words[3] +
						to->dst.words[3]);
		ip->saddr = to->src.words[3];
		ip->daddr = to->dst.words[3];
		ip->ttl -= hops;
		ip->check = ~csum_fold((__u64)change->addresses + (hops ? bpf_htons(0xfeff) : 0) +
				       (__u16)~ip->check);
		if (rewrite_commit(ctx, xdp, packet->l3_offset, ip, sizeof(*ip)))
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
PARSE_INLINE __u16 rewrite_pending_sum(const struct packet *packet)
{
	__u16 bytes = packet->ip_bytes - (packet->l4_offset - packet->l3_offset);

	return csum_fold(csum_pseudo_header(&packet->tuple, bytes));
}

/* A veth gives XDP such packets too. Only tc can rewrite or redirect them without spoiling them. */
PARSE_INLINE bool rewrite_needs_tc(struct xdp_md *xdp, const struct packet *packet)
{
	const __u16 *check = parse_at(parse_span(xdp), csum_offset(packet), sizeof(*check));

	return check && packet_has_ports(packet) && *check == rewrite_pending_sum(packet);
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
	__u16 check = 0;

	if (rewrite_fields(ctx, xdp, packet, to, hops, &change))
		return -1;

	/* What a device's sum over the whole packet is out by; IPv4's header evens itself out. */
	__u64 excess =
		packet->tuple.ipv6 ? (__u64)change.addresses + (hops ? bpf_htons(0xfffe) : 0) : 0;
	long result = 0;

	if (rewrite_has_pseudo_header(packet)) {
		if (!xdp && rewrite_load(ctx, xdp, csum_offset(packet), &check, sizeof(check)))
			return -1;
		if (!xdp &&
		    (((struct __sk_buff *)ctx)->gso_size || check == rewrite_pending_sum(packet))) {
			result = rewrite_by_helper(ctx, packet, check, &change);
		} else {
			result = rewrite_checksum(ctx, xdp, csum_offset(packet),
						  (__u64)change.addresses + change.ports,
						  packet->tuple.protocol == IPPROTO_UDP);
			excess += result ? change.ports : ~change.addresses;
		}
	}
	if (!xdp && excess)
		bpf_csum_update(ctx, csum_fold32(excess));
	return result < 0 ? -1 : 0;
}

/* Lowers the TTL by one. */
PARSE_INLINE long rewrite_ttl(void *ctx, bool xdp, const struct packet *packet)
{
	__u32 ip = packet->l3_offset;
	__u8 ttl = packet->ttl - 1;

	if (!packet->tuple.ipv6)
		return rewrite_store(ctx, xdp, ip + offsetof(struct iphdr, ttl), &ttl, sizeof(ttl))
			       ?: rewrite_checksum(ctx, xdp, ip + offsetof(struct iphdr, check),
						   bpf_htons(0xfeff), false);
	if (!xdp)
		bpf_csum_update(ctx, bpf_htons(0xfffe));
	return rewrite_store(ctx, xdp, ip + offsetof(struct ipv6hdr, hop_limit), &ttl, sizeof(ttl));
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

/* In whole words, since a CPU stalls on reading as one what it has just written as several. */
PARSE_INLINE void rewrite_ipv4_header(struct iphdr *ip, __be32 src, __be32 dst, __u8 protocol,
				      __u16 payload_bytes, __u16 id)
{
	__be32 words[] = { bpf_htonl(0x4500U << 16 | (__u16)(sizeof(*ip) + payload_bytes)),
			   bpf_htonl((__u32)id << 16),
			   bpf_htonl(REWRITE_TTL << 24 | protocol << 16), src, dst };
	__u16 check = ~csum_fold(csum_words(words, sizeof(words) / 4));

	rewrite_copy(ip, words, sizeof(words));
	ip->check = check;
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

	if (tuple->ipv6) {
		struct ipv6hdr buffer,
			*ip = rewrite_open(ctx, xdp, offset, &buffer, sizeof(buffer));

		if (!ip)
			return -1;
		rewrite_copy(ip, &(__be32){ bpf_htonl(6 << 28) }, sizeof(__be32));
		ip->payload_len = bpf_htons(payload_bytes);
		ip->nexthdr = protocol;
		ip->hop_limit = REWRITE_TTL;
		rewrite_copy(&ip->saddr, src, sizeof(ip->saddr));
		rewrite_copy(&ip->daddr, dst, sizeof(ip->daddr));
		return rewrite_commit(ctx, xdp, offset, ip, sizeof(*ip));
	}

	struct iphdr buffer, *ip = rewrite_open(ctx, xdp, offset, &buffer, sizeof(buffer));

	if (!ip)
		return -1;
	rewrite_ipv4_header(ip, src->words[3], dst->words[3], protocol, payload_bytes,
			    bpf_get_prandom_u32());
	return rewrite_commit(ctx, xdp, offset, ip, sizeof(*ip));
}
