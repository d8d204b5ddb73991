// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * lbd's datapath. A packet is parsed, matched to a flow (track.h) or, if the firewall agrees
 * (firewall.h), given a new one (admit.h), and sent on by the resulting plan (deliver.h). Most
 * packets take a shortcut past all that (shortcut.h).
 *
 * Each stage is a global function that works on the job (job.h) and returns here, so the verifier's
 * work is the sum of the stages, and the stack is that of the deepest. A stage never calls the
 * next.
 */
#include "bpf/lb/deliver.h"
#include "bpf/lb/lanes.h"
#include "bpf/lb/passing.h"
#include "bpf/lb/proxy.h"
#include "bpf/lb/quic.h"
#include "bpf/lb/related.h"
#include "bpf/lb/retry.h"
#include "bpf/lb/routed.h"
#include "bpf/lb/shortcut.h"

/* How often lbd holds a fragment whose first has yet to come. */
#define LB_HOLDS_MAX 50

char LICENSE[] SEC("license") = "Dual BSD/GPL";

LB_INLINE bool lb_begins_flow(const struct packet *packet)
{
	return packet->tuple.protocol == IPPROTO_UDP || lb_is_syn(packet);
}

/* A SYN may begin another connection on the tuple of a flow, so it is judged like a first one. */
LB_INLINE bool lb_may_reopen(const struct lb_job *job)
{
	return lb_is_syn(&job->packet) && !job->plan.reply;
}

/* Other fragments follow a first one up, where the kernel joins them. */
LB_INLINE int lb_ask(struct lb_job *job)
{
	job->tags = lb_has_slow() ? lb_sender_tags(job) : 0;
	job->plan.delivery = LB_DELIVER_NOWHERE;
	return LB_DO_ASK;
}

/* Every packet of a slow sender goes up. Only a tracked one need go as far as the firewall. */
LB_INLINE int lb_on_flow(struct __sk_buff *skb, struct lb_job *job)
{
	if (lb_may_reopen(job) && lb_needs_verdict_skb(skb, job))
		return lb_ask(job);
	if (!lb_has_slow() || job->returned || job->judged || job->tags)
		return LB_DO_DELIVER;
	job->tags = lb_sender_tags(job);
	if (!job->tags)
		return LB_DO_DELIVER;
	job->tags |= LB_TAG_KNOWN | (job->tags & LB_TAG_TRACKED ? 0 : LB_TAG_EARLY);
	job->plan.delivery = LB_DELIVER_NOWHERE;
	return LB_DO_ASK;
}

LB_INLINE int lb_on_new(struct __sk_buff *skb, struct lb_job *job)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);

	if (!state)
		return TC_ACT_UNSPEC;

	const struct packet *packet = &job->packet;
	__u32 service = job->plan.service;

	/* lbd's own, for a backend of direct return. */
	if (packet->tcp_flags & PACKET_RST && job->origin == LB_FROM_EGRESS)
		return TC_ACT_UNSPEC;
	if (lb_is_relayed_skb(skb, job) ||
	    (!lb_is_syn(packet) && lb_socket_owns_skb(skb, &packet->tuple)))
		return TC_ACT_UNSPEC;
	if (!lb_is_allowed(service, &packet->tuple))
		return lb_drop(job, LB_DROP_DENIED);
	if (lb_needs_verdict_skb(skb, job))
		return lb_ask(job);
	if (!lb_begins_flow(packet) && !lb_is_stateless(service))
		return lb_drop(job, LB_DROP_NO_FLOW);
	if (lb_is_syn(packet))
		lb_note_options_skb(skb, job);
	else if (lb_opens_quic(job) && lb_quic_load(skb, false, job))
		lb_quic_recall(job);
	if (state->hybrid && !job->returned && lb_begins_flow(packet)) {
		int action = lb_upcall_send(skb, job, LB_UPCALL_SCHEDULE, 0);

		if (action >= 0)
			return action;
	}

	enum lb_drop reason = lb_admit(job);

	if (lb_begins_flow(packet))
		return reason ? lb_drop(job, reason) : LB_DO_DELIVER;
	/* From another balancer's flow: it goes by its hash, with a flow of its own or without. */
	if (!reason)
		lb_match(job);
	else if (!lb_plan_only(&packet->tuple, &job->plan))
		return lb_drop(job, reason);
	return LB_DO_DELIVER;
}

/* If it is for this host, as the answer to a health check is, there is no route to forward it by.
 */
LB_SHARED int lb_on_stray(struct __sk_buff *skb, struct lb_job *job)
{
	struct lb_state *state = lb_state_at(LB_TABLES, 0);

	if (!job || !state || !lb_is_orphan(state, job))
		return TC_ACT_UNSPEC;
	job->hop.src = job->packet.tuple.src;
	job->hop.dst = job->packet.tuple.dst;
	job->hop.from_ifindex = skb->ifindex;
	job->hop.size_bytes = 1;
	lb_hop_set_ports(&job->hop, NULL);
	if (lb_route_find(skb, false, true, job) >= LB_ROUTE_BY_KERNEL)
		return TC_ACT_UNSPEC;
	__sync_fetch_and_add(&state->orphans, 1);
	return TC_ACT_SHOT;
}

LB_INLINE int lb_on_ports(struct __sk_buff *skb, struct lb_job *job)
{
	enum lb_match match = lb_match(job);

	if (job->judged || job->tags)
		lb_count_answer(job);
	if (job->tags & LB_TAG_DECRYPTED && job->plan.service && lb_is_direct(&job->plan))
		return lb_drop(job, LB_DROP_FIREWALL);
	switch (match) {
	case LB_MATCH_FLOW:
	case LB_MATCH_LEAVING:
	case LB_MATCH_REFUSED:
	case LB_MATCH_TIME_WAIT:
		if (lb_on_flow(skb, job) == LB_DO_ASK)
			return LB_DO_ASK;
		return match == LB_MATCH_FLOW ? LB_DO_DELIVER : lb_on_failure(skb, job, match);
	case LB_MATCH_SERVICE:
		return lb_on_new(skb, job);
	case LB_MATCH_DEAD:
		return lb_drop(job, LB_DROP_BACKEND_DOWN);
	case LB_MATCH_RETIRED:
		return lb_drop(job, LB_DROP_NO_FLOW);
	case LB_MATCH_PORT:
		return lb_on_stray(skb, job);
	default:
		return TC_ACT_UNSPEC;
	}
}

LB_INLINE int lb_on_error(struct __sk_buff *skb, struct lb_job *job)
{
	if (!lb_parse_quoted(skb, job))
		return TC_ACT_UNSPEC;

	int action = lb_on_refusal(skb, job);

	return action == TC_ACT_UNSPEC ? lb_translate_error(skb, job) : action;
}

/* For a packet with ports whose plan is complete. */
LB_INLINE int lb_do_chores(struct __sk_buff *skb, struct lb_job *job)
{
	if (job->plan.chores & LB_CHORE_LANE)
		lb_change_lane(job);
	else if (job->plan.chores & LB_CHORE_QUIC && lb_quic_load(skb, false, job))
		lb_quic_note(job);
	return job->plan.chores & LB_CHORE_PROXY ? lb_on_proxied(skb, job) : LB_DO_DELIVER;
}

LB_INLINE int lb_on_later_fragment(struct __sk_buff *skb, struct lb_job *job)
{
	const struct packet *packet = &job->packet;

	if (!lb_may_be_ours(&packet->tuple))
		return TC_ACT_UNSPEC;
	if (lb_datagram_recall(packet, &job->plan))
		return job->plan.delivery ? LB_DO_DELIVER : TC_ACT_UNSPEC;

	int action = job->holds < LB_HOLDS_MAX
			     ? lb_upcall_send(skb, job, LB_UPCALL_HOLD, job->holds)
			     : -1;

	return action >= 0 ? action : TC_ACT_UNSPEC;
}

LB_INLINE int lb_on_skb(struct __sk_buff *skb, struct lb_job *job, bool egress)
{
	const struct lb_link *link = lb_link_of(skb->ifindex);
	struct packet *packet = &job->packet;
	int action = TC_ACT_UNSPEC;
	__u64 holds;

	if (!link)
		return TC_ACT_UNSPEC;
	if (egress)
		job->origin = LB_FROM_EGRESS;
	else if (link->flags & LB_LINK_LOOPBACK)
		job->origin = LB_FROM_LOOPBACK;
	if (!egress && upcall_returned(skb, &holds)) {
		job->returned = true;
		job->holds = holds;
	}
	if (!egress)
		lb_take_verdict(skb, job);
	/* A tagged frame is for the VLAN's own device, where it comes again without the tag. */
	if (parse_skb(skb, !(link->flags & LB_LINK_BARE_IP), packet) != PARSE_OK ||
	    packet->tuple.vlan || packet->l3_offset > ETH_HLEN)
		return TC_ACT_UNSPEC;
	if (job->origin != LB_FROM_NETWORK && lb_is_check(skb))
		return lb_send_check(skb, job);

	if (packet_has_ports(packet))
		action = lb_on_ports(skb, job);
	else if (packet->fragment == PACKET_LATER_FRAGMENT)
		action = lb_on_later_fragment(skb, job);
	else if (icmp_is_error(packet))
		action = lb_on_error(skb, job);
	else if (packet->tuple.protocol == IPPROTO_ESP)
		lb_note_arrival(skb, packet); /* see LB_TAG_DECRYPTED */
	if (action == LB_DO_DELIVER && job->plan.chores && packet_has_ports(packet))
		action = lb_do_chores(skb, job);

	if (packet->fragment == PACKET_FIRST_FRAGMENT &&
	    (action == LB_DO_DELIVER || action == LB_DO_ASK || action == TC_ACT_UNSPEC))
		lb_datagram_remember(packet, &job->plan);
	else if (packet->fragment == PACKET_FIRST_FRAGMENT && (job->judged || job->tags))
		lb_datagram_forget(packet);
	if (action == TC_ACT_UNSPEC && job->origin == LB_FROM_NETWORK && !job->plan.service &&
	    packet_has_ports(packet))
		action = lb_on_passing(skb, job);
	if (action == TC_ACT_UNSPEC && job->origin == LB_FROM_NETWORK && !job->plan.service &&
	    lb_has_routed())
		action = lb_on_unserved(skb, job);
	if (action == LB_DO_ASK)
		return lb_ask_firewall(skb, job);
	if (action == LB_DO_DELIVER)
		action = lb_deliver_skb(skb, job);
	if (action == LB_DO_SPLIT)
		action = lb_split(skb, job);
	return action == LB_DO_DROP ? lb_refuse(skb, job) : action;
}

/* With no job to be had, losing a packet does less harm than letting it by untranslated. */
LB_INLINE int lb_run_skb(struct __sk_buff *skb, bool egress)
{
	struct lb_job *job = lb_job_begin();

	return job ? lb_job_end(job, lb_on_skb(skb, job, egress)) : TC_ACT_SHOT;
}

/* A standby balancer on a shared segment sees frames for the active one's MAC address. */
SEC("tc")
int lbd_ingress(struct __sk_buff *skb)
{
	int action = lb_shortcut_skb(skb);

	if (action != LB_DO_MATCH)
		return action;
	if (skb->protocol == bpf_htons(ETH_P_ARP))
		return lb_on_arp(skb);
	if (lb_is_afresh(skb))
		return lb_redirect_to_host();
	return skb->pkt_type == PACKET_HOST ? lb_run_skb(skb, false) : TC_ACT_UNSPEC;
}

/*
 * For what this host sends: as a client of its services, or as one of their backends. On loopback,
 * where lbd_ingress sees that, only for what has passed the firewall.
 */
SEC("tc")
int lbd_egress(struct __sk_buff *skb)
{
	if (suite_is_detoured(skb))
		return TC_ACT_UNSPEC;
	if (skb->protocol == bpf_htons(ETH_P_ARP))
		return lb_on_own_arp(skb);
	if (skb->ifindex != LB_LOOPBACK_IFINDEX)
		return skb->ingress_ifindex ? TC_ACT_UNSPEC : lb_run_skb(skb, true);
	if ((skb->priority & (LB_TAG_MASK | LB_TAG_SEND)) != LB_TAG)
		return TC_ACT_UNSPEC;

	struct lb_job *job = lb_job_begin();

	return job ? lb_job_end(job, lb_hand_back(skb, job)) : TC_ACT_SHOT;
}

/* Returns LB_DO_DELIVER if it has opened a flow, else an action. */
LB_INLINE int lb_on_new_xdp(struct xdp_md *xdp, struct lb_job *job)
{
	const struct packet *packet = &job->packet;

	if (!lb_begins_flow(packet) || lb_is_relayed_xdp(xdp, job) ||
	    (!lb_is_syn(packet) && lb_socket_owns_xdp(xdp, &packet->tuple)))
		return XDP_PASS;
	if (!lb_is_allowed(job->plan.service, &packet->tuple)) {
		lb_count_drop(&job->plan, LB_DROP_DENIED);
		return XDP_DROP;
	}
	if (lb_needs_verdict_xdp(xdp, job))
		return XDP_PASS;
	if (lb_is_syn(packet))
		lb_note_options_xdp(xdp, job);
	else if (lb_opens_quic(job) && lb_quic_load(xdp, true, job))
		lb_quic_recall(job);
	return lb_admit(job) ? XDP_PASS : LB_DO_DELIVER;
}

/* Returns false if they are for tc to do. */
LB_INLINE bool lb_do_chores_xdp(struct xdp_md *xdp, struct lb_job *job)
{
	if (job->plan.chores & LB_CHORE_QUIC && lb_quic_load(xdp, true, job))
		lb_quic_note(job);
	return !(job->plan.chores & LB_CHORE_LANE) &&
	       (!(job->plan.chores & LB_CHORE_PROXY) || lb_proxy_is_done(job));
}

LB_INLINE int lb_on_xdp(struct xdp_md *xdp, struct lb_job *job)
{
	struct packet *packet = &job->packet;

	if (parse_xdp(xdp, packet) != PARSE_OK || packet->l3_offset != ETH_HLEN ||
	    packet->fragment || !packet_has_ports(packet))
		return XDP_PASS;

	enum lb_match match = lb_match(job);

	if (match == LB_MATCH_SERVICE) {
		int action = lb_on_new_xdp(xdp, job);

		if (action != LB_DO_DELIVER)
			return action;
	} else if (match != LB_MATCH_FLOW ||
		   (lb_may_reopen(job) && lb_needs_verdict_xdp(xdp, job))) {
		return XDP_PASS;
	}
	return !job->plan.chores || lb_do_chores_xdp(xdp, job) ? lb_deliver_xdp(xdp, job)
							       : XDP_PASS;
}

/*
 * The common cases alone. lbd_ingress is attached too, and gets every other packet. A frame may
 * have several buffers: lengths come from the IP header, and checksums are adjusted, so only the
 * first is read.
 */
SEC("xdp.frags")
int lbd_xdp(struct xdp_md *xdp)
{
	int action = lb_shortcut_xdp(xdp);

	if (action != LB_DO_MATCH)
		return action;

	struct lb_job *job = lb_job_begin();

	return job ? lb_job_end(job, lb_on_xdp(xdp, job)) : XDP_PASS;
}
