/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Reads, translates and makes ICMP errors, for IPv4 and IPv6. An error travels against the packet
 * that it quotes, so it belongs with the reverse of that packet's tuple. `ctx` and `xdp` are as in
 * <vnf/bpf/rewrite.h>.
 */
#pragma once

#include <vnf/bpf/rewrite.h>

#define ICMP_QUOTE_BYTES 256 /* the most that icmp_answer() quotes */

struct icmp_header {
	__u8 type, code;
	__sum16 check;
	__be32 mtu;
};

enum icmp_type {
	ICMP4_UNREACHABLE = 3,
	ICMP4_TIME_EXCEEDED = 11,
	ICMP4_PARAMETER_PROBLEM = 12,
	ICMP6_UNREACHABLE = 1,
	ICMP6_TOO_BIG = 2,
	ICMP6_TIME_EXCEEDED = 3,
	ICMP6_PARAMETER_PROBLEM = 4,
};

PARSE_INLINE bool icmp_is_error(const struct packet *packet)
{
	__u8 type = packet->icmp_type;

	if (!type || packet->fragment)
		return false;
	if (packet->tuple.ipv6)
		return packet->tuple.protocol == IPPROTO_ICMPV6 && type <= ICMP6_PARAMETER_PROBLEM;
	return packet->tuple.protocol == IPPROTO_ICMP &&
	       (type == ICMP4_UNREACHABLE || type == ICMP4_TIME_EXCEEDED ||
		type == ICMP4_PARAMETER_PROBLEM);
}

/* A frame may go on after its packet, with padding or a trailer that no checksum covers. */
PARSE_INLINE bool icmp_reaches(const struct packet *error, __u32 offset)
{
	return offset <= error->l3_offset + error->ip_bytes;
}

/* Returns false unless the error quotes the start of a packet from the error's own destination. */
PARSE_INLINE bool icmp_parse_quote(void *ctx, bool xdp, const struct packet *error,
				   struct packet *quoted)
{
	__builtin_memset(quoted, 0, sizeof(*quoted));
	if (!xdp && !parse_pull(ctx))
		return false;

	struct parse_span span = parse_span_any(ctx, xdp);
	__be16 type = bpf_htons(error->tuple.ipv6 ? ETH_P_IPV6 : ETH_P_IP);

	quoted->tuple.vlan = error->tuple.vlan;
	return parse_ip(span, error->l4_offset + sizeof(struct icmp_header), type, quoted) ==
		       PARSE_OK &&
	       quoted->fragment != PACKET_LATER_FRAGMENT &&
	       (!packet_has_ports(quoted) || parse_ports(span, quoted) == PARSE_OK) &&
	       icmp_reaches(error, quoted->l4_offset + sizeof(struct udphdr)) &&
	       packet_same_address(&quoted->tuple.src, &error->tuple.dst);
}

/*
 * Translates the quote of an error whose flow is rewritten to `to`. Then makes `to` what the error
 * itself must be rewritten to: it keeps its source if the flow's packets keep theirs.
 */
PARSE_INLINE long icmp_rewrite_quote(void *ctx, bool xdp, const struct packet *error,
				     const struct packet *quoted, struct packet_tuple *to)
{
	struct rewrite_change change;
	long unmended = 1;

	packet_reverse(to);
	if (rewrite_fields(ctx, xdp, quoted, to, 0, &change))
		return -1;
	packet_reverse(to);
	if (packet_same_address(&to->src, &quoted->tuple.dst))
		to->src = error->tuple.src;

	__u64 both = (__u64)change.addresses + change.ports;
	__u64 sum = quoted->tuple.ipv6 ? both : change.ports;

	if (rewrite_has_pseudo_header(quoted) && icmp_reaches(error, csum_offset(quoted) + 2))
		unmended = rewrite_checksum(ctx, xdp, csum_offset(quoted), both,
					    quoted->tuple.protocol == IPPROTO_UDP);
	/* A mended checksum within the quote cancels the changes that it covers. */
	if (!unmended)
		sum = csum_change(both, sum);
	return unmended < 0 ?: rewrite_checksum(ctx, xdp, csum_offset(error), sum, false);
}

/* Both ends are multiples of four bytes from the IP header. */
__noinline __u32 icmp_sum(struct __sk_buff *skb, __u32 from, __u32 to)
{
	__u64 sum = 0;

	for (__u64 at = 0; at < ICMP_QUOTE_BYTES && from + at < to; at += sizeof(__be32)) {
		__be32 word = 0;

		bpf_skb_load_bytes(skb, from + at, &word, sizeof(word));
		sum += word;
	}
	return csum_fold32(sum);
}

/*
 * A device may still be due to finish the checksum of what is now only quoted, which would spoil
 * the ICMP checksum, and eBPF cannot call that off. So give the field the one value that finishing
 * leaves as it is: f = ~(rest + f), which is half of ~rest.
 */
PARSE_INLINE void icmp_settle_checksum(struct __sk_buff *skb, const struct packet *packet,
				       __u32 end)
{
	__u16 field = 0;

	if (!packet_has_ports(packet) ||
	    bpf_skb_store_bytes(skb, csum_offset(packet), &field, sizeof(field), 0))
		return;
	field = ~csum_fold(icmp_sum(skb, packet->l4_offset, end));
	field = field >> 1 | field << 15;
	bpf_skb_store_bytes(skb, csum_offset(packet), &field, sizeof(field), 0);
}

/* The header of the error that tells a sender the MTU of its path. */
PARSE_INLINE struct icmp_header icmp_too_big(bool ipv6, __u16 mtu)
{
	return (struct icmp_header){ ipv6 ? ICMP6_TOO_BIG : ICMP4_UNREACHABLE, ipv6 ? 0 : 4,
				     .mtu = bpf_htonl(mtu) };
}

/*
 * At tc, turns a packet with no tag in its frame into an error about it, from its destination to
 * its source. The caller then writes the Ethernet header, and sends it.
 */
PARSE_INLINE long icmp_answer(struct __sk_buff *skb, const struct packet *packet,
			      struct icmp_header icmp)
{
	__u32 quoted = (packet->ip_bytes ?: ICMP_QUOTE_BYTES) & ~3U; /* BIG TCP states no length */
	__u32 ip_bytes = rewrite_header_bytes(&packet->tuple);

	quoted = quoted < ICMP_QUOTE_BYTES ? quoted : ICMP_QUOTE_BYTES;

	__u32 end = packet->l3_offset + quoted;
	__u64 sum = bpf_htons(icmp.type << 8 | icmp.code) + (__u64)icmp.mtu;

	if (end > skb->len || bpf_skb_change_tail(skb, end, 0))
		return -1;
	icmp_settle_checksum(skb, packet, end);
	if (packet->tuple.ipv6)
		sum += csum_addresses(&packet->tuple) + bpf_htons(sizeof(icmp) + quoted) +
		       bpf_htons(IPPROTO_ICMPV6);
	icmp.check = ~csum_fold(sum + icmp_sum(skb, packet->l3_offset, end));
	return bpf_skb_adjust_room(skb, ip_bytes + sizeof(icmp), BPF_ADJ_ROOM_MAC, 0) ||
	       rewrite_store(skb, false, packet->l3_offset + ip_bytes, &icmp, sizeof(icmp)) ||
	       rewrite_new_header(skb, false, packet->l3_offset, &packet->tuple, true,
				  packet->tuple.ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
				  sizeof(icmp) + quoted);
}
