/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Carries a packet from one IP version to the other, after RFC 7915. For tc. Options and extension
 * headers are left behind, and a fragment stays one.
 */
#pragma once

#include "bpf/lb/segment.h"

#define LB_UDP_BYTES_MAX 9216 /* of one whose checksum is made from scratch */
#define LB_IPV6_MTU_MIN 1280
#define LB_VERSIONS_APART (sizeof(struct ipv6hdr) - sizeof(struct iphdr))

enum lb_icmp_code {
	LB_ICMP4_HOST_UNREACHABLE = 1,
	LB_ICMP4_PORT_UNREACHABLE = 3,
	LB_ICMP4_FRAGMENTATION_NEEDED = 4,
	LB_ICMP6_ADDRESS_UNREACHABLE = 3,
	LB_ICMP6_PORT_UNREACHABLE = 4,
};

LB_INLINE bool lb_changes_version(const struct lb_job *job)
{
	return job->plan.tuple.ipv6 != job->packet.tuple.ipv6;
}

/* Of the IP headers that the packet gets. */
LB_INLINE __u32 lb_converted_header_bytes(const struct lb_job *job, bool fragment)
{
	return rewrite_header_bytes(&job->plan.tuple) +
	       (job->plan.tuple.ipv6 && fragment ? sizeof(struct parse_extension) : 0);
}

/* What the packet, or each of its fragments, gains on its way. */
LB_INLINE int lb_growth(const struct lb_job *job, bool fragment)
{
	if (job->plan.delivery == LB_DELIVER_TUNNEL)
		return rewrite_header_bytes(&job->plan.tuple);
	if (!lb_changes_version(job))
		return 0;
	return lb_converted_header_bytes(job, fragment) -
	       (job->packet.l4_offset - job->packet.l3_offset);
}

/* Finishes a UDP checksum that holds the sum of the pseudo-header. The packet ends at `end`. */
LB_SHARED int lb_finish_udp(struct __sk_buff *skb, __u32 l4_offset, __u32 end)
{
	__u64 sum = 0;

	/* Zeros fill the last word. */
	if (end - l4_offset > LB_UDP_BYTES_MAX || bpf_skb_change_tail(skb, end, 0) ||
	    bpf_skb_change_tail(skb, end + sizeof(__be32) - 1, 0))
		return false;
	for (__u64 at = 0; at < LB_UDP_BYTES_MAX && l4_offset + at < end; at += ICMP_QUOTE_BYTES)
		sum += icmp_sum(skb, l4_offset + at, end);

	__u16 check = (__u16)~csum_fold(sum) ?: 0xffff;

	return !bpf_skb_change_tail(skb, end, 0) &&
	       !bpf_skb_store_bytes(skb, l4_offset + offsetof(struct udphdr, check), &check,
				    sizeof(check), 0);
}

/* Leaves room for a fixed header of the plan's version, where the packet has one of its own. */
LB_INLINE bool lb_change_version(struct __sk_buff *skb, const struct lb_job *job)
{
	__be16 type = bpf_htons(job->plan.tuple.ipv6 ? ETH_P_IPV6 : ETH_P_IP);

	return !bpf_skb_change_proto(skb, type, 0) &&
	       (!job->packet.l3_offset ||
		!bpf_skb_store_bytes(skb, 2 * ETH_ALEN, &type, sizeof(type), 0));
}

/* These two put the new IP header in job->header. */
LB_SHARED int lb_header_to_ipv6(struct __sk_buff *skb, struct lb_job *job, __u32 hops)
{
	const struct iphdr *old =
		job ? parse_at(parse_span(skb), job->packet.l3_offset, sizeof(*old)) : NULL;

	if (!old)
		return false;

	const struct packet *packet = &job->packet;
	struct ipv6hdr *ip = (void *)&job->header;
	__u16 place = bpf_ntohs(old->frag_off);

	job->header.words[0] = bpf_htonl(6 << 28 | old->tos << 20);
	ip->payload_len =
		bpf_htons(packet->ip_bytes + lb_growth(job, packet->fragment) - sizeof(*ip));
	ip->nexthdr = packet->fragment ? IPPROTO_FRAGMENT : packet->tuple.protocol;
	ip->hop_limit = packet->ttl - hops;
	rewrite_copy(&ip->saddr, &job->plan.tuple.src, sizeof(ip->saddr));
	rewrite_copy(&ip->daddr, &job->plan.tuple.dst, sizeof(ip->daddr));
	*(struct parse_extension *)(ip + 1) = (struct parse_extension){
		.next = packet->tuple.protocol,
		.fragment_offset = bpf_htons(place << 3 | !!(place & PARSE_IP_MF)),
		.fragment_id = bpf_htonl(bpf_ntohs(old->id)),
	};
	return true;
}

LB_SHARED int lb_header_to_ipv4(struct __sk_buff *skb, struct lb_job *job, __u32 hops)
{
	const __be32 *old = job ? parse_at(parse_span(skb), job->packet.l3_offset,
					   sizeof(struct ipv6hdr) + sizeof(struct parse_extension))
				: NULL;

	if (!old)
		return false;

	const struct packet *packet = &job->packet;
	const struct parse_extension *fragment = (const void *)old + sizeof(struct ipv6hdr);
	struct iphdr *ip = (void *)&job->header;
	__u16 place = bpf_ntohs(fragment->fragment_offset);

	*ip = (struct iphdr){ .version = 4,
			      .ihl = sizeof(*ip) / 4,
			      .tos = bpf_ntohl(*old) >> 20,
			      .tot_len = bpf_htons(packet->ip_bytes + lb_growth(job, false)),
			      .ttl = packet->ttl - hops,
			      .protocol = packet->tuple.protocol,
			      .saddr = job->plan.tuple.src.words[3],
			      .daddr = job->plan.tuple.dst.words[3] };
	if (packet->fragment) {
		/* Any other extension header would be part of what the offsets count. */
		if (packet->l4_offset - packet->l3_offset !=
		    sizeof(struct ipv6hdr) + sizeof(*fragment))
			return false;
		ip->id = bpf_htons(bpf_ntohl(packet->fragment_id));
		ip->frag_off = bpf_htons(place >> 3 | (place & PARSE_IPV6_MF ? PARSE_IP_MF : 0));
	} else if (packet->ip_bytes > LB_IPV6_MTU_MIN) {
		ip->frag_off = bpf_htons(PARSE_IP_DF);
	} else {
		/* Its sender would make it no smaller. */
		ip->id = lb_random();
	}
	barrier();
	ip->check = ~csum_fold(csum_words(job->header.words, sizeof(*ip) / 4));
	return true;
}

/* Gives the transport header, which is at `l4_offset` now, the plan's ports and their checksum. */
LB_SHARED int lb_convert_ports(struct __sk_buff *skb, const struct lb_job *job, __u32 l4_offset)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	const struct packet_tuple *from = &packet->tuple, *to = &job->plan.tuple;
	__u32 check_at = l4_offset + csum_offset(packet) - packet->l4_offset;
	__u64 flags = from->protocol == IPPROTO_UDP ? BPF_F_MARK_MANGLED_0 : 0;
	__u16 check;

	if (bpf_skb_store_bytes(skb, l4_offset, &to->src_port, 2 * sizeof(__be16), 0) ||
	    bpf_skb_load_bytes(skb, check_at, &check, sizeof(check)))
		return false;
	if (check || !flags)
		return !bpf_l4_csum_replace(skb, check_at, 0,
					    csum_change(csum_addresses(from), csum_addresses(to)),
					    flags | BPF_F_PSEUDO_HDR) &&
		       !bpf_l4_csum_replace(skb, check_at, 0,
					    csum_change(from->src_port + from->dst_port,
							to->src_port + to->dst_port),
					    flags);

	/* IPv6 demands the checksum that IPv4 may omit. */
	__u32 bytes = lb_payload_bytes(packet) + sizeof(struct udphdr);

	check = csum_fold(csum_pseudo_header(to, bytes));
	return !packet->fragment && !bpf_skb_store_bytes(skb, check_at, &check, sizeof(check), 0) &&
	       lb_finish_udp(skb, l4_offset, l4_offset + bytes);
}

/* As rewrite_tuple(), for a plan of the other version. Returns whether it could. */
LB_SHARED int lb_convert(struct __sk_buff *skb, struct lb_job *job, __u32 hops)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	__u64 bytes = lb_converted_header_bytes(job, packet->fragment);
	int room = lb_growth(job, packet->fragment) + rewrite_header_bytes(&packet->tuple) -
		   rewrite_header_bytes(&job->plan.tuple);

	asm volatile("" : "+r"(bytes));
	if (bytes < sizeof(struct iphdr) || bytes > LB_HEADER_BYTES_MAX ||
	    !(packet->tuple.ipv6 ? lb_header_to_ipv4(skb, job, hops)
				 : lb_header_to_ipv6(skb, job, hops)))
		return false;
	return lb_change_version(skb, job) &&
	       (!room ||
		!bpf_skb_adjust_room(skb, room, BPF_ADJ_ROOM_NET, BPF_F_ADJ_ROOM_FIXED_GSO)) &&
	       !bpf_skb_store_bytes(skb, packet->l3_offset, &job->header, bytes,
				    BPF_F_RECOMPUTE_CSUM) &&
	       (!packet_has_ports(packet) || lb_convert_ports(skb, job, packet->l3_offset + bytes));
}

/* The error of the other version that says the same. A parameter problem has none: type 0. */
LB_INLINE struct icmp_header lb_convert_icmp(struct icmp_header icmp, bool to_ipv6)
{
	__u32 mtu = bpf_ntohl(icmp.mtu);

	if (to_ipv6) {
		mtu = (__u16)mtu + LB_VERSIONS_APART;
		if (icmp.type == ICMP4_TIME_EXCEEDED)
			return (struct icmp_header){ ICMP6_TIME_EXCEEDED, .code = icmp.code };
		if (icmp.type != ICMP4_UNREACHABLE)
			return (struct icmp_header){};
		if (icmp.code == LB_ICMP4_FRAGMENTATION_NEEDED)
			return icmp_too_big(true, mtu > LB_IPV6_MTU_MIN ? mtu : LB_IPV6_MTU_MIN);
		return (struct icmp_header){ ICMP6_UNREACHABLE,
					     .code = icmp.code == LB_ICMP4_PORT_UNREACHABLE
							     ? LB_ICMP6_PORT_UNREACHABLE
							     : LB_ICMP6_ADDRESS_UNREACHABLE };
	}
	if (icmp.type == ICMP6_TIME_EXCEEDED)
		return (struct icmp_header){ ICMP4_TIME_EXCEEDED, .code = icmp.code };
	if (icmp.type == ICMP6_TOO_BIG)
		return icmp_too_big(false,
				    mtu - LB_VERSIONS_APART - sizeof(struct parse_extension));
	if (icmp.type != ICMP6_UNREACHABLE)
		return (struct icmp_header){};
	return (struct icmp_header){ ICMP4_UNREACHABLE,
				     .code = icmp.code == LB_ICMP6_PORT_UNREACHABLE
						     ? LB_ICMP4_PORT_UNREACHABLE
						     : LB_ICMP4_HOST_UNREACHABLE };
}

/* Writes both IP headers of an error that has the room for them. */
LB_SHARED int lb_write_error(struct __sk_buff *skb, const struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet_tuple *to = &job->plan.tuple;
	const struct packet *quoted = &job->quoted;
	__u32 at = job->packet.l3_offset,
	      bytes = rewrite_header_bytes(to) + sizeof(struct icmp_header);

	return !rewrite_new_header(skb, false, at, to, false,
				   to->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
				   bytes + sizeof(struct udphdr)) &&
	       !rewrite_new_header(skb, false, at + bytes, to, true, to->protocol,
				   quoted->ip_bytes - (quoted->l4_offset - quoted->l3_offset));
}

/* Makes an error anew by its plan. It quotes the eight bytes of the transport header that it must.
 */
LB_SHARED int lb_convert_error(struct __sk_buff *skb, const struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet_tuple *to = &job->plan.tuple;
	__u32 icmp_at = job->packet.l3_offset + rewrite_header_bytes(to);
	__u32 quote_at = icmp_at + sizeof(struct icmp_header) + rewrite_header_bytes(to);
	__u32 end = quote_at + sizeof(struct udphdr);
	struct icmp_header icmp;
	struct udphdr quote;

	if (bpf_skb_load_bytes(skb, job->packet.l4_offset, &icmp, sizeof(icmp)) ||
	    bpf_skb_load_bytes(skb, job->quoted.l4_offset, &quote, sizeof(quote)))
		return false;
	icmp = lb_convert_icmp(icmp, to->ipv6);
	quote.source = to->dst_port;
	quote.dest = to->src_port;
	/* A change of length makes the kernel forget any sum that a device gave the packet. */
	if (!icmp.type || !lb_change_version(skb, job) || bpf_skb_change_tail(skb, end + 1, 0) ||
	    bpf_skb_change_tail(skb, end, 0) || !lb_write_error(skb, job) ||
	    bpf_skb_store_bytes(skb, icmp_at, &icmp, sizeof(icmp), 0) ||
	    bpf_skb_store_bytes(skb, quote_at, &quote, sizeof(quote), 0))
		return false;

	__u64 sum = icmp_sum(skb, icmp_at, end);

	if (to->ipv6)
		sum += csum_addresses(to) + bpf_htons(end - icmp_at) + bpf_htons(IPPROTO_ICMPV6);
	icmp.check = ~csum_fold(sum);
	return !bpf_skb_store_bytes(skb, icmp_at, &icmp, sizeof(icmp), 0);
}
