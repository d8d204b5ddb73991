/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Decides when a packet leaves, or that it is marked or dropped, by the clock of its flow. A flow's
 * queue holds up no other, and is known exactly when a packet arrives, so nothing that has been
 * admitted is dropped later.
 */
#pragma once

#include "bpf/tcshape/frame.h"
#include "bpf/tcshape/gate.h"
#include "bpf/tcshape/wheel.h"

/* A flow's entry is another's for the taking after so long. */
#define FLOW_IDLE_NS (2000 * MS)
#define FLOW_WAYS 4
/* For this long after a packet was due, the next stays behind it, in case the wheel is late. */
#define FLOW_FOLLOW_NS (20 * MS)
#define FLOW_QUEUE_MAX_NS (2000 * MS)

/* A sender that may not slow down gets a short queue, and a longer one just after a pause. */
#define FLOW_SHORT_NS (25 * MS)
#define FLOW_SHORT_FRAMES 4
#define FLOW_BURST_WINDOW_NS (100 * MS)

/* TCP, and whatever uses ECN, gets a long one, and signals as from CoDel if it stays filled. */
#define FLOW_LONG_NS (200 * MS)
#define FLOW_LONG_FRAMES 32
#define FLOW_TARGET_NS (15 * MS)
#define FLOW_TARGET_FRAMES 4
#define FLOW_INTERVAL_NS (100 * MS)
/* Data up to so far back is a retransmission, whose loss would cost a timeout. */
#define FLOW_WINDOW_BYTES (1U << 25)

/* tcshape sets the size to match. */
const volatile __u32 flow_mask;
const volatile __u64 flow_seed;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct shape_flow);
} flows SEC(".maps");

SHAPE_INLINE __u64 flow_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

SHAPE_INLINE __u64 flow_hash(const struct packet_tuple *tuple)
{
	__u64 hash = flow_mix(flow_mix(flow_seed, tuple->src.halves[0]), tuple->src.halves[1]);

	hash = flow_mix(flow_mix(hash, tuple->dst.halves[0]), tuple->dst.halves[1]);
	return flow_mix(hash, (__u64)tuple->protocol << 32 | (__u32)tuple->src_port << 16 |
				      tuple->dst_port);
}

/* Returns the index of the flow's entry, else that of the oldest free one, else -1. */
SHAPE_SHARED int flow_find(__u64 hash, __u64 now_ns)
{
	__u64 oldest_ns = ~0ULL;
	int vacant = -1;

	for (__u32 way = 0; way < FLOW_WAYS; way++) {
		const __u32 index = (hash ^ way) & flow_mask;
		const struct shape_flow *flow = bpf_map_lookup_elem(&flows, &index);

		if (flow && flow->tag == hash >> 32)
			return index;
		if (flow && flow->clock_ns + FLOW_IDLE_NS < now_ns && flow->empty_ns < oldest_ns) {
			oldest_ns = flow->empty_ns;
			vacant = index;
		}
	}
	return vacant;
}

/* The time of so many full packets at the flow's rate. */
SHAPE_INLINE __u64 flow_frames_ns(const struct job *job, __u32 count)
{
	__u32 frame_bytes = greater(job->bytes / (job->segments ?: 1), FRAME_BYTES);

	return count * gate_time_ns(job->flow_cost, frame_bytes);
}

SHAPE_INLINE __u64 flow_root(__u64 square)
{
	__u64 root = 0;

	for (int bit = 9; bit >= 0; bit--) {
		__u64 trial = root | 1 << bit;

		/* Without a branch, which the verifier would follow both ways. */
		root |= (trial * trial - square - 1) >> 63 << bit;
	}
	return root;
}

/* Notes how far TCP has got. */
SHAPE_INLINE bool flow_repeats(const struct packet *packet, struct shape_flow *flow)
{
	if (!packet->tcp_header_bytes)
		return false;
	if (flow->next_seq - packet->tcp_seq - 1 < FLOW_WINDOW_BYTES)
		return true;
	flow->next_seq = packet->tcp_seq + packet->ip_bytes - packet->tcp_header_bytes -
			 (packet->l4_offset - packet->l3_offset);
	return false;
}

/* Whether the queue has been too long for so long that the sender must be told, ever more often. */
SHAPE_SHARED int flow_is_congested(const struct job *job, struct shape_flow *flow, __u64 wait_ns)
{
	if (!job || !flow)
		return false;

	__u64 target_ns = greater(FLOW_TARGET_NS, flow_frames_ns(job, FLOW_TARGET_FRAMES));
	__u64 interval_ns = greater(FLOW_INTERVAL_NS, 2 * target_ns);
	bool repeats = flow_repeats(&job->packet, flow);

	if (wait_ns <= lesser(target_ns, FLOW_QUEUE_MAX_NS / 2)) {
		flow->signal_ns = 0;
		return false;
	}
	if (!flow->signal_ns) {
		flow->signal_ns = job->now_ns + interval_ns;
		flow->signals /= 2;
	}
	/* The sender learns of a signal only when the queue ahead of it has gone. */
	if (repeats || job->now_ns < flow->signal_ns + wait_ns)
		return false;
	flow->signals = lesser(flow->signals + 1, 4095);
	flow->signal_ns = job->now_ns + interval_ns * 16 / (flow_root(flow->signals * 256) ?: 1);
	return true;
}

/* Whether the flow's queue takes the packet, which it may mark. */
SHAPE_SHARED int flow_admits(struct __sk_buff *skb, struct job *job, struct shape_flow *flow)
{
	if (!job || !flow)
		return false;

	__u64 wait_ns = job->start_ns - lesser(job->start_ns, job->now_ns);
	__u64 most_ns = greater(FLOW_SHORT_NS, flow_frames_ns(job, FLOW_SHORT_FRAMES));
	bool has_ecn = wait_ns && frame_has_ecn(skb, &job->packet);
	bool adapts = has_ecn || job->packet.tuple.protocol == IPPROTO_TCP;

	if (!wait_ns)
		flow->empty_ns = job->now_ns;
	if (job->essential)
		return wait_ns <=
		       FLOW_QUEUE_MAX_NS + gate_time_ns(job->flow_cost, 3 * DATAGRAM_BYTES);
	/* With less than a datagram in the queue, the link would idle after each drop. */
	most_ns = greater(most_ns, gate_time_ns(job->flow_cost, flow->datagram_bytes));
	if (adapts)
		most_ns = greater(FLOW_LONG_NS, flow_frames_ns(job, FLOW_LONG_FRAMES));
	else if (job->now_ns < flow->empty_ns + FLOW_BURST_WINDOW_NS)
		most_ns = greater(most_ns, job->burst_ns);
	if (wait_ns > lesser(most_ns, FLOW_QUEUE_MAX_NS))
		return false;
	if ((!adapts && wait_ns) || !flow_is_congested(job, flow, wait_ns))
		return true;
	job->marked = has_ecn && frame_mark(skb, &job->packet);
	return job->marked;
}

/*
 * Two CPUs that serve one flow at once may lose a step of its clock. The classes, which have locks,
 * then slow it down.
 */
SHAPE_SHARED int flow_schedule(struct __sk_buff *skb, struct job *job, struct shape_flow *flow)
{
	if (!job || !flow)
		return VERDICT_DROP;

	__u64 bytes = gate_bytes(job, job->overhead_bytes), now_ns = job->now_ns;
	__u64 least_ns = gate_time_ns(job->class_cost, bytes);
	__u64 time_ns = gate_time_ns(job->flow_cost, bytes);

	/* The wheel can make no plug of a tunnel's GSO packet. */
	bool unwieldy = least_ns > GATE_SPLIT_NS ||
			(!job->packet.tcp_header_bytes && flow->clock_ns > now_ns);

	if (job->splittable && ((job->segments > 1 && unwieldy) || now_ns < flow->split_ns)) {
		flow->split_ns = now_ns + GATE_SPLIT_NS;
		return VERDICT_SPLIT;
	}
	/* Beside others, a rested flow is a packet in credit, so that jitter does not make it wait.
	 */
	job->start_ns = greater(flow->clock_ns, now_ns - GATE_BUCKET_NS - (time_ns - least_ns));
	flow->clock_ns = job->start_ns;
	job->start_ns = greater(job->start_ns, now_ns - GATE_BUCKET_NS);
	job->busy = job->start_ns > now_ns || flow->dropped;
	gates_check(job);

	bool dropped = job->overrun || !flow_admits(skb, job, flow);

	flow->dropped = dropped;
	if (dropped)
		return VERDICT_DROP;
	flow->clock_ns += time_ns;
	flow->datagram_bytes = bytes + (job->essential ? flow->datagram_bytes : 0);
	if (job->urgent)
		return VERDICT_PASS;
	if (job->start_ns >= now_ns + WHEEL_FINE_NS || now_ns < flow->release_ns + FLOW_FOLLOW_NS)
		job->release_ns = wheel_round(now_ns, job->start_ns, flow->release_ns);
	if (job->release_ns > now_ns)
		flow->release_ns = job->release_ns;
	return VERDICT_PASS;
}

/*
 * A flow that was admitted goes on from the newcomers' clock. One that was dropped is only noted,
 * in an entry that stays free: if it pauses for as long as its share asks, it has the entry.
 */
SHAPE_SHARED int flow_enter(const struct job *job, struct shape_flow *own,
			    const struct shape_flow *newcomers, __u32 tag)
{
	if (!job || !own)
		return 0;
	if (newcomers) {
		*own = *newcomers;
	} else {
		*own = (struct shape_flow){ 0 };
		own->empty_ns = job->now_ns + gate_time_ns(job->flow_cost, job->bytes);
	}
	own->tag = tag;
	return 0;
}

/*
 * For a packet that finds one of its classes busy. A flow without an entry counts among the
 * newcomers, so a flood of new flows has one share, and cannot fill the table.
 */
SHAPE_SHARED int flow_pass(struct __sk_buff *skb, struct job *job)
{
	if (!job)
		return VERDICT_DROP;

	struct gate gate = gate_of(job->heads[0], job->direction);

	if (!gate.state)
		return VERDICT_PASS;

	/* With a new rate, all flows are new. */
	__u64 hash = flow_mix(flow_mix(job->flow_hash, gate.limit->cost), job->direction);
	const __u32 index = flow_find(hash, job->now_ns);
	struct shape_flow *own = bpf_map_lookup_elem(&flows, &index);
	struct shape_gate *state = gate.state;
	struct shape_flow *newcomers = &state->newcomers;
	bool known =
		own && own->tag == hash >> 32 && (own->clock_ns || own->empty_ns <= job->now_ns);
	struct shape_flow *flow = known ? own : newcomers;

	if (state->limit_cost != gate.limit->cost)
		*newcomers = (struct shape_flow){ 0 };
	else if (state->busy_ns < job->now_ns && !state->level)
		/* What the class has just let through was on no flow's clock. */
		flow->clock_ns = greater(flow->clock_ns, state->clock_ns);
	if (state->busy_ns < job->now_ns)
		flow->empty_ns = job->now_ns;

	int verdict = flow_schedule(skb, job, flow);

	state->busy_ns = greater(state->busy_ns, greater(flow->release_ns + FLOW_FOLLOW_NS,
							 greater(flow->split_ns, flow->clock_ns)));
	if (own && !known && verdict != VERDICT_SPLIT)
		flow_enter(job, own, verdict == VERDICT_PASS ? newcomers : NULL, hash >> 32);
	return verdict;
}
