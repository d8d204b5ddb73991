/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Writes addresses, ports and IP headers into a packet, and keeps its checksums right. */
#pragma once

#include "bpf/lb/maps.h"

#define LB_TTL 64
#define LB_ICMP_CHECKSUM_AT 2

/* Sums are ones' complement sums that have not been folded yet. */
LB_INLINE __u32 lb_fold32(__u64 sum)
{
	sum = (sum >> 32) + (__u32)sum;
	return (sum >> 32) + (__u32)sum;
}

LB_INLINE __u16 lb_fold(__u64 wide)
{
	__u32 sum = lb_fold32(wide);

	sum = (sum >> 16) + (__u16)sum;
	return (sum >> 16) + (__u16)sum;
}

LB_INLINE __u64 lb_sum_words(const __be32 *words, const int count)
{
	__u64 sum = 0;

	LB_UNROLLED
	for (int i = 0; i < count; i++)
		sum += words[i];
	return sum;
}

/* Of the two addresses, as a pseudo-header has them. The prefix of mapped IPv4 adds nothing. */
LB_INLINE __u64 lb_sum_addresses(const struct packet_tuple *tuple)
{
	return lb_sum_words(tuple->src.words, 4) + lb_sum_words(tuple->dst.words, 4);
}

LB_INLINE __u64 lb_sum_pseudo_header(const struct packet_tuple *tuple, __u16 bytes)
{
	return lb_sum_addresses(tuple) + bpf_htons(bytes) + bpf_htons(tuple->protocol);
}

LB_INLINE void lb_checksum_add(__sum16 *check, __u64 change)
{
	*check = ~lb_fold(change + (__u16) ~*check);
}

/* By how much a rewrite changes the sums over addresses, over ports and over the hop limit. */
struct lb_change {
	__u32 addresses, ports, hop_limit;
};

LB_INLINE bool lb_has_ports(const struct packet *packet)
{
	return (packet->tuple.protocol == IPPROTO_TCP || packet->tuple.protocol == IPPROTO_UDP) &&
	       packet->fragment != PACKET_LATER_FRAGMENT;
}

LB_INLINE bool lb_write_ipv4(struct parse_span span, const struct packet *packet,
			     const struct packet_tuple *to, __u8 hops, struct lb_change *change)
{
	struct iphdr *ip = parse_at(span, packet->l3_offset, sizeof(*ip));

	if (!ip)
		return false;
	change->addresses =
		lb_fold32((__u64)~ip->saddr + ~ip->daddr + to->src.words[3] + to->dst.words[3]);
	ip->saddr = to->src.words[3];
	ip->daddr = to->dst.words[3];
	ip->ttl -= hops;
	lb_checksum_add(&ip->check, (__u64)change->addresses + (hops ? bpf_htons(0xfeff) : 0));
	return true;
}

LB_INLINE bool lb_write_ipv6(struct parse_span span, const struct packet *packet,
			     const struct packet_tuple *to, __u8 hops, struct lb_change *change)
{
	struct ipv6hdr *ip = parse_at(span, packet->l3_offset, sizeof(*ip));

	if (!ip)
		return false;
	change->addresses = lb_fold32(lb_sum_addresses(to) +
				      (__u32)~lb_fold32(lb_sum_addresses(&packet->tuple)));
	change->hop_limit = hops ? bpf_htons(0xfffe) : 0;
	__builtin_memcpy(&ip->saddr, to->src.words, sizeof(ip->saddr));
	__builtin_memcpy(&ip->daddr, to->dst.words, sizeof(ip->daddr));
	ip->hop_limit -= hops;
	return true;
}

/* Writes all but the transport checksum, and lowers the TTL by `hops`, which is 0 or 1. */
LB_INLINE bool lb_write_tuple(struct parse_span span, const struct packet *packet,
			      const struct packet_tuple *to, __u8 hops, struct lb_change *change)
{
	*change = (struct lb_change){};
	if (!(packet->tuple.ipv6 ? lb_write_ipv6(span, packet, to, hops, change)
				 : lb_write_ipv4(span, packet, to, hops, change)))
		return false;
	if (!lb_has_ports(packet))
		return true;

	__be16 *ports = parse_at(span, packet->l4_offset, 2 * sizeof(*ports));

	if (!ports)
		return false;
	if (ports[0] != to->src_port || ports[1] != to->dst_port)
		change->ports = (__u16)~ports[0] + (__u16)~ports[1] + to->src_port + to->dst_port;
	ports[0] = to->src_port;
	ports[1] = to->dst_port;
	return true;
}

LB_INLINE __u32 lb_checksum_offset(const struct packet *packet)
{
	if (packet->tuple.protocol == IPPROTO_TCP)
		return packet->l4_offset + __builtin_offsetof(struct tcphdr, check);
	if (packet->tuple.protocol == IPPROTO_UDP)
		return packet->l4_offset + __builtin_offsetof(struct udphdr, check);
	return packet->l4_offset + LB_ICMP_CHECKSUM_AT;
}

/*
 * Mends the TCP or UDP checksum where it is surely a finished one: at XDP, and in what an ICMP
 * error quotes. Returns false if there is none. To UDP, zero means none.
 */
LB_INLINE bool lb_mend_checksum(struct parse_span span, const struct packet *packet,
				const struct lb_change *change)
{
	__sum16 *check = parse_at(span, lb_checksum_offset(packet), sizeof(*check));
	bool udp = packet->tuple.protocol == IPPROTO_UDP;

	if (!check || (udp && !*check))
		return false;
	lb_checksum_add(check, (__u64)change->addresses + change->ports);
	if (udp && !*check)
		*check = 0xffff;
	return true;
}

LB_INLINE bool lb_rewrite_xdp(struct xdp_md *xdp, const struct packet *packet,
			      const struct packet_tuple *to)
{
	struct lb_change change;

	if (!lb_write_tuple(parse_span(xdp), packet, to, 1, &change))
		return false;
	lb_mend_checksum(parse_span(xdp), packet, &change);
	return true;
}

/* A checksum that is left for a device to finish holds the sum of the pseudo-header alone. */
LB_INLINE bool lb_is_finished(const struct __sk_buff *skb, const struct packet *packet,
			      __sum16 check)
{
	__u16 bytes = packet->ip_bytes - (packet->l4_offset - packet->l3_offset);

	return !skb->gso_size && check != lb_fold(lb_sum_pseudo_header(&packet->tuple, bytes));
}

/*
 * The helper knows whether a checksum is finished, but is slow. An unfinished one covers no ports,
 * and moves with the addresses where a finished one moves against them, so one call tells too.
 */
LB_INLINE bool lb_mend_by_helper(struct __sk_buff *skb, const struct packet *packet, __sum16 before,
				 const struct lb_change *change)
{
	__u64 flags = packet->tuple.protocol == IPPROTO_UDP ? BPF_F_MARK_MANGLED_0 : 0;
	__u32 offset = lb_checksum_offset(packet);

	if (bpf_l4_csum_replace(skb, offset, 0, change->addresses, flags | BPF_F_PSEUDO_HDR))
		return false;

	const __sum16 *after = parse_at(parse_span(skb), offset, sizeof(*after));
	bool unfinished =
		after && *after != before && *after == lb_fold((__u64)before + change->addresses);

	return unfinished || !change->ports ||
	       !bpf_l4_csum_replace(skb, offset, 0, change->ports, flags);
}

LB_INLINE bool lb_rewrite_skb(struct __sk_buff *skb, const struct packet *packet,
			      const struct packet_tuple *to, __u32 hops)
{
	struct parse_span span = parse_span(skb);
	struct lb_change change;

	if (!lb_write_tuple(span, packet, to, hops, &change))
		return false;

	/* What a device's sum over the whole packet is out by; IPv4's header evens itself out. */
	__u64 excess = packet->tuple.ipv6 ? (__u64)change.addresses + change.hop_limit : 0;

	if (lb_has_ports(packet) || packet->tuple.protocol == IPPROTO_ICMPV6) {
		const __sum16 *check = parse_at(span, lb_checksum_offset(packet), sizeof(*check));

		if (!check)
			return false;
		if (!lb_is_finished(skb, packet, *check)) {
			if (!lb_mend_by_helper(skb, packet, *check, &change))
				return false;
		} else if (lb_mend_checksum(span, packet, &change)) {
			excess += (__u32)~change.addresses;
		} else {
			excess += change.ports; /* UDP without a checksum */
		}
	}
	if (excess)
		bpf_csum_update(skb, lb_fold32(excess));
	return true;
}

LB_INLINE __u32 lb_ip_header_bytes(const struct packet_tuple *tuple)
{
	return tuple->ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
}

/* Writes a new IP header for the tuple's addresses and protocol. */
LB_INLINE bool lb_write_header(struct parse_span span, __u32 offset,
			       const struct packet_tuple *tuple, __u16 payload_bytes)
{
	if (tuple->ipv6) {
		struct ipv6hdr *ip = parse_at(span, offset, sizeof(*ip));

		if (!ip)
			return false;
		*(__be32 *)ip = bpf_htonl(6 << 28);
		ip->payload_len = bpf_htons(payload_bytes);
		ip->nexthdr = tuple->protocol;
		ip->hop_limit = LB_TTL;
		__builtin_memcpy(&ip->saddr, tuple->src.words, sizeof(ip->saddr));
		__builtin_memcpy(&ip->daddr, tuple->dst.words, sizeof(ip->daddr));
		return true;
	}

	struct iphdr *ip = parse_at(span, offset, sizeof(*ip));

	if (!ip)
		return false;
	/* It may be fragmented: nobody would hear an ICMP error about it. */
	*ip = (struct iphdr){
		.version = 4,
		.ihl = sizeof(*ip) / 4,
		.tot_len = bpf_htons(sizeof(*ip) + payload_bytes),
		.id = lb_random(),
		.ttl = LB_TTL,
		.protocol = tuple->protocol,
		.saddr = tuple->src.words[3],
		.daddr = tuple->dst.words[3],
	};
	asm volatile("" ::: "memory"); /* the header is read back as words */
	ip->check = ~lb_fold(lb_sum_words((const __be32 *)ip, sizeof(*ip) / 4));
	return true;
}
