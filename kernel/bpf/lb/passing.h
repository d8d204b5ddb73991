/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Packets that are the host's business and not a flow's, but need a hand on their way. */
#pragma once

#include "bpf/lb/direct.h"
#include "bpf/lb/routed.h"

#define LB_ARP_SENDER_AT (ETH_HLEN + __builtin_offsetof(struct lb_arp, sender) + ETH_ALEN)

/*
 * While one hook was missing, a reply may have left untranslated, and its client then resets the
 * backend. Any other reset gets a priority, which tells act/reset_guard.c that a hook has seen it.
 */
LB_INLINE int lb_on_reset(struct __sk_buff *skb, struct lb_job *job)
{
	struct lb_slot slot;
	int number = lb_flow_find_reply(LB_TABLES, lb_reverse(job, &job->packet.tuple), job->now,
					LB_NO_SLOT);

	if (lb_found(number, &slot) && lb_word_state(slot.seen) >= LB_FLOW_ANSWERED)
		return TC_ACT_SHOT;
	skb->priority = skb->priority ?: 1;
	return TC_ACT_UNSPEC;
}

/* For a packet from the network that has ports, and neither a flow nor a service. */
LB_INLINE int lb_on_passing(struct __sk_buff *skb, struct lb_job *job)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	const struct packet *packet = &job->packet;

	if (!state || packet->fragment)
		return TC_ACT_UNSPEC;
	if (packet->tuple.protocol == IPPROTO_TCP && lb_plan_check_answer(job) &&
	    lb_socket_owns_skb(skb, &job->plan.tuple))
		return lb_take_check_answer(skb, job);
	if (lb_answers_host(state, job))
		return lb_send_to_host(skb, packet);
	if (packet->tcp_flags == PACKET_RST &&
	    state->ports[packet->tuple.dst_port] & LB_PORT_BACKEND)
		return lb_on_reset(skb, job);
	return TC_ACT_UNSPEC;
}

/*
 * The kernel takes a claimed address for its own, and so names it as the sender when it asks for a
 * neighbour on behalf of a reply. That would draw the traffic of the address's real holder here.
 * With no sender, the request is a probe (RFC 5227). An announcement is the new holder's, and
 * stays.
 */
LB_SHARED int lb_on_own_arp(struct __sk_buff *skb)
{
	union packet_address address = {};
	__be32 sender, none = 0;
	struct lb_arp arp;

	if (!lb_has_routed() || bpf_skb_load_bytes(skb, ETH_HLEN, &arp, sizeof(arp)) ||
	    bpf_skb_load_bytes(skb, LB_ARP_SENDER_AT, &sender, sizeof(sender)) ||
	    arp.operation != bpf_htons(LB_ARP_REQUEST) || sender == arp.target)
		return TC_ACT_UNSPEC;
	address.halves[1] = parse_mapped_half(sender);
	if (lb_placement_of(&address) == LB_PLACED_CLAIMED)
		bpf_skb_store_bytes(skb, LB_ARP_SENDER_AT, &none, sizeof(none), 0);
	return TC_ACT_UNSPEC;
}
