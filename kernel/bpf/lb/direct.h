/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * What direct return needs besides forwarding: health checks that go as clients' packets do,
 * replies to the host's own connections, and balancers that are each other's backends.
 *
 * A check connects to the backend's own address, so that routing, ARP and the firewall treat it as
 * any connection. It gets the service's address as it leaves, and its answers lose that again.
 */
#pragma once

#include "bpf/lb/deliver.h"
#include "bpf/lb/marks.h"

/* By the local port of a check, which no other socket shares. */
struct lb_checks {
	__u16 backends[65536];
};

LB_MAP(lb_checks, BPF_MAP_TYPE_ARRAY, 0, __u32, struct lb_checks, 1);

LB_INLINE __u16 *lb_check_at(__be16 port)
{
	struct lb_checks *checks = bpf_map_lookup_elem(&lb_checks, &(__u32){ 0 });

	return checks ? &checks->backends[port] : NULL;
}

LB_INLINE const struct lb_backend *lb_checked_from(__be16 port)
{
	const __u16 *id = lb_check_at(port);

	return id && *id ? lb_backend_at(LB_TABLES, *id) : NULL;
}

/* The firewall may have overwritten the packet's priority, but not that of its socket. */
LB_INLINE bool lb_is_check(struct __sk_buff *skb)
{
	struct bpf_sock *socket = skb->sk;

	socket = socket ? bpf_sk_fullsock(socket) : NULL;
	if (socket && (socket->priority & LB_TAG_MASK) == LB_CHECK_TAG)
		skb->priority = socket->priority;
	return (skb->priority & LB_TAG_MASK) == LB_CHECK_TAG;
}

/* Returns whether the packet, which has its next hop already, is now to be wrapped. */
LB_SHARED int lb_address_check(struct __sk_buff *skb, struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet *packet = &job->packet;
	__u16 id = skb->priority, *entry = lb_check_at(packet->tuple.src_port);
	const struct lb_backend *backend = lb_backend_at(LB_TABLES, id);

	/* It meets us again on a lower device. */
	if (!backend || !entry || packet->tuple.protocol != IPPROTO_TCP ||
	    !packet_same_address(&packet->tuple.dst, &backend->address))
		return false;
	*entry = id;
	job->plan.tuple = packet->tuple;
	job->plan.tuple.dst = backend->service_address;
	job->hop.src = packet->tuple.src;
	job->hop.dst = backend->address;
	return !rewrite_tuple(skb, false, packet, &job->plan.tuple, 0) &&
	       backend->reach == LB_REACH_GATEWAY;
}

/* For a packet of the host's with lb_is_check(). */
LB_INLINE int lb_send_check(struct __sk_buff *skb, struct lb_job *job)
{
	if (skb->priority == LB_PROBE_TAG)
		return TC_ACT_SHOT;
	return lb_address_check(skb, job) && !lb_encapsulate_skb(skb, job) ? TC_ACT_SHOT
									   : TC_ACT_UNSPEC;
}

/* Returns whether the packet may answer a check, and then plans its translation. */
LB_SHARED int lb_plan_check_answer(struct lb_job *job)
{
	if (!job)
		return false;

	const struct packet_tuple *tuple = &job->packet.tuple;
	const struct lb_backend *backend = lb_checked_from(tuple->dst_port);

	if (!backend || !packet_same_address(&tuple->src, &backend->service_address))
		return false;
	job->plan.tuple = *tuple;
	job->plan.tuple.src = backend->address;
	return true;
}

/* Under br_netfilter, connection tracking has met the packet untranslated, and must start anew. */
LB_SHARED int lb_take_check_answer(struct __sk_buff *skb, struct lb_job *job)
{
	const struct lb_link *link = lb_link_of(skb->ifindex);

	if (!job || !link || rewrite_tuple(skb, false, &job->packet, &job->plan.tuple, 0))
		return TC_ACT_SHOT;
	return link->flags & LB_LINK_BRIDGE ? lb_send_to_host(skb, &job->packet) : TC_ACT_UNSPEC;
}

/* The kernel would take such a reply for a forgery, by rp_filter or as being from its own address.
 */
LB_INLINE bool lb_answers_host(const struct lb_state *state, struct lb_job *job)
{
	const struct packet_tuple *tuple = &job->packet.tuple;
	struct lb_slot slot;

	return state->ports[tuple->src_port] & LB_PORT_SERVICE &&
	       lb_found(lb_flow_find(LB_TABLES, lb_reverse(job, tuple), job->now), &slot) &&
	       slot.flow->from_host && slot.flow->forward == LB_FORWARD_DSR;
}

/* A backend that routes, and lacks the service address, sends a check back. No other may answer it.
 */
LB_INLINE bool lb_is_own_check(const struct packet_tuple *tuple)
{
	const struct lb_backend *backend = lb_checked_from(tuple->src_port);

	return backend && packet_same_address(&tuple->src, &backend->source);
}

LB_INLINE bool lb_is_relay(const struct lb_job *job, const __u16 *mac, __u32 ifindex)
{
	const struct lb_service *service = lb_service_at(LB_TABLES, job->plan.service);

	if (!service || service->forward != LB_FORWARD_DSR)
		return false;
	if (lb_is_own_check(&job->packet.tuple))
		return true;

	struct lb_endpoint_key key = lb_relay_key(job->plan.service, mac, ifindex);

	return bpf_map_lookup_elem(&lb_endpoints, &key);
}

LB_INLINE bool lb_has_no_clients(__u32 ifindex)
{
	const struct lb_link *link = lb_link_of(ifindex);

	return link && link->flags & LB_LINK_REPLIES_ONLY;
}

/*
 * Whether a packet with no flow is to be left to the host: another balancer has chosen this host's
 * server for it, or it came by a link where no client is served.
 */
LB_SHARED int lb_is_relayed_skb(struct __sk_buff *skb, const struct lb_job *job)
{
	if (!job || job->origin != LB_FROM_NETWORK || job->judged)
		return false;
	if (lb_has_no_clients(skb->ifindex))
		return true;
	if (!job->packet.l3_offset)
		return lb_is_relay(job, (__u16[ETH_ALEN / 2]){}, skb->ifindex);

	const __u16 *mac = parse_at(parse_span(skb), ETH_ALEN, ETH_ALEN);

	return mac && lb_is_relay(job, mac, 0);
}

LB_SHARED int lb_is_relayed_xdp(struct xdp_md *xdp, const struct lb_job *job)
{
	const __u16 *mac = parse_at(parse_span(xdp), ETH_ALEN, ETH_ALEN);

	return lb_has_no_clients(xdp->ingress_ifindex) || (job && mac && lb_is_relay(job, mac, 0));
}
