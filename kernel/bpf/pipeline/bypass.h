/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The short way, for most packets: plain TCP or UDP of a flow whose rule only passes it. It
 * changes nothing unless it deals with the packet in full.
 */
#pragma once

#include "bpf/pipeline/table.h"

INLINE bool is_ordinary(const struct visit *visit)
{
	const struct packet *packet = &visit->packet;

	return packet_has_ports(packet) && !(packet->tcp_flags & PACKET_SYN) &&
	       packet->l3_offset + packet->ip_bytes <= visit->bytes &&
	       !(option(VNF_PIPELINE_CLONE_TUNNELS) && is_tunnel(&packet->tuple));
}

INLINE bool has_short_header(struct __sk_buff *skb, const struct packet *packet)
{
	const __u8 *first = parse_at(parse_span(skb), packet->l4_offset + sizeof(struct udphdr), 1);

	return first && !(*first & QUIC_LONG_HEADER);
}

/* As find_flow(), but only the far part takes the key's address, and that of a copy. */
INLINE struct pipeline_flow *find_flow_inline(const struct packet_tuple *key)
{
	struct near_table *table = near_table();

	if (!table)
		return NULL;

	struct near_place place = near_place_of(table, key);
	__u64 way = near_find(&place, key);

	if (way != NEAR_NO_WAY)
		return &place.slots[way].flow;
	if (!NEAR_READ(place.bucket->far_flows))
		return NULL;

	struct packet_tuple copy = *key;

	return bpf_map_lookup_elem(&vnf_flows, &copy);
}

INLINE bool count_if_passing(struct __sk_buff *skb, struct visit *visit)
{
	struct pipeline_flow *flow;
	struct vnf_pipeline_stats *stats;

	visit->bytes = frame_bytes(skb);
	if (!is_ordinary(visit))
		return false;
	if (skb->vlan_present && !option(VNF_PIPELINE_IGNORE_VLAN))
		visit->packet.tuple.vlan = skb->vlan_tci & PARSE_VLAN_ID;
	set_key(visit, &visit->packet.tuple);
	flow = find_flow_inline(&visit->note.key);
	if (!flow || flow->rule.actions || flow->translated ||
	    (is_watched_for_quic(visit, flow) && !has_short_header(skb, &visit->packet)))
		return false;
	stats = bpf_map_lookup_elem(&vnf_stats, &(__u32){ 0 });
	if (!stats)
		return false;
	read_tag(skb, visit);
	touch(visit, flow);
	count(skb, false, visit, stats);
	note_interfaces(skb, false, visit, flow);
	count_in_flow(skb, false, visit, flow);
	return true;
}

/* Untagged IPv6 with no extension header. */
INLINE bool parse_plain_ipv6(struct parse_span span, struct packet *packet)
{
	const struct ethhdr *ethernet = parse_at(span, 0, ETH_HLEN + sizeof(struct ipv6hdr));
	const struct ipv6hdr *ip = (const void *)(ethernet + 1);

	if (!ethernet || ethernet->h_proto != bpf_htons(ETH_P_IPV6) || ip->version != 6)
		return false;
	*packet = (struct packet){ .tuple = { .protocol = ip->nexthdr, .ipv6 = true },
				   .ip_bytes = sizeof(*ip) + bpf_ntohs(ip->payload_len),
				   .l3_offset = ETH_HLEN,
				   .l4_offset = ETH_HLEN + sizeof(*ip) };
#pragma unroll
	for (int i = 0; i < 4; i++) {
		packet->tuple.src.words[i] = ip->saddr.in6_u.u6_addr32[i];
		packet->tuple.dst.words[i] = ip->daddr.in6_u.u6_addr32[i];
	}
	return !parse_is_mapped(&packet->tuple.src) && !parse_is_mapped(&packet->tuple.dst) &&
	       parse_transport(span, packet) == PARSE_OK;
}

/* Its visit is passed to no function, so the compiler keeps only what is read, in registers. */
__noinline int bypass(struct __sk_buff *skb, __u32 hook)
{
	struct visit visit = { .note.hook = hook, .ifindex = skb->ifindex };

	if (option(VNF_PIPELINE_CLONE_ALL) || upcall_is_repeat(skb))
		return false;
	if (parse_plain(parse_span(skb), &visit.packet))
		return count_if_passing(skb, &visit);
	return parse_plain_ipv6(parse_span(skb), &visit.packet) && count_if_passing(skb, &visit);
}
