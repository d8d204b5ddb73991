/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The gate in front of an HTB class. A full queue cuts the tail off every fragmented datagram, so
 * under overload none arrives. The gate keeps account of the queue's backlog, and drops in its
 * stead: it decides once for each datagram, and the queue is long enough never to drop.
 */
#pragma once

#include <vnf/bpf/parse.h>
#include "bpf/tcshape/shape.h"

#define GATE_INLINE static __always_inline __attribute__((unused))

#define GATE_SMALL_BYTES 128
/* More than the largest datagram takes, with the headers of all its fragments. */
#define GATE_DATAGRAM_BYTES (72 * 1024)
/* For this long after the queue was last empty, an excess counts as a burst, not as overload. */
#define GATE_BURST_WINDOW_NS 100000000
/*
 * The gate runs 1/256 slower than HTB, so that a queue which fell behind its account catches up.
 * TCP is spared that: it lets the queue run dry by itself.
 */
#define GATE_SLACK_SHIFT 8
/*
 * When overload ends in an empty account, either the sender paused or this machine did. If it was
 * the machine, the queue is still full. Running 1/16 slower for a while takes that much off it.
 */
#define GATE_OVERLOAD_WINDOW_NS 1000000000
#define GATE_CATCH_UP_SHIFT 4
#define GATE_CATCH_UP_NS 600000000ULL
#define GATE_CATCH_UPS_MAX 4

enum gate_claim {
	GATE_ORDINARY,
	GATE_SMALL, /* acknowledgements, pings and keepalives outlast a flood of large packets */
	GATE_ESSENTIAL, /* the rest of an admitted datagram, and neighbour discovery */
};

struct gate_packet {
	__u64 now_ns;
	__u32 bytes; /* on the wire, with the headers of every segment */
	__u32 segments;
	enum gate_claim claim;
	bool is_tcp;
};

struct gate {
	const struct shape_limit *limit;
	struct shape_gate *state;
};

GATE_INLINE __u64 gate_time_ns(const struct shape_limit *limit, __u64 bytes)
{
	return (bytes * limit->cost) >> SHAPE_COST_SHIFT;
}

/* Reads without the lock: a race lets in one packet more, which the account then includes. */
GATE_INLINE bool gate_is_open(struct gate gate, const struct gate_packet *packet)
{
	const struct shape_limit *limit = gate.limit;
	__s64 backlog_ns = gate.state->last_ns - packet->now_ns;

	if (gate.state->cost != limit->cost || backlog_ns <= (__s64)limit->target_ns)
		return true;
	/* Bounded all the same, or a sender could pass any amount off as essential. */
	if (packet->claim == GATE_ESSENTIAL)
		return backlog_ns <=
		       (__s64)(2 * limit->burst_ns + gate_time_ns(limit, 3 * GATE_DATAGRAM_BYTES));
	return backlog_ns <= (__s64)limit->burst_ns &&
	       (packet->claim == GATE_SMALL ||
		(__s64)(packet->now_ns - gate.state->empty_ns) < GATE_BURST_WINDOW_NS);
}

GATE_INLINE void gate_note_empty(struct shape_gate *state, __u64 now_ns)
{
	if (state->dropped_ns > state->empty_ns &&
	    (__s64)(now_ns - state->dropped_ns) < GATE_OVERLOAD_WINDOW_NS) {
		if (state->catch_up_ns < now_ns)
			state->catch_up_ns = now_ns;
		if (state->catch_up_ns - now_ns < GATE_CATCH_UPS_MAX * GATE_CATCH_UP_NS)
			state->catch_up_ns += GATE_CATCH_UP_NS;
	}
	state->drained_ns = now_ns;
	state->empty_ns = now_ns;
}

GATE_INLINE void gate_count_drop(struct gate gate, const struct gate_packet *packet)
{
	__sync_fetch_and_add(&gate.state->drops, packet->segments);
	gate.state->dropped_ns = packet->now_ns;
}

GATE_INLINE void gate_charge(struct gate gate, const struct gate_packet *packet)
{
	struct shape_gate *state = gate.state;
	__u64 cost = gate.limit->cost;
	__u64 time_ns = gate_time_ns(gate.limit, packet->bytes);
	__u64 longest_ns = packet->now_ns + gate.limit->target_ns;

	if (!packet->is_tcp)
		time_ns += time_ns >> (packet->now_ns < state->catch_up_ns ? GATE_CATCH_UP_SHIFT
									   : GATE_SLACK_SHIFT);
	bpf_spin_lock(&state->lock);
	/* What was a long backlog at the old rate may be none at the new. */
	if (state->cost != cost && state->drained_ns > longest_ns)
		state->drained_ns = longest_ns;
	state->cost = cost;
	if (state->drained_ns < packet->now_ns)
		gate_note_empty(state, packet->now_ns);
	/*
	 * HTB sends a GSO packet at once and waits afterwards. Its acknowledgement is then back
	 * early, and to drop all that this releases would cost TCP a timeout.
	 */
	state->last_ns = state->drained_ns + (packet->segments > 1 ? 0 : time_ns);
	state->drained_ns += time_ns;
	bpf_spin_unlock(&state->lock);
}
