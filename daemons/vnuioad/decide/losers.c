// SPDX-License-Identifier: BSD-2-Clause
#include "decide/losers.h"

#include "decide/placement.h"

/* A node with more nearness than this is in the NIC's socket, or as good. */
#define NEARBY 0.5

struct losers {
	const struct snapshot *snapshot;
	const struct node_usage *present;
	struct node_usage *planned;
	struct losers_choice *choice;
	nodemask entered;	    /* the nodes that winners move to */
	double gain_pps[NODES_MAX]; /* what they gain there, less what evictions have cost */
};

enum obstacle losers_check(const struct node_usage *planned, const struct packing_item *item,
			   nodemask nodes, nodemask among, double *share)
{
	enum obstacle obstacle = OBSTACLE_NONE;

	NODES_FOREACH(node, among) {
		struct demand cost = packing_cost(planned->snapshot, item, nodes, node);

		if (nodes || cost.cores > 0 || cost.bytes > 0)
			obstacle =
				obstacle
					?: node_usage_check(planned, node, item->pool, cost, share);
	}
	return obstacle;
}

static double present_nearness(const struct snapshot *snapshot, const struct guest_state *guest)
{
	double nearness = 0;

	if (guest->placement.nodes)
		return placement_nearness(snapshot, guest, guest->placement.home);
	NODES_FOREACH(node, nodes_all(snapshot)) {
		if (guest->resident_bytes[node] > 0)
			nearness += placement_memory_share(snapshot, guest, NODE_BIT(node)) *
				    placement_nearness(snapshot, guest, node);
	}
	return nearness;
}

bool losers_gains(const struct snapshot *snapshot, const struct guest_state *guest,
		  struct placement way)
{
	double nearness = placement_nearness(snapshot, guest, way.home);

	if (nearness <= 0 || !placement_is_busy(snapshot->limits, guest))
		return false;

	double step = nearness - present_nearness(snapshot, guest);
	double margin = snapshot->limits->margin;

	if (step > margin)
		return step * placement_pps(guest) >
		       placement_price_pps(snapshot, guest, ~way.nodes);
	/* Holding a guest beside its memory costs nothing, and keeps it in the NIC's socket. */
	return !guest->placement.nodes && nearness > NEARBY &&
	       placement_memory_share(snapshot, guest, way.nodes) >
		       1 - snapshot->limits->memory_drift;
}

static void book(struct losers *losers, const struct packing_item *item, nodemask nodes, int sign)
{
	NODES_FOREACH(node, nodes ?: nodes_all(losers->snapshot))
		node_usage_add(losers->planned, node, item->pool,
			       packing_cost(losers->snapshot, item, nodes, node), sign);
}

/* The NIC's socket comes first, then a way that is open now, then memory share × closeness. */
static double score_way(const struct losers *losers, const struct guest_state *guest,
			struct placement way)
{
	const struct snapshot *snapshot = losers->snapshot;
	double nearness = placement_nearness(snapshot, guest, way.home);
	double share = placement_memory_share(snapshot, guest, way.nodes);
	double score = MAX(share, snapshot->limits->share_floor) * (1 + nearness) / 2;

	if (way.nodes == guest->history.wanted.nodes)
		score *= 1 + snapshot->limits->margin;
	return score + 4 * (nearness > NEARBY) +
	       2 * node_usage_has_room(losers->present, (struct move){ guest, way.nodes });
}

static double draw_way(const struct losers *losers, const struct guest_state *guest,
		       struct placement way)
{
	bool wanted = way.nodes == guest->history.wanted.nodes;
	bool nearby = placement_nearness(losers->snapshot, guest, way.home) > NEARBY;

	if (wanted && losers->choice->method == LOSERS_AS_LAST_TIME)
		return 2;
	return nearby + erand48(losers->choice->random);
}

/* A guest that is not `evicted` takes only a way that it gains from, and that is open now. */
static struct placement find_way(const struct losers *losers, const struct packing_item *item,
				 bool evicted)
{
	const struct guest_state *guest = item->guest;
	struct placement best = { 0 }, way;
	double best_score = -1;

	NODES_FOREACH(node, nodes_all(losers->snapshot)) {
		if (placement_around(losers->snapshot, guest, node, &way) ||
		    losers_check(losers->planned, item, way.nodes, way.nodes, NULL) ||
		    (!evicted && way.nodes & item->decision->crowded) ||
		    (!evicted &&
		     !(losers_gains(losers->snapshot, guest, way) &&
		       node_usage_has_room(losers->present, (struct move){ guest, way.nodes }))))
			continue;

		double score = evicted && losers->choice->method != LOSERS_BY_SCORE
				       ? draw_way(losers, guest, way)
				       : score_way(losers, guest, way);

		if (score > best_score) {
			best = way;
			best_score = score;
		}
	}
	return best;
}

static void take_choice(struct losers *losers, struct packing_item *item)
{
	item->roams = false;
	item->decision->target = (struct placement){ 0 };
	if (item->choice == PACKING_NONE)
		return;

	const struct packing_option *option = &item->options[item->choice];

	item->decision->target = option->placement;
	losers->entered |= option->stays ? 0 : option->placement.nodes;
	NODES_FOREACH(node, option->stays ? 0 : option->placement.nodes)
		losers->gain_pps[node] += option->value;
}

static void let_roam(struct losers *losers, struct packing_item *item)
{
	item->roams = !losers_check(losers->planned, item, 0, losers->entered, NULL);
	if (item->roams)
		book(losers, item, 0, 1);
}

/* The winners on a node pay for the memory that they push off it. */
static void evict(struct losers *losers, struct packing_item *item)
{
	const struct guest_state *guest = item->guest;
	struct placement way = find_way(losers, item, true);
	nodemask left = way.nodes ? losers->entered & ~way.nodes : 0;

	NODES_FOREACH(node, left) {
		if (guest->resident_bytes[node] > 0 &&
		    losers->gain_pps[node] <
			    placement_price_pps(losers->snapshot, guest, ~way.nodes))
			return;
	}
	NODES_FOREACH(node, left)
		losers->gain_pps[node] -=
			placement_price_pps(losers->snapshot, guest, NODE_BIT(node));
	item->decision->target = way;
	if (way.nodes)
		book(losers, item, way.nodes, 1);
}

/* A guest that gave way to a burst keeps its memory where it is, for its return. */
static void bring_nearer(struct losers *losers, struct packing_item *item)
{
	struct placement *target = &item->decision->target;
	const struct guest_state *guest = item->guest;
	bool stays_afar = target->nodes && target->nodes == guest->placement.nodes &&
			  nodes_sum(guest->nic_pps, target->nodes) <= 0;

	if (guest->history.gave_way || guest->moving_memory || !(item->roams || stays_afar))
		return;
	book(losers, item, target->nodes, -1);

	struct placement way = find_way(losers, item, false);

	if (way.nodes) {
		*target = way;
		item->roams = false;
	}
	book(losers, item, target->nodes, 1);
}

void losers_place(const struct node_usage *present, struct node_usage *planned,
		  struct packing_item *items, size_t count, struct losers_choice *choice)
{
	struct losers losers = { present->snapshot, present, planned, .choice = choice };

	ARRAY_FOREACH(item, items, count)
		take_choice(&losers, item);
	ARRAY_FOREACH(item, items, count) {
		if (item->choice == PACKING_NONE)
			let_roam(&losers, item);
	}
	ARRAY_FOREACH(item, items, count) {
		if (item->choice == PACKING_NONE && !item->roams)
			evict(&losers, item);
	}
	ARRAY_FOREACH(item, items, count)
		bring_nearer(&losers, item);
}
