// SPDX-License-Identifier: BSD-2-Clause
/*
 * The guests that compete are taken off the nodes, and packed onto their NICs' nodes. Each loser
 * is left to the scheduler, unless it gains from a node nearby or is in a winner's way. The moves
 * need an order in which none overfills a node. A guest with no place or no such turn is stuck:
 * what it uses is put back, and the packing is done again, so that no guest is ever evicted for
 * room that will not come.
 *
 * Which guests get stuck depends on where the losers are sent, and in what order. If that has cost
 * traffic and the guests are few, the plan is attempted again with other choices. These are drawn
 * from fixed seeds, so the same host always gets the same plan.
 */
#include "decide/plan.h"

#include "decide/crowding.h"
#include "decide/losers.h"
#include "decide/placement.h"

#include <string.h>

/* Up to this many competing guests get stuck one at a time; more, in a few rounds. */
#define FEW_GUESTS 12
#define ROUNDS_FOR_MANY 4
#define ATTEMPTS_FOR_FEW 8
/* A plan from which moves were withdrawn is made afresh, as others may take their room. */
#define PLANS_MAX 3
/* Staying is worth this many packets a second even to a guest that has none. */
#define STAY_VALUE 1.0
#define STRANDED_SHARE (2.0 / 3)

struct planner {
	const struct snapshot *snapshot;
	const struct node_usage *present;
	struct packing_item *items; /* the busiest first, unless shuffled */
	size_t count;
	bool memory_in_flight;	   /* such pages count twice, until their guest is read again */
	struct node_usage planned; /* when every guest has reached its target */
	struct move *moves;	   /* scratch */
	struct losers_choice choice;
	double ideal; /* the packing's value if no guest were stuck */
};

enum memory_reason plan_memory_obstacle(const struct snapshot *snapshot,
					const struct guest_state *guest, nodemask nodes)
{
	int with_cpus = 0;

	if (guest->memory_fixed)
		return MEMORY_IS_FIXED;
	if (snapshot->limits->memory == MEMORY_OFF)
		return MEMORY_DISABLED;
	if (guest->memory_refused)
		return MEMORY_REFUSED;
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

static double local_pps(const struct snapshot *snapshot, const struct guest_state *guest,
			nodemask nodes)
{
	return guest->pps > 0 ? placement_local_pps(snapshot, guest, nodes) / guest->pps *
					placement_pps(guest)
			      : 0;
}

static bool pays(const struct snapshot *snapshot, const struct guest_state *guest, nodemask nodes)
{
	return local_pps(snapshot, guest, nodes) > placement_price_pps(snapshot, guest, ~nodes);
}

/*
 * An option is worth its local traffic, less the memory that must come, plus the memory that need
 * not leave. The margin favours where a guest is, and a little, where it was last told to go.
 */
static void add_option(const struct snapshot *snapshot, struct packing_item *item,
		       struct placement placement)
{
	const struct guest_state *guest = item->guest;
	struct packing_option option = {
		.placement = placement,
		.value = local_pps(snapshot, guest, placement.nodes) +
			 placement_price_pps(snapshot, guest, placement.nodes),
		.stays = placement.nodes == guest->placement.nodes,
		.wanted = placement.nodes == guest->history.wanted.nodes,
	};
	int at = MIN(item->option_count, PACKING_OPTIONS_MAX - 1);

	for (int i = 0; i < item->option_count; i++) {
		if (item->options[i].placement.nodes == placement.nodes)
			return;
	}
	if (!option.stays)
		option.value -= placement_price_pps(snapshot, guest, ~placement.nodes);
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

/* Threads that are held far from memory which cannot follow do worse than free ones. */
static bool is_stranded(const struct planner *planner, const struct guest_state *guest)
{
	const struct snapshot *snapshot = planner->snapshot;
	nodemask here = guest->placement.nodes;

	if (!here || placement_memory_share(snapshot, guest, ~here) <= STRANDED_SHARE)
		return false;

	enum memory_reason obstacle = plan_memory_obstacle(snapshot, guest, here);

	return obstacle == MEMORY_REFUSED ||
	       (obstacle == MEMORY_IS_REMOTE && !planner->memory_in_flight &&
		!node_usage_memory_fits(planner->present, here, guest->pool));
}

/* A guest that was moved out of the way need not be held, once its memory has followed. */
static bool is_held_in_vain(const struct snapshot *snapshot, const struct guest_state *guest)
{
	struct placement here = guest->placement;

	return here.nodes && placement_is_busy(snapshot->limits, guest) &&
	       busiest_nic_node(snapshot, guest) >= 0 &&
	       placement_nearness(snapshot, guest, here.home) <= 0 && !guest->moving_memory &&
	       placement_memory_share(snapshot, guest, ~here.nodes) < PLAN_STRAY_SHARE;
}

/* The nodes on which a guest's memory will stay, wherever its threads go. */
static nodemask unmoving_memory(const struct node_usage *usage, const struct guest_state *guest)
{
	const struct snapshot *snapshot = usage->snapshot;
	double all = nodes_sum(guest->resident_bytes, nodes_all(snapshot));
	nodemask here = guest->placement.nodes, nodes = 0;

	if (plan_memory_obstacle(snapshot, guest, here) != MEMORY_IS_REMOTE)
		return nodes_all(snapshot);
	if (here && !node_usage_memory_fits(usage, here, guest->pool))
		return nodes_all(snapshot) & ~here;
	NODES_FOREACH(node, nodes_all(snapshot) & ~here) {
		if (guest->resident_bytes[node] > 0 &&
		    guest->resident_bytes[node] < PLAN_STRAY_SHARE * all)
			nodes |= NODE_BIT(node);
	}
	return nodes;
}

static void make_item(const struct planner *planner, struct decision *decision,
		      struct packing_item *item)
{
	const struct guest_state *guest = decision->guest;
	const struct snapshot *snapshot = planner->snapshot;
	nodemask here = guest->placement.nodes;
	struct placement placement;

	*item = (struct packing_item){ guest, placement_pps(guest), guest->pool,
				       .decision = decision,
				       .keeps_memory = unmoving_memory(planner->present, guest) };
	if (here && placement_has_cpus(snapshot, guest, here) && !is_stranded(planner, guest) &&
	    !is_held_in_vain(snapshot, guest))
		add_option(snapshot, item, guest->placement);
	/* Where its pages are is not known until they have all moved. */
	if (guest->moving_memory) {
		item->keeps_cores = true;
		return;
	}
	for (int node = 0; node < snapshot->node_count; node++) {
		if (guest->nic_pps[node] > 0 && placement_is_busy(snapshot->limits, guest) &&
		    !placement_around(snapshot, guest, node, &placement) &&
		    placement.nodes != here && !(placement.nodes & decision->crowded) &&
		    pays(snapshot, guest, placement.nodes))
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
	planner->count = 0;
	ARRAY_FOREACH(guest, planner->snapshot->guests, planner->snapshot->guest_count)
		planner->memory_in_flight |= guest->moving_memory;
	ARRAY_FOREACH(decision, decisions, planner->snapshot->guest_count) {
		const struct guest_state *guest = decision->guest;

		decision->target = guest->placement;
		decision->nic_node = busiest_nic_node(planner->snapshot, guest);
		if (guest->skip)
			decision->reason = REASON_SKIPPED;
		else if (!placement_is_busy(planner->snapshot->limits, guest))
			decision->reason = REASON_QUIET;
		else
			decision->reason =
				decision->nic_node < 0 ? REASON_NIC_UNKNOWN : REASON_AT_NIC;
		if (!guest->skip && (guest->placement.nodes || decision->reason == REASON_AT_NIC))
			make_item(planner, decision, &planner->items[planner->count++]);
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

static void set_stuck(struct packing_item *item)
{
	item->keeps_cores = true;
	item->keeps_memory = ~(nodemask)0;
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

		item->arrived = item->roams;
		if (item->roams && item->guest->placement.nodes)
			node_usage_move(&usage, (struct move){ item->guest, 0 }, 1);
		else if (target && target == item->guest->placement.nodes)
			arrive(&usage, item);
	}
	while (advance(planner, &usage))
		;
}

/* A loser whose memory has nowhere to go can still give up its cores. */
static void hold_back(const struct planner *planner, struct packing_item *item)
{
	if (item->choice == PACKING_NONE && nodes_all(planner->snapshot) & ~item->keeps_memory)
		item->keeps_memory = ~(nodemask)0;
	else
		set_stuck(item);
}

/* Marks guests whose room the plan counted on in vain, from the last item up. Returns how many. */
static size_t find_stuck(struct planner *planner, size_t most)
{
	size_t found = 0;

	rehearse(planner);
	for (size_t i = planner->count; i-- > 0 && found < most;) {
		if (!planner->items[i].arrived && !planner->items[i].keeps_cores) {
			hold_back(planner, &planner->items[i]);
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

/* Why a guest leaves its place, or is given one, for another's sake or for lack of room. */
static enum reason reason_to_leave(const struct planner *planner, const struct guest_state *guest)
{
	nodemask here = guest->placement.nodes;

	if (here && !placement_has_cpus(planner->snapshot, guest, here))
		return REASON_OVERLOADED;
	return is_stranded(planner, guest) ? REASON_STRANDED : REASON_DISPLACED;
}

static void give_reason(const struct planner *planner, const struct packing_item *item)
{
	const struct snapshot *snapshot = planner->snapshot;
	const struct guest_state *guest = item->guest;
	struct decision *decision = item->decision;
	nodemask here = guest->placement.nodes, target = decision->target.nodes;
	bool busy = decision->reason == REASON_AT_NIC;
	struct placement at_nic = { 0 };

	if (busy)
		decision->obstacle =
			placement_around(snapshot, guest, decision->nic_node, &at_nic)
				?: losers_check(&planner->planned, item, at_nic.nodes,
						at_nic.nodes & ~target, &decision->obstacle_share);
	if (item->choice == PACKING_NONE && target != here && !is_held_in_vain(snapshot, guest) &&
	    (here || !losers_gains(snapshot, guest, decision->target)))
		decision->reason = reason_to_leave(planner, guest);
	else if (busy && !target && at_nic.nodes && !pays(snapshot, guest, at_nic.nodes))
		decision->reason = REASON_LITTLE_GAIN;
	else if (busy && !target && at_nic.nodes & decision->crowded)
		decision->reason = REASON_CROWDS;
	else if (busy && !target)
		decision->reason = fits_nowhere(snapshot, guest) ? REASON_TOO_WIDE : REASON_NO_ROOM;
	else if (busy && (decision->obstacle || nodes_sum(guest->nic_pps, target) == 0))
		decision->reason = REASON_NEXT_BEST;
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
		if (packing_solve(&planner->planned, planner->items, planner->count) < 0)
			return -ENOMEM;
		if (round == 1)
			planner->ideal = chosen_value(planner);
		losers_place(planner->present, &planner->planned, planner->items, planner->count,
			     &planner->choice);
		if (!find_stuck(planner, few ? 1 : SIZE_MAX))
			return 0;
	}
}

static int attempt_plan(struct planner *planner, const struct packing_item *gathered, int attempt)
{
	planner->choice.method = MIN(attempt, LOSERS_BY_LOT);
	for (size_t i = 0; i < ARRAY_SIZE(planner->choice.random); i++)
		planner->choice.random[i] = attempt * 40503;
	for (size_t i = 0; i < planner->count; i++) {
		size_t place = attempt ? nrand48(planner->choice.random) % (i + 1) : i;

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
	struct planner planner = { usage->snapshot, usage, items, .moves = moves };

	if (!items || !moves)
		return -ENOMEM;
	for (int plans = 0; plans < PLANS_MAX; plans++) {
		gather(&planner, decisions);
		if ((planner.count <= FEW_GUESTS ? make_best_plan(&planner) : make_plan(&planner)) <
		    0)
			return -ENOMEM;
		for (size_t i = 0; i < planner.count; i++)
			give_reason(&planner, &items[i]);
		if (planner.count <= FEW_GUESTS)
			qsort(items, planner.count, sizeof(*items), compare_items);
		if (!crowding_withdraw(usage, decisions, items, planner.count))
			break;
	}
	return 0;
}

struct placement plan_start(const struct snapshot *snapshot, const struct guest_state *guest,
			    bool beside_nic_only)
{
	struct placement best = { 0 }, placement;
	double best_score = -1;
	struct node_usage usage;

	node_usage_init(&usage, snapshot);
	for (int node = 0; node < snapshot->node_count; node++) {
		double score = placement_nearness(snapshot, guest, node);

		if (score <= best_score || (beside_nic_only && guest->nic_pps[node] <= 0) ||
		    placement_around(snapshot, guest, node, &placement) ||
		    !node_usage_has_room(&usage, (struct move){ guest, placement.nodes }))
			continue;
		best = placement;
		best_score = score;
	}
	return best;
}
