// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Parse, match, act: the kernel's half of <vnf/pipeline.h>.
 *
 * Counting once. The first hook that counts a packet tags it. A tagged packet whose key is unknown
 * was translated on its way, so that key gets a flow marked `translated`. Replies meet that flow
 * first, which leaves them untagged, and are counted at the later hook, where they have the
 * original key again. So NAT of any kind needs no lookup in its own tables.
 */
#include "bpf/pipeline/act.h"
#include "bpf/pipeline/bypass.h"
#include "bpf/pipeline/inner.h"
#include "bpf/pipeline/reject.h"
#include "bpf/pipeline/related.h"
#include "bpf/pipeline/send.h"
#include "bpf/pipeline/wildcard.h"
#include "bpf/suite.h"

INLINE bool starts_anew(const struct visit *visit, const struct pipeline_flow *flow)
{
	if ((visit->packet.tcp_flags & (PACKET_SYN | PACKET_ACK)) != PACKET_SYN || visit->returning)
		return false;
	if (flow->translated != visit->seen)
		return !visit->seen;
	return !option(VNF_PIPELINE_KEEP_CLOSED) &&
	       (flow->reset | flow->finished[0] | flow->finished[1]);
}

/* A NAT's rule for the way back outlives a connection, and then serves the next on those ports. */
INLINE bool reopens(const struct visit *visit, const struct pipeline_flow *flow)
{
	if (!(visit->packet.tcp_flags & PACKET_SYN) || !(flow->rule.actions & VNF_ACTION_REWRITE))
		return false;
	return visit->packet.tcp_flags & PACKET_ACK ||
	       (visit->note.hook == VNF_HOOK_EGRESS && visit->note.side != flow->rule.edit_side);
}

INLINE struct pipeline_flow *match(struct visit *visit, struct vnf_pipeline_stats *stats)
{
	const struct packet_tuple *key = &visit->note.key;
	struct pipeline_flow *flow = find_flow(key);

	if (flow && reopens(visit, flow))
		flow->reset = flow->finished[0] = flow->finished[1] = false;
	if (flow && starts_anew(visit, flow)) {
		if (!flow->translated && settings.miss != VNF_MISS_PASS)
			report_end(visit, flow, stats);
		if (flow->rule.actions & PIPELINE_EDITS)
			bpf_map_delete_elem(&vnf_edits, key);
		remove_flow(key);
		flow = NULL;
	}
	return flow;
}

/* A wildcard rule that sends a flow up is also that flow's first rule. */
INLINE struct pipeline_flow *track(const struct visit *visit, const struct pipeline_rule *wildcard)
{
	struct new_flow new = {
		.rule.actions = visit->seen ? 0 : VNF_ACTION_KEEP_COPYING,
		.ifindex = visit->ifindex,
		.side = visit->note.side,
		.translated = visit->seen,
		.link_bytes = visit->packet.l3_offset,
	};

	if (visit->returning || (visit->seen && visit->note.hook != VNF_HOOK_EGRESS))
		return NULL;
	if (wildcard && !visit->seen)
		new.rule = *wildcard;
	if (settings.miss == VNF_MISS_PASS)
		new.rule.actions &= ~VNF_ACTION_KEEP_COPYING;
	add_flow(&visit->note.key, &new);
	return find_flow(&visit->note.key);
}

INLINE enum fate on_hit(void *ctx, bool xdp, struct visit *visit, struct vnf_pipeline_stats *stats,
			struct pipeline_flow *flow)
{
	count_in_flow(ctx, xdp, visit, flow);
	note_interfaces(ctx, xdp, visit, flow);
	if (visit->seen || visit->returning)
		return FATE_PASS;
	if (is_watched_for_quic(visit, flow) && CALL(has_long_header, ctx, xdp, visit) > 0) {
		name_flow(visit, flow);
		choose_way_up(visit, &flow->rule);
		return consult(ctx, xdp, visit, stats, NULL);
	}
	if (!option(VNF_PIPELINE_CLONE_ALL) &&
	    !(flow->rule.actions & (VNF_ACTION_KEEP_COPYING | VNF_ACTION_CLONE)))
		return FATE_PASS;
	name_flow(visit, flow);
	if (take_copy(visit, flow))
		return consult(ctx, xdp, visit, stats, flow);
	if (option(VNF_PIPELINE_CLONE_ALL) || flow->rule.actions & VNF_ACTION_CLONE)
		clone(ctx, xdp, visit, stats, VNF_EVENT_CLONED);
	return FATE_PASS;
}

/* `rule` is its wildcard rule, or NULL. */
INLINE enum fate on_miss(void *ctx, bool xdp, struct visit *visit, struct vnf_pipeline_stats *stats,
			 bool tunnel, const struct pipeline_rule *rule)
{
	__u8 actions = rule ? rule->actions : VNF_ACTION_KEEP_COPYING;
	bool goes_up = actions & VNF_ACTION_KEEP_COPYING;

	if (goes_up && !tunnel)
		choose_way_up(visit, rule);
	if (goes_up && !tunnel && option(VNF_PIPELINE_TRACK)) {
		tally(&stats->overflow, 1);
		if (visit->strict)
			return shed(stats);
		return option(VNF_PIPELINE_FAIL_CLOSED) && visit->may_hand ? FATE_DROP : FATE_PASS;
	}
	if (goes_up && !tunnel && settings.miss != VNF_MISS_PASS)
		return consult(ctx, xdp, visit, stats, NULL);
	if ((goes_up && tunnel) || option(VNF_PIPELINE_CLONE_ALL) || actions & VNF_ACTION_CLONE)
		clone(ctx, xdp, visit, stats, tunnel ? VNF_EVENT_TUNNEL : VNF_EVENT_CLONED);
	return FATE_PASS;
}

INLINE enum fate on_known_flow(void *ctx, bool xdp, struct visit *visit, struct pipeline_flow *flow)
{
	struct vnf_pipeline_stats *stats = bpf_map_lookup_elem(&vnf_stats, &(__u32){ 0 });
	enum fate fate;

	touch(visit, flow);
	if (flow->translated && !xdp)
		cross_translated(ctx, visit, flow);
	if (flow->translated || !stats)
		return FATE_PASS;
	count(ctx, xdp, visit, stats);
	fate = on_hit(ctx, xdp, visit, stats, flow);
	/* An ICMP error keeps the mark and the DSCP of the flow that it is about, if it has no
	 * other. */
	if (flow->rule.actions & ~VNF_ACTION_KEEP_COPYING && !visit->refused)
		take_rule(visit, &flow->rule);
	count_withheld(visit, flow, fate);
	return fate;
}

/* Global, or the verifier would go through it again for each way of finding the flow. */
__noinline int on_known_flow_skb(struct __sk_buff *skb, struct visit *visit,
				 struct pipeline_flow *flow)
{
	return visit && flow ? on_known_flow(skb, false, visit, flow) : FATE_PASS;
}

__noinline int on_known_flow_xdp(struct xdp_md *xdp, struct visit *visit,
				 struct pipeline_flow *flow)
{
	return visit && flow ? on_known_flow(xdp, true, visit, flow) : FATE_PASS;
}

INLINE enum fate on_flow(void *ctx, bool xdp, struct visit *visit, struct vnf_pipeline_stats *stats)
{
	bool tunnel = option(VNF_PIPELINE_CLONE_TUNNELS) && is_tunnel(&visit->packet.tuple);
	struct pipeline_flow *flow = NULL;
	const struct pipeline_rule *rule = NULL;
	enum fate fate = FATE_PASS;

	set_key(visit, &visit->packet.tuple);
	visit->quotes = false;
	if (!tunnel)
		flow = match(visit, stats);
	/* A rule for an exact flow comes before any wildcard. */
	if (flow && visit->wildcard)
		visit->rule.published = 0;
	if (!flow && !visit->owned)
		rule = find_wildcard(visit);
	if (!flow && !tunnel && option(VNF_PIPELINE_TRACK) &&
	    (!rule || rule->actions & VNF_ACTION_KEEP_COPYING))
		flow = track(visit, rule);
	if (flow)
		return xdp ? on_known_flow_xdp(ctx, visit, flow)
			   : on_known_flow_skb(ctx, visit, flow);
	count(ctx, xdp, visit, stats);
	if (visit->seen)
		return FATE_PASS;
	if (!visit->returning)
		fate = on_miss(ctx, xdp, visit, stats, tunnel, rule);
	if (!visit->refused)
		take_rule(visit, rule);
	return fate;
}

INLINE bool finds_neighbour(const struct packet *packet)
{
	return packet->tuple.protocol == IPPROTO_ICMPV6 && packet->ttl == 255 &&
	       (packet->icmp_type == ICMP6_NEIGHBOUR_SOLICITATION ||
		packet->icmp_type == ICMP6_NEIGHBOUR_ADVERTISEMENT);
}

INLINE enum fate on_packet(void *ctx, bool xdp, struct visit *visit, enum parse_result parsed)
{
	struct vnf_pipeline_stats *stats = bpf_map_lookup_elem(&vnf_stats, &(__u32){ 0 });
	const struct packet *packet = &visit->packet;
	enum fate fate = FATE_OPEN;

	if (!stats)
		return FATE_PASS;
	if (parsed == PARSE_OK && packet->l3_offset + packet->ip_bytes > visit->bytes)
		parsed = PARSE_TRUNCATED;
	if (parsed == PARSE_OK && finds_neighbour(packet) && is_filtering())
		parsed = PARSE_NOT_IP;
	if (parsed == PARSE_OK) {
		if (is_related(packet))
			fate = on_related(ctx, xdp, visit, stats);
		if (fate == FATE_OPEN)
			fate = on_flow(ctx, xdp, visit, stats);
		if (fate == FATE_PASS)
			fate = act(ctx, xdp, visit);
		if (packet->fragment == PACKET_FIRST_FRAGMENT && fate != FATE_HANDED)
			remember_datagram(visit);
	} else if (!visit->seen) {
		count(ctx, xdp, visit, stats);
		tally(parsed == PARSE_NOT_IP ? &stats->not_ip : &stats->malformed, 1);
		if (parsed != PARSE_NOT_IP && option(VNF_PIPELINE_FAIL_CLOSED))
			fate = FATE_DROP;
	}
	if (fate == FATE_DROP || fate == FATE_ANSWER || fate == FATE_REJECT)
		tally(&stats->dropped, 1);
	return fate;
}

/* Such a tunnel stays one flow. A rule for all traffic is left to the flows inside. */
__noinline int tunnel_is_dropped(struct visit *visit)
{
	if (!visit)
		return false;
	set_key(visit, &visit->packet.tuple);

	const struct pipeline_wildcard *rule = (const void *)find_wildcard(visit);

	visit->wildcard = 0;
	return rule && rule->rule.actions & VNF_ACTION_DROP &&
	       (rule->protocol >= 0 || rule->ends[0].mask.halves[0] ||
		rule->ends[1].mask.halves[0]);
}

/* Goes on from parse.h's result to the key that this pipeline uses. */
INLINE enum parse_result find_key(void *ctx, bool xdp, enum parse_result parsed,
				  struct visit *visit)
{
	struct packet *packet = &visit->packet;
	struct packet_tuple *tuple = &packet->tuple;

	if (option(VNF_PIPELINE_IGNORE_VLAN))
		tuple->vlan = 0;
	if (parsed == PARSE_NOT_IP && packet->l3_offset)
		parsed = CALL(inner_step, ctx, xdp, visit);
	if (option(VNF_PIPELINE_INNER_IP) && parsed == PARSE_OK &&
	    packet->fragment != PACKET_LATER_FRAGMENT &&
	    (tuple->protocol == IPPROTO_IPIP || tuple->protocol == IPPROTO_IPV6) &&
	    !tunnel_is_dropped(visit)) {
		if (packet->fragment)
			remember_datagram(visit);
		parsed = CALL(inner_step, ctx, xdp, visit);
		if (parsed == PARSE_NOT_IP)
			parsed = PARSE_OK;
	}
	if (tuple->protocol == IPPROTO_SCTP)
		tuple->src_port = tuple->dst_port = 0;
	return parsed;
}

/* Failing open, a tracked flow is only cloned where the injector might not restore offloads. */
INLINE bool can_return(const struct packet_tuple *tuple)
{
	if (!option(VNF_PIPELINE_TRACK) || option(VNF_PIPELINE_FAIL_CLOSED))
		return true;
	return tuple->protocol != IPPROTO_SCTP && !is_tunnel(tuple);
}

INLINE int tc_action(const struct __sk_buff *skb, __u8 hook, enum fate fate)
{
	switch (fate) {
	case FATE_DROP:
		return TC_ACT_SHOT;
	case FATE_HANDED:
		return upcall_consume();
	case FATE_REDIRECT:
		return TC_ACT_REDIRECT;
	case FATE_BACK:
		return bpf_redirect(skb->ifindex, 0);
	case FATE_ANSWER:
		return bpf_redirect(skb->ifindex, hook == VNF_HOOK_EGRESS ? BPF_F_INGRESS : 0);
	default:
		return TC_ACT_UNSPEC;
	}
}

INLINE void take_back(struct visit *visit, __u64 cookie)
{
	visit->seen = visit->released = cookie & PIPELINE_COUNTED;
	visit->note.waited = cookie == PIPELINE_WAITED;
	visit->returning = !visit->note.waited;
	visit->refused = cookie & (PIPELINE_DROP | PIPELINE_REJECT);
	if (visit->refused)
		visit->rule.actions = VNF_ACTION_DROP;
	if (cookie & PIPELINE_REJECT)
		visit->rule.more = PIPELINE_MORE(VNF_ACTION_REJECT);
}

INLINE int go_all_the_way(struct __sk_buff *skb, __u8 hook, bool has_ethernet)
{
	struct visit visit = { .note.hook = hook, .ifindex = skb->ifindex };
	enum parse_result parsed;
	enum fate fate;
	__u64 cookie;

	if (hook == VNF_HOOK_INGRESS && upcall_is_repeat(skb)) {
		visit.returning = true;
		if (upcall_returned(skb, &cookie)) {
			take_back(&visit, cookie);
		} else if (option(VNF_PIPELINE_COUNT_ONCE)) {
			visit.seen = true;
		} else {
			return TC_ACT_UNSPEC;
		}
	}
	parsed = find_key(skb, false, parse_skb(skb, has_ethernet, &visit.packet), &visit);
	visit.bytes = frame_bytes(skb);
	if (settings.miss == VNF_MISS_LISTEN && hook == VNF_HOOK_INGRESS)
		visit.may_hand = can_return(&visit.packet.tuple);
	read_tag(skb, &visit);
	fate = on_packet(skb, false, &visit, parsed);
	if (fate == FATE_REJECT)
		fate = reject(skb, &visit);
	return tc_action(skb, hook, fate);
}

INLINE int on_skb(struct __sk_buff *skb, __u8 hook, bool has_ethernet)
{
	if (suite_is_detoured(skb) || is_rejection(skb) || (has_ethernet && bypass(skb, hook)))
		return TC_ACT_UNSPEC;
	return go_all_the_way(skb, hook, has_ethernet);
}

SEC("tc")
int vnf_ingress(struct __sk_buff *skb)
{
	return on_skb(skb, VNF_HOOK_INGRESS, true);
}

SEC("tc")
int vnf_egress(struct __sk_buff *skb)
{
	return on_skb(skb, VNF_HOOK_EGRESS, true);
}

SEC("tc")
int vnf_ingress_ip(struct __sk_buff *skb)
{
	return on_skb(skb, VNF_HOOK_INGRESS, false);
}

SEC("tc")
int vnf_egress_ip(struct __sk_buff *skb)
{
	return on_skb(skb, VNF_HOOK_EGRESS, false);
}

SEC("xdp.frags")
int vnf_xdp(struct xdp_md *xdp)
{
	struct visit visit = {
		.note.hook = VNF_HOOK_XDP,
		.bytes = bpf_xdp_get_buff_len(xdp),
		.ifindex = xdp->ingress_ifindex,
	};
	enum parse_result parsed = parse_xdp(xdp, &visit.packet);

	switch (on_packet(xdp, true, &visit, find_key(xdp, true, parsed, &visit))) {
	case FATE_DROP:
		return XDP_DROP;
	case FATE_BACK:
		return XDP_TX;
	case FATE_REDIRECT:
		return XDP_REDIRECT;
	default:
		return XDP_PASS;
	}
}

INLINE bool was_left_to_tc(struct __sk_buff *skb, struct visit *visit)
{
	const struct pipeline_edit *edit = find_owner_skb(skb, visit) > 0 ? find_edit(visit) : NULL;

	return edit && edit->left_to_tc;
}

/* Edits what XDP could not: what a driver cannot send, needs an answer or has a pending checksum.
 */
SEC("tc")
int vnf_after_xdp(struct __sk_buff *skb)
{
	if (!globals.left_to_tc || upcall_is_repeat(skb) || suite_is_detoured(skb))
		return TC_ACT_UNSPEC;

	struct visit visit = { .note.hook = VNF_HOOK_INGRESS,
			       .bytes = skb->len,
			       .ifindex = skb->ifindex };
	struct vnf_pipeline_stats *stats = bpf_map_lookup_elem(&vnf_stats, &(__u32){ 0 });

	if (!stats || find_key(skb, false, parse_skb(skb, true, &visit.packet), &visit) != PARSE_OK)
		return TC_ACT_UNSPEC;
	if (!was_left_to_tc(skb, &visit)) {
		visit.packet.tuple.vlan = 0; /* XDP saw no tag that the device took out */
		if (!skb->vlan_present || !was_left_to_tc(skb, &visit))
			return TC_ACT_UNSPEC;
	}

	const struct pipeline_flow *flow = find_flow(&visit.note.key);

	take_rule(&visit, flow ? &flow->rule : NULL);
	visit.rule.actions &= PIPELINE_EDITS;

	enum fate fate = act(skb, false, &visit);

	tally(&stats->dropped, fate == FATE_DROP || fate == FATE_ANSWER);
	return tc_action(skb, VNF_HOOK_INGRESS, fate);
}

/*
 * User space runs this to add a flow, or to set a rule that one swap in the near part cannot. A map
 * update would replace the whole flow, and lose the packets counted meanwhile. Returns 0 or an
 * errno.
 */
SEC("tc")
int vnf_set_rule(struct __sk_buff *skb)
{
	struct pipeline_command command;
	struct pipeline_flow *flow;
	int err = -ENOENT;

	if (bpf_skb_load_bytes(skb, 0, &command, sizeof(command)))
		return EINVAL;
	if (!command.flow_id && !find_flow(&command.key))
		err = add_flow(&command.key, &(struct new_flow){ .rule = command.rule,
								 .link_bytes = ETH_HLEN,
								 .side = command.rule.edit_side });
	flow = find_flow(&command.key);
	if (!flow || (command.flow_id && command.flow_id != flow->first_ns))
		return err < 0 ? -err : ENOENT;

	__sync_fetch_and_or(&globals.marked_bits, command.rule.mark_mask);
	flow->translated = false;
	flow->rule.mark = command.rule.mark;
	flow->rule.mark_mask = command.rule.mark_mask;
	__sync_lock_test_and_set(&flow->rule.published, command.rule.published);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
