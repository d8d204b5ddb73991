/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * A class's account, and how it shares its rate.
 *
 * Each class and each flow has a clock, which a packet moves on by the time that it takes at their
 * rate. A packet leaves by its flow's clock. While a class is full it slows all of its children by
 * one factor: a flow then has the class's rate over the factor, and a class its own limit over it.
 * A child that sends less than that never finds its clock ahead, and so never waits.
 *
 * The factor is right when the children's clocks are on average level with the class's own. If they
 * lead it, the class is sending more than its rate. A PI controller steers that lead to zero, so
 * nothing needs a list or a count of the busy children.
 */
#pragma once

#include "bpf/tcshape/job.h"

/* How far a rested clock stays behind the time: so much may be sent at once. */
#define GATE_BUCKET_NS (5 * MS)
/* A GSO packet that takes longer is split, or it would hold up other flows further on. */
#define GATE_SPLIT_NS (2 * MS)
/* How much longer than a class's backlog one of its children may take over a frame. */
#define GATE_TURN_NS (100 * MS)
/* A little more than any flow may queue. */
#define GATE_BACKLOG_NS (2500 * MS)
/* 67 ms a byte. Times the bytes of any packet, it fits in 64 bits. */
#define GATE_COST_MAX (1ULL << 46)

/*
 * The controller reckons in periods, which follow the time that a change takes to tell: this long
 * at least, or two of a child's frames, or a child's queue.
 */
#define GATE_PERIOD_NS (25 * MS)
#define GATE_ONE (1 << 16)
#define GATE_LEVEL_MAX (17 * GATE_ONE)
#define GATE_LEAD_MAX (8 * GATE_ONE)
#define GATE_LEAD_OVERRUN (6 * GATE_ONE)
/* In 256ths of a doubling: for a period of lead, and for each period that this lasts. */
#define GATE_PROPORTIONAL 320
#define GATE_INTEGRAL 96

/* tcshape sets the sizes of these. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct shape_class);
} classes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct shape_gate);
} gates SEC(".maps");

struct gate {
	const struct shape_limit *limit;
	struct shape_gate *state; /* NULL if the class has no limit in this direction */
};

SHAPE_INLINE struct gate gate_of(__u32 id, __u32 direction)
{
	const __u32 index = id * SHAPE_DIRECTIONS + direction;
	const struct shape_class *class = id ? bpf_map_lookup_elem(&classes, &id) : NULL;

	if (!class)
		return (struct gate){ 0 };

	const struct shape_limit *limit = direction ? &class->limit[1] : &class->limit[0];

	return (struct gate){ limit, limit->cost ? bpf_map_lookup_elem(&gates, &index) : NULL };
}

SHAPE_INLINE __u64 gate_time_ns(__u64 cost, __u64 bytes)
{
	return bytes >> 17 ? (bytes >> 4) * cost >> (SHAPE_COST_SHIFT - 4)
			   : bytes * cost >> SHAPE_COST_SHIFT;
}

SHAPE_INLINE __u64 gate_bytes(const struct job *job, __s32 overhead_bytes)
{
	__s64 bytes = job->bytes + (__s64)overhead_bytes * job->segments;

	return bytes > 0 ? bytes : 1;
}

/* The cost times 2 to the level, with straight lines between the powers. */
SHAPE_INLINE __u64 gate_stretch(__u64 cost, __u32 level)
{
	cost = cost * (GATE_ONE + level % GATE_ONE) / GATE_ONE;
	return lesser(lesser(cost, GATE_COST_MAX) << level / GATE_ONE % 32, GATE_COST_MAX);
}

SHAPE_INLINE __u64 gate_period_ns(__u64 cost)
{
	return greater(GATE_PERIOD_NS, gate_time_ns(cost, 2 * FRAME_BYTES));
}

SHAPE_INLINE __u64 gate_in_periods(__u64 time_ns, __u64 period_ns, __u64 most)
{
	return lesser(lesser(time_ns, 1ULL << 40) * GATE_ONE / period_ns, most);
}

/* Idle time shows directly that the children could have had more: each period halves the factor. */
SHAPE_INLINE __u32 gate_level(const struct shape_gate *state, __u64 now_ns)
{
	__u64 rested_ns = now_ns - GATE_BUCKET_NS, clock_ns = state->clock_ns;
	__u32 level = state->level;

	if (!level || clock_ns >= rested_ns)
		return level;
	return level - gate_in_periods(rested_ns - clock_ns, gate_period_ns(state->cost), level);
}

/*
 * A child's cost under the factor. Every busy child has a packet in the class's backlog, so none
 * need take much longer over one than that lasts.
 */
SHAPE_INLINE __u64 gate_slow(const struct shape_gate *state, __u64 cost, __u64 now_ns)
{
	__u32 level = gate_level(state, now_ns);

	if (!level)
		return cost;

	__u64 turn_ns =
		lesser(greater(state->clock_ns, now_ns) - now_ns, 1ULL << 40) + GATE_TURN_NS;

	return greater(cost, lesser(gate_stretch(cost, level),
				    (turn_ns << SHAPE_COST_SHIFT) / FRAME_BYTES));
}

/* A packet's passage through a class, or a flow. */
struct turn {
	__u64 start_ns, time_ns;
	__u64 cost;
	__u64 share_cost; /* what the factor above it gives, which a rate or a minimum may override
			   */
};

/* Works out what a byte costs the class now. */
SHAPE_SHARED int gate_price(const struct job *job, const struct shape_limit *limit,
			    struct turn *turn)
{
	if (!job || !limit || !turn)
		return 0;

	struct gate parent = gate_of(limit->parent, job->direction);
	__u64 cost = limit->cost, least = 0;

	if (parent.state)
		least = parent.limit->cost;
	if (parent.state && parent.state->limit_cost == least) {
		cost = gate_slow(parent.state, cost, job->now_ns);
		if (parent.state->clock_ns + GATE_PERIOD_NS > job->now_ns)
			least = parent.state->cost;
	}
	turn->share_cost = cost;
	cost = greater(cost, least);
	turn->cost = limit->minimum_cost ? lesser(cost, limit->minimum_cost) : cost;
	return 0;
}

/* Adds what one of the packet's own classes has to say to the job. */
SHAPE_SHARED int gate_weigh(struct job *job, __u32 id)
{
	if (!job)
		return 0;

	struct gate gate = gate_of(id, job->direction);

	if (!gate.state)
		return 0;

	const struct shape_gate *state = gate.state;
	bool current = state->limit_cost == gate.limit->cost;
	struct turn turn = {};

	gate_price(job, gate.limit, &turn);

	__u64 cost = turn.cost, flow_cost = current ? gate_slow(state, cost, job->now_ns) : cost;

	if (flow_cost > job->flow_cost) {
		job->flow_cost = flow_cost;
		job->class_cost = cost;
		job->burst_ns = gate.limit->burst_ns;
		job->overhead_bytes = gate.limit->overhead_bytes;
	}
	if (current && (flow_cost > cost || greater(state->clock_ns, state->busy_ns) > job->now_ns))
		job->calm = false;
	return 0;
}

/*
 * Looks at one class on the way up. The controller needs time, and has bounds, so a class that is
 * far behind admits nothing more of its busy flows. The bound for the others is further off, but
 * there is one, or a sender could pass any amount off as quiet. Returns the parent.
 */
SHAPE_SHARED int gate_check(struct job *job, __u32 id)
{
	if (!job)
		return 0;

	struct gate gate = gate_of(id, job->direction);

	if (!gate.state)
		return 0;

	const struct shape_gate *state = gate.state;
	__u64 datagram_ns = gate_time_ns(state->cost, DATAGRAM_BYTES);
	__u64 backlog_ns = state->clock_ns - job->now_ns;

	if (state->clock_ns <= greater(job->start_ns, job->now_ns) ||
	    state->limit_cost != gate.limit->cost)
		return gate.limit->parent;
	if (job->essential)
		job->overrun |= backlog_ns > 3 * (GATE_BACKLOG_NS + datagram_ns);
	else if (!job->busy)
		job->overrun |= backlog_ns > 2 * GATE_BACKLOG_NS + datagram_ns;
	else
		job->overrun |= backlog_ns > GATE_BACKLOG_NS + datagram_ns ||
				(state->lead > GATE_LEAD_OVERRUN &&
				 state->clock_ns - job->start_ns >
					 GATE_LEAD_OVERRUN / GATE_ONE * state->period_ns);
	return gate.limit->parent;
}

SHAPE_INLINE __s64 gate_clamp(__s64 value, __s64 most)
{
	return value < 0 ? 0 : value > most ? most : value;
}

/* Works without the lock: a race loses one of many small steps. */
SHAPE_SHARED int gate_steer(__u32 index, const struct turn *own, const struct turn *child,
			    __u64 now_ns)
{
	struct shape_gate *state = bpf_map_lookup_elem(&gates, &index);

	if (!state || !own || !child)
		return 0;

	__s64 period_ns = greater(state->period_ns, gate_period_ns(own->cost));
	__s64 lag_ns = greater(gate_period_ns(greater(child->cost, child->share_cost)),
			       lesser(greater(child->start_ns, now_ns) - now_ns, 1000 * MS));
	__s64 weight = gate_in_periods(own->time_ns << 8, period_ns, GATE_ONE << 7);
	__s64 sample =
		own->start_ns > child->start_ns
			? gate_in_periods(own->start_ns - child->start_ns, period_ns, GATE_LEAD_MAX)
			: -gate_in_periods(child->start_ns - own->start_ns, period_ns,
					   GATE_LEAD_MAX);
	__s64 lead = state->lead, integral = state->integral;

	/* A fast link's packets each weigh very little, so these round to the nearest. */
	lead += ((sample - lead) * weight + (1 << 23)) >> 24;
	integral += (lead * weight * GATE_INTEGRAL + (1 << 23)) >> 24;
	/* A busy child that is faster than this class feels nothing until the factor has caught up.
	 */
	if (child->share_cost && child->share_cost < own->cost && child->start_ns > now_ns &&
	    sample > GATE_ONE / 4)
		integral += GATE_ONE / 4 << 8;
	integral = gate_clamp(integral, GATE_LEVEL_MAX << 8);
	state->period_ns = period_ns + ((lag_ns - period_ns) * weight >> 24);
	state->lead = lead;
	state->integral = integral;
	state->level = gate_clamp((integral + lead * GATE_PROPORTIONAL) >> 8, GATE_LEVEL_MAX);
	return 0;
}

/*
 * Charges one class on the way up. `turn` is that of the child from which the packet comes, and
 * becomes this class's. Returns the parent.
 */
SHAPE_SHARED int gate_charge(const struct job *job, __u32 id, struct turn *turn)
{
	if (!job || !turn)
		return 0;

	struct gate gate = gate_of(id, job->direction);

	if (!gate.state)
		return 0;

	struct shape_gate *state = gate.state;
	__u64 rested_ns = job->now_ns - GATE_BUCKET_NS;
	__u32 level = gate_level(state, job->now_ns);
	struct turn own = {};

	gate_price(job, gate.limit, &own);
	own.time_ns = gate_time_ns(own.cost, gate_bytes(job, gate.limit->overhead_bytes));
	bpf_spin_lock(&state->lock);
	if (state->limit_cost != gate.limit->cost) {
		/* What was a long backlog at the old rate may be none at the new. */
		state->clock_ns = lesser(state->clock_ns, job->now_ns);
		state->limit_cost = gate.limit->cost;
		state->level = state->integral = state->lead = 0;
	} else if (level < state->level) {
		state->integral = lesser(state->integral, level << 8);
		state->level = level;
		state->lead = 0;
		state->period_ns = 0;
	}
	own.start_ns = greater(state->clock_ns, rested_ns);
	state->clock_ns = own.start_ns + own.time_ns;
	state->cost = own.cost;
	state->bytes += job->bytes;
	state->packets += job->segments;
	bpf_spin_unlock(&state->lock);
	if (state->level || own.start_ns > job->now_ns)
		gate_steer(id * SHAPE_DIRECTIONS + job->direction, &own, turn, job->now_ns);
	*turn = own;
	return gate.limit->parent;
}

/* The first class answers to all above it. The others limit the packet beside that. */
SHAPE_SHARED int gates_check(struct job *job)
{
	if (!job)
		return 0;

	__u32 id = job->heads[0];

	for (int depth = 0; depth < SHAPE_DEPTH_MAX && id; depth++)
		id = gate_check(job, id);
	for (int head = 1; head < JOB_HEADS; head++)
		if (job->heads[head])
			gate_check(job, job->heads[head]);
	return 0;
}

SHAPE_SHARED int gates_charge(const struct job *job)
{
	if (!job)
		return 0;

	struct turn turn = { .start_ns = job->start_ns, .cost = job->flow_cost };
	__u32 id = job->heads[0];

	for (int depth = 0; depth < SHAPE_DEPTH_MAX && id; depth++)
		id = gate_charge(job, id, &turn);
	for (int head = 1; head < JOB_HEADS; head++) {
		turn = (struct turn){ .start_ns = job->start_ns, .cost = job->flow_cost };
		if (job->heads[head])
			gate_charge(job, job->heads[head], &turn);
	}
	return 0;
}

/* Counts a packet that was dropped, or else marked, in its own classes. */
SHAPE_SHARED int gates_count(const struct job *job, __u32 dropped)
{
	for (int head = 0; job && head < JOB_HEADS; head++) {
		struct shape_gate *state = gate_of(job->heads[head], job->direction).state;

		if (state && dropped)
			__sync_fetch_and_add(&state->drops, job->segments);
		else if (state)
			__sync_fetch_and_add(&state->ecn_marks, job->segments);
	}
	return 0;
}
