/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The pipeline's ways up to user space. */
#pragma once

#include <vnf/bpf/rewrite.h>

#include "bpf/pipeline/state.h"

#define ICMP6_FIRST_LINK_TYPE 130 /* of multicast listener and neighbour discovery */
#define ICMP6_NEIGHBOUR_SOLICITATION 135
#define ICMP6_NEIGHBOUR_ADVERTISEMENT 136
#define ICMP6_LAST_LINK_TYPE 143

INLINE __u32 queue_of(const struct packet_tuple *key, bool by_port)
{
	return pipeline_queue_of(key, by_port, settings.queues);
}

/* Flows that have their rule need neighbour discovery and their ICMP errors to go on. */
__noinline int must_be_read(const struct visit *visit)
{
	if (!visit || globals.hold != VNF_HOLD_ALWAYS || visit->owned ||
	    (visit->packet.tuple.protocol == IPPROTO_ICMPV6 &&
	     visit->packet.icmp_type >= ICMP6_FIRST_LINK_TYPE &&
	     visit->packet.icmp_type <= ICMP6_LAST_LINK_TYPE))
		return false;

	__u32 queue = queue_of(&visit->note.key, true) % VNF_PIPELINE_MAX_QUEUES;

	return globals.queues[queue].served_ns + VNF_PIPELINE_PATIENCE_NS > bpf_ktime_get_ns();
}

/* Copies that nothing waits for leave half of the ring to the packets that do wait. */
INLINE bool leaves_room(void *ring)
{
	return globals.hold != VNF_HOLD_ALWAYS ||
	       bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) <
		       bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 2;
}

INLINE int send_up(void *ctx, bool xdp, struct visit *visit)
{
	bool early = visit->note.event == PIPELINE_EARLY;
	bool held = early || visit->note.event == VNF_EVENT_HANDED;
	struct upcall_layout layout = upcall_layout_of(&visit->packet, early);
	struct upcall_record header =
		upcall_describe(&layout, sizeof(visit->note), bpf_ktime_get_ns());
	__u32 queue = queue_of(&visit->note.key, visit->note.event != VNF_EVENT_TUNNEL);
	void *ring = bpf_map_lookup_elem(&vnf_rings, &queue);

	if (!ring)
		return -ENOENT;
	if (!visit->strict && !leaves_room(ring))
		return -ENOBUFS;
	if (!xdp && held && !visit->strict &&
	    (!upcall_tap_ifindex() || upcall_ready(ring, queue, header.time_ns, early)))
		return -EBUSY;
	if (xdp) {
		header.packet_bytes = visit->bytes;
		header.ifindex = visit->ifindex;
		rewrite_load(ctx, true, offsetof(struct ethhdr, h_proto), &header.protocol,
			     sizeof(header.protocol));
	} else {
		upcall_describe_skb(&header, ctx, held);
	}
	return upcall_write(ctx, xdp, ring, &header, &visit->note, sizeof(visit->note), 0);
}
SHARED(send_up)

INLINE bool send(void *ctx, bool xdp, struct visit *visit, __u8 event)
{
	visit->note.event = event;
	return CALL(send_up, ctx, xdp, visit) == 0;
}

INLINE bool clone(void *ctx, bool xdp, struct visit *visit, struct vnf_pipeline_stats *stats,
		  __u8 event)
{
	if (!send(ctx, xdp, visit, event)) {
		tally(&stats->lost, 1);
		return false;
	}
	tally(&stats->cloned, 1);
	return true;
}

INLINE void name_flow(struct visit *visit, const struct pipeline_flow *flow)
{
	visit->note.flow_id = flow->first_ns;
	visit->note.reply = visit->note.side != flow->first_side;
	visit->note.dropped = flow->rule.actions & VNF_ACTION_DROP;
}

/* Settles how a packet goes up under this rule, which may be NULL. */
INLINE void choose_way_up(struct visit *visit, const struct pipeline_rule *rule)
{
	if ((rule && rule->more & PIPELINE_MORE(VNF_ACTION_NO_HOLD)) ||
	    globals.hold == VNF_HOLD_NEVER || globals.hold == VNF_HOLD_FRAGMENTS)
		visit->may_hand = false;
	else if (settings.miss == VNF_MISS_LISTEN)
		visit->strict = must_be_read(visit);
}

INLINE enum fate shed(struct vnf_pipeline_stats *stats)
{
	tally(&stats->shed, 1);
	return FATE_DROP;
}

/* Sends up a miss, or a packet of a tracked flow that has copies left. */
INLINE enum fate consult(void *ctx, bool xdp, struct visit *visit, struct vnf_pipeline_stats *stats,
			 struct pipeline_flow *flow)
{
	enum fate fate = FATE_PASS;

	if (settings.miss == VNF_MISS_LISTEN && visit->may_hand) {
		if (send(ctx, xdp, visit, VNF_EVENT_HANDED)) {
			tally(&stats->handed, 1);
			return FATE_HANDED;
		}
		if (visit->strict)
			return shed(stats);
		tally(&stats->refused, 1);
		if (option(VNF_PIPELINE_FAIL_CLOSED))
			fate = FATE_DROP;
	}
	if (fate == FATE_PASS && clone(ctx, xdp, visit, stats, VNF_EVENT_CLONED))
		return FATE_PASS;
	/* What never went up does not count against the limit, so the listener gets its due. */
	if (flow)
		__sync_fetch_and_add(&flow->copies, -1);
	return visit->strict ? shed(stats) : fate;
}

/* The payload may lie outside the part of the packet that can be read directly. */
INLINE int has_long_header(void *ctx, bool xdp, struct visit *visit)
{
	__u32 offset = visit->packet.l4_offset + sizeof(struct udphdr);
	__u8 first = 0;

	if (xdp)
		bpf_xdp_load_bytes(ctx, offset, &first, sizeof(first));
	else
		bpf_skb_load_bytes(ctx, offset, &first, sizeof(first));
	return first & QUIC_LONG_HEADER;
}
SHARED(has_long_header)

INLINE bool take_copy(struct visit *visit, struct pipeline_flow *flow)
{
	__u32 limit = visit->packet.tuple.protocol == IPPROTO_TCP ? settings.tcp_copies
								  : settings.udp_copies;

	if (!(flow->rule.actions & VNF_ACTION_KEEP_COPYING))
		return false;
	choose_way_up(visit, &flow->rule);
	if (visit->strict || flow->rule.more & PIPELINE_MORE(VNF_ACTION_NO_LIMIT))
		limit = ~0u;
	if (flow->copies >= limit)
		return false;
	if (__sync_fetch_and_add(&flow->copies, 1) < limit)
		return true;
	__sync_fetch_and_add(&flow->copies, -1);
	return false;
}

/* Tells user space the last counts of a flow that is about to be removed. */
INLINE void report_end(const struct visit *visit, const struct pipeline_flow *flow,
		       struct vnf_pipeline_stats *stats)
{
	__u32 queue = queue_of(&visit->note.key, true);
	void *ring = bpf_map_lookup_elem(&vnf_rings, &queue);
	struct {
		struct upcall_record header;
		struct pipeline_note note;
		struct pipeline_flow flow;
	} *record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;

	if (!record) {
		tally(&stats->lost, 1);
		return;
	}
	record->header = (struct upcall_record){ .version = UPCALL_VERSION,
						 .cookie_bytes = sizeof(record->note),
						 .packet_bytes = sizeof(record->flow) };
	record->note = visit->note;
	record->note.event = VNF_EVENT_ENDED;
	record->flow = *flow;
	bpf_ringbuf_submit(record, 0);
}
