// SPDX-License-Identifier: BSD-2-Clause
#include "decide/policy.h"

#include "decide/plan.h"
#include "decide/placement.h"
#include "common/config/units.h"

#include <math.h>

/* Less of a guest's memory than this is not worth a move, even when it is in another's way. */
#define STRAY_SHARE 0.02
/* A guest that uses fewer cores than this does not relieve a node by leaving it. */
#define RELIEF_CORES 0.1
#define DOUBTS_MAX 40
#define DOUBT_NS (600 * NS_PER_S)

const struct thresholds policy_defaults = {
	.busy_pps = 500,
	.cpu_limit = 0.8,
	.memory_limit = 0.8,
	.cpu_overload = 0.95,
	.memory_short = 0.9,
	.remote_ratio = 2,
	.min_accesses = 1000,
	.share_floor = 0.25,
	.margin = 0.03,
	.confirm_ns = 3 * NS_PER_S,
	.displace_ns = 30 * NS_PER_S,
	.cooldown_ns = 60 * NS_PER_S,
	.release_ns = 600 * NS_PER_S,
	.memory = MEMORY_BIND,
};

struct decision {
	const struct thresholds *limits;
	const struct snapshot *snapshot;
	struct verdict *verdicts;
	uint64_t now_ns;
	uint64_t moved_ns; /* the latest move of any guest */
	struct node_usage ledger;
	nodemask awaited; /* nodes whose memory a guest is waiting for */
	nodemask vacated; /* nodes that a guest is due to leave */
};

void policy_smooth(double *average, double sample)
{
	*average += (sample - *average) / 3;
	if (*average < 1e-4)
		*average = 0;
}

nodemask policy_running_on(const struct snapshot *snapshot, const struct guest_state *guest)
{
	int best = 0;

	if (guest->seat.nodes)
		return guest->seat.nodes;
	for (int node = 1; node < snapshot->node_count; node++)
		best = guest->cores[node] > guest->cores[best] ? node : best;
	return guest->cores[best] > 0 ? NODE_BIT(best) : 0;
}

static bool is_remote(const struct thresholds *limits, const struct accesses *accesses)
{
	return accesses->remote > limits->remote_ratio * accesses->local;
}

enum access_source policy_accesses(const struct thresholds *limits, const struct snapshot *snapshot,
				   const struct guest_state *guest, struct accesses *accesses)
{
	nodemask here = policy_running_on(snapshot, guest);
	struct accesses resident = {
		.local = nodes_sum(guest->resident_bytes, here),
		.remote = here ? nodes_sum(guest->resident_bytes, nodes_all(snapshot) & ~here) : 0,
	};

	*accesses = guest->counters;
	if (accesses->local + accesses->remote >= limits->min_accesses)
		return ACCESS_COUNTERS;
	*accesses = guest->faults;
	/* The kernel fetches the pages that fault, so faults turn local while the rest stay behind.
	 */
	if (accesses->local + accesses->remote >= limits->min_accesses &&
	    (is_remote(limits, accesses) || !is_remote(limits, &resident)))
		return ACCESS_FAULTS;
	*accesses = resident;
	return ACCESS_RESIDENT;
}

struct affinities policy_affinities(const struct thresholds *limits,
				    const struct snapshot *snapshot,
				    const struct guest_state *guest)
{
	struct affinities affinities = { NAN, NAN, NAN };
	double pps = nodes_sum(guest->nic_pps, nodes_all(snapshot));
	double weights = 0, closeness = 0, beside = 0;
	struct accesses accesses;

	policy_accesses(limits, snapshot, guest, &accesses);
	if (accesses.local + accesses.remote > 0)
		affinities.cpu_memory = accesses.local / (accesses.local + accesses.remote);
	if (pps <= 0)
		return affinities;
	NODES_FOREACH(node, nodes_all(snapshot)) {
		double weight = guest->cores[node];

		if (guest->seat.nodes)
			weight =
				guest->seat.nodes & NODE_BIT(node) ? snapshot->nodes[node].cpus : 0;
		weights += weight;
		closeness += weight * placement_closeness(snapshot, guest, node);
		beside += guest->nic_pps[node] *
			  placement_memory_share(snapshot, guest, NODE_BIT(node));
	}
	affinities.cpu_nic = weights > 0 ? closeness / weights : NAN;
	affinities.nic_memory = beside / pps;
	return affinities;
}

static bool within(const struct decision *decision, uint64_t since_ns, uint64_t span_ns)
{
	return since_ns && decision->now_ns - since_ns < span_ns;
}

/*
 * Near a limit, noise offers a move now and then, and would in time hold one for long enough. So
 * each offer that is withdrawn makes the next wait longer, until some move changes the situation.
 */
static void count_doubts(const struct decision *decision, const struct guest_state *guest,
			 struct verdict *verdict)
{
	struct history *history = &verdict->history;

	if (history->doubted_ns <= decision->moved_ns ||
	    !within(decision, history->doubted_ns, DOUBT_NS))
		history->doubts = 0;
	if (history->pending && history->wanted.nodes != verdict->target.nodes &&
	    history->wanted.nodes != guest->seat.nodes) {
		history->doubts = MIN(history->doubts + 1, DOUBTS_MAX);
		history->doubted_ns = decision->now_ns;
	}
}

static void keep_history(struct decision *decision, const struct guest_state *guest,
			 struct verdict *verdict)
{
	struct history *history = &verdict->history;
	bool overloaded = false;

	NODES_FOREACH(node, guest->seat.nodes)
		overloaded |= node_usage_is_overloaded(&decision->ledger, node);
	*history = guest->history;
	if (!overloaded || !history->calm_ns)
		history->calm_ns = decision->now_ns;
	if (plan_is_busy(decision->limits, guest) || !history->busy_ns)
		history->busy_ns = decision->now_ns;
	count_doubts(decision, guest, verdict);
	if (history->wanted.nodes != verdict->target.nodes || !history->wanted_ns)
		history->wanted_ns = decision->now_ns;
	history->wanted = verdict->target;
	history->pending = verdict->target.nodes != guest->seat.nodes;
	decision->vacated |= guest->seat.nodes & ~verdict->target.nodes;
}

static void release(struct decision *decision, struct verdict *verdict, enum reason reason)
{
	verdict->action = ACTION_RELEASE;
	verdict->target = (struct seat){ 0 };
	verdict->reason = reason;
	verdict->history.moved_ns = decision->now_ns;
}

static enum delay find_delay(struct decision *decision, const struct guest_state *guest,
			     const struct verdict *verdict)
{
	const struct thresholds *limits = decision->limits;
	nodemask here = guest->seat.nodes, target = verdict->target.nodes;
	bool cramped = !placement_has_cpus(decision->snapshot, guest, here);
	/* Giving up a NIC's node, or giving way, is what could turn into ping-pong. */
	bool gives_up =
		!cramped &&
		(verdict->reason == REASON_DISPLACED || verdict->reason == REASON_OVERLOADED ||
		 placement_local_pps(decision->snapshot, guest, here) >
			 placement_local_pps(decision->snapshot, guest, target) / 2);

	if (guest->acting)
		return DELAY_ACTING;
	if (within(decision, verdict->history.wanted_ns,
		   (gives_up ? limits->displace_ns : limits->confirm_ns) +
			   verdict->history.doubts * limits->confirm_ns))
		return DELAY_CONFIRMING;
	if (guest->resting || (!(here && cramped) &&
			       within(decision, verdict->history.moved_ns, limits->cooldown_ns)))
		return DELAY_COOLING;
	if (!node_usage_check_move(&decision->ledger, guest, target, NULL))
		return DELAY_NONE;
	decision->awaited |= node_usage_lacking_memory(&decision->ledger, guest, target);
	return DELAY_ROOM;
}

static void start_move(struct decision *decision, struct verdict *verdict)
{
	verdict->action = verdict->target.nodes ? ACTION_MOVE : ACTION_RELEASE;
	verdict->delay = DELAY_NONE;
	verdict->history.moved_ns = decision->now_ns;
	verdict->history.memory_ns = 0;
}

static void decide_threads(struct decision *decision, const struct guest_state *guest,
			   struct verdict *verdict)
{
	bool idle = !guest->acting && !guest->resting;

	if (guest->seat.nodes && verdict->reason == REASON_QUIET && idle &&
	    decision->limits->release_ns &&
	    !within(decision, verdict->history.busy_ns, decision->limits->release_ns)) {
		release(decision, verdict, REASON_QUIET);
		return;
	}
	if (verdict->target.nodes == guest->seat.nodes)
		return;
	verdict->delay = find_delay(decision, guest, verdict);
	if (verdict->delay)
		return;
	start_move(decision, verdict);
	if (verdict->target.nodes)
		node_usage_move(&decision->ledger, guest, verdict->target.nodes);
}

static int compare_moves(const void *first, const void *second)
{
	const struct guest_state *a = ((const struct move *)first)->guest;
	const struct guest_state *b = ((const struct move *)second)->guest;

	if (a->pps != b->pps)
		return a->pps > b->pps ? -1 : 1;
	return (a > b) - (a < b);
}

static int decide_trades(struct decision *decision)
{
	const struct guest_state *guests = decision->snapshot->guests;
	CLEANUP(free)
	struct move *moves =
		reallocarray(NULL, decision->snapshot->guest_count + 1, sizeof(*moves));
	size_t count = 0;

	if (!moves)
		return -ENOMEM;
	for (size_t i = 0; i < decision->snapshot->guest_count; i++) {
		if (decision->verdicts[i].delay == DELAY_ROOM)
			moves[count++] =
				(struct move){ &guests[i], decision->verdicts[i].target.nodes };
	}
	qsort(moves, count, sizeof(*moves), compare_moves);
	count = node_usage_trade(&decision->ledger, moves, count);
	for (size_t i = 0; i < count; i++)
		start_move(decision, &decision->verdicts[moves[i].guest - guests]);
	return 0;
}

/* If no other node can take guests off an overloaded one, the scheduler gets them back, singly. */
static void shed_one(struct decision *decision)
{
	const struct thresholds *limits = decision->limits;
	const struct guest_state *guests = decision->snapshot->guests, *least = NULL;

	for (size_t i = 0; i < decision->snapshot->guest_count; i++) {
		const struct guest_state *guest = &guests[i];
		const struct verdict *verdict = &decision->verdicts[i];

		if (within(decision, guest->history.shed_ns, limits->displace_ns))
			return;
		if (guest->seat.nodes && !(guest->seat.nodes & decision->vacated) && !guest->hold &&
		    !guest->acting && !guest->resting && guest->total_cores >= RELIEF_CORES &&
		    !within(decision, verdict->history.calm_ns, MAX(limits->displace_ns, 1)) &&
		    (!least || guest->pps < least->pps))
			least = guest;
	}
	if (least) {
		release(decision, &decision->verdicts[least - guests], REASON_OVERLOADED);
		decision->verdicts[least - guests].history.shed_ns = decision->now_ns;
	}
}

/* Short of memory now, or promised more than there is. */
static bool runs_short(const struct decision *decision, const struct guest_state *guest,
		       bool any_moving)
{
	double used = 0, promised = 0, capacity = 0;

	NODES_FOREACH(node, guest->bound) {
		used += decision->snapshot->nodes[node].used_bytes[guest->pool];
		promised += decision->ledger.bytes[node][guest->pool];
		capacity += decision->snapshot->nodes[node].capacity_bytes[guest->pool];
	}
	/* Pages that are on their way count twice until their guest is read again. */
	if (!any_moving && promised > capacity + 64)
		return true;
	return !guest->pool && used > capacity * decision->limits->memory_short;
}

static enum memory_reason judge_memory(const struct decision *decision,
				       const struct guest_state *guest, bool any_moving)
{
	const struct thresholds *limits = decision->limits;
	const struct snapshot *snapshot = decision->snapshot;
	nodemask here = guest->seat.nodes;
	enum memory_reason reason = plan_memory_obstacle(limits, snapshot, guest, here);
	struct accesses accesses;

	if (guest->bound && guest->bound_by_us)
		return runs_short(decision, guest, any_moving) ? MEMORY_IS_SHORT : MEMORY_IS_BOUND;
	if (reason == MEMORY_IS_FIXED)
		return reason;
	if (!here || guest->hold)
		return MEMORY_UNSEATED;
	if (reason != MEMORY_IS_REMOTE)
		return reason;
	policy_accesses(limits, snapshot, guest, &accesses);
	if (!is_remote(limits, &accesses)) {
		if (placement_memory_share(snapshot, guest, decision->awaited & ~here) <
		    STRAY_SHARE)
			return MEMORY_IS_LOCAL;
		reason = MEMORY_IN_THE_WAY;
	}
	return node_usage_memory_fits(&decision->ledger, here, guest->pool) ? reason
									    : MEMORY_NO_ROOM;
}

static bool may_bind(const struct decision *decision, const struct guest_state *guest,
		     const struct verdict *verdict)
{
	/* Counters need a moment to see the new seat. */
	return (verdict->memory == MEMORY_IS_REMOTE || verdict->memory == MEMORY_IN_THE_WAY) &&
	       !guest->resting && verdict->target.nodes == guest->seat.nodes &&
	       !within(decision, verdict->history.moved_ns, decision->limits->confirm_ns) &&
	       !within(decision, verdict->history.memory_ns, decision->limits->cooldown_ns);
}

/* Memory moves for one guest at a time, so that each move is decided on fresh figures. */
static void decide_memory(struct decision *decision)
{
	const struct guest_state *guests = decision->snapshot->guests, *busiest = NULL;
	bool any_moving = false;

	for (size_t i = 0; i < decision->snapshot->guest_count; i++)
		any_moving |= guests[i].moving_memory;
	for (size_t i = 0; i < decision->snapshot->guest_count; i++) {
		struct verdict *verdict = &decision->verdicts[i];

		verdict->memory = judge_memory(decision, &guests[i], any_moving);
		if (verdict->action || guests[i].acting || guests[i].hold == HOLD_MIGRATING)
			continue;
		if (verdict->memory == MEMORY_IS_SHORT) {
			verdict->action = ACTION_WIDEN;
			verdict->history.memory_ns = decision->now_ns;
		} else if (may_bind(decision, &guests[i], verdict) &&
			   (!busiest || guests[i].pps > busiest->pps)) {
			busiest = &guests[i];
		}
	}
	if (busiest && !any_moving) {
		decision->verdicts[busiest - guests].action = ACTION_BIND;
		decision->verdicts[busiest - guests].history.memory_ns = decision->now_ns;
	}
}

int policy_decide(const struct thresholds *limits, const struct snapshot *snapshot, uint64_t now_ns,
		  struct verdict *verdicts)
{
	struct decision decision = { limits, snapshot, verdicts, .now_ns = now_ns };

	for (size_t i = 0; i < snapshot->guest_count; i++) {
		verdicts[i] = (struct verdict){ 0 };
		decision.moved_ns = MAX(decision.moved_ns, snapshot->guests[i].history.moved_ns);
	}
	node_usage_init(&decision.ledger, limits, snapshot);
	if (plan_targets(&decision.ledger, verdicts) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < snapshot->guest_count; i++)
		keep_history(&decision, &snapshot->guests[i], &verdicts[i]);
	/* Plans go by averages, but nothing is moved into a surge that they have yet to show. */
	for (int node = 0; node < snapshot->node_count; node++)
		decision.ledger.cores[node] += MAX(
			snapshot->nodes[node].latest_cores - snapshot->nodes[node].busy_cores, 0);
	for (size_t i = 0; i < snapshot->guest_count; i++)
		decide_threads(&decision, &snapshot->guests[i], &verdicts[i]);
	if (decide_trades(&decision) < 0)
		return -ENOMEM;
	shed_one(&decision);
	decide_memory(&decision);
	return 0;
}
