/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The pipeline's maps, and what it knows of the packet in hand. */
#pragma once

#define UPCALL_MAX_BACKLOG_BYTES (1024 * 1024ul)

#include <vnf/bpf/parse.h>
#include <vnf/bpf/upcall.h>

#include "bpf/ordering.h"
#include "bpf/pipeline/maps.h"

#define INLINE static __always_inline

#define TAG_MARKED 0x8000 /* in skb->tc_index: a rule has set the mark */
#define VLAN_TAG_BYTES 4

#define QUIC_LONG_HEADER 0x80

#define PORT_GTP_U 2152
#define PORT_VXLAN 4789
#define PORT_GENEVE 6081
#define PORT_VXLAN_LINUX 8472

/*
 * Makes global functions, for tc and for XDP, of name(ctx, xdp, visit). The verifier goes through
 * each only once, and each has a stack frame of its own.
 */
#define SHARED(name)                                                          \
	__noinline int name##_skb(struct __sk_buff *skb, struct visit *visit) \
	{                                                                     \
		return visit ? name(skb, false, visit) : -EINVAL;             \
	}                                                                     \
	__noinline int name##_xdp(struct xdp_md *xdp, struct visit *visit)    \
	{                                                                     \
		return visit ? name(xdp, true, visit) : -EINVAL;              \
	}
#define CALL(name, ctx, xdp, visit) ((xdp) ? name##_xdp(ctx, visit) : name##_skb(ctx, visit))

const volatile struct pipeline_settings settings;
struct pipeline_globals globals;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct packet_tuple);
	__type(value, struct pipeline_edit);
} vnf_edits SEC(".maps");

/* No program reads these two. They are bound to the programs, so that they last as long. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct near_label);
} vnf_near_labels SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct pipeline_label_key);
	__type(value, struct pipeline_label);
} vnf_labels SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct pipeline_wildcard);
} vnf_wildcards SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct pipeline_prefix);
	__type(value, __u32);
} vnf_prefixes SEC(".maps");

/* The VNF_XDP_* flags of each ifindex. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u32);
} vnf_features SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct vnf_pipeline_stats);
} vnf_stats SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, UPCALL_MAX_QUEUES);
	__type(key, __u32);
	__type(value, __u32);
} vnf_rings SEC(".maps");

enum fate {
	FATE_PASS,
	FATE_DROP,
	FATE_HANDED,
	FATE_REDIRECT,
	FATE_BACK,   /* out of the interface that it came from */
	FATE_ANSWER, /* the same, as an ICMP error about itself */
	FATE_REJECT, /* to be dropped, and answered if it can be */
	FATE_OPEN,   /* not yet decided */
};

/* One packet's way through one hook. */
struct visit {
	struct packet packet;
	union {
		struct pipeline_note note;
		struct packet_tuple
			to; /* what an edit makes of it; replaces the key, to save stack */
	};
	struct pipeline_rule rule;
	__u32 wildcard; /* 1 + the index of the first that has matched, or 0 */
	__u32 bytes;
	__u32 ifindex;
	__u16 tag;
	bool seen;	/* an earlier hook has counted it */
	bool returning; /* from our own listener */
	bool may_hand;
	bool quotes;   /* an ICMP error; the note's key is that of the flow that it is about */
	bool owned;    /* it is related to a flow that has a rule */
	bool orphan;   /* a later fragment without its first */
	bool released; /* its flow has counted it as withheld */
	bool refused;  /* the listener has given it a rule of its own */
	bool strict;   /* it must not pass unread */
};

INLINE bool option(__u32 flag)
{
	return settings.flags & flag;
}

INLINE __u32 frame_bytes(const struct __sk_buff *skb)
{
	return skb->len + (skb->vlan_present ? VLAN_TAG_BYTES : 0);
}

INLINE bool is_tunnel(const struct packet_tuple *tuple)
{
	__u16 port = bpf_ntohs(tuple->dst_port);

	return tuple->protocol == IPPROTO_GRE ||
	       (tuple->protocol == IPPROTO_UDP && (port == PORT_VXLAN || port == PORT_VXLAN_LINUX ||
						   port == PORT_GENEVE || port == PORT_GTP_U));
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

INLINE void read_tag(const struct __sk_buff *skb, struct visit *visit)
{
	if (!option(VNF_PIPELINE_COUNT_ONCE))
		return;
	visit->tag = tag_of(skb, &visit->packet);
	visit->seen |= (skb->tc_index & ~TAG_MARKED) == visit->tag;
}

/* Adds to one of this CPU's totals. */
INLINE void tally(uint64_t *total, __u64 amount)
{
	if (settings.preemptible)
		__sync_fetch_and_add(total, amount);
	else
		*total += amount;
}

INLINE void count(void *ctx, bool xdp, const struct visit *visit, struct vnf_pipeline_stats *stats)
{
	if (!xdp && option(VNF_PIPELINE_COUNT_ONCE) && (!visit->seen || visit->returning))
		((struct __sk_buff *)ctx)->tc_index = visit->tag;
	if (!visit->seen && !visit->returning) {
		tally(&stats->packets, 1);
		tally(&stats->bytes, visit->bytes);
	}
}

/* For a packet that stands for several, is padded, or has another link header than the first. */
INLINE void count_wire(const struct visit *visit, struct pipeline_flow *flow, __u32 gso_size)
{
	const struct packet *packet = &visit->packet;
	__u32 bytes = packet->ip_bytes ?: visit->bytes - flow->link_bytes; /* BIG TCP states none */
	__u32 headers = packet->l4_offset - packet->l3_offset +
			(packet->tcp_header_bytes ?: sizeof(struct udphdr));
	__u32 more = gso_size && bytes > headers ? (bytes - headers - 1) / gso_size : 0;
	__u8 side = visit->note.side & 1;

	if (more)
		__sync_fetch_and_add(&flow->more_packets[side], more);
	__sync_fetch_and_add(&flow->more_bytes[side], (__s64)bytes + (__s64)more * headers +
							      flow->link_bytes - visit->bytes);
}

INLINE void count_in_flow(void *ctx, bool xdp, struct visit *visit, struct pipeline_flow *flow)
{
	__u32 gso_size = xdp ? 0 : ((struct __sk_buff *)ctx)->gso_size;
	__u8 side = visit->note.side & 1;

	if (visit->seen)
		return;
	__sync_fetch_and_add(&flow->packets[side], 1);
	__sync_fetch_and_add(&flow->bytes[side], visit->bytes);
	if (__builtin_expect(gso_size || visit->bytes != visit->packet.ip_bytes + flow->link_bytes,
			     0))
		count_wire(visit, flow, gso_size);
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

INLINE bool is_watched_for_quic(const struct visit *visit, const struct pipeline_flow *flow)
{
	return flow->rule.more & PIPELINE_MORE(VNF_ACTION_WATCH_QUIC) &&
	       visit->packet.tuple.protocol == IPPROTO_UDP && visit->note.side == flow->first_side;
}

INLINE void note_interfaces(void *ctx, bool xdp, const struct visit *visit,
			    struct pipeline_flow *flow)
{
	__u8 side = visit->note.side & 1;

	if (xdp || visit->note.hook != VNF_HOOK_EGRESS) {
		if (!flow->in_ifindex[side])
			flow->in_ifindex[side] = visit->ifindex;
	} else if (!flow->out_ifindex[side]) {
		flow->out_ifindex[side] = visit->ifindex;
		if (!flow->in_ifindex[side])
			flow->in_ifindex[side] =
				((volatile struct __sk_buff *)ctx)->ingress_ifindex;
	}
}

/* Call it once the visit has its rule. A flow that is sent a reset is as good as closed. */
INLINE void count_withheld(const struct visit *visit, struct pipeline_flow *flow, enum fate fate)
{
	bool withheld = fate != FATE_PASS || visit->rule.actions & VNF_ACTION_DROP;

	if (withheld != visit->released)
		__sync_fetch_and_add(&flow->withheld, withheld ? 1 : -1);
	if (withheld && fate == FATE_PASS && visit->packet.tuple.protocol == IPPROTO_TCP &&
	    visit->packet.l3_offset <= ETH_HLEN &&
	    visit->rule.more & PIPELINE_MORE(VNF_ACTION_REJECT))
		flow->reset = true;
}

INLINE void set_key(struct visit *visit, const struct packet_tuple *tuple)
{
	visit->note.key = *tuple;
	visit->note.side = pipeline_side(tuple);
	if (visit->note.side)
		packet_reverse(&visit->note.key);
}

/* Another CPU may be setting the rule. Takes NULL. */
INLINE void take_rule(struct visit *visit, const struct pipeline_rule *rule)
{
	if (!rule)
		return;
	visit->rule.published = *(const volatile __u32 *)&rule->published;
	rule = (const void *)rule + order_after(visit->rule.published);
	visit->rule.mark = rule->mark;
	visit->rule.mark_mask = rule->mark_mask;
}
