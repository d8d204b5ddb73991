/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Carries a plan out, at tc or at XDP. */
#pragma once

#include "bpf/lb/admit.h"
#include "bpf/lb/afresh.h"
#include "bpf/lb/answer.h"
#include "bpf/lb/firewall.h"
#include <vnf/bpf/xdp.h>

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} lb_ring SEC(".maps");

/* Returns the action for tc, or a negative errno if lbd is gone or behind. */
LB_SHARED int lb_upcall_send(struct __sk_buff *skb, struct lb_job *job, __u32 reason, __u32 value)
{
	if (!job || job->origin != LB_FROM_NETWORK)
		return -ENOTCONN;

	const struct packet *packet = &job->packet;
	struct upcall_layout layout = { packet->l3_offset, packet->fragment ? 0 : packet->l4_offset,
					packet->tuple.protocol, reason != LB_UPCALL_SCHEDULE };

	job->upcall.reason = reason;
	job->upcall.value = value;
	return upcall_hand(skb, &lb_ring, &layout, &job->upcall, sizeof(job->upcall));
}

/* The redirects want an Ethernet header, and take it off again for a device that has none. */
LB_INLINE struct ethhdr *lb_ethernet_of(struct __sk_buff *skb, const struct packet *packet)
{
	if (!packet->l3_offset && bpf_skb_change_head(skb, ETH_HLEN, 0))
		return NULL;

	struct ethhdr *ethernet = parse_at(parse_span(skb), 0, sizeof(*ethernet));

	if (ethernet && !packet->l3_offset)
		ethernet->h_proto = skb->protocol;
	return ethernet;
}

/*
 * This redirect gives the packet a local route, so the kernel does not check its source, which is
 * often an address of the host itself.
 */
LB_INLINE int lb_redirect_to_host(void)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	return state ? bpf_redirect_neigh(state->vrf_ifindex ?: LB_LOOPBACK_IFINDEX, NULL, 0, 0)
		     : TC_ACT_SHOT;
}

LB_INLINE int lb_send_to_host(struct __sk_buff *skb, const struct packet *packet)
{
	return lb_ethernet_of(skb, packet) ? lb_redirect_to_host() : TC_ACT_SHOT;
}

/* The one way out for a packet that is not forwarded: counts it, and may answer its sender. */
LB_SHARED int lb_refuse(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return TC_ACT_SHOT;

	const struct packet *packet = &job->packet;

	lb_count_drop(&job->plan, job->drop);
	if (!lb_make_answer(skb, job))
		return TC_ACT_SHOT;
	if (job->origin != LB_FROM_NETWORK)
		return lb_send_to_host(skb, packet);

	__u32 tags = lb_has_slow() ? lb_sender_tags(job) : 0;

	if (tags)
		return lb_ethernet_of(skb, packet) ? lb_send_slowly(skb, tags) : TC_ACT_SHOT;

	struct mac {
		__u16 words[ETH_ALEN / 2];
	} *macs = parse_at(parse_span(skb), 0, 2 * ETH_ALEN);

	if (macs && packet->l3_offset) {
		struct mac ours = macs[0];

		/* The way through the firewall has lost the sender's. */
		if (!(macs[1].words[0] | macs[1].words[1] | macs[1].words[2]))
			return bpf_redirect_neigh(skb->ifindex, NULL, 0, 0);
		macs[0] = macs[1];
		macs[1] = ours;
	}
	return bpf_redirect(skb->ifindex, 0);
}

/* A request is routed as if this host sent it, so all of a backend's share one cached hop. */
LB_INLINE enum lb_route_result lb_route_plan(void *ctx, bool xdp, struct lb_job *job, __u32 ifindex,
					     __u32 size_bytes)
{
	const struct lb_plan *plan = &job->plan;
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	const struct lb_backend *backend = lb_backend_at(LB_TABLES, plan->backend);

	if (!state || !backend)
		return LB_ROUTE_NONE;
	lb_hop_set_ports(&job->hop, state->by_ports && plan->delivery == LB_DELIVER_ROUTED
					    ? &plan->tuple
					    : NULL);
	if (plan->reply) {
		job->hop.src = plan->tuple.src;
		job->hop.dst = plan->tuple.dst;
	} else {
		job->hop.src = backend->source;
		job->hop.dst = backend->address;
	}
	job->hop.from_ifindex = ifindex;
	job->hop.size_bytes = size_bytes + lb_growth(job, job->packet.fragment);
	return lb_route_find(ctx, xdp, false, job);
}

LB_INLINE bool lb_write_tunnel(void *ctx, bool xdp, const struct lb_job *job)
{
	const struct packet *packet = &job->packet;
	struct packet_tuple outer = { job->hop.src, job->hop.dst, .ipv6 = packet->tuple.ipv6 };

	return !rewrite_new_header(ctx, xdp, packet->l3_offset, &outer, false,
				   outer.ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP, packet->ip_bytes);
}

LB_SHARED int lb_encapsulate_skb(struct __sk_buff *skb, const struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	bool ipv6 = packet->tuple.ipv6;
	__u64 flags = BPF_F_ADJ_ROOM_FIXED_GSO |
		      (ipv6 ? BPF_F_ADJ_ROOM_ENCAP_L3_IPV6 : BPF_F_ADJ_ROOM_ENCAP_L3_IPV4);

	if (bpf_skb_adjust_room(skb, rewrite_header_bytes(&packet->tuple), BPF_ADJ_ROOM_MAC,
				flags) ||
	    !lb_write_tunnel(skb, false, job))
		return false;
	/* A backend behind a veth gets the device's sum. An IPv4 header adds nothing to it. */
	if (ipv6)
		bpf_csum_update(skb, icmp_sum(skb, packet->l3_offset,
					      packet->l3_offset + sizeof(struct ipv6hdr)));
	return true;
}

/* The size on the wire: of each segment, where the skb stands for several. */
LB_INLINE __u32 lb_wire_bytes(const struct __sk_buff *skb, const struct packet *packet)
{
	if (!skb->gso_size)
		return packet->ip_bytes;
	return packet->l4_offset - packet->l3_offset + skb->gso_size +
	       (packet->tcp_header_bytes ?: sizeof(struct udphdr));
}

LB_INLINE void lb_count_skb(const struct __sk_buff *skb, const struct lb_job *job)
{
	const struct packet *packet = &job->packet;

	if (skb->gso_size)
		lb_count_traffic(job, skb->gso_segs ?: 1, skb->len - packet->l3_offset);
	else
		lb_count_traffic(job, 1, packet->ip_bytes);
}

/* The packet does not fit job->mtu. lbd cuts it up, if it may be. */
LB_INLINE int lb_split(struct __sk_buff *skb, struct lb_job *job)
{
	const struct packet *packet = &job->packet;

	job->mtu -= lb_growth(job, packet->tuple.protocol == IPPROTO_UDP || !packet->dont_fragment);

	int action = packet->dont_fragment || skb->gso_size
			     ? -EMSGSIZE
			     : lb_upcall_send(skb, job, LB_UPCALL_SPLIT, job->mtu);

	return action >= 0 ? action : lb_drop(job, LB_DROP_TOO_BIG);
}

/* Gives the packet the plan's addresses, ports and sequence numbers. As rewrite_tuple(). */
LB_INLINE long lb_translate(void *ctx, bool xdp, struct lb_job *job, __u8 hops)
{
	if ((job->plan.shift || job->plan.lead) && packet_has_ports(&job->packet) &&
	    !(xdp ? lb_shift_xdp(ctx, job) : lb_shift_skb(ctx, job)))
		return -1;
	if (!xdp && lb_changes_version(job))
		return !lb_convert(ctx, job, hops);
	return rewrite_tuple(ctx, xdp, &job->packet, &job->plan.tuple, hops);
}

/* Sends a translated packet to its next hop. */
LB_INLINE int lb_send(struct __sk_buff *skb, struct lb_job *job, enum lb_route_result result)
{
	const struct packet *packet = &job->packet;
	const struct lb_hop *hop = &job->hop;

	if (job->plan.delivery == LB_DELIVER_TUNNEL && !lb_encapsulate_skb(skb, job))
		return lb_drop(job, LB_DROP_REWRITE_FAILED);

	struct ethhdr *ethernet = lb_ethernet_of(skb, packet);

	if (!ethernet)
		return lb_drop(job, LB_DROP_REWRITE_FAILED);
	if (result == LB_ROUTE_BY_KERNEL)
		return lb_send_slowly(skb, job->tags);
	if (result == LB_ROUTE_BY_NEIGHBOUR)
		return bpf_redirect_neigh(hop->ifindex, &job->neighbour, sizeof(job->neighbour), 0);
	__builtin_memcpy(__builtin_assume_aligned(ethernet, 2), hop->macs, 2 * ETH_ALEN);
	/* Redirected to the same device, an unchanged packet would meet us again. */
	if (job->origin == LB_FROM_EGRESS && hop->ifindex == skb->ifindex && packet->l3_offset)
		return TC_ACT_UNSPEC;
	return bpf_redirect(hop->ifindex, 0);
}

/*
 * For a socket of this host. A client's packet goes there over loopback if there is a firewall,
 * which has judged it by the service's port and need not open the backend's.
 */
LB_INLINE int lb_deliver_locally(struct __sk_buff *skb, const struct lb_job *job)
{
	const struct packet_tuple *from = &job->packet.tuple, *to = &job->plan.tuple;

	/* The client called the backend's own address, so the packet would meet us for ever. */
	if (from->src_port == to->src_port && from->dst_port == to->dst_port &&
	    packet_same_address(&from->src, &to->src) && packet_same_address(&from->dst, &to->dst))
		return TC_ACT_UNSPEC;
	if (job->origin != LB_FROM_NETWORK)
		return lb_ethernet_of(skb, &job->packet) ? lb_send_afresh(skb) : TC_ACT_SHOT;
	return job->plan.reply || job->plan.forward == LB_FORWARD_FULLNAT || lb_is_guarded(job)
		       ? lb_send_to_host(skb, &job->packet)
		       : TC_ACT_UNSPEC;
}

/*
 * The kernel answers a packet that proves too big for the slow way. lbd can translate that answer
 * if it is for a service's address, but not for a client's, so a request leaves room for ESP. So
 * does a packet that may be cut up, since the slow way sets DF. It joins fragments, and cuts anew.
 */
LB_INLINE enum lb_route_result lb_route_skb(struct __sk_buff *skb, struct lb_job *job)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	__u32 room = job->tags & LB_TAG_COVERED ? LB_ESP_BYTES : 0;

	if (job->tags && (job->packet.fragment || (job->plan.reply && job->packet.dont_fragment)))
		return LB_ROUTE_BY_KERNEL;

	enum lb_route_result result = lb_route_plan(skb, false, job, skb->ifindex,
						    lb_wire_bytes(skb, &job->packet) + room);

	if (result == LB_ROUTE_TOO_BIG) {
		job->mtu -= room;
		return result;
	}
	if (job->tags)
		return LB_ROUTE_BY_KERNEL;
	if (result == LB_ROUTE_BY_KERNEL &&
	    (!state || !state->obeys || job->plan.delivery == LB_DELIVER_DIRECT))
		return LB_ROUTE_NONE;
	return result;
}

LB_SHARED int lb_deliver_skb(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return TC_ACT_SHOT;

	const struct packet *packet = &job->packet;
	const struct lb_plan *plan = &job->plan;
	enum lb_route_result result = LB_ROUTE_READY;

	job->tags = lb_has_slow() ? lb_receiver_tags(job) : 0;

	bool send = plan->delivery < LB_DELIVER_LOCAL || job->tags;

	if (send) {
		if (job->origin == LB_FROM_NETWORK && packet->ttl <= 1)
			return lb_drop(job, LB_DROP_TTL_EXCEEDED);
		result = lb_route_skb(skb, job);
		if (result == LB_ROUTE_TOO_BIG)
			return LB_DO_SPLIT;
		if (result == LB_ROUTE_NONE)
			return lb_drop(job, LB_DROP_NO_ROUTE);
	}
	lb_count_skb(skb, job);
	/* The slow way costs a hop by itself. */
	if (lb_translate(skb, false, job,
			 send && job->origin == LB_FROM_NETWORK && result != LB_ROUTE_BY_KERNEL))
		return lb_drop(job, LB_DROP_REWRITE_FAILED);
	if (send)
		return lb_send(skb, job, result);
	return plan->delivery == LB_DELIVER_LOCAL ? lb_deliver_locally(skb, job) : TC_ACT_UNSPEC;
}

LB_SHARED int lb_encapsulate_xdp(struct xdp_md *xdp, const struct lb_job *job)
{
	if (!job || bpf_xdp_adjust_head(xdp, -(int)rewrite_header_bytes(&job->plan.tuple)))
		return false;

	struct ethhdr *ethernet = parse_at(parse_span(xdp), 0, sizeof(*ethernet));

	if (!ethernet)
		return false;
	ethernet->h_proto = bpf_htons(job->plan.tuple.ipv6 ? ETH_P_IPV6 : ETH_P_IP);
	return lb_write_tunnel(xdp, true, job);
}

/* Whatever XDP cannot do, it leaves untouched to the tc program behind it. */
LB_SHARED int lb_deliver_xdp(struct xdp_md *xdp, struct lb_job *job)
{
	if (!job)
		return XDP_PASS;

	const struct packet *packet = &job->packet;
	const struct lb_plan *plan = &job->plan;
	const struct lb_hop *hop = &job->hop;

	if (plan->delivery >= LB_DELIVER_LOCAL || packet->ttl <= 1 || lb_changes_version(job) ||
	    rewrite_needs_tc(xdp, packet) ||
	    (lb_has_slow() && (lb_sender_tags(job) || lb_receiver_tags(job))) ||
	    lb_route_plan(xdp, true, job, xdp->ingress_ifindex, packet->ip_bytes) != LB_ROUTE_READY)
		return XDP_PASS;

	const struct lb_link *from = lb_link_of(xdp->ingress_ifindex),
			     *to = lb_link_of(hop->ifindex);

	if (!from || !to || !xdp_can_send(xdp, hop->ifindex, from->xdp, to->xdp))
		return XDP_PASS;

	bool done = !lb_translate(xdp, true, job, 1) &&
		    (plan->delivery != LB_DELIVER_TUNNEL || lb_encapsulate_xdp(xdp, job));
	void *macs = parse_at(parse_span(xdp), 0, 2 * ETH_ALEN);

	if (!done || !macs) {
		lb_count_drop(plan, LB_DROP_REWRITE_FAILED);
		return XDP_DROP;
	}
	__builtin_memcpy(__builtin_assume_aligned(macs, 2), hop->macs, 2 * ETH_ALEN);
	lb_count_traffic(job, 1, packet->ip_bytes);
	return xdp_send(xdp, hop->ifindex);
}
