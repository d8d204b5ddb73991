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

/* How losers choose among the seats that have room. The first attempts are in this order. */
enum choosing {
	BY_SCORE,
	AS_LAST_TIME, /* keeps a plan that an earlier decision drew, while it is carried out */
	BY_LOT,
};

struct planner {
	const struct node_usage *present;
	struct verdict *verdicts;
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

enum memory_reason plan_memory_obstacle(const struct thresholds *limits,
					const struct snapshot *snapshot,
					const struct guest_state *guest, nodemask nodes)
{
	int with_cpus = 0;

	if (guest->memory_fixed)
		return MEMORY_IS_FIXED;
	if (guest->memory_refused || limits->memory == MEMORY_OFF)
		return MEMORY_DISABLED;
	NODES_FOREACH(node, nodes)
		with_cpus += snapshot->nodes[node].cpus > 0;
	return guest->cells > 1 && with_cpus > 1 ? MEMORY_IN_CELLS : MEMORY_IS_REMOTE;
}

static struct verdict *verdict_of(const struct planner *planner, const struct packing_item *item)
{
	return &planner->verdicts[item->guest - planner->present->snapshot->guests];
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
static void add_option(const struct node_usage *ledger, struct packing_item *item, struct seat seat)
{
	const struct guest_state *guest = item->guest;
	struct packing_option option = {
		.seat = seat,
		.value = placement_local_pps(ledger->snapshot, guest, seat.nodes),
		.stays = seat.nodes == guest->seat.nodes,
		.wanted = seat.nodes == guest->history.wanted.nodes,
	};
	int at = MIN(item->option_count, PACKING_OPTIONS_MAX - 1);

	for (int i = 0; i < item->option_count; i++) {
		if (item->options[i].seat.nodes == seat.nodes)
			return;
	}
	if (option.stays)
		option.value = option.value * (1 + ledger->limits->margin) + STAY_VALUE;
	else if (option.wanted)
		option.value *= 1 + ledger->limits->margin / 3;
	if (at < item->option_count && item->options[at].value >= option.value)
		return;
	item->option_count = at + 1;
	for (; at > 0 && item->options[at - 1].value < option.value; at--)
		item->options[at] = item->options[at - 1];
	item->options[at] = option;
}

static void make_item(const struct node_usage *ledger, const struct guest_state *guest,
		      struct packing_item *item)
{
	const struct snapshot *snapshot = ledger->snapshot;
	nodemask here = guest->seat.nodes;
	struct seat seat;

	*item = (struct packing_item){ .guest = guest, .pps = guest->pps, .pool = guest->pool };
	if (plan_memory_obstacle(ledger->limits, snapshot, guest, here) != MEMORY_IS_REMOTE)
		item->keeps_memory = nodes_all(snapshot);
	else if (here && !node_usage_memory_fits(ledger, here, guest->pool))
		item->keeps_memory = nodes_all(snapshot) & ~here;

	if (here && placement_has_cpus(snapshot, guest, here))
		add_option(ledger, item, guest->seat);
	for (int node = 0; node < snapshot->node_count; node++) {
		if (guest->nic_pps[node] > 0 && plan_is_busy(ledger->limits, guest) &&
		    !placement_around(ledger->limits, snapshot, guest, node, &seat))
			add_option(ledger, item, seat);
	}
}

static int compare_items(const void *first, const void *second)
{
	const struct packing_item *a = first, *b = second;

	if (a->pps != b->pps)
		return a->pps > b->pps ? -1 : 1;
	return (a->guest > b->guest) - (a->guest < b->guest);
}

static void gather(struct planner *planner)
{
	const struct node_usage *ledger = planner->present;
	const struct snapshot *snapshot = ledger->snapshot;

	for (size_t i = 0; i < snapshot->guest_count; i++) {
		const struct guest_state *guest = &snapshot->guests[i];
		struct verdict *verdict = &planner->verdicts[i];

		verdict->target = guest->seat;
		verdict->nic_node = busiest_nic_node(snapshot, guest);
		if (guest->hold)
			verdict->reason = REASON_HELD;
		else if (!plan_is_busy(ledger->limits, guest))
			verdict->reason = REASON_QUIET;
		else
			verdict->reason =
				verdict->nic_node < 0 ? REASON_NIC_UNKNOWN : REASON_AT_NIC;
		if (!guest->hold && (guest->seat.nodes || verdict->reason == REASON_AT_NIC))
			make_item(ledger, guest, &planner->items[planner->count++]);
	}
	qsort(planner->items, planner->count, sizeof(*planner->items), compare_items);
	for (int node = 0; node < snapshot->node_count; node++)
		planner->overloaded |= node_usage_is_overloaded(ledger, node) ? NODE_BIT(node) : 0;
}

static void take_off_nodes(struct planner *planner)
{
	const struct snapshot *snapshot = planner->present->snapshot;

	planner->planned = *planner->present;
	for (size_t i = 0; i < planner->count; i++) {
		const struct packing_item *item = &planner->items[i];

		for (int node = 0; node < snapshot->node_count; node++) {
			struct usage all = node_usage_footprint(snapshot, item->guest, node);
			struct usage kept = packing_kept(snapshot, item, node);

			node_usage_add(
				&planner->planned, node, item->pool,
				(struct usage){ kept.cores - all.cores, kept.bytes - all.bytes });
		}
	}
}

static bool fits_planned(const struct planner *planner, const struct packing_item *item,
			 nodemask nodes)
{
	NODES_FOREACH(node, nodes) {
		if (node_usage_check(&planner->planned, node, item->pool,
				     packing_cost(planner->present->snapshot, item, nodes, node),
				     NULL))
			return false;
	}
	return true;
}

static double score_way_out(struct planner *planner, const struct guest_state *guest,
			    struct seat seat)
{
	const struct node_usage *present = planner->present;
	bool wanted = seat.nodes == guest->history.wanted.nodes;

	if (planner->choosing != BY_SCORE)
		return wanted && planner->choosing == AS_LAST_TIME ? 1 : erand48(planner->random);

	double score = placement_score(present->limits, present->snapshot, guest, seat);

	if (wanted)
		score *= 1 + present->limits->margin;
	/* A way that is open now beats any that depends on other moves. */
	return node_usage_check_move(present, guest, seat.nodes, NULL) ? score : score + 2;
}

static struct seat find_way_out(struct planner *planner, const struct packing_item *item)
{
	const struct thresholds *limits = planner->present->limits;
	const struct snapshot *snapshot = planner->present->snapshot;
	const struct guest_state *guest = item->guest;
	struct seat best = { 0 }, seat;
	double best_score = -1;

	for (int node = 0; node < snapshot->node_count; node++) {
		if (placement_around(limits, snapshot, guest, node, &seat) ||
		    !fits_planned(planner, item, seat.nodes))
			continue;

		double score = score_way_out(planner, guest, seat);

		if (score > best_score) {
			best = seat;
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

static void seat_losers(struct planner *planner)
{
	const struct snapshot *snapshot = planner->present->snapshot;

	for (size_t i = 0; i < planner->count; i++) {
		struct packing_item *item = &planner->items[i];
		struct verdict *verdict = verdict_of(planner, item);

		if (item->choice != PACKING_NONE) {
			verdict->target = item->options[item->choice].seat;
			continue;
		}
		verdict->target = find_way_out(planner, item);
		NODES_FOREACH(node, verdict->target.nodes)
			node_usage_add(&planner->planned, node, item->pool,
				       packing_cost(snapshot, item, verdict->target.nodes, node));
	}
}

/* The memory that a guest has outside its seat follows in time, if it can. */
static void drain(struct node_usage *ledger, const struct packing_item *item, nodemask nodes)
{
	NODES_FOREACH(node, nodes_all(ledger->snapshot) & ~nodes & ~item->keeps_memory)
		ledger->bytes[node][item->pool] -= item->guest->resident_bytes[node];
}

/* Makes the first moves that can be made, singly or else as a trade. Returns whether there were
 * any. */
static bool advance(struct planner *planner, struct node_usage *ledger)
{
	size_t waiting = 0;
	bool advanced = false;

	for (struct packing_item *item = planner->items; item < planner->items + planner->count;
	     item++) {
		struct move move = { item->guest, verdict_of(planner, item)->target.nodes };

		if (item->arrived || !move.nodes)
			continue;
		if (node_usage_check_move(ledger, move.guest, move.nodes, NULL)) {
			planner->moves[waiting++] = move;
			continue;
		}
		node_usage_move(ledger, move.guest, move.nodes);
		drain(ledger, item, move.nodes);
		advanced = item->arrived = true;
	}

	size_t traded = advanced ? 0 : node_usage_trade(ledger, planner->moves, waiting);

	for (size_t i = 0, at = 0; at < traded; i++) {
		if (planner->items[i].guest != planner->moves[at].guest)
			continue;
		drain(ledger, &planner->items[i], planner->moves[at++].nodes);
		advanced = planner->items[i].arrived = true;
	}
	return advanced;
}

/* Plays the plan through, and finds out which guests reach their targets. */
static void rehearse(struct planner *planner)
{
	struct node_usage ledger = *planner->present;

	for (size_t i = 0; i < planner->count; i++) {
		struct packing_item *item = &planner->items[i];
		nodemask target = verdict_of(planner, item)->target.nodes;

		item->arrived = target && target == item->guest->seat.nodes;
		if (item->arrived)
			drain(&ledger, item, target);
	}
	while (advance(planner, &ledger))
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

static bool fits_no_seat(const struct node_usage *ledger, const struct guest_state *guest)
{
	struct seat seat;

	for (int node = 0; node < ledger->snapshot->node_count; node++) {
		if (placement_around(ledger->limits, ledger->snapshot, guest, node, &seat) !=
		    OBSTACLE_SIZE)
			return false;
	}
	return true;
}

static void find_obstacle(const struct planner *planner, const struct packing_item *item,
			  struct verdict *verdict)
{
	const struct snapshot *snapshot = planner->present->snapshot;
	struct seat seat;

	verdict->obstacle = placement_around(planner->present->limits, snapshot, item->guest,
					     verdict->nic_node, &seat);
	NODES_FOREACH(node, seat.nodes & ~verdict->target.nodes) {
		if (!verdict->obstacle)
			verdict->obstacle =
				node_usage_check(&planner->planned, node, item->pool,
						 packing_cost(snapshot, item, seat.nodes, node),
						 &verdict->obstacle_share);
	}
}

static void give_reason(const struct planner *planner, const struct packing_item *item)
{
	const struct guest_state *guest = item->guest;
	struct verdict *verdict = verdict_of(planner, item);
	nodemask here = guest->seat.nodes, target = verdict->target.nodes;
	bool busy = verdict->reason == REASON_AT_NIC;

	if (busy)
		find_obstacle(planner, item, verdict);
	if (item->choice == PACKING_NONE && here && target != here) {
		bool cramped = here & planner->overloaded ||
			       !placement_has_cpus(planner->present->snapshot, guest, here);

		verdict->reason = cramped ? REASON_OVERLOADED : REASON_DISPLACED;
	} else if (busy && !target) {
		verdict->reason =
			fits_no_seat(planner->present, guest) ? REASON_TOO_WIDE : REASON_NO_ROOM;
	} else if (busy && (verdict->obstacle || nodes_sum(guest->nic_pps, target) == 0)) {
		verdict->reason = REASON_NEXT_BEST;
	}
}

static double chosen_value(const struct planner *planner)
{
	double value = 0;

	for (size_t i = 0; i < planner->count; i++) {
		const struct packing_item *item = &planner->items[i];

		value += item->choice == PACKING_NONE ? 0 : item->options[item->choice].value;
	}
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
		seat_losers(planner);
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
	double margin = 1 + planner->present->limits->margin, best_value = -1;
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

int plan_targets(const struct node_usage *ledger, struct verdict *verdicts)
{
	CLEANUP(free)
	struct packing_item *items =
		reallocarray(NULL, ledger->snapshot->guest_count + 1, sizeof(*items));
	CLEANUP(free)
	struct move *moves = reallocarray(NULL, ledger->snapshot->guest_count + 1, sizeof(*moves));
	struct planner planner = { ledger, verdicts, items, .moves = moves };

	if (!items || !moves)
		return -ENOMEM;
	gather(&planner);
	if ((planner.count <= FEW_GUESTS ? make_best_plan(&planner) : make_plan(&planner)) < 0)
		return -ENOMEM;
	for (size_t i = 0; i < planner.count; i++)
		give_reason(&planner, &items[i]);
	return 0;
}

struct seat plan_start(const struct thresholds *limits, const struct snapshot *snapshot,
		       const struct guest_state *guest, bool beside_nic_only)
{
	struct seat best = { 0 }, seat;
	double best_score = 0;
	struct node_usage ledger;

	node_usage_init(&ledger, limits, snapshot);
	for (int node = 0; node < snapshot->node_count; node++) {
		double score = placement_closeness(snapshot, guest, node);

		if (score <= best_score || (beside_nic_only && guest->nic_pps[node] <= 0) ||
		    placement_around(limits, snapshot, guest, node, &seat) ||
		    node_usage_check_move(&ledger, guest, seat.nodes, NULL))
			continue;
		best = seat;
		best_score = score;
	}
	return best;
}
