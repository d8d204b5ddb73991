/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Lets the host's firewall judge a packet that has no flow.
 *
 * No helper runs netfilter, so the packet goes up the stack as if for a local server, with a tag in
 * its priority. If it gets to the end of the input hook, a chain of lbd's (act/nftables.c) sends a
 * copy to loopback and drops it, before connection tracking has confirmed it. At loopback's egress
 * the copy is put back where the packet arrived, now marked as judged. None of this needs lbd to
 * run, and if any part is missing, no flow opens. If a rule overwrites the priority, lbd's chains
 * tag the packet again.
 */
#pragma once

#include "bpf/lb/hop.h"
#include "bpf/lb/slow.h"
#include <vnf/bpf/upcall.h>

#include <linux/if_packet.h>

#define LB_ARRIVAL_BITS 12

/* The tags are also in tc_index, behind this. Netfilter can neither read nor change that. */
#define LB_SPARE_TAG 0xb400U
#define LB_SPARE_TAGS (LB_TAG_LOST - 1)

/* Where packets arrived. The kernel forgets that in a VRF, and when it cuts IPv6 up again. */
LB_MAP(lb_arrivals, BPF_MAP_TYPE_ARRAY, 0, __u32, __u32, 1 << LB_ARRIVAL_BITS);

LB_INLINE __u32 *lb_arrival_of(const struct packet_tuple *tuple)
{
	__u32 key = lb_spread(tuple->src.words[3] ^ tuple->src.words[1], tuple->dst.words[3],
			      LB_ARRIVAL_BITS);

	return bpf_map_lookup_elem(&lb_arrivals, &key);
}

/* Whether there may be a firewall to obey. */
LB_INLINE bool lb_is_guarded(const struct lb_job *job)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	return state && state->obeys && job->now >= state->unguarded_until;
}

/* Whether the kernel is sure to take the packet, whatever rp_filter and the like are set to. */
LB_INLINE bool lb_is_plain(void *ctx, bool xdp, __u32 ifindex, struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	const struct packet_tuple *tuple = &packet->tuple;

	if (!packet_is_unicast(tuple, &tuple->src) ||
	    (!packet->fragment &&
	     packet->l4_offset != packet->l3_offset + rewrite_header_bytes(tuple)))
		return false;
	job->hop = (struct lb_hop){ tuple->dst, tuple->src, ifindex, .size_bytes = 1 };
	return lb_route_find(ctx, xdp, true, job) <= LB_ROUTE_BY_NEIGHBOUR &&
	       job->hop.ifindex == ifindex;
}

LB_INLINE bool lb_needs_verdict(void *ctx, bool xdp, __u32 ifindex, struct lb_job *job)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	struct lb_service *service = lb_service_at(LB_TABLES, job->plan.service);

	if (!state || !service || !state->obeys || job->origin != LB_FROM_NETWORK || job->returned)
		return false;
	if (!job->judged &&
	    (lb_is_guarded(job) || state->slow || !lb_is_plain(ctx, xdp, ifindex, job)))
		return true;
	if (!service->admitted)
		service->admitted = true;
	return false;
}

LB_SHARED int lb_needs_verdict_skb(struct __sk_buff *skb, struct lb_job *job)
{
	return job && lb_needs_verdict(skb, false, skb->ifindex, job);
}

LB_SHARED int lb_needs_verdict_xdp(struct xdp_md *xdp, struct lb_job *job)
{
	return job && lb_needs_verdict(xdp, true, xdp->ingress_ifindex, job);
}

LB_INLINE void lb_note_arrival(const struct __sk_buff *skb, const struct packet *packet)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	__u32 *arrival = packet->fragment || (state && state->vrf_ifindex)
				 ? lb_arrival_of(&packet->tuple)
				 : NULL;

	if (arrival)
		*arrival = skb->ifindex;
}

LB_INLINE void lb_tag(struct __sk_buff *skb, const struct packet *packet, __u32 tags)
{
	lb_note_arrival(skb, packet);
	skb->priority = LB_TAG | tags | (packet->dont_fragment ? 0 : LB_TAG_MAY_FRAGMENT);
	skb->tc_index = LB_SPARE_TAG | (skb->priority & LB_SPARE_TAGS);
}

/* A packet with no spare tags was tagged by lbd's chains. */
LB_INLINE void lb_recover_tags(struct __sk_buff *skb)
{
	__u32 spare = skb->tc_index;

	skb->tc_index = 0;
	if (!(skb->priority & LB_TAG_LOST))
		return;
	if ((spare & ~LB_SPARE_TAGS) == LB_SPARE_TAG)
		skb->priority = LB_TAG | (spare & LB_SPARE_TAGS);
	else if (lb_has_slow())
		skb->priority = LB_TAG | LB_TAG_MAY_FRAGMENT | LB_TAG_DECRYPTED | LB_TAG_COVERED;
	else
		skb->priority = LB_TAG | LB_TAG_MAY_FRAGMENT;
}

/* Returns an enum lb_placement: LB_PLACED_LOCAL for the address of no service, too. */
LB_SHARED int lb_placement_of(const union packet_address *address)
{
	if (!address)
		return LB_PLACED_LOCAL;

	const struct lb_endpoint *endpoint = lb_endpoint_find(address, 0, IPPROTO_TCP);

	if (!endpoint || !endpoint->service)
		endpoint = lb_endpoint_find(address, 0, IPPROTO_UDP);

	const struct lb_address *record =
		endpoint ? lb_address_at(LB_TABLES, endpoint->address) : NULL;

	return record ? record->placement : LB_PLACED_LOCAL;
}

/* Sends the packet up, with the job's tags. It is unanswered until it is back. */
LB_SHARED int lb_ask_firewall(struct __sk_buff *skb, const struct lb_job *job)
{
	if (!job)
		return TC_ACT_SHOT;

	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	const struct lb_link *link = lb_link_of(skb->ifindex);
	struct lb_service *service = lb_service_at(LB_TABLES, job->plan.service);

	if (!state || !link || !service)
		return TC_ACT_SHOT;

	__u32 epoch = state->epoch & LB_TAG_EPOCH;

	__sync_fetch_and_add(&service->unanswered[epoch], 1);
	lb_tag(skb, &job->packet, job->tags | epoch);
	/* Under br_netfilter the prerouting hook, and so lbd's chains there, have run already. */
	if (link->flags & LB_LINK_BRIDGE) {
		if (job->tags & LB_TAG_EARLY ||
		    lb_placement_of(&job->packet.tuple.dst) == LB_PLACED_ROUTED)
			skb->mark |= LB_LOCAL_MARK;
	} else if (state->disguises) {
		bpf_skb_change_type(skb, PACKET_MULTICAST);
	}
	return TC_ACT_UNSPEC;
}

/* Making the copy has cost it a hop, and set its DF bit. */
LB_INLINE bool lb_restore_header(struct __sk_buff *skb, const struct packet *packet)
{
	if (packet->tuple.ipv6) {
		struct ipv6hdr *ip = parse_at(parse_span(skb), ETH_HLEN, sizeof(*ip));

		if (ip)
			ip->hop_limit++;
		return ip;
	}

	struct iphdr *ip = parse_at(parse_span(skb), ETH_HLEN, sizeof(*ip));

	if (!ip)
		return false;

	__u32 before = ip->frag_off | (__u32)bpf_htons(ip->ttl << 8) << 16;

	ip->ttl++;
	if (skb->priority & LB_TAG_MAY_FRAGMENT)
		ip->frag_off &= ~bpf_htons(PARSE_IP_DF);
	return !bpf_l3_csum_replace(skb, ETH_HLEN + __builtin_offsetof(struct iphdr, check), before,
				    ip->frag_off | (__u32)bpf_htons(ip->ttl << 8) << 16,
				    sizeof(before));
}

/* At loopback's egress: puts the copy of a packet that has passed back where that arrived. */
LB_SHARED int lb_hand_back(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job || parse_skb(skb, true, &job->packet) != PARSE_OK)
		return TC_ACT_SHOT;

	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	__u32 ifindex = skb->ingress_ifindex;

	if (!ifindex || (state && ifindex == state->vrf_ifindex)) {
		const __u32 *arrival = lb_arrival_of(&job->packet.tuple);

		ifindex = arrival ? *arrival : 0;
	}

	const struct lb_link *link = lb_link_of(ifindex);

	lb_recover_tags(skb);
	if (!link || !lb_restore_header(skb, &job->packet))
		return TC_ACT_SHOT;

	/* The sender's address is lost, and stays zero. */
	__u16 macs[ETH_ALEN] = { link->mac[0], link->mac[1], link->mac[2] };

	if (bpf_skb_store_bytes(skb, 0, macs, sizeof(macs), 0))
		return TC_ACT_SHOT;
	/* The redirect takes this header out of a device's sum, which never had it. */
	bpf_csum_update(skb, macs[0] + macs[1] + macs[2] + (__u16)skb->protocol);
	/* As a listener's packet, so that the suite's programs know that they have met it. */
	skb->cb[UPCALL_CB_MAGIC] = UPCALL_MAGIC;
	skb->cb[UPCALL_CB_IFINDEX] = ifindex;
	skb->cb[UPCALL_CB_TAP] = LB_LOOPBACK_IFINDEX;
	skb->cb[UPCALL_CB_COOKIE_LOW] = skb->priority;
	return bpf_redirect(ifindex, BPF_F_INGRESS);
}

/* Notes in the job whether lb_hand_back() has sent the packet. */
LB_INLINE void lb_take_verdict(struct __sk_buff *skb, struct lb_job *job)
{
	if (!upcall_is_repeat(skb) || skb->cb[UPCALL_CB_TAP] != LB_LOOPBACK_IFINDEX)
		return;
	skb->cb[UPCALL_CB_MAGIC] = 0;
	job->tags = skb->cb[UPCALL_CB_COOKIE_LOW] & ~LB_TAG_MASK;
	job->judged = !(job->tags & LB_TAG_EARLY);
}

LB_INLINE void lb_count_answer(const struct lb_job *job)
{
	struct lb_service *service = lb_service_at(LB_TABLES, job->plan.service);

	if (service && job->plan.service && !(job->tags & LB_TAG_DECRYPTED))
		__sync_fetch_and_add(&service->unanswered[job->tags & LB_TAG_EPOCH], -1);
}
