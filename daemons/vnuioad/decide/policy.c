// SPDX-License-Identifier: BSD-2-Clause
#include "decide/policy.h"

#include "decide/plan.h"
#include "decide/placement.h"
#include "decide/relief.h"
#include "common/config/units.h"

#include <math.h>

#define FLAPS_MAX 40
#define FLAP_NS (600 * NS_PER_S)
/* Room is kept for a burst for this long. A load over this share of it counts as its return. */
#define BURST_NS (600 * NS_PER_S)
#define BURST_RETURN 0.8
/* Each stall doubles the pause before a guest is placed again, until it has none for this long. */
#define STALLS_MAX 6
#define STALL_NS (7200 * NS_PER_S)
/*
 * One retreat shows no pattern. Each further one makes the next wait 8 times as long, until none
 * is asked for over RETREAT_NS.
 */
#define RETREAT_DOUBLINGS_MAX 7
#define RETREAT_NS (7200 * NS_PER_S)

const struct thresholds policy_defaults = {
	.busy_pps = 500,
	.cpu_limit = 0.8,
	.memory_limit = 0.8,
	.cpu_overload = 0.95,
	.memory_short = 0.9,
	.wait_limit = 0.05,
	.burst_share = 0.33,
	.remote_ratio = 2,
	.memory_drift = 0.1,
	.min_accesses = 1000,
	.share_floor = 0.25,
	.margin = 0.03,
	.confirm_ns = 3 * NS_PER_S,
	.displace_ns = 30 * NS_PER_S,
	.cooldown_ns = 60 * NS_PER_S,
	.release_ns = 600 * NS_PER_S,
	.payback_ns = 3600 * NS_PER_S,
	.memory = MEMORY_MOVE,
};

struct policy {
	const struct thresholds *limits;
	const struct snapshot *snapshot;
	struct decision *decisions;
	size_t count;
	uint64_t now_ns;
	uint64_t moved_ns;  /* the latest move of any guest */
	bool moving_memory; /* of any guest */
	struct node_usage usage;
	nodemask awaited; /* nodes whose memory a guest is waiting for */
};

void policy_smooth(double *average, double sample, uint64_t number)
{
	if (number)
		*average = number == 1 ? sample : *average + (sample - *average) / 3;
	if (*average < 1e-4)
		*average = 0;
}

nodemask policy_running_on(const struct snapshot *snapshot, const struct guest_state *guest)
{
	int best = 0;

	if (guest->placement.nodes)
		return guest->placement.nodes;
	for (int node = 1; node < snapshot->node_count; node++)
		best = guest->cores[node] > guest->cores[best] ? node : best;
	return guest->cores[best] > 0 ? NODE_BIT(best) : 0;
}

struct accesses policy_split(const struct snapshot *snapshot, const struct guest_state *guest,
			     const double *by_node)
{
	nodemask here = policy_running_on(snapshot, guest);

	return (struct accesses){ nodes_sum(by_node, here),
				  here ? nodes_sum(by_node, nodes_all(snapshot) & ~here) : 0 };
}

static bool is_remote(const struct thresholds *limits, const struct accesses *accesses)
{
	return accesses->remote > limits->remote_ratio * accesses->local;
}

enum access_source policy_accesses(const struct snapshot *snapshot, const struct guest_state *guest,
				   struct accesses *accesses)
{
	const struct thresholds *limits = snapshot->limits;
	struct accesses resident = policy_split(snapshot, guest, guest->resident_bytes);

	*accesses = guest->counters;
	if (accesses->local + accesses->remote >= limits->min_accesses)
		return ACCESS_COUNTERS;
	*accesses = guest->faults;
	/* The kernel fetches pages that fault, so faults turn local while the rest stay behind. */
	if (accesses->local + accesses->remote >= limits->min_accesses &&
	    (is_remote(limits, accesses) || !is_remote(limits, &resident)))
		return ACCESS_FAULTS;
	*accesses = resident;
	return ACCESS_RESIDENT;
}

struct affinities policy_affinities(const struct snapshot *snapshot,
				    const struct guest_state *guest)
{
	struct affinities affinities = { NAN, NAN, NAN };
	double pps = nodes_sum(guest->nic_pps, nodes_all(snapshot));
	double weights = 0, closeness = 0, beside = 0;
	struct accesses accesses;

	policy_accesses(snapshot, guest, &accesses);
	if (accesses.local + accesses.remote > 0)
		affinities.cpu_memory = accesses.local / (accesses.local + accesses.remote);
	if (pps <= 0)
		return affinities;
	NODES_FOREACH(node, nodes_all(snapshot)) {
		double weight = guest->cores[node];

		if (guest->placement.nodes)
			weight = guest->placement.nodes & NODE_BIT(node)
					 ? snapshot->nodes[node].cores
					 : 0;
		weights += weight;
		closeness += weight * placement_closeness(snapshot, guest, node);
		beside += guest->nic_pps[node] *
			  placement_memory_share(snapshot, guest, NODE_BIT(node));
	}
	affinities.cpu_nic = weights > 0 ? closeness / weights : NAN;
	affinities.nic_memory = beside / pps;
	return affinities;
}

static bool within(const struct policy *policy, uint64_t since_ns, uint64_t span_ns)
{
	return since_ns && policy->now_ns - since_ns < span_ns;
}

/*
 * Near a limit, noise offers a move now and then, and would in time hold one for long enough. So
 * each offer that is withdrawn makes the next wait longer, until some move changes the situation.
 */
static void count_flaps(const struct policy *policy, struct decision *decision)
{
	struct history *history = &decision->history;

	if (history->flapped_ns <= policy->moved_ns ||
	    !within(policy, history->flapped_ns, FLAP_NS))
		history->flaps = 0;
	if (history->pending && history->wanted.nodes != decision->target.nodes &&
	    history->wanted.nodes != decision->guest->placement.nodes) {
		history->flaps = MIN(history->flaps + 1, FLAPS_MAX);
		history->flapped_ns = policy->now_ns;
	}
}

static void remember_bursts(const struct policy *policy, struct decision *decision)
{
	struct history *history = &decision->history;
	double cores = decision->guest->total_cores + decision->guest->waiting_cores;

	steady_add(&history->cores, cores);
	if (!within(policy, history->peak_ns, BURST_NS))
		history->peak_cores = 0;
	if (history->cores.mean >= BURST_RETURN * history->peak_cores) {
		history->peak_cores = MAX(history->peak_cores, cores);
		history->peak_ns = policy->now_ns;
	}
	history->gave_way = within(policy, history->shed_ns, BURST_NS);
	if (!within(policy, history->shed_ns, STALL_NS))
		history->stalls = 0;
}

/* Whether the guest is to take its memory off a NIC's node: for another guest, or another NIC. */
static bool is_retreat(const struct policy *policy, const struct decision *decision)
{
	const struct guest_state *guest = decision->guest;
	nodemask here = guest->placement.nodes, target = decision->target.nodes;

	return target && target != here && placement_move_ns(policy->snapshot, guest, ~target) &&
	       (decision->reason == REASON_DISPLACED || (here && decision->history.went_to_nic));
}

/* Traffic that takes turns keeps asking for retreats, and so keeps the count from being forgotten.
 */
static void remember_retreats(const struct policy *policy, struct decision *decision)
{
	struct history *history = &decision->history;

	if (!within(policy, history->retreat_ns, RETREAT_NS))
		history->retreats = 0;
	if (is_retreat(policy, decision))
		history->retreat_ns = policy->now_ns;
}

static void keep_history(struct policy *policy, struct decision *decision)
{
	struct history *history = &decision->history;
	nodemask here = decision->guest->placement.nodes;

	steady_add(&history->pps, decision->guest->pps);
	remember_bursts(policy, decision);
	remember_retreats(policy, decision);
	if (placement_is_busy(policy->limits, decision->guest) || !history->busy_ns)
		history->busy_ns = policy->now_ns;
	count_flaps(policy, decision);
	if (history->wanted.nodes != decision->target.nodes || !history->wanted_ns)
		history->wanted_ns = policy->now_ns;
	history->wanted = decision->target;
	history->pending = decision->target.nodes != here;
}

static void release(struct policy *policy, struct decision *decision, enum reason reason)
{
	decision->action = ACTION_RELEASE;
	decision->target = (struct placement){ 0 };
	decision->reason = reason;
	decision->history.moved_ns = policy->now_ns;
	decision->history.wanted = decision->target;
	decision->history.pending = false;
}

/* The guest's latest demand, less the one that plans go by. */
static double surge_cores(const struct guest_state *guest)
{
	return guest->latest_cores + guest->latest_waiting -
	       steady_value(&guest->history.cores, guest->total_cores + guest->waiting_cores);
}

/* Plans go by averages, but nothing is moved into a surge that they have yet to show. */
static void add_surges(struct policy *policy)
{
	const struct snapshot *snapshot = policy->snapshot;

	NODES_FOREACH(node, nodes_all(snapshot)) {
		double cores = 0;

		ARRAY_FOREACH(decision, policy->decisions, policy->count) {
			const struct guest_state *guest = decision->guest;
			nodemask nodes = decision->target.nodes & NODE_BIT(node)
						 ? decision->target.nodes
						 : guest->placement.nodes;

			cores += surge_cores(guest) *
				 node_usage_weight(snapshot, guest, nodes, node);
		}
		cores = MAX(cores,
			    snapshot->nodes[node].latest_cores - snapshot->nodes[node].busy_cores);
		policy->usage.cores[node] += MAX(cores, 0);
	}
}

/* How long a target must hold. A move pays only if the traffic lasts, which its past must suggest.
 */
static uint64_t confirmation_ns(const struct policy *policy, const struct decision *decision,
				bool cramped)
{
	const struct thresholds *limits = policy->limits;
	const struct guest_state *guest = decision->guest;
	nodemask here = guest->placement.nodes, target = decision->target.nodes;
	unsigned int retreats = decision->history.retreats;
	/* Giving up a NIC's node, or giving way, is what could turn into ping-pong. */
	bool gives_up = decision->reason == REASON_DISPLACED ||
			decision->reason == REASON_OVERLOADED ||
			placement_local_pps(policy->snapshot, guest, here) >
				placement_local_pps(policy->snapshot, guest, target) / 2;
	uint64_t wait_ns = gives_up && !cramped ? limits->displace_ns : limits->confirm_ns;

	if (target && !(here && cramped)) {
		wait_ns = MAX(wait_ns, placement_move_ns(policy->snapshot, guest, ~target));
		if (retreats > 1 && is_retreat(policy, decision))
			wait_ns = MAX(wait_ns, limits->displace_ns << MIN(3 * (retreats - 1),
									  RETREAT_DOUBLINGS_MAX));
	}
	return wait_ns + decision->history.flaps * limits->confirm_ns;
}

static enum delay find_delay(struct policy *policy, const struct decision *decision)
{
	const struct thresholds *limits = policy->limits;
	const struct guest_state *guest = decision->guest;
	struct move move = { guest, decision->target.nodes };
	nodemask here = guest->placement.nodes;
	bool cramped = !placement_has_cpus(policy->snapshot, guest, here);

	if (guest->acting)
		return DELAY_ACTING;
	if (within(policy, decision->history.wanted_ns, confirmation_ns(policy, decision, cramped)))
		return DELAY_CONFIRMING;
	if (guest->backing_off ||
	    (!here && within(policy, decision->history.shed_ns,
			     limits->cooldown_ns << decision->history.stalls)) ||
	    (!(here && cramped) && within(policy, decision->history.moved_ns, limits->cooldown_ns)))
		return DELAY_COOLING;
	if (node_usage_has_room(&policy->usage, move))
		return DELAY_NONE;
	policy->awaited |= node_usage_lacking_memory(&policy->usage, move);
	return DELAY_ROOM;
}

static void start_move(struct policy *policy, struct decision *decision)
{
	decision->action = decision->target.nodes ? ACTION_MOVE : ACTION_RELEASE;
	decision->delay = DELAY_NONE;
	decision->history.retreats += is_retreat(policy, decision);
	decision->history.went_to_nic = decision->reason == REASON_AT_NIC;
	decision->history.moved_ns = policy->now_ns;
	decision->history.memory_ns = 0;
}

static void decide_threads(struct policy *policy, struct decision *decision)
{
	const struct guest_state *guest = decision->guest;
	bool idle = !guest->acting && !guest->backing_off;

	if (decision->action)
		return;
	if (guest->placement.nodes && decision->reason == REASON_QUIET && idle &&
	    policy->limits->release_ns &&
	    !within(policy, decision->history.busy_ns, policy->limits->release_ns)) {
		release(policy, decision, REASON_QUIET);
		return;
	}
	if (decision->target.nodes == guest->placement.nodes)
		return;
	decision->delay = find_delay(policy, decision);
	if (decision->delay)
		return;
	start_move(policy, decision);
	node_usage_move(&policy->usage, (struct move){ guest, decision->target.nodes }, 1);
}

static int compare_moves(const void *first, const void *second)
{
	const struct guest_state *a = ((const struct move *)first)->guest;
	const struct guest_state *b = ((const struct move *)second)->guest;

	if (a->pps != b->pps)
		return a->pps > b->pps ? -1 : 1;
	return (a > b) - (a < b);
}

static int decide_trades(struct policy *policy)
{
	CLEANUP(free) struct move *moves = reallocarray(NULL, policy->count + 1, sizeof(*moves));
	size_t count = 0;

	if (!moves)
		return -ENOMEM;
	ARRAY_FOREACH(decision, policy->decisions, policy->count) {
		if (decision->delay == DELAY_ROOM)
			moves[count++] = (struct move){ decision->guest, decision->target.nodes };
	}
	qsort(moves, count, sizeof(*moves), compare_moves);
	count = node_usage_trade(&policy->usage, moves, count);
	ARRAY_FOREACH(move, moves, count)
		start_move(policy, &policy->decisions[move->guest - policy->snapshot->guests]);
	return 0;
}

/* Only threads are let go, so giving way costs no page moves, and neither does coming back. */
static int give_way(struct policy *policy)
{
	CLEANUP(free) enum relief *reliefs = calloc(policy->count + 1, sizeof(*reliefs));

	if (!reliefs)
		return -ENOMEM;
	relief_choose(&policy->usage, reliefs);
	for (size_t i = 0; i < policy->count; i++) {
		struct decision *decision = &policy->decisions[i];
		struct history *history = &decision->history;

		/* A release that has just failed is not tried at every sample. */
		if (!reliefs[i] || decision->guest->acting ||
		    (decision->guest->backing_off &&
		     within(policy, history->shed_ns, policy->limits->displace_ns)))
			continue;
		release(policy, decision, REASON_OVERLOADED);
		history->shed_ns = policy->now_ns;
		history->gave_way = true;
		history->stalls = MIN(history->stalls + (reliefs[i] == RELIEF_STALLED), STALLS_MAX);
	}
	return 0;
}

/* Short of memory now, or promised more than there is. */
static bool runs_short(const struct policy *policy, const struct guest_state *guest)
{
	double used = 0, promised = nodes_sum(policy->usage.bytes[guest->pool], guest->bound);
	double capacity = nodes_capacity(policy->snapshot, guest->bound, guest->pool);

	NODES_FOREACH(node, guest->bound)
		used += policy->snapshot->nodes[node].used_bytes[guest->pool];
	/* Pages that are on their way count twice until their guest is read again. */
	if (!policy->moving_memory && promised > capacity + 64)
		return true;
	return !guest->pool && used > capacity * policy->limits->memory_short;
}

/* Pages that the counters show to be cold, or that would not repay the move, may stay away. */
static bool has_drifted(const struct snapshot *snapshot, const struct guest_state *guest)
{
	double limit = snapshot->limits->memory_drift;
	double away = placement_memory_share(snapshot, guest, ~guest->placement.nodes);
	struct accesses accesses;

	if (policy_accesses(snapshot, guest, &accesses) == ACCESS_COUNTERS &&
	    accesses.remote <= limit * (accesses.local + accesses.remote))
		return false;
	return away > limit && placement_is_busy(snapshot->limits, guest) &&
	       away * placement_pps(guest) >
		       placement_price_pps(snapshot, guest, ~guest->placement.nodes);
}

static enum memory_reason find_memory_reason(const struct policy *policy,
					     const struct guest_state *guest)
{
	const struct snapshot *snapshot = policy->snapshot;
	nodemask here = guest->placement.nodes;
	enum memory_reason reason = plan_memory_obstacle(snapshot, guest, here);
	struct accesses accesses;

	if (guest->bound && guest->bound_by_us)
		return runs_short(policy, guest) ? MEMORY_IS_SHORT : MEMORY_IS_BOUND;
	if (reason == MEMORY_IS_FIXED)
		return reason;
	if (!here || guest->skip)
		return MEMORY_UNPLACED;
	if (reason != MEMORY_IS_REMOTE)
		return reason;
	policy_accesses(snapshot, guest, &accesses);
	if (!is_remote(policy->limits, &accesses)) {
		if (placement_memory_share(snapshot, guest, policy->awaited & ~here) >=
		    PLAN_STRAY_SHARE)
			reason = MEMORY_IN_THE_WAY;
		else if (has_drifted(snapshot, guest))
			reason = MEMORY_HAS_DRIFTED;
		else
			return MEMORY_IS_LOCAL;
	}
	return node_usage_memory_fits(&policy->usage, here, guest->pool) ? reason : MEMORY_NO_ROOM;
}

static bool may_bind(const struct policy *policy, const struct decision *decision)
{
	const struct guest_state *guest = decision->guest;

	/* As for a move, the traffic must have lasted as long as the fetching would. */
	if (within(policy, decision->history.drifted_ns,
		   placement_move_ns(policy->snapshot, guest, ~guest->placement.nodes)))
		return false;
	/* Counters need a moment to see the new placement. */
	return (decision->memory == MEMORY_IS_REMOTE || decision->memory == MEMORY_IN_THE_WAY ||
		decision->memory == MEMORY_HAS_DRIFTED) &&
	       !guest->backing_off && decision->target.nodes == guest->placement.nodes &&
	       !within(policy, decision->history.moved_ns, policy->limits->confirm_ns) &&
	       !within(policy, decision->history.memory_ns, policy->limits->cooldown_ns);
}

/* Memory moves for one guest at a time, so that each move is decided on fresh figures. */
static void decide_memory(struct policy *policy)
{
	struct decision *busiest = NULL;

	ARRAY_FOREACH(decision, policy->decisions, policy->count) {
		const struct guest_state *guest = decision->guest;

		decision->memory = find_memory_reason(policy, guest);
		decision->history.drifted_ns =
			decision->memory == MEMORY_HAS_DRIFTED
				? decision->history.drifted_ns ?: policy->now_ns
				: 0;
		if (decision->action || guest->acting || guest->skip == SKIP_MIGRATING)
			continue;
		if (decision->memory == MEMORY_IS_SHORT) {
			decision->action = ACTION_WIDEN;
			decision->history.memory_ns = policy->now_ns;
		} else if (may_bind(policy, decision) &&
			   (!busiest || guest->pps > busiest->guest->pps)) {
			busiest = decision;
		}
	}
	if (busiest && !policy->moving_memory) {
		busiest->action = ACTION_BIND;
		busiest->history.memory_ns = policy->now_ns;
	}
}

int policy_decide(const struct snapshot *snapshot, uint64_t now_ns, struct decision *decisions)
{
	struct policy policy = { snapshot->limits, snapshot, decisions, .now_ns = now_ns };

	ARRAY_FOREACH(guest, snapshot->guests, snapshot->guest_count) {
		decisions[policy.count++] = (struct decision){ guest, .history = guest->history };
		policy.moved_ns = MAX(policy.moved_ns, guest->history.moved_ns);
		policy.moving_memory |= guest->moving_memory;
	}
	node_usage_init(&policy.usage, snapshot);
	if (plan_targets(&policy.usage, decisions) < 0)
		return -ENOMEM;
	ARRAY_FOREACH(decision, decisions, policy.count)
		keep_history(&policy, decision);
	if (give_way(&policy) < 0)
		return -ENOMEM;
	add_surges(&policy);
	ARRAY_FOREACH(decision, decisions, policy.count)
		decide_threads(&policy, decision);
	if (decide_trades(&policy) < 0)
		return -ENOMEM;
	decide_memory(&policy);
	return 0;
}
