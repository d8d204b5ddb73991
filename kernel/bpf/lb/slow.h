/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The slow way, for what only the kernel can do to a packet: IPsec, routing by marks, `encap`
 * routes, and counting connections.
 *
 * The packet is translated as ever. It then goes over loopback to a chain of lbd's
 * (act/nft_slow.c), which sends it as one of the host's own. A slow client's packets also come in
 * as for a local server (firewall.h), so connection tracking sees both directions of its flow.
 */
#pragma once

#include "bpf/lb/job.h"

/* ESP in UDP in IPv6, with the longest IV, padding and ICV in use. */
#define LB_ESP_BYTES 128

LB_MAP(lb_slow, BPF_MAP_TYPE_LPM_TRIE, BPF_F_NO_PREALLOC, struct lb_slow_key, __u32,
       LB_SLOW_PREFIXES_MAX);

/* Each kind has an entry for all. Until a new lbd has made that, anything may be covered. */
LB_SHARED int lb_slow_find(__u32 kind, const union packet_address *address, __u32 port)
{
	struct lb_slow_key key = { 32 + 128, kind, { port } };

	if (address && kind != LB_SLOW_PORTS)
		__builtin_memcpy(key.words, address->words, sizeof(key.words));

	const __u32 *tags = bpf_map_lookup_elem(&lb_slow, &key);

	return tags ? *tags : LB_TAG_COVERED;
}

LB_INLINE bool lb_has_slow(void)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	return state && state->slow;
}

LB_INLINE bool lb_is_direct(const struct lb_plan *plan)
{
	const struct lb_service *service = lb_service_at(LB_TABLES, plan->service);

	if (plan->backend)
		return plan->forward == LB_FORWARD_DSR;
	return service && service->forward == LB_FORWARD_DSR;
}

/* The tags of a client's traffic in either direction: none, unless it is slow. */
LB_INLINE __u32 lb_client_tags(const struct lb_plan *plan, const union packet_address *client,
			       __be16 service_port)
{
	__u32 covered = lb_slow_find(LB_SLOW_CLIENTS, client, 0);

	if (lb_is_direct(plan))
		return covered ? covered | LB_TAG_DIRECT : 0;
	if (covered)
		return covered | LB_TAG_TRACKED;
	return lb_slow_find(LB_SLOW_PORTS, client, service_port) & LB_TAG_TRACKED;
}

/* Of the packet as it came, which are those of an answer to it as well. */
LB_SHARED int lb_sender_tags(const struct lb_job *job)
{
	if (!job || job->origin != LB_FROM_NETWORK)
		return 0;

	const struct packet_tuple *tuple = &job->packet.tuple;

	if (job->plan.reply)
		return lb_slow_find(LB_SLOW_BACKENDS, &tuple->src, 0) & LB_TAG_COVERED;
	return lb_client_tags(&job->plan, &tuple->src, tuple->dst_port);
}

/* Of the packet as it is to leave. */
LB_SHARED int lb_receiver_tags(const struct lb_job *job)
{
	if (!job)
		return 0;

	const struct lb_plan *plan = &job->plan;
	const struct lb_backend *backend = lb_backend_at(LB_TABLES, plan->backend);

	if (!backend || plan->delivery == LB_DELIVER_LOCAL || plan->delivery == LB_DELIVER_DIRECT)
		return 0;
	if (plan->reply)
		return lb_client_tags(plan, &plan->tuple.dst, plan->tuple.src_port);
	return lb_slow_find(LB_SLOW_BACKENDS, &backend->address, 0);
}

/*
 * For a packet with an Ethernet header. As multicast it is dropped, and not forwarded, while lbd's
 * chains are missing. The chain that clears the mark thereby has it routed anew.
 */
LB_SHARED int lb_send_slowly(struct __sk_buff *skb, __u32 tags)
{
	const __u8 group[ETH_ALEN] = { 1 };

	if (bpf_skb_store_bytes(skb, 0, group, sizeof(group), 0))
		return TC_ACT_SHOT;
	skb->priority = LB_TAG | LB_TAG_SEND | (tags & LB_TAG_TRACKED);
	skb->mark = LB_LOCAL_MARK;
	return bpf_redirect(LB_LOOPBACK_IFINDEX, 0);
}
