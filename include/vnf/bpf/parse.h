/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A packet parser for tc and XDP. It reads Ethernet with up to two VLAN tags or bare IP, IPv4
 * options, up to six IPv6 extension headers, fragments and ports. Most programs need only
 * parse_skb() or parse_xdp(), at the end:
 *
 *	struct packet packet;
 *
 *	if (parse_skb(skb, true, &packet) != PARSE_OK)
 *		return TC_ACT_UNSPEC;
 *
 * Each of the steps takes the offset of its header, and fills its part of a zeroed struct packet.
 */
#pragma once

#include <vnf/bpf/packet.h>

#include <stdbool.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define PARSE_INLINE static __always_inline __attribute__((unused))

#define PARSE_OFFSET_MAX 1024 /* no header is looked for further in */
#define PARSE_VLANS_MAX 2
#define PARSE_EXTENSIONS_MAX 6

#define PARSE_IP_DF 0x4000
#define PARSE_IP_MF 0x2000
#define PARSE_IP_OFFSET 0x1fff
#define PARSE_IPV6_OFFSET 0xfff8
#define PARSE_IPV6_MF 0x0001
#define PARSE_VLAN_ID 0x0fff

/* After a failure in a later step, what the earlier steps found is still filled in. */
enum parse_result {
	PARSE_OK,
	PARSE_NOT_IP,
	PARSE_TRUNCATED,
	PARSE_MALFORMED,
};

struct parse_span {
	void *start, *end;
};

/* The barrier keeps the compiler from copying them as 32-bit values, which the verifier rejects. */
PARSE_INLINE struct parse_span parse_span_of(const __u32 *data, const __u32 *data_end)
{
	struct parse_span span = { (void *)(long)*(const volatile __u32 *)data,
				   (void *)(long)*(const volatile __u32 *)data_end };

	asm volatile("" : "+r"(span.start), "+r"(span.end));
	return span;
}

/* The bytes of a tc or XDP context. Take it again after any helper that may change the packet. */
#define parse_span(ctx) parse_span_of(&(ctx)->data, &(ctx)->data_end)

PARSE_INLINE struct parse_span parse_span_any(void *ctx, bool xdp)
{
	return xdp ? parse_span((struct xdp_md *)ctx) : parse_span((struct __sk_buff *)ctx);
}

/* `size` bytes at `offset`, or NULL if the packet is shorter. `size` must be a constant. */
PARSE_INLINE void *parse_at(struct parse_span span, __u64 offset, __u32 size)
{
	if (!__builtin_constant_p(offset))
		asm volatile("" : "+r"(offset));
	if (offset > PARSE_OFFSET_MAX)
		return NULL;

	void *at = span.start + offset;

	asm volatile("" : "+r"(at));
	return at + size > span.end ? NULL : at;
}

/* Whether it has a TCP or UDP header. */
PARSE_INLINE bool packet_has_ports(const struct packet *packet)
{
	return (packet->tuple.protocol == IPPROTO_TCP || packet->tuple.protocol == IPPROTO_UDP) &&
	       packet->fragment != PACKET_LATER_FRAGMENT;
}

/* Sets l3_offset and the VLAN id, and returns the EtherType: 0 if the frame is cut short. */
PARSE_INLINE __be16 parse_ethernet(struct parse_span span, struct packet *packet)
{
	const struct ethhdr *ethernet = parse_at(span, 0, sizeof(*ethernet));

	if (!ethernet)
		return 0;

	__be16 type = ethernet->h_proto;

	packet->l3_offset = sizeof(*ethernet);
#pragma unroll
	for (int i = 0; i < PARSE_VLANS_MAX; i++) {
		if (type != bpf_htons(ETH_P_8021Q) && type != bpf_htons(ETH_P_8021AD))
			break;

		const __be16 *tag = parse_at(span, packet->l3_offset, 2 * sizeof(*tag));

		if (!tag)
			return 0;
		packet->tuple.vlan = bpf_ntohs(tag[0]) & PARSE_VLAN_ID;
		packet->l3_offset += 2 * sizeof(*tag);
		type = tag[1];
	}
	return type;
}

/* Written at once, since a CPU stalls on reading as one what it has just written as two. */
PARSE_INLINE __u64 parse_mapped_half(__be32 address)
{
	return (union packet_address){ .words = { 0, 0, bpf_htonl(0xffff), address } }.halves[1];
}

PARSE_INLINE void parse_ipv4_fields(const struct iphdr *ip, struct packet *packet)
{
	packet->tuple.src.halves[1] = parse_mapped_half(ip->saddr);
	packet->tuple.dst.halves[1] = parse_mapped_half(ip->daddr);
	packet->tuple.protocol = ip->protocol;
	packet->ip_bytes = bpf_ntohs(ip->tot_len);
	packet->ttl = ip->ttl;
	packet->dont_fragment = !!(ip->frag_off & bpf_htons(PARSE_IP_DF));
}

PARSE_INLINE enum parse_result parse_ipv4(struct parse_span span, __u32 offset,
					  struct packet *packet)
{
	const struct iphdr *ip = parse_at(span, offset, sizeof(*ip));

	if (!ip)
		return PARSE_TRUNCATED;
	if (ip->version != 4 || ip->ihl < 5)
		return PARSE_MALFORMED;
	parse_ipv4_fields(ip, packet);
	packet->l4_offset = offset + ip->ihl * 4;
	if (ip->frag_off & bpf_htons(PARSE_IP_MF | PARSE_IP_OFFSET)) {
		packet->fragment_id = ip->id;
		packet->fragment = ip->frag_off & bpf_htons(PARSE_IP_OFFSET)
					   ? PACKET_LATER_FRAGMENT
					   : PACKET_FIRST_FRAGMENT;
	}
	return PARSE_OK;
}

struct parse_extension {
	__u8 next, length;
	__be16 fragment_offset; /* these two in a fragment header alone */
	__be32 fragment_id;
};

PARSE_INLINE bool parse_is_extension(__u8 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
	       protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

PARSE_INLINE enum parse_result parse_extensions(struct parse_span span, struct packet *packet)
{
	for (int i = 0; i < PARSE_EXTENSIONS_MAX && parse_is_extension(packet->tuple.protocol);
	     i++) {
		const struct parse_extension *header =
			parse_at(span, packet->l4_offset, sizeof(*header));

		if (!header)
			return packet->l4_offset > PARSE_OFFSET_MAX ? PARSE_MALFORMED
								    : PARSE_TRUNCATED;

		bool is_fragment = packet->tuple.protocol == IPPROTO_FRAGMENT;

		packet->tuple.protocol = header->next;
		packet->l4_offset += is_fragment ? sizeof(*header) : (header->length + 1) * 8U;
		if (!is_fragment)
			continue;
		packet->fragment_id = header->fragment_id;
		if (header->fragment_offset & bpf_htons(PARSE_IPV6_OFFSET)) {
			packet->fragment = PACKET_LATER_FRAGMENT;
			return PARSE_OK;
		}
		if (header->fragment_offset & bpf_htons(PARSE_IPV6_MF))
			packet->fragment = PACKET_FIRST_FRAGMENT;
	}
	/* A checksum that lay out of reach could not be mended. */
	if (packet->l4_offset > PARSE_OFFSET_MAX - sizeof(struct tcphdr))
		return PARSE_MALFORMED;
	return parse_is_extension(packet->tuple.protocol) ? PARSE_MALFORMED : PARSE_OK;
}

/* On the wire such an address is a forgery: it would pass for the IPv4 address that it holds. */
PARSE_INLINE bool parse_is_mapped(const union packet_address *address)
{
	return !address->halves[0] && address->words[2] == bpf_htonl(0xffff);
}

PARSE_INLINE void parse_ipv6_fields(const struct ipv6hdr *ip, struct packet *packet)
{
	__builtin_memcpy(packet->tuple.src.words, ip->saddr.in6_u.u6_addr32, sizeof(ip->saddr));
	__builtin_memcpy(packet->tuple.dst.words, ip->daddr.in6_u.u6_addr32, sizeof(ip->daddr));
	packet->tuple.ipv6 = true;
	packet->tuple.protocol = ip->nexthdr;
	packet->ip_bytes = sizeof(*ip) + bpf_ntohs(ip->payload_len);
	packet->ttl = ip->hop_limit;
	packet->dont_fragment = true;
}

PARSE_INLINE enum parse_result parse_ipv6(struct parse_span span, __u32 offset,
					  struct packet *packet)
{
	const struct ipv6hdr *ip = parse_at(span, offset, sizeof(*ip));

	if (!ip)
		return PARSE_TRUNCATED;
	if (ip->version != 6)
		return PARSE_MALFORMED;
	parse_ipv6_fields(ip, packet);
	packet->l4_offset = offset + sizeof(*ip);
	if (parse_is_mapped(&packet->tuple.src) || parse_is_mapped(&packet->tuple.dst))
		return PARSE_MALFORMED;
	return parse_extensions(span, packet);
}

PARSE_INLINE enum parse_result parse_ip(struct parse_span span, __u32 offset, __be16 type,
					struct packet *packet)
{
	packet->l3_offset = offset;
	if (type == bpf_htons(ETH_P_IP))
		return parse_ipv4(span, offset, packet);
	if (type == bpf_htons(ETH_P_IPV6))
		return parse_ipv6(span, offset, packet);
	return PARSE_NOT_IP;
}

PARSE_INLINE void parse_tcp_fields(const struct tcphdr *tcp, struct packet *packet)
{
	packet->tuple.src_port = tcp->source;
	packet->tuple.dst_port = tcp->dest;
	packet->tcp_seq = bpf_ntohl(tcp->seq);
	packet->tcp_ack = bpf_ntohl(tcp->ack_seq);
	packet->tcp_flags = ((const __u8 *)tcp)[13];
	packet->tcp_header_bytes = tcp->doff * 4;
}

PARSE_INLINE enum parse_result parse_tcp(struct parse_span span, struct packet *packet)
{
	const struct tcphdr *tcp = parse_at(span, packet->l4_offset, sizeof(*tcp));

	if (!tcp)
		return PARSE_TRUNCATED;
	parse_tcp_fields(tcp, packet);
	return tcp->doff < 5 ? PARSE_MALFORMED : PARSE_OK;
}

/* Eight bytes are all that UDP and ICMP have, and all that an ICMP error is sure to quote. */
PARSE_INLINE enum parse_result parse_ports(struct parse_span span, struct packet *packet)
{
	const struct udphdr *header = parse_at(span, packet->l4_offset, sizeof(*header));

	if (!header)
		return PARSE_TRUNCATED;
	if (packet->tuple.protocol == IPPROTO_ICMP || packet->tuple.protocol == IPPROTO_ICMPV6) {
		packet->icmp_type = *(const __u8 *)header;
	} else {
		packet->tuple.src_port = header->source;
		packet->tuple.dst_port = header->dest;
	}
	return PARSE_OK;
}

PARSE_INLINE enum parse_result parse_transport(struct parse_span span, struct packet *packet)
{
	__u8 protocol = packet->tuple.protocol;

	if (packet->fragment == PACKET_LATER_FRAGMENT)
		return PARSE_OK;
	if (protocol == IPPROTO_TCP)
		return parse_tcp(span, packet);
	if (protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP || protocol == IPPROTO_ICMP ||
	    protocol == IPPROTO_ICMPV6)
		return parse_ports(span, packet);
	return PARSE_OK;
}

/* A whole frame. `bare_type` is the EtherType on a device with no link layer, else 0. */
PARSE_INLINE enum parse_result parse_frame(struct parse_span span, __be16 bare_type,
					   struct packet *packet)
{
	__builtin_memset(packet, 0, sizeof(*packet));

	__be16 type = bare_type ?: parse_ethernet(span, packet);

	if (!type)
		return PARSE_TRUNCATED;
	return parse_ip(span, packet->l3_offset, type, packet) ?: parse_transport(span, packet);
}

/* Whole, and without options. */
PARSE_INLINE bool parse_is_plain_ipv4(const struct iphdr *ip)
{
	return *(const __u8 *)ip == 0x45 &&
	       !(ip->frag_off & bpf_htons(PARSE_IP_MF | PARSE_IP_OFFSET));
}

/* A short cut for most frames: untagged, whole IPv4 without options. False leaves it open. */
PARSE_INLINE bool parse_plain(struct parse_span span, struct packet *packet)
{
	const struct ethhdr *ethernet = parse_at(span, 0, ETH_HLEN + sizeof(struct iphdr));
	const struct iphdr *ip = (const void *)(ethernet + 1);

	if (!ethernet || ethernet->h_proto != bpf_htons(ETH_P_IP) || !parse_is_plain_ipv4(ip))
		return false;
	*packet = (struct packet){ .l3_offset = ETH_HLEN, .l4_offset = ETH_HLEN + sizeof(*ip) };
	parse_ipv4_fields(ip, packet);
	return parse_transport(span, packet) == PARSE_OK;
}

/* These two are global functions, which the verifier checks once, not for each path. */
__noinline int parse_linear(struct __sk_buff *skb, __u32 bare_type, struct packet *packet)
{
	return packet ? parse_frame(parse_span(skb), bare_type, packet) : PARSE_MALFORMED;
}

__noinline int parse_any_xdp(struct xdp_md *xdp, struct packet *packet)
{
	return packet ? parse_frame(parse_span(xdp), 0, packet) : PARSE_MALFORMED;
}

PARSE_INLINE enum parse_result parse_xdp(struct xdp_md *xdp, struct packet *packet)
{
	return parse_plain(parse_span(xdp), packet) ? PARSE_OK : parse_any_xdp(xdp, packet);
}

/* Makes the headers directly readable, where a driver left them in a page of the payload. */
PARSE_INLINE bool parse_pull(struct __sk_buff *skb)
{
	__u32 wanted = PARSE_OFFSET_MAX + sizeof(struct ipv6hdr);

	return bpf_skb_pull_data(skb, skb->len < wanted ? skb->len : wanted) == 0;
}

/* For tc. `has_ethernet` is false on tun, WireGuard and other devices that carry bare IP. */
PARSE_INLINE enum parse_result parse_skb(struct __sk_buff *skb, bool has_ethernet,
					 struct packet *packet)
{
	__u32 bare_type = has_ethernet ? 0 : skb->protocol ?: ETH_P_LOOP;
	enum parse_result result = has_ethernet && parse_plain(parse_span(skb), packet)
					   ? PARSE_OK
					   : parse_linear(skb, bare_type, packet);

	if (result == PARSE_TRUNCATED && parse_pull(skb))
		result = parse_linear(skb, bare_type, packet);
	if (skb->vlan_present && !packet->tuple.vlan)
		packet->tuple.vlan = skb->vlan_tci & PARSE_VLAN_ID;
	return result;
}
