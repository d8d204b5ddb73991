/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The straight way for a plain packet of a plain, known flow, which most packets are. It calls no
 * function but for a change of counts or a new next hop, and touches few lines of memory. At
 * anything unusual it returns LB_DO_MATCH, having changed nothing that the general way would not.
 * So it need only be right, and not complete.
 *
 * Each hook, IP version and direction gets code of its own. Each step reads what it needs from the
 * frame anew, which costs less than keeping it, and lets the verifier merge the paths between
 * steps.
 */
#pragma once

#include "bpf/lb/deliver.h"

struct lb_errand {
	void *ctx;
	bool xdp, ipv6, reply; /* constants */
	struct lb_job *job;
	struct lb_slot slot;
};

LB_INLINE __u32 lb_errand_ifindex(const struct lb_errand *it)
{
	return it->xdp ? LB_READ(((struct xdp_md *)it->ctx)->ingress_ifindex)
		       : LB_READ(((struct __sk_buff *)it->ctx)->ifindex);
}

/* Parses a frame that has no IP options. The compiler drops what the caller does not use. */
LB_INLINE bool lb_glance(void *ctx, const bool xdp, const bool ipv6, struct packet *packet)
{
	const __u32 l4_offset = ETH_HLEN + (ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr));
	const void *frame =
		parse_at(parse_span_any(ctx, xdp), 0, l4_offset + sizeof(struct tcphdr));

	if (!frame)
		return false;
	*packet = (struct packet){ .l3_offset = ETH_HLEN, .l4_offset = l4_offset };
	if (ipv6)
		parse_ipv6_fields(frame + ETH_HLEN, packet);
	else
		parse_ipv4_fields(frame + ETH_HLEN, packet);
	parse_tcp_fields(frame + l4_offset, packet);
	return true;
}

LB_INLINE bool lb_flow_is_plain(const struct lb_flow *flow, const struct lb_backend *backend)
{
	return !flow->lane && !flow->logged && flow->proxy < LB_PROXY_OWED && !flow->from_host &&
	       !flow->origin && !flow->shift && !backend->strikes &&
	       backend->reach != LB_REACH_HOST;
}

LB_INLINE bool lb_guess(const struct lb_errand *it)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	struct packet packet;

	if (!state || !lb_glance(it->ctx, it->xdp, it->ipv6, &packet))
		return false;

	__u64 hash = lb_hash(state->hash_key, &packet.tuple);

	LB_WRITE(it->job->found, it->reply ? lb_guess_reply(LB_TABLES, state, hash)
					   : lb_guess_request(LB_TABLES, state, hash));
	return true;
}

LB_INLINE bool lb_check_guess(struct lb_errand *it)
{
	struct lb_slot *slot = &it->slot;
	__u32 number = LB_READ(it->job->found);
	struct packet packet;

	if (number / LB_WAYS > LB_EXTENT_MASK || !lb_slot_at(LB_TABLES, number, slot) ||
	    !lb_word_is_live(slot->seen, it->job->now) ||
	    !lb_flow_is_plain(slot->flow, slot->backend) ||
	    !lb_glance(it->ctx, it->xdp, it->ipv6, &packet))
		return false;
	if (it->reply)
		return lb_is_reply(slot->flow, slot->backend, &packet.tuple) &&
		       lb_is_ipv6(&slot->flow->client) == it->ipv6;
	return lb_is_request(LB_TABLES, slot->flow, slot->backend, &packet.tuple) &&
	       lb_is_ipv6(&slot->backend->address) == it->ipv6;
}

/* Whether the packet only takes its flow along the usual course. */
LB_INLINE bool lb_is_routine(const struct packet *packet, const struct lb_slot *slot, bool reply)
{
	if (slot->flow->proxy || lb_is_retired(LB_TABLES, slot->flow, slot->seen))
		return false;
	if (packet->tuple.protocol == IPPROTO_UDP)
		return slot->backend->state == LB_BACKEND_OPEN && !slot->backend->unit;
	if (slot->backend->state == LB_BACKEND_DOWN ||
	    packet->tcp_header_bytes < sizeof(struct tcphdr))
		return false;

	__u8 flags = packet->tcp_flags & (PACKET_SYN | PACKET_ACK | PACKET_RST);

	if (reply && lb_word_state(slot->seen) == LB_FLOW_OPENING)
		return flags == (PACKET_SYN | PACKET_ACK);
	return flags == PACKET_ACK;
}

/* Follows job->packet in the flow job->found, if its word is still job->seen. */
LB_SHARED int lb_flow_step(const struct lb_job *job)
{
	__u64 old = job ? job->seen : 0;
	struct lb_slot slot;

	if (!old || !lb_slot_at(LB_TABLES, job->found, &slot) || slot.seen != old ||
	    !lb_is_routine(&job->packet, &slot, job->plan.reply))
		return false;

	__u64 new = lb_word_after(&job->packet, &slot, job->plan.reply, job->now);

	if (new == old)
		return true;
	if ((lb_establishes(old, new) && (lb_word_state(old) < LB_FLOW_OPENING ||
					  lb_quota_check(LB_TABLES, slot.flow, true))) ||
	    !lb_slot_move(LB_TABLES, &slot, old, new))
		return false;
	lb_sync_moved(&slot, old, new, job->now);
	return true;
}

/* For an established flow. Returns false unless the packet leaves it so. */
LB_INLINE bool lb_is_steady(const struct lb_errand *it)
{
	struct lb_flow *flow = it->slot.flow;
	struct packet packet;

	if (it->slot.backend->state == LB_BACKEND_DOWN ||
	    !lb_glance(it->ctx, it->xdp, it->ipv6, &packet))
		return false;
	if (packet.tuple.protocol == IPPROTO_UDP)
		return it->slot.backend->state == LB_BACKEND_OPEN && !it->slot.backend->unit;
	if (packet.tcp_flags & (PACKET_SYN | PACKET_FIN | PACKET_RST) ||
	    packet.tcp_header_bytes < sizeof(struct tcphdr))
		return false;
	packet.tcp_flags = PACKET_ACK;
	if (it->reply)
		lb_after_backend(LB_FLOW_ESTABLISHED, flow, &packet);
	else if (flow->forward == LB_FORWARD_DSR)
		lb_after_direct(LB_FLOW_ESTABLISHED, flow, &packet);
	return true;
}

/* Renews an established flow. Returns false if it needs more than that. */
LB_INLINE bool lb_renew(const struct lb_errand *it)
{
	const struct lb_slot *slot = &it->slot;

	if (lb_word_state(slot->seen) != LB_FLOW_ESTABLISHED || !lb_is_steady(it))
		return false;

	__u64 due = it->job->now + lb_idle_timeout(slot->flow, slot->backend);

	return lb_word_deadline(slot->seen) - due <= LB_REFRESH_SLACK ||
	       (!lb_sync_on && LB_SWAP(*slot->word, slot->seen,
				       lb_word(lb_word_tag(slot->seen), LB_FLOW_ESTABLISHED,
					       due + LB_REFRESH_SLACK)));
}

enum lb_finding {
	LB_FOUND_NOTHING,
	LB_FOUND_STEADY,
	LB_FOUND_CHANGING, /* lb_flow_step() is to follow */
};

/* Leaves the flow's slot in job->found. */
LB_INLINE enum lb_finding lb_find_briefly(struct lb_errand *it)
{
	if (!it->job || !lb_guess(it) || !lb_check_guess(it))
		return LB_FOUND_NOTHING;
	barrier();
	if (lb_renew(it))
		return LB_FOUND_STEADY;
	it->job->seen = it->slot.seen;
	it->job->plan.reply = it->reply;
	return lb_glance(it->ctx, it->xdp, it->ipv6, &it->job->packet) ? LB_FOUND_CHANGING
								       : LB_FOUND_NOTHING;
}

LB_INLINE bool lb_is_unchanged(const struct lb_errand *it)
{
	return !it->reply && it->slot.flow->forward == LB_FORWARD_DSR;
}

LB_INLINE bool lb_is_wrapped(const struct lb_errand *it)
{
	return lb_is_unchanged(it) && LB_READ(it->slot.backend->reach) != LB_REACH_LINK;
}

/* As rewrite_needs_tc(), with the checksum at a place that the compiler knows. */
LB_INLINE bool lb_may_be_pending(const struct lb_errand *it, const struct packet *packet)
{
	const struct tcphdr *tcp =
		parse_at(parse_span_any(it->ctx, true), packet->l4_offset, sizeof(*tcp));

	return !tcp ||
	       rewrite_pending_sum(packet) == (packet->tuple.protocol == IPPROTO_TCP
						       ? tcp->check
						       : ((const struct udphdr *)tcp)->check);
}

/* Its size as it is to leave, or 0 if this hook cannot send it. */
LB_INLINE __u32 lb_size_briefly(const struct lb_errand *it)
{
	struct packet packet;

	if (!lb_glance(it->ctx, it->xdp, it->ipv6, &packet))
		return 0;
	if (it->xdp)
		return lb_may_be_pending(it, &packet)
			       ? 0
			       : packet.ip_bytes +
					 lb_is_wrapped(it) * rewrite_header_bytes(&packet.tuple);
	if (packet.tuple.protocol == IPPROTO_UDP)
		packet.tcp_header_bytes = 0;
	return lb_is_wrapped(it) ? 0 : lb_wire_bytes(it->ctx, &packet);
}

/* The hop that the packet can take at once, or NULL. */
LB_INLINE const struct lb_hop *lb_hop_briefly(const struct lb_errand *it)
{
	const struct lb_slot *slot = &it->slot;
	struct lb_hop *wanted = &it->job->hop;

	LB_WRITE(wanted->size_bytes, lb_size_briefly(it));

	__u32 size_bytes = LB_READ(wanted->size_bytes), ifindex = lb_errand_ifindex(it);
	const union packet_address *src =
		it->reply ? lb_service_address(LB_TABLES, slot->flow, slot->backend)
			  : &slot->backend->source;
	const union packet_address *dst = it->reply ? &slot->flow->client : &slot->backend->address;
	struct lb_hop *known = lb_hop_place(src, dst, ifindex, 0, 0);

	if (!known || !size_bytes)
		return NULL;
	if (__builtin_expect(lb_hop_serves(known, src, dst, ifindex, size_bytes, it->job->now) &&
				     !known->protocol,
			     true))
		return known;
	wanted->src = *src;
	wanted->dst = *dst;
	wanted->from_ifindex = ifindex;
	lb_hop_set_ports(wanted, NULL);
	return lb_route_learn(it->ctx, it->xdp, true, it->job, known) == LB_ROUTE_READY ? known
											: NULL;
}

LB_INLINE bool lb_can_send_briefly(const struct lb_errand *it, const struct lb_hop *hop)
{
	const struct lb_link *from = lb_link_of(lb_errand_ifindex(it));

	if (from && hop->ifindex == lb_errand_ifindex(it))
		return from->xdp & VNF_XDP_TX;

	const struct lb_link *to = lb_link_of(hop->ifindex);

	return from && to && xdp_can_send(it->ctx, hop->ifindex, from->xdp, to->xdp);
}

LB_INLINE void lb_count_briefly(const struct lb_errand *it)
{
	const struct __sk_buff *skb = it->ctx;
	struct packet packet;

	if (!it->xdp && skb->gso_size)
		lb_count_packets(it->slot.flow->backend, it->reply, skb->gso_segs ?: 1,
				 skb->len - ETH_HLEN);
	else if (lb_glance(it->ctx, it->xdp, it->ipv6, &packet))
		lb_count_packets(it->slot.flow->backend, it->reply, 1, packet.ip_bytes);
}

LB_INLINE long lb_translate_briefly(const struct lb_errand *it)
{
	const struct lb_flow *flow = it->slot.flow;
	const struct lb_backend *backend = it->slot.backend;
	struct packet_tuple to = { .ipv6 = it->ipv6 };
	struct packet packet;

	if (!lb_glance(it->ctx, it->xdp, it->ipv6, &packet) || !packet_has_ports(&packet))
		return -1;
	if (it->reply) {
		to.src = *lb_service_address(LB_TABLES, flow, backend);
		to.dst = flow->client;
		to.src_port = lb_service_port(flow, backend);
		to.dst_port = flow->client_port;
	} else {
		to.src = flow->source;
		to.dst = backend->address;
		to.src_port = flow->source_port;
		to.dst_port = backend->port ?: packet.tuple.dst_port;
	}
	return rewrite_tuple(it->ctx, it->xdp, &packet, &to, 1);
}

/* At XDP. Leaves the MAC addresses to be written. */
LB_INLINE long lb_wrap_briefly(const struct lb_errand *it, const struct lb_hop *hop, __u16 ip_bytes)
{
	const int bytes = it->ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr);
	struct ethhdr *ethernet =
		bpf_xdp_adjust_head(it->ctx, -bytes)
			? NULL
			: parse_at(parse_span_any(it->ctx, true), 0, ETH_HLEN + bytes);

	if (!ethernet)
		return -1;
	ethernet->h_proto = bpf_htons(it->ipv6 ? ETH_P_IPV6 : ETH_P_IP);
	if (it->ipv6)
		return rewrite_new_header(
			it->ctx, true, ETH_HLEN,
			&(struct packet_tuple){ hop->src, hop->dst, .ipv6 = true }, false,
			IPPROTO_IPV6, ip_bytes);
	rewrite_ipv4_header((void *)(ethernet + 1), hop->src.words[3], hop->dst.words[3],
			    IPPROTO_IPIP, ip_bytes, it->job->next_id++);
	return 0;
}

LB_INLINE long lb_rewrite_briefly(const struct lb_errand *it, const struct lb_hop *hop)
{
	struct packet packet;

	if (!lb_is_unchanged(it))
		return lb_translate_briefly(it);
	if (!lb_glance(it->ctx, it->xdp, it->ipv6, &packet) ||
	    rewrite_ttl(it->ctx, it->xdp, &packet))
		return -1;
	return it->xdp && lb_is_wrapped(it) ? lb_wrap_briefly(it, hop, packet.ip_bytes) : 0;
}

/* Sends the packet on by the flow job->found. */
LB_INLINE int lb_send_briefly(struct lb_errand *it)
{
	__u32 number = it->job ? it->job->found : LB_NO_SLOT;

	if (number / LB_WAYS > LB_EXTENT_MASK || !lb_slot_at(LB_TABLES, number, &it->slot))
		return LB_DO_MATCH;

	const struct lb_hop *hop = lb_hop_briefly(it);

	if (!hop || (it->xdp && !lb_can_send_briefly(it, hop)))
		return LB_DO_MATCH;
	barrier();
	lb_count_briefly(it);

	void *macs = lb_rewrite_briefly(it, hop)
			     ? NULL
			     : parse_at(parse_span_any(it->ctx, it->xdp), 0, 2 * ETH_ALEN);

	if (!macs) {
		it->job->plan.backend = it->slot.flow->backend;
		lb_count_drop(&it->job->plan, LB_DROP_REWRITE_FAILED);
		return it->xdp ? XDP_DROP : TC_ACT_SHOT;
	}
	rewrite_copy(macs, hop->macs, 2 * ETH_ALEN);
	return it->xdp ? xdp_send(it->ctx, hop->ifindex) : bpf_redirect(hop->ifindex, 0);
}

/* It is taken unasked, which only a program that nothing preempts may do. */
LB_INLINE struct lb_job *lb_first_job(void)
{
	struct lb_job *job = bpf_map_lookup_elem(&lb_jobs, &(__u32){ 0 });

	if (job)
		lb_job_tell_time(job);
	return job;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#define LB_SHORTCUT(name, context, xdp, ipv6, reply)                                              \
	LB_SHARED int lb_find_##name(struct context *ctx, struct lb_job *job)                     \
	{                                                                                         \
		return lb_find_briefly(&(struct lb_errand){ ctx, xdp, ipv6, reply, .job = job }); \
	}                                                                                         \
	LB_SHARED int lb_send_##name(struct context *ctx, struct lb_job *job)                     \
	{                                                                                         \
		return lb_send_briefly(&(struct lb_errand){ ctx, xdp, ipv6, reply, .job = job }); \
	}                                                                                         \
	LB_INLINE int lb_##name(struct context *ctx)                                              \
	{                                                                                         \
		struct lb_job *job = lb_first_job();                                              \
		enum lb_finding found = job ? lb_find_##name(ctx, job) : LB_FOUND_NOTHING;        \
                                                                                                  \
		return found == LB_FOUND_STEADY || (found && lb_flow_step(job))                   \
			       ? lb_send_##name(ctx, job)                                         \
			       : LB_DO_MATCH;                                                     \
	}

#define LB_SHORTCUTS(hook, version, context, xdp)                                 \
	LB_SHORTCUT(request_##hook##version, context, xdp, (version) == 6, false) \
	LB_SHORTCUT(reply_##hook##version, context, xdp, (version) == 6, true)    \
	LB_INLINE int lb_shortcut_##hook##version(struct context *ctx)            \
	{                                                                         \
		enum lb_port_use use = lb_shortcut_for(ctx, xdp, (version) == 6); \
                                                                                  \
		if (use == LB_PORT_SERVICE)                                       \
			return lb_request_##hook##version(ctx);                   \
		return use ? lb_reply_##hook##version(ctx) : LB_DO_MATCH;         \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/* LB_PORT_SERVICE for what may be a request, LB_PORT_BACKEND for a reply, or 0 for no shortcut. */
LB_INLINE enum lb_port_use lb_shortcut_for(void *ctx, const bool xdp, const bool ipv6)
{
	const struct lb_state *state = lb_state_at(LB_TABLES, 0);
	const struct iphdr *ip = parse_at(parse_span_any(ctx, xdp), ETH_HLEN, sizeof(*ip));
	struct packet packet;

	if (preemptible || !state || state->slow || state->by_ports || !ip ||
	    !(ipv6 ? ip->version == 6 : parse_is_plain_ipv4(ip)) ||
	    !lb_glance(ctx, xdp, ipv6, &packet) || packet.ttl <= 1 ||
	    (ipv6 && parse_is_mapped(&packet.tuple.src)))
		return 0;
	if (packet.tuple.protocol == IPPROTO_TCP ? !(packet.tcp_flags & PACKET_ACK)
						 : packet.tuple.protocol != IPPROTO_UDP)
		return 0;
	/* Where both ports are in use, the general way sees to replies. */
	return state->ports[packet.tuple.dst_port] & LB_PORT_SERVICE
		       ?: state->ports[packet.tuple.src_port] & LB_PORT_BACKEND;
}

LB_SHORTCUTS(skb, 4, __sk_buff, false)
LB_SHORTCUTS(skb, 6, __sk_buff, false)
LB_SHORTCUTS(xdp, 4, xdp_md, true)
LB_SHORTCUTS(xdp, 6, xdp_md, true)

LB_INLINE int lb_shortcut_skb(struct __sk_buff *skb)
{
	const struct lb_link *link = lb_link_of(skb->ifindex);
	const struct ethhdr *ethernet = parse_at(parse_span(skb), 0, sizeof(*ethernet));

	if (!link || link->flags & (LB_LINK_BARE_IP | LB_LINK_LOOPBACK) || !ethernet ||
	    skb->pkt_type != PACKET_HOST || skb->vlan_present || upcall_is_repeat(skb))
		return LB_DO_MATCH;
	if (ethernet->h_proto == bpf_htons(ETH_P_IP))
		return lb_shortcut_skb4(skb);
	return ethernet->h_proto == bpf_htons(ETH_P_IPV6) ? lb_shortcut_skb6(skb) : LB_DO_MATCH;
}

/* Passes a frame that is not for this link's MAC address. */
LB_INLINE int lb_shortcut_xdp(struct xdp_md *xdp)
{
	const struct lb_link *link = lb_link_of(xdp->ingress_ifindex);
	const struct ethhdr *ethernet = parse_at(parse_span(xdp), 0, sizeof(*ethernet));
	const __u16 *mac = (const void *)ethernet;

	if (!link || !ethernet || mac[0] != link->mac[0] || mac[1] != link->mac[1] ||
	    mac[2] != link->mac[2])
		return XDP_PASS;
	if (ethernet->h_proto == bpf_htons(ETH_P_IP))
		return lb_shortcut_xdp4(xdp);
	return ethernet->h_proto == bpf_htons(ETH_P_IPV6) ? lb_shortcut_xdp6(xdp) : LB_DO_MATCH;
}
