/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What comes for a service address that is not the host's, but for none of its services. The host
 * would send it back to the router, until its TTL ends. It takes the way through the firewall
 * instead, where a NAT rule may yet claim it, and what comes back is answered as a host would.
 */
#pragma once

#include "bpf/lb/firewall.h"

#define LB_ARP_REQUEST 1

LB_INLINE bool lb_has_routed(void)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	return state && state->routed;
}

/* Else the address is a real host's, such as the VRRP master, or has just become this one's. */
LB_INLINE bool lb_leads_nowhere(struct __sk_buff *skb, const struct packet_tuple *tuple, __u32 tun)
{
	struct bpf_fib_lookup fib = { .ifindex = skb->ifindex, .tot_len = 1 };

	lb_fib_ask(&fib, tuple->ipv6, &tuple->src, &tuple->dst);

	long result = lb_fib_lookup(skb, &fib);
	union packet_address hop = tuple->dst;

	if (tuple->ipv6)
		__builtin_memcpy(hop.words, fib.ipv6_dst, sizeof(hop));
	else
		hop.words[3] = fib.ipv4_dst;
	return (result == BPF_FIB_LKUP_RET_SUCCESS || result == BPF_FIB_LKUP_RET_NO_NEIGH) &&
	       (fib.ifindex == tun ||
		(fib.ifindex == skb->ifindex && !packet_same_address(&hop, &tuple->dst)));
}

/* For a packet from the network that no stage wants. */
LB_SHARED int lb_on_unserved(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return TC_ACT_UNSPEC;

	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	const struct packet *packet = &job->packet;
	enum lb_placement placement = lb_placement_of(&packet->tuple.dst);

	if (!state || placement == LB_PLACED_LOCAL)
		return TC_ACT_UNSPEC;
	if (job->judged)
		return lb_drop(job, LB_DROP_NONE);
	if (packet->fragment == PACKET_LATER_FRAGMENT ||
	    (placement == LB_PLACED_ROUTED &&
	     !lb_leads_nowhere(skb, &packet->tuple, state->tun_ifindex)))
		return TC_ACT_UNSPEC;
	lb_tag(skb, packet, LB_TAG_UNSERVED | (state->slow ? LB_TAG_COVERED : 0));
	/* Without lbd's chains, it would reach the host's servers. */
	if (placement == LB_PLACED_CLAIMED && state->disguises)
		bpf_skb_change_type(skb, PACKET_MULTICAST);
	return TC_ACT_UNSPEC;
}

struct lb_arp {
	__be16 hardware_type, protocol_type;
	__u8 hardware_bytes, protocol_bytes;
	__be16 operation;
	__u8 sender[ETH_ALEN + sizeof(__be32)], target_mac[ETH_ALEN];
	__be32 target;
};

/* A claimed address may be another host's, as it is while this one is a VRRP standby. */
LB_SHARED int lb_on_arp(struct __sk_buff *skb)
{
	union packet_address target = {};
	struct lb_arp arp;

	if (!lb_has_routed() || bpf_skb_load_bytes(skb, ETH_HLEN, &arp, sizeof(arp)) ||
	    arp.operation != bpf_htons(LB_ARP_REQUEST))
		return TC_ACT_UNSPEC;
	target.halves[1] = parse_mapped_half(arp.target);
	return lb_placement_of(&target) == LB_PLACED_CLAIMED ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}
