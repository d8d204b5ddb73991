// SPDX-License-Identifier: BSD-2-Clause
/*
 * The guests that compete are taken off the nodes, and packed onto their NICs' nodes. Each loser
 * then needs somewhere else to go, and the moves need an order in which none overfills a node. A
 * guest that fails either way is stuck: what it uses is put back, and the packing is done again, so
 * that no guest is ever evicted for room that will not come.
 *
 * Which guests get stuck depends on where the losers are sent, and in what order. If that has cost
 * traffic and the guests are few, the plan is attempted again with other choices. These are drawn
 * from fixed seeds, so the same host always gets the same plan.
 */
#include "decide/plan.h"

#include "decide/packing.h"
#include "decide/placement.h"

#include <string.h>

/* Up to this many competing guests get stuck one at a time; more, in a few rounds. */
#define FEW_GUESTS 12
#define ROUNDS_FOR_MANY 4
#define ATTEMPTS_FOR_FEW 8
/* Staying is worth this many packets a second even to a guest that has none. */
#define STAY_VALUE 1.0

/* How losers choose among the placements that have room. The first attempts are in this order. */
enum choosing {
	BY_SCORE,
	AS_LAST_TIME, /* keeps a plan that an earlier decision drew, while it is carried out */
	BY_LOT,
};

struct planner {
	const struct snapshot *snapshot;
	const struct node_usage *present;
	struct packing_item *items; /* the busiest first, unless shuffled */
	size_t count;
	nodemask overloaded;
	struct node_usage planned; /* when every guest has reached its target */
	struct move *moves;	   /* scratch */
	enum choosing choosing;
	unsigned short random[3];
	double ideal; /* the packing's value if no guest were stuck */
};

bool plan_is_busy(const struct thresholds *limits, const struct guest_state *guest)
{
	return guest->pps > limits->busy_pps;
}

enum memory_reason plan_memory_obstacle(const struct snapshot *snapshot,
					const struct guest_state *guest, nodemask nodes)
{
	int with_cpus = 0;

	if (guest->memory_fixed)
		return MEMORY_IS_FIXED;
	if (guest->memory_refused || snapshot->limits->memory == MEMORY_OFF)
		return MEMORY_DISABLED;
	NODES_FOREACH(node, nodes)
		with_cpus += snapshot->nodes[node].cpus > 0;
	return guest->cells > 1 && with_cpus > 1 ? MEMORY_IN_CELLS : MEMORY_IS_REMOTE;
}

static int busiest_nic_node(const struct snapshot *snapshot, const struct guest_state *guest)
{
	int best = -1;

	for (int node = 0; node < snapshot->node_count; node++) {
		if (guest->nic_pps[node] > (best < 0 ? 0 : guest->nic_pps[best]))
			best = node;
	}
	return best;
}

/* The margin favours where a guest is, and a little, where it was last told to go. */
static void add_option(const struct snapshot *snapshot, struct packing_item *item,
		       struct placement placement)
{
	const struct guest_state *guest = item->guest;
	struct packing_option option = {
		.placement = placement,
		.value = placement_local_pps(snapshot, guest, placement.nodes),
		.stays = placement.nodes == guest->placement.nodes,
		.wanted = placement.nodes == guest->history.wanted.nodes,
	};
	int at = MIN(item->option_count, PACKING_OPTIONS_MAX - 1);

	for (int i = 0; i < item->option_count; i++) {
		if (item->options[i].placement.nodes == placement.nodes)
			return;
	}
	if (option.stays)
		option.value = option.value * (1 + snapshot->limits->margin) + STAY_VALUE;
	else if (option.wanted)
		option.value *= 1 + snapshot->limits->margin / 3;
	if (at < item->option_count && item->options[at].value >= option.value)
		return;
	item->option_count = at + 1;
	for (; at > 0 && item->options[at - 1].value < option.value; at--)
		item->options[at] = item->options[at - 1];
	item->options[at] = option;
}

static void make_item(const struct node_usage *usage, struct decision *decision,
		      struct packing_item *item)
{
	const struct guest_state *guest = decision->guest;
	const struct snapshot *snapshot = usage->snapshot;
	nodemask here = guest->placement.nodes;
	struct placement placement;

	*item = (struct packing_item){ guest, guest->pps, guest->pool, .decision = decision };
	if (plan_memory_obstacle(snapshot, guest, here) != MEMORY_IS_REMOTE)
		item->keeps_memory = nodes_all(snapshot);
	else if (here && !node_usage_memory_fits(usage, here, guest->pool))
		item->keeps_memory = nodes_all(snapshot) & ~here;

	if (here && placement_has_cpus(snapshot, guest, here))
		add_option(snapshot, item, guest->placement);
	for (int node = 0; node < snapshot->node_count; node++) {
		if (guest->nic_pps[node] > 0 && plan_is_busy(usage->snapshot->limits, guest) &&
		    !placement_around(snapshot, guest, node, &placement))
			add_option(snapshot, item, placement);
	}
}

static int compare_items(const void *first, const void *second)
{
	const struct packing_item *a = first, *b = second;

	if (a->pps != b->pps)
		return a->pps > b->pps ? -1 : 1;
	return (a->guest > b->guest) - (a->guest < b->guest);
}

static void gather(struct planner *planner, struct decision *decisions)
{
	ARRAY_FOREACH(decision, decisions, planner->snapshot->guest_count) {
		const struct guest_state *guest = decision->guest;

		decision->target = guest->placement;
		decision->nic_node = busiest_nic_node(planner->snapshot, guest);
		if (guest->skip)
			decision->reason = REASON_SKIPPED;
		else if (!plan_is_busy(planner->snapshot->limits, guest))
			decision->reason = REASON_QUIET;
		else
			decision->reason =
				decision->nic_node < 0 ? REASON_NIC_UNKNOWN : REASON_AT_NIC;
		if (!guest->skip && (guest->placement.nodes || decision->reason == REASON_AT_NIC))
			make_item(planner->present, decision, &planner->items[planner->count++]);
	}
	qsort(planner->items, planner->count, sizeof(*planner->items), compare_items);
}

static void take_off_nodes(struct planner *planner)
{
	planner->planned = *planner->present;
	ARRAY_FOREACH(item, planner->items, planner->count) {
		NODES_FOREACH(node, nodes_all(planner->snapshot)) {
			struct demand all =
				node_usage_footprint(planner->snapshot, item->guest, node);
			struct demand kept = packing_kept(planner->snapshot, item, node);
			struct demand freed = { all.cores - kept.cores, all.bytes - kept.bytes };

			node_usage_add(&planner->planned, node, item->pool, freed, -1);
		}
	}
}

/* The first obstacle, on the nodes `among`, to a guest that is to sit on `nodes`. */
static enum obstacle check_planned(const struct planner *planner, const struct packing_item *item,
				   nodemask nodes, nodemask among, double *share)
{
	enum obstacle obstacle = OBSTACLE_NONE;

	NODES_FOREACH(node, nodes & among) {
		struct demand cost = packing_cost(planner->snapshot, item, nodes, node);

		obstacle = obstacle
				   ?: node_usage_check(&planner->planned, node, item->pool, cost,
						       share);
	}
	return obstacle;
}

static double score_way_out(struct planner *planner, const struct guest_state *guest,
			    struct placement placement)
{
	const struct snapshot *snapshot = planner->snapshot;
	bool wanted = placement.nodes == guest->history.wanted.nodes;

	if (planner->choosing != BY_SCORE)
		return wanted && planner->choosing == AS_LAST_TIME ? 1 : erand48(planner->random);

	double share = placement_memory_share(snapshot, guest, placement.nodes);
	double score = MAX(share, snapshot->limits->share_floor) *
		       placement_closeness(snapshot, guest, placement.home);

	if (wanted)
		score *= 1 + snapshot->limits->margin;
	/* A way that is open now beats any that depends on other moves. */
	return score +
	       2 * node_usage_has_room(planner->present, (struct move){ guest, placement.nodes });
}

static struct placement find_way_out(struct planner *planner, const struct packing_item *item)
{
	struct placement best = { 0 }, way;
	double best_score = -1;

	NODES_FOREACH(node, nodes_all(planner->snapshot)) {
		if (placement_around(planner->snapshot, item->guest, node, &way) ||
		    check_planned(planner, item, way.nodes, way.nodes, NULL))
			continue;

		double score = score_way_out(planner, item->guest, way);

		if (score > best_score) {
			best = way;
			best_score = score;
		}
	}
	return best;
}

static void set_stuck(struct packing_item *item)
{
	item->keeps_cores = true;
	item->keeps_memory = ~(nodemask)0;
}

static void place_losers(struct planner *planner)
{
	ARRAY_FOREACH(item, planner->items, planner->count) {
		struct placement *target = &item->decision->target;

		if (item->choice != PACKING_NONE) {
			*target = item->options[item->choice].placement;
			continue;
		}
		*target = find_way_out(planner, item);
		NODES_FOREACH(node, target->nodes)
			node_usage_add(&planner->planned, node, item->pool,
				       packing_cost(planner->snapshot, item, target->nodes, node),
				       1);
	}
}

/* The memory that a guest has outside its placement follows in time, if it can. */
static void arrive(struct node_usage *usage, struct packing_item *item)
{
	item->arrived = true;
	NODES_FOREACH(node, nodes_all(usage->snapshot) & ~item->decision->target.nodes &
				    ~item->keeps_memory)
		usage->bytes[item->pool][node] -= item->guest->resident_bytes[node];
}

/* Makes the first moves that can be made, singly or else as a trade. False if there are none. */
static bool advance(struct planner *planner, struct node_usage *usage)
{
	size_t waiting = 0;
	bool advanced = false;

	ARRAY_FOREACH(item, planner->items, planner->count) {
		struct move move = { item->guest, item->decision->target.nodes };

		if (item->arrived || !move.nodes)
			continue;
		if (!node_usage_has_room(usage, move)) {
			planner->moves[waiting++] = move;
			continue;
		}
		node_usage_move(usage, move, 1);
		arrive(usage, item);
		advanced = true;
	}

	size_t traded = advanced ? 0 : node_usage_trade(usage, planner->moves, waiting);

	for (size_t i = 0, at = 0; at < traded; i++) {
		if (planner->items[i].guest == planner->moves[at].guest) {
			arrive(usage, &planner->items[i]);
			at++;
		}
	}
	return advanced || traded;
}

/* Plays the plan through, and finds out which guests reach their targets. */
static void rehearse(struct planner *planner)
{
	struct node_usage usage = *planner->present;

	ARRAY_FOREACH(item, planner->items, planner->count) {
		nodemask target = item->decision->target.nodes;

		item->arrived = false;
		if (target && target == item->guest->placement.nodes)
			arrive(&usage, item);
	}
	while (advance(planner, &usage))
		;
}

/* Marks guests whose room the plan counted on in vain, from the last item up. Returns how many. */
static size_t find_stuck(struct planner *planner, size_t most)
{
	size_t found = 0;

	rehearse(planner);
	for (size_t i = planner->count; i-- > 0 && found < most;) {
		if (!planner->items[i].arrived && !planner->items[i].keeps_cores) {
			set_stuck(&planner->items[i]);
			found++;
		}
	}
	return found;
}

static bool fits_nowhere(const struct snapshot *snapshot, const struct guest_state *guest)
{
	NODES_FOREACH(node, nodes_all(snapshot)) {
		if (placement_around(snapshot, guest, node, &(struct placement){}) != OBSTACLE_SIZE)
			return false;
	}
	return true;
}

static void give_reason(const struct planner *planner, const struct packing_item *item)
{
	const struct guest_state *guest = item->guest;
	struct decision *decision = item->decision;
	nodemask here = guest->placement.nodes, target = decision->target.nodes;
	bool busy = decision->reason == REASON_AT_NIC;
	struct placement at_nic;

	if (busy)
		decision->obstacle =
			placement_around(planner->snapshot, guest, decision->nic_node, &at_nic)
				?: check_planned(planner, item, at_nic.nodes, ~target,
						 &decision->obstacle_share);
	if (item->choice == PACKING_NONE && here && target != here) {
		bool cramped = here & planner->overloaded ||
			       !placement_has_cpus(planner->snapshot, guest, here);

		decision->reason = cramped ? REASON_OVERLOADED : REASON_DISPLACED;
	} else if (busy && !target) {
		decision->reason =
			fits_nowhere(planner->snapshot, guest) ? REASON_TOO_WIDE : REASON_NO_ROOM;
	} else if (busy && (decision->obstacle || nodes_sum(guest->nic_pps, target) == 0)) {
		decision->reason = REASON_NEXT_BEST;
	}
}

static double chosen_value(const struct planner *planner)
{
	double value = 0;

	ARRAY_FOREACH(item, planner->items, planner->count)
		value += item->choice == PACKING_NONE ? 0 : item->options[item->choice].value;
	return value;
}

/* Packs until no more guests get stuck. */
static int make_plan(struct planner *planner)
{
	bool few = planner->count <= FEW_GUESTS;

	for (int round = 1;; round++) {
		for (size_t i = 0; !few && round == ROUNDS_FOR_MANY && i < planner->count; i++)
			set_stuck(&planner->items[i]);
		take_off_nodes(planner);
		if (packing_solve(&planner->planned, planner->overloaded, planner->items,
				  planner->count) < 0)
			return -ENOMEM;
		if (round == 1)
			planner->ideal = chosen_value(planner);
		place_losers(planner);
		if (!find_stuck(planner, few ? 1 : SIZE_MAX))
			return 0;
	}
}

static int attempt_plan(struct planner *planner, const struct packing_item *gathered, int attempt)
{
	planner->choosing = MIN(attempt, BY_LOT);
	for (size_t i = 0; i < ARRAY_SIZE(planner->random); i++)
		planner->random[i] = attempt * 40503;
	for (size_t i = 0; i < planner->count; i++) {
		size_t place = attempt ? nrand48(planner->random) % (i + 1) : i;

		planner->items[i] = planner->items[place];
		planner->items[place] = gathered[i];
	}
	return make_plan(planner);
}

/* A later attempt must win by the margin, or noise would switch between plans. */
static int make_best_plan(struct planner *planner)
{
	double margin = 1 + planner->snapshot->limits->margin, best_value = -1;
	struct packing_item gathered[FEW_GUESTS];
	int best = 0;

	memcpy(gathered, planner->items, planner->count * sizeof(*gathered));
	for (int attempt = 0; attempt < ATTEMPTS_FOR_FEW; attempt++) {
		if (attempt_plan(planner, gathered, attempt) < 0)
			return -ENOMEM;
		if (chosen_value(planner) <= best_value * margin)
			continue;
		best = attempt;
		best_value = chosen_value(planner);
		if (best_value * margin >= planner->ideal)
			return 0;
	}
	return attempt_plan(planner, gathered, best);
}

int plan_targets(const struct node_usage *usage, struct decision *decisions)
{
	size_t room = usage->snapshot->guest_count + 1;
	CLEANUP(free) struct packing_item *items = reallocarray(NULL, room, sizeof(*items));
	CLEANUP(free) struct move *moves = reallocarray(NULL, room, sizeof(*moves));
	struct planner planner = { usage->snapshot, usage, items, .moves = moves,
				   .overloaded = node_usage_overloaded(usage) };

	if (!items || !moves)
		return -ENOMEM;
	gather(&planner, decisions);
	if ((planner.count <= FEW_GUESTS ? make_best_plan(&planner) : make_plan(&planner)) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < planner.count; i++)
		give_reason(&planner, &items[i]);
	return 0;
}

struct placement plan_start(const struct snapshot *snapshot, const struct guest_state *guest,
			    bool beside_nic_only)
{
	struct placement best = { 0 }, placement;
	double best_score = 0;
	struct node_usage usage;

	node_usage_init(&usage, snapshot);
	for (int node = 0; node < snapshot->node_count; node++) {
		double score = placement_closeness(snapshot, guest, node);

		if (score <= best_score || (beside_nic_only && guest->nic_pps[node] <= 0) ||
		    placement_around(snapshot, guest, node, &placement) ||
		    !node_usage_has_room(&usage, (struct move){ guest, placement.nodes }))
			continue;
		best = placement;
		best_score = score;
	}
	return best;
}
