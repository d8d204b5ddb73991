/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a rule does to a packet. */
#pragma once

#include <vnf/bpf/icmp.h>
#include <vnf/bpf/xdp.h>

#include "bpf/pipeline/state.h"

#define FITS_ANY_PATH_BYTES 576
#define FAMILY_IPV4 2
#define FAMILY_IPV6 10

INLINE struct pipeline_edit *find_edit(const struct visit *visit)
{
	return bpf_map_lookup_elem(&vnf_edits,
				   (void *)&visit->note.key + order_after(visit->rule.published));
}

INLINE __u32 features_of(__u32 ifindex)
{
	const __u32 *features = bpf_map_lookup_elem(&vnf_features, &ifindex);

	return features ? *features : 0;
}

/* Of the packet, or of each segment that it stands for. */
INLINE __u32 wire_bytes(const void *ctx, bool xdp, const struct packet *packet)
{
	__u32 segment = xdp ? 0 : ((const struct __sk_buff *)ctx)->gso_size;

	if (!segment)
		return packet->ip_bytes;
	return packet->l4_offset - packet->l3_offset + segment +
	       (packet->tcp_header_bytes ?: sizeof(struct udphdr));
}

/* These two give the MTU of the edited packet's way, if that is too small for it, and else 0. */
INLINE int narrow_link(void *ctx, bool xdp, const struct visit *visit, __u32 ifindex)
{
	__u32 mtu = 0;

	bpf_check_mtu(ctx, ifindex, &mtu, 0, 0);
	return wire_bytes(ctx, xdp, &visit->packet) > mtu ? mtu : 0;
}

INLINE int narrow_route(void *ctx, bool xdp, struct visit *visit)
{
	const struct packet_tuple *to = &visit->to;
	struct bpf_fib_lookup route = { .family = FAMILY_IPV6,
					.l4_protocol = visit->packet.tuple.protocol,
					.sport = to->src_port,
					.dport = to->dst_port,
					.tot_len = wire_bytes(ctx, xdp, &visit->packet),
					.ifindex = visit->ifindex };

	__builtin_memcpy(route.ipv6_src, to->src.words, sizeof(route.ipv6_src));
	__builtin_memcpy(route.ipv6_dst, to->dst.words, sizeof(route.ipv6_dst));
	if (!visit->packet.tuple.ipv6) {
		route.family = FAMILY_IPV4;
		route.ipv4_src = to->src.words[3];
		route.ipv4_dst = to->dst.words[3];
	}
	return bpf_fib_lookup(ctx, &route, sizeof(route), 0) == BPF_FIB_LKUP_RET_FRAG_NEEDED
		       ? route.mtu_result
		       : 0;
}
SHARED(narrow_route)

INLINE bool may_answer(const struct packet *packet)
{
	return packet->fragment != PACKET_LATER_FRAGMENT && !icmp_is_error(packet) &&
	       packet_is_unicast(&packet->tuple, &packet->tuple.src) &&
	       packet_is_unicast(&packet->tuple, &packet->tuple.dst);
}

/* The stack fragments what it may. A redirect cannot, so it asks every sender to. */
INLINE int narrow_way(void *ctx, bool xdp, struct visit *visit, __u32 ifindex)
{
	if (visit->bytes <= FITS_ANY_PATH_BYTES)
		return 0;
	if (visit->rule.actions & VNF_ACTION_REDIRECT)
		return narrow_link(ctx, xdp, visit, ifindex);
	if (visit->rule.actions & VNF_ACTION_REWRITE && visit->note.hook != VNF_HOOK_EGRESS &&
	    visit->packet.dont_fragment && may_answer(&visit->packet))
		return CALL(narrow_route, ctx, xdp, visit);
	return 0;
}

/* The stack's own error would quote the edited packet, which the sender does not know. */
__noinline int answer_too_big(struct __sk_buff *skb, const struct visit *visit, __u32 mtu)
{
	struct ethhdr link;

	if (!visit || bpf_skb_load_bytes(skb, 0, &link, sizeof(link)) ||
	    icmp_answer(skb, &visit->packet, icmp_too_big(visit->packet.tuple.ipv6, mtu)))
		return FATE_DROP;
	if (visit->packet.l3_offset &&
	    (bpf_skb_store_bytes(skb, 0, link.h_source, ETH_ALEN, 0) ||
	     bpf_skb_store_bytes(skb, ETH_ALEN, link.h_dest, ETH_ALEN, 0)))
		return FATE_DROP;
	return FATE_ANSWER;
}

INLINE int edit_quote(void *ctx, bool xdp, struct visit *visit)
{
	struct packet quoted;

	return !icmp_parse_quote(ctx, xdp, &visit->packet, &quoted) ||
	       icmp_rewrite_quote(ctx, xdp, &visit->packet, &quoted, &visit->to);
}
SHARED(edit_quote)

INLINE int edit_tuple(void *ctx, bool xdp, struct visit *visit)
{
	return rewrite_tuple(ctx, xdp, &visit->packet, &visit->to, 0);
}
SHARED(edit_tuple)

INLINE enum fate apply_edit(void *ctx, bool xdp, struct visit *visit)
{
	struct pipeline_edit *edit = find_edit(visit);
	__u8 actions = visit->rule.actions;
	__u32 mtu;

	if (!edit)
		return FATE_DROP;
	visit->to = edit->tuple;
	mtu = narrow_way(ctx, xdp, visit, edit->ifindex);
	if (xdp && (mtu || rewrite_needs_tc(ctx, &visit->packet) ||
		    (actions & VNF_ACTION_REDIRECT &&
		     !xdp_can_send(ctx, edit->ifindex, features_of(visit->ifindex),
				   features_of(edit->ifindex))))) {
		edit->left_to_tc = globals.left_to_tc = true;
		return FATE_PASS;
	}
	if (mtu && visit->packet.l3_offset <= ETH_HLEN && may_answer(&visit->packet))
		return answer_too_big(ctx, visit, mtu);
	if (mtu && actions & VNF_ACTION_REDIRECT)
		return FATE_DROP;
	if (actions & VNF_ACTION_REWRITE && ((visit->quotes && CALL(edit_quote, ctx, xdp, visit)) ||
					     CALL(edit_tuple, ctx, xdp, visit)))
		return FATE_DROP;
	if (actions & VNF_ACTION_SET_MACS && visit->packet.l3_offset >= ETH_HLEN &&
	    rewrite_store(ctx, xdp, 0, edit->macs, sizeof(edit->macs)))
		return FATE_DROP;
	/* At the egress of its target, a redirected packet has arrived. */
	if (!(actions & VNF_ACTION_REDIRECT) ||
	    (visit->note.hook == VNF_HOOK_EGRESS && edit->ifindex == visit->ifindex))
		return FATE_PASS;
	if (edit->ifindex == visit->ifindex)
		return FATE_BACK;
	bpf_redirect(edit->ifindex, 0);
	return FATE_REDIRECT;
}

/* Learns the mark from packets on their way out, so that replies have it from their first hook. */
INLINE void cross_translated(struct __sk_buff *skb, const struct visit *visit,
			     struct pipeline_flow *flow)
{
	if (visit->seen) {
		flow->rule.mark_mask = skb->tc_index & TAG_MARKED ? globals.marked_bits : 0;
		flow->rule.mark = skb->mark & flow->rule.mark_mask;
	} else if (flow->rule.mark_mask) {
		skb->mark = (skb->mark & ~flow->rule.mark_mask) | flow->rule.mark;
	}
}

INLINE enum fate act(void *ctx, bool xdp, struct visit *visit)
{
	const struct pipeline_rule *rule = &visit->rule;
	struct __sk_buff *skb = ctx;

	if (rule->actions & VNF_ACTION_DROP)
		return !xdp && rule->more & PIPELINE_MORE(VNF_ACTION_REJECT) ? FATE_REJECT
									     : FATE_DROP;
	if (!xdp && rule->actions & VNF_ACTION_MARK) {
		skb->mark = (skb->mark & ~rule->mark_mask) | rule->mark;
		if (option(VNF_PIPELINE_COUNT_ONCE))
			skb->tc_index = visit->tag | TAG_MARKED;
	}
	if (rule->actions & VNF_ACTION_DSCP)
		rewrite_dscp(ctx, xdp, &visit->packet, rule->dscp);
	return rule->actions & PIPELINE_EDITS && rule->edit_side == visit->note.side
		       ? apply_edit(ctx, xdp, visit)
		       : FATE_PASS;
}
