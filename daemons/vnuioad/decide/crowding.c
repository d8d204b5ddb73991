// SPDX-License-Identifier: BSD-2-Clause
#include "decide/crowding.h"

#include "decide/placement.h"

/* The cores in use on each node, if every unpinned guest ran beside its memory. */
struct crowd {
	const struct snapshot *snapshot;
	double cores[NODES_MAX], roaming[NODES_MAX];
};

static void add_guest(struct crowd *crowd, const struct guest_state *guest, nodemask nodes,
		      int sign)
{
	const struct snapshot *snapshot = crowd->snapshot;
	double cores = sign * steady_value(&guest->history.cores,
					   guest->total_cores + guest->waiting_cores);
	bool roams = !nodes && node_usage_can_roam(snapshot, guest);
	double bytes = roams ? nodes_sum(guest->resident_bytes, nodes_all(snapshot)) : 0;

	NODES_FOREACH(node, nodes ?: nodes_all(snapshot)) {
		double share = bytes > 0 ? guest->resident_bytes[node] / bytes
					 : node_usage_weight(snapshot, guest, nodes, node);

		crowd->cores[node] += share * cores;
		crowd->roaming[node] += roams ? share * cores : 0;
	}
}

static double pushed_cores(const struct crowd *crowd)
{
	double pushed = 0;

	NODES_FOREACH(node, nodes_all(crowd->snapshot))
		pushed += MIN(crowd->roaming[node],
			      MAX(crowd->cores[node] - crowd->snapshot->nodes[node].cores, 0));
	return pushed;
}

static bool withdraw(struct crowd *crowd, struct decision *decision)
{
	const struct snapshot *snapshot = crowd->snapshot;
	const struct guest_state *guest = decision->guest;
	nodemask here = guest->placement.nodes, target = decision->target.nodes;
	double with = pushed_cores(crowd);
	struct crowd without = *crowd;

	add_guest(&without, guest, target, -1);
	add_guest(&without, guest, here, 1);

	double price = placement_push_price_pps(snapshot, with - pushed_cores(&without));

	/* Sums of doubles are not exact. */
	if (price < 1 ||
	    placement_pps(guest) > price + placement_price_pps(snapshot, guest, ~target))
		return false;
	*crowd = without;
	decision->crowded |= target;
	decision->target = guest->placement;
	decision->reason = here ? REASON_NEXT_BEST : REASON_CROWDS;
	return true;
}

static bool moves_for_gain(const struct decision *decision)
{
	return decision->target.nodes &&
	       decision->target.nodes != decision->guest->placement.nodes &&
	       (decision->reason == REASON_AT_NIC || decision->reason == REASON_NEXT_BEST);
}

bool crowding_withdraw(const struct node_usage *present, const struct decision *decisions,
		       const struct packing_item *items, size_t count)
{
	struct crowd crowd = { .snapshot = present->snapshot };
	bool withdrawn = false;

	NODES_FOREACH(node, nodes_all(crowd.snapshot))
		crowd.cores[node] = present->other_cores[node];
	ARRAY_FOREACH(decision, decisions, crowd.snapshot->guest_count)
		add_guest(&crowd, decision->guest, decision->target.nodes, 1);
	while (count--) {
		if (moves_for_gain(items[count].decision))
			withdrawn |= withdraw(&crowd, items[count].decision);
	}
	return withdrawn;
}
