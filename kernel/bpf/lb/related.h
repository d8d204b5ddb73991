/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Packets that belong to a flow without showing its ports: ICMP errors and fragments. For tc. */
#pragma once

#include "bpf/lb/track.h"
#include "bpf/lb/schedule.h"
#include "bpf/lb/versions.h"

#define LB_DATAGRAMS 16384
#define LB_DATAGRAM_LIFETIME LB_SECONDS(2)

/* Fills job->quoted. Returns false if the packet is no error about a packet with ports. */
LB_SHARED int lb_parse_quoted(struct __sk_buff *skb, struct lb_job *job)
{
	return job && job->packet.l3_offset + job->packet.ip_bytes <= skb->len &&
	       icmp_parse_quote(skb, false, &job->packet, &job->quoted) &&
	       packet_has_ports(&job->quoted);
}

/* Every balancer of a group sends such a service's packets the same way, with a flow or without. */
LB_INLINE bool lb_is_stateless(__u32 service_id)
{
	const struct lb_service *service = lb_service_at(LB_TABLES, service_id);

	return service && service->forward == LB_FORWARD_DSR &&
	       service->scheduler == LB_SCHEDULER_MAGLEV;
}

/* Behind ECMP, an error rarely reaches the balancer that has its flow. */
LB_INLINE bool lb_plan_by_hash(const struct packet_tuple *tuple, struct lb_plan *plan, __u64 now)
{
	const struct lb_endpoint *target = lb_listener_find(tuple, LB_PORT_RANGE);

	if (!target || !lb_is_stateless(target->service))
		return false;

	__u32 id = lb_pick(LB_TABLES, target->service, tuple, now);
	const struct lb_backend *backend = lb_backend_at(LB_TABLES, id);

	if (!id || !backend || backend->reach == LB_REACH_HOST)
		return false;
	lb_plan_direct(backend, id, tuple, plan);
	return true;
}

/* The plan for a packet of this tuple, leaving its flow as it is. */
LB_SHARED int lb_plan_only(const struct packet_tuple *tuple, struct lb_plan *plan)
{
	__u64 now = lb_now();
	struct lb_slot slot;

	if (!tuple || !plan)
		return false;

	int number = lb_flow_find(LB_TABLES, tuple, now);

	if (lb_found(number, &slot)) {
		lb_plan_request(number, &slot, tuple, plan);
		plan->chores = 0;
		return true;
	}
	number = lb_flow_find_reply(LB_TABLES, tuple, now, LB_NO_SLOT);
	if (lb_found(number, &slot)) {
		lb_plan_reply(number, &slot, tuple, plan);
		plan->chores = 0;
		if (lb_word_state(slot.seen) == LB_FLOW_OPENING)
			plan->lead = lb_proxy_bytes(slot.flow);
		return true;
	}
	return lb_plan_by_hash(tuple, plan, now);
}

/* Translates the quote, given the plan for the reverse of the quoted packet. */
LB_SHARED int lb_rewrite_quoted(struct __sk_buff *skb, struct lb_job *job)
{
	return job && !icmp_rewrite_quote(skb, false, &job->packet, &job->quoted, &job->plan.tuple);
}

/*
 * An error travels against the packet that it quotes, so it goes the way of that packet's reverse.
 * Translates the quote, and plans the rest. Returns TC_ACT_UNSPEC if it is about no flow of ours.
 */
LB_INLINE int lb_translate_error(struct __sk_buff *skb, struct lb_job *job)
{
	if (!lb_plan_only(lb_reverse(job, &job->quoted.tuple), &job->plan) ||
	    !lb_shift_quoted(skb, job))
		return TC_ACT_UNSPEC;
	if (lb_changes_version(job))
		return lb_resend(skb, job, lb_convert_error(skb, job));
	return lb_rewrite_quoted(skb, job) ? LB_DO_DELIVER : TC_ACT_UNSPEC;
}

struct lb_datagram_key {
	union packet_address src, dst;
	__be32 id;
	__u32 protocol;
};

/* Not only its ports, as in <vnf/bpf/fragment.h>: it stays whole though its flow ends or moves. */
struct lb_datagram {
	struct lb_plan plan;
	__u64 until;
};

LB_MAP(lb_datagrams, BPF_MAP_TYPE_LRU_HASH, 0, struct lb_datagram_key, struct lb_datagram,
       LB_DATAGRAMS);

/* A later IPv6 fragment names the header that follows in the first, which may be an extension. */
LB_INLINE __u8 lb_datagram_protocol(const struct packet_tuple *tuple)
{
	return tuple->ipv6 && parse_is_extension(tuple->protocol) ? IPPROTO_UDP : tuple->protocol;
}

LB_INLINE struct lb_datagram_key lb_datagram_key_of(const struct packet *packet)
{
	return (struct lb_datagram_key){ packet->tuple.src, packet->tuple.dst, packet->fragment_id,
					 lb_datagram_protocol(&packet->tuple) };
}

/* All that a fragment's addresses can tell. */
LB_SHARED int lb_may_be_ours(const struct packet_tuple *tuple)
{
	if (!tuple)
		return false;

	__u8 protocol = lb_datagram_protocol(tuple);
	const struct lb_endpoint *to = lb_endpoint_find(&tuple->dst, 0, protocol);
	const struct lb_endpoint *from = lb_endpoint_find(&tuple->src, 0, protocol);

	return (to && to->service) || (from && from->is_backend);
}

/* Notes where a first fragment goes, be that nowhere, for the others to follow. */
LB_SHARED int lb_datagram_remember(const struct packet *packet, const struct lb_plan *plan)
{
	if (!packet || !plan || (!plan->delivery && !lb_may_be_ours(&packet->tuple)))
		return 0;

	struct lb_datagram_key key = lb_datagram_key_of(packet);
	struct lb_datagram datagram = { *plan, lb_now() + LB_DATAGRAM_LIFETIME };

	return bpf_map_update_elem(&lb_datagrams, &key, &datagram, BPF_ANY);
}

LB_SHARED int lb_datagram_forget(const struct packet *packet)
{
	if (!packet)
		return 0;

	struct lb_datagram_key key = lb_datagram_key_of(packet);

	return bpf_map_delete_elem(&lb_datagrams, &key);
}

/* The backend of this service to which a first fragment has been planned before, or 0. */
LB_SHARED __u32 lb_datagram_backend(const struct packet *packet, __u32 service)
{
	if (!packet || !packet->fragment)
		return 0;

	struct lb_datagram_key key = lb_datagram_key_of(packet);
	const struct lb_datagram *datagram = bpf_map_lookup_elem(&lb_datagrams, &key);

	return datagram && datagram->until > lb_now() && datagram->plan.service == service
		       ? datagram->plan.backend
		       : 0;
}

LB_SHARED int lb_datagram_recall(const struct packet *packet, struct lb_plan *plan)
{
	if (!packet || !plan)
		return false;

	struct lb_datagram_key key = lb_datagram_key_of(packet);
	const struct lb_datagram *datagram = bpf_map_lookup_elem(&lb_datagrams, &key);

	if (!datagram || datagram->until <= lb_now())
		return false;
	*plan = datagram->plan;
	return true;
}
