// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Parse, match, act: the kernel's half of <vnf/pipeline.h>.
 *
 * Counting once. The first hook that counts a packet tags it. A tagged packet whose key is unknown
 * was translated on its way, so that key gets a flow marked `translated`. Replies meet that flow
 * first, which leaves them untagged, and are counted at the later hook, where they have the
 * original key again. So NAT of any kind needs no lookup in its own tables.
 */
#include "bpf/pipeline/edit.h"
#include "bpf/pipeline/inner.h"
#include "bpf/pipeline/send.h"

#define TAG_MARKED 0x8000 /* in skb->tc_index: a rule has set the mark */
#define VLAN_TAG_BYTES 4

#define PORT_GTP_U 2152
#define PORT_VXLAN 4789
#define PORT_GENEVE 6081
#define PORT_VXLAN_LINUX 8472

INLINE bool starts_anew(const struct visit *visit, const struct pipeline_flow *flow)
{
	if ((visit->packet.tcp_flags & (PACKET_SYN | PACKET_ACK)) != PACKET_SYN || visit->returning)
		return false;
	if (flow->translated != visit->seen)
		return !visit->seen;
	return !option(PIPELINE_KEEP_CLOSED) &&
	       (flow->reset | flow->finished[0] | flow->finished[1]);
}

struct new_flow {
	__u32 ifindex;
	__u8 side;
	__u8 actions;
	__u8 translated;
};

__noinline int add_flow(const struct packet_tuple *key, const struct new_flow *new)
{
	if (!key || !new)
		return -EINVAL;

	struct packet_tuple copy = *key; /* Linux 6.1 takes no argument of ours as a map's key */
	__u64 now_ns = bpf_ktime_get_ns();
	struct pipeline_flow flow = {
		.first_ns = now_ns,
		.last_ns = now_ns,
		.rule.actions = new->actions,
		.ifindex = new->ifindex,
		.first_side = new->side,
		.queue = queue_of(key, true),
		.translated = new->translated,
	};

	return bpf_map_update_elem(&vnf_flows, &copy, &flow, BPF_NOEXIST);
}

INLINE struct pipeline_flow *match(struct visit *visit, struct pipeline_stats *stats)
{
	const struct packet_tuple *key = &visit->note.key;
	struct pipeline_flow *flow = bpf_map_lookup_elem(&vnf_flows, key);

	if (flow && starts_anew(visit, flow)) {
		if (!flow->translated && settings.miss != PIPELINE_MISS_PASS)
			report_end(visit, flow, stats);
		if (flow->rule.actions & PIPELINE_EDITS)
			bpf_map_delete_elem(&vnf_edits, key);
		bpf_map_delete_elem(&vnf_flows, key);
		flow = NULL;
	}
	if (flow || !option(PIPELINE_TRACK) || visit->returning ||
	    (visit->seen && visit->note.hook != PIPELINE_EGRESS))
		return flow;

	struct new_flow new = {
		.ifindex = visit->ifindex,
		.side = visit->note.side,
		.actions = visit->seen || settings.miss == PIPELINE_MISS_PASS
				   ? 0
				   : PIPELINE_KEEP_COPYING,
		.translated = visit->seen,
	};

	add_flow(key, &new);
	return bpf_map_lookup_elem(&vnf_flows, key);
}

INLINE void touch(const struct visit *visit, struct pipeline_flow *flow)
{
	/* Unlike a clock, the count of ticks is read without a call. */
	__u32 tick = bpf_jiffies64();

	if (tick != flow->last_tick) {
		__u64 now_ns = bpf_ktime_get_coarse_ns();

		flow->last_tick = tick;
		if (now_ns > flow->last_ns)
			flow->last_ns = now_ns;
	}
	if (visit->packet.tcp_flags & PACKET_FIN)
		flow->finished[visit->note.side & 1] = true;
	if (visit->packet.tcp_flags & PACKET_RST)
		flow->reset = true;
}

/* Learns the mark from packets on their way out, so that replies have it from their first hook. */
INLINE void cross_translated(struct __sk_buff *skb, const struct visit *visit,
			     struct pipeline_flow *flow)
{
	if (visit->seen) {
		flow->rule.mark_mask = skb->tc_index & TAG_MARKED ? marked_bits : 0;
		flow->rule.mark = skb->mark & flow->rule.mark_mask;
	} else if (flow->rule.mark_mask) {
		skb->mark = (skb->mark & ~flow->rule.mark_mask) | flow->rule.mark;
	}
}

INLINE enum fate act(void *ctx, bool xdp, const struct visit *visit,
		     const struct pipeline_rule *rule)
{
	const struct pipeline_edit *edit;
	struct __sk_buff *skb = ctx;
	__u8 actions = rule->actions;

	if (actions & PIPELINE_DROP)
		return FATE_DROP;
	if (!xdp && actions & PIPELINE_MARK) {
		skb->mark = (skb->mark & ~rule->mark_mask) | rule->mark;
		if (option(PIPELINE_COUNT_ONCE))
			skb->tc_index = visit->tag | TAG_MARKED;
	}
	if (actions & PIPELINE_DSCP)
		edit_dscp(ctx, xdp, &visit->packet, rule->dscp);
	if (!(actions & PIPELINE_EDITS) || rule->edit_side != visit->note.side)
		return FATE_PASS;

	edit = bpf_map_lookup_elem(&vnf_edits, &visit->note.key);
	if (!edit || edit_apply(ctx, xdp, &visit->packet, actions, edit))
		return FATE_DROP;
	/* At the egress of its target, a redirected packet has arrived. */
	if (!(actions & PIPELINE_REDIRECT) ||
	    (visit->note.hook == PIPELINE_EGRESS && edit->ifindex == visit->ifindex))
		return FATE_PASS;
	bpf_redirect(edit->ifindex, 0);
	return FATE_REDIRECT;
}

INLINE void count(void *ctx, bool xdp, const struct visit *visit, struct pipeline_stats *stats)
{
	if (!xdp && option(PIPELINE_COUNT_ONCE) && (!visit->seen || visit->returning))
		((struct __sk_buff *)ctx)->tc_index = visit->tag;
	if (!visit->seen && !visit->returning) {
		stats->packets++;
		stats->bytes += visit->bytes;
	}
}

INLINE enum fate on_hit(void *ctx, bool xdp, struct visit *visit, struct pipeline_stats *stats,
			struct pipeline_flow *flow)
{
	__u8 side = visit->note.side & 1;
	enum fate fate = FATE_PASS;

	if (!visit->seen) {
		__sync_fetch_and_add(&flow->packets[side], 1);
		__sync_fetch_and_add(&flow->bytes[side], visit->bytes);
	}
	if (!visit->seen && !visit->returning) {
		visit->note.flow_id = flow->first_ns;
		visit->note.reply = side != flow->first_side;
		if (take_copy(flow, visit->packet.tuple.protocol))
			fate = consult(ctx, xdp, visit, stats, flow);
		else if (option(PIPELINE_CLONE_ALL))
			clone(ctx, xdp, visit, stats, PIPELINE_CLONED);
	}
	return fate == FATE_PASS ? act(ctx, xdp, visit, &flow->rule) : fate;
}

INLINE bool is_tunnel(const struct packet_tuple *tuple)
{
	__u16 port = bpf_ntohs(tuple->dst_port);

	return tuple->protocol == IPPROTO_GRE ||
	       (tuple->protocol == IPPROTO_UDP && (port == PORT_VXLAN || port == PORT_VXLAN_LINUX ||
						   port == PORT_GENEVE || port == PORT_GTP_U));
}

INLINE enum fate on_flow(void *ctx, bool xdp, struct visit *visit, struct pipeline_stats *stats)
{
	struct pipeline_flow *flow;

	visit->note.key = visit->packet.tuple;
	visit->note.side = pipeline_side(&visit->packet.tuple);
	if (visit->note.side)
		pipeline_reverse(&visit->note.key);
	if (option(PIPELINE_CLONE_TUNNELS) && is_tunnel(&visit->packet.tuple)) {
		count(ctx, xdp, visit, stats);
		if (!visit->seen)
			clone(ctx, xdp, visit, stats, PIPELINE_TUNNEL);
		return FATE_PASS;
	}

	flow = match(visit, stats);
	if (flow)
		touch(visit, flow);
	if (flow && flow->translated) {
		if (!xdp)
			cross_translated(ctx, visit, flow);
		return FATE_PASS;
	}
	count(ctx, xdp, visit, stats);
	if (flow)
		return on_hit(ctx, xdp, visit, stats, flow);
	if (visit->seen || visit->returning)
		return FATE_PASS;
	if (option(PIPELINE_TRACK)) {
		stats->overflow++;
		return option(PIPELINE_FAIL_CLOSED) && visit->may_hand ? FATE_DROP : FATE_PASS;
	}
	if (settings.miss == PIPELINE_MISS_PASS && !option(PIPELINE_CLONE_ALL))
		return FATE_PASS;
	return consult(ctx, xdp, visit, stats, NULL);
}

INLINE enum fate on_packet(void *ctx, bool xdp, struct visit *visit, enum parse_result parsed)
{
	struct pipeline_stats *stats = get_stats();
	enum fate fate = FATE_PASS;

	if (!stats)
		return FATE_PASS;
	if (parsed == PARSE_OK && visit->packet.l3_offset + visit->packet.ip_bytes > visit->bytes)
		parsed = PARSE_TRUNCATED;
	if (parsed == PARSE_OK && visit->packet.fragment != PACKET_LATER_FRAGMENT) {
		fate = on_flow(ctx, xdp, visit, stats);
	} else if (!visit->seen) {
		count(ctx, xdp, visit, stats);
		if (parsed == PARSE_OK) {
			stats->fragments++;
		} else if (parsed == PARSE_NOT_IP) {
			stats->not_ip++;
		} else {
			stats->malformed++;
			fate = option(PIPELINE_FAIL_CLOSED) ? FATE_DROP : FATE_PASS;
		}
	}
	if (fate == FATE_DROP)
		stats->dropped++;
	return fate;
}

INLINE enum parse_result parse_further(void *ctx, bool xdp, bool shim, struct packet *packet)
{
	if (xdp)
		return inner_xdp(ctx, shim, packet);
	parse_pull(ctx);
	return inner_linear(ctx, shim, packet);
}

/* Goes on from parse.h's result to the key that this pipeline uses. */
INLINE enum parse_result find_key(void *ctx, bool xdp, enum parse_result parsed,
				  struct packet *packet)
{
	struct packet_tuple *tuple = &packet->tuple;

	if (parsed == PARSE_NOT_IP && packet->l3_offset)
		parsed = parse_further(ctx, xdp, true, packet);
	if (option(PIPELINE_INNER_IP) && parsed == PARSE_OK &&
	    packet->fragment != PACKET_LATER_FRAGMENT &&
	    (tuple->protocol == IPPROTO_IPIP || tuple->protocol == IPPROTO_IPV6)) {
		parsed = parse_further(ctx, xdp, false, packet);
		if (parsed == PARSE_NOT_IP)
			parsed = PARSE_OK;
	}
	if (option(PIPELINE_IGNORE_VLAN))
		tuple->vlan = 0;
	if (tuple->protocol == IPPROTO_SCTP)
		tuple->src_port = tuple->dst_port = 0;
	return parsed;
}

/*
 * The tag holds what NAT leaves alone, but entering or leaving a tunnel changes: a tunnel and the
 * flows inside it each count. TCP's length is left out, since a qdisc may segment the packet.
 */
INLINE __u16 tag_of(const struct __sk_buff *skb, const struct packet *packet)
{
	bool sized = packet->tuple.protocol != IPPROTO_TCP && !packet->fragment && !skb->gso_size;
	__u16 length = sized ? packet->ip_bytes - (packet->l4_offset - packet->l3_offset) : 0;

	return ((settings.tag_seed + packet->tuple.protocol * 251 + length) & 0x3fff) | 0x4000;
}

/* Failing open, a tracked flow is only cloned where the injector might not restore offloads. */
INLINE bool can_return(const struct packet_tuple *tuple)
{
	if (!option(PIPELINE_TRACK) || option(PIPELINE_FAIL_CLOSED))
		return true;
	return tuple->protocol != IPPROTO_SCTP && !is_tunnel(tuple);
}

INLINE int on_skb(struct __sk_buff *skb, enum pipeline_hook hook, bool has_ethernet)
{
	struct visit visit = { .note.hook = hook, .ifindex = skb->ifindex };
	enum parse_result parsed;
	__u64 counted;

	if (hook == PIPELINE_INGRESS && upcall_is_repeat(skb)) {
		visit.returning = true;
		if (upcall_returned(skb, &counted))
			visit.seen = counted;
		else if (option(PIPELINE_COUNT_ONCE))
			visit.seen = true;
		else
			return TC_ACT_UNSPEC;
	}
	parsed = find_key(skb, false, parse_skb(skb, has_ethernet, &visit.packet), &visit.packet);
	visit.bytes = skb->len + (skb->vlan_present ? VLAN_TAG_BYTES : 0);
	if (settings.miss == PIPELINE_MISS_LISTEN && hook == PIPELINE_INGRESS)
		visit.may_hand = can_return(&visit.packet.tuple);
	if (option(PIPELINE_COUNT_ONCE)) {
		visit.tag = tag_of(skb, &visit.packet);
		visit.seen |= (skb->tc_index & ~TAG_MARKED) == visit.tag;
	}

	switch (on_packet(skb, false, &visit, parsed)) {
	case FATE_DROP:
		return TC_ACT_SHOT;
	case FATE_HANDED:
		return upcall_consume();
	case FATE_REDIRECT:
		return TC_ACT_REDIRECT;
	default:
		return TC_ACT_UNSPEC;
	}
}

SEC("tc")
int vnf_ingress(struct __sk_buff *skb)
{
	return on_skb(skb, PIPELINE_INGRESS, true);
}

SEC("tc")
int vnf_egress(struct __sk_buff *skb)
{
	return on_skb(skb, PIPELINE_EGRESS, true);
}

SEC("tc")
int vnf_ingress_ip(struct __sk_buff *skb)
{
	return on_skb(skb, PIPELINE_INGRESS, false);
}

SEC("tc")
int vnf_egress_ip(struct __sk_buff *skb)
{
	return on_skb(skb, PIPELINE_EGRESS, false);
}

SEC("xdp.frags")
int vnf_xdp(struct xdp_md *xdp)
{
	struct visit visit = {
		.note.hook = PIPELINE_XDP,
		.bytes = bpf_xdp_get_buff_len(xdp),
		.ifindex = xdp->ingress_ifindex,
	};
	enum parse_result parsed = parse_xdp(xdp, &visit.packet);

	switch (on_packet(xdp, true, &visit, find_key(xdp, true, parsed, &visit.packet))) {
	case FATE_DROP:
		return XDP_DROP;
	case FATE_REDIRECT:
		return XDP_REDIRECT;
	default:
		return XDP_PASS;
	}
}

/*
 * User space runs this to set a rule. A map update would replace the whole flow, and lose the
 * packets counted meanwhile. Returns 0 or an errno.
 */
SEC("tc")
int vnf_set_rule(struct __sk_buff *skb)
{
	struct pipeline_command command;
	struct pipeline_flow *flow;
	int err = -ENOENT;

	if (bpf_skb_load_bytes(skb, 0, &command, sizeof(command)))
		return EINVAL;
	if (!command.flow_id)
		err = add_flow(&command.key, &(struct new_flow){ .side = command.side,
								 .actions = command.rule.actions &
									    PIPELINE_DROP });
	flow = bpf_map_lookup_elem(&vnf_flows, &command.key);
	if (!flow || (command.flow_id && command.flow_id != flow->first_ns))
		return err < 0 ? -err : ENOENT;

	__sync_fetch_and_or(&marked_bits, command.rule.mark_mask);
	flow->translated = false;
	flow->rule.mark = command.rule.mark;
	flow->rule.mark_mask = command.rule.mark_mask;
	flow->rule.dscp = command.rule.dscp;
	flow->rule.edit_side = command.side;
	barrier();
	flow->rule.actions = command.rule.actions;
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
