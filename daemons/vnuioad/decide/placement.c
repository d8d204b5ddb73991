// SPDX-License-Identifier: BSD-2-Clause
#include "decide/placement.h"

struct need {
	bool cpus, memory;
};

bool placement_has_cpus(const struct snapshot *snapshot, const struct guest_state *guest,
			nodemask nodes)
{
	unsigned int cpus = 0;

	NODES_FOREACH(node, nodes)
		cpus += snapshot->nodes[node].cpus;
	return cpus >= guest->vcpus;
}

static struct need unmet(const struct thresholds *limits, const struct snapshot *snapshot,
			 const struct guest_state *guest, nodemask nodes)
{
	double bytes = 0;

	NODES_FOREACH(node, nodes)
		bytes += snapshot->nodes[node].capacity_bytes[guest->pool];
	return (struct need){ !placement_has_cpus(snapshot, guest, nodes),
			      bytes * node_usage_pool_limit(limits, guest->pool) <
				      guest->memory_bytes };
}

static bool holds(const struct thresholds *limits, const struct snapshot *snapshot,
		  const struct guest_state *guest, nodemask nodes)
{
	struct need need = unmet(limits, snapshot, guest, nodes);

	return !need.cpus && !need.memory;
}

static bool is_wide(const struct thresholds *limits, const struct snapshot *snapshot,
		    const struct guest_state *guest)
{
	for (int node = 0; node < snapshot->node_count; node++) {
		if (holds(limits, snapshot, guest, NODE_BIT(node)))
			return false;
	}
	return true;
}

/* Memory without CPUs is a GPU's or an expander's, and serves only a node that has none itself. */
static int nearest_helper(const struct snapshot *snapshot, unsigned int pool, struct seat seat,
			  struct need need)
{
	const struct node_state *home = &snapshot->nodes[seat.home];
	int best = -1;

	NODES_FOREACH(node, nodes_all(snapshot) & ~seat.nodes) {
		const struct node_state *other = &snapshot->nodes[node];
		bool lends_memory = other->capacity_bytes[pool] > 0 &&
				    (other->cpus || home->capacity_bytes[0] == 0);

		if (((need.cpus && other->cpus) || (need.memory && lends_memory)) &&
		    (best < 0 || home->distances[node] < home->distances[best]))
			best = node;
	}
	return best;
}

static bool grow(const struct thresholds *limits, const struct snapshot *snapshot,
		 const struct guest_state *guest, struct seat *seat)
{
	while (!holds(limits, snapshot, guest, seat->nodes)) {
		int node = nearest_helper(snapshot, guest->pool, *seat,
					  unmet(limits, snapshot, guest, seat->nodes));

		if (node < 0)
			return false;
		seat->nodes |= NODE_BIT(node);
	}
	/* Pinning a guest to every CPU would gain nothing. */
	NODES_FOREACH(node, nodes_all(snapshot) & ~seat->nodes) {
		if (snapshot->nodes[node].cpus)
			return true;
	}
	return false;
}

/* vCPUs that leave memory which cannot follow make every access remote, and DMA no nearer. */
static bool leaves_fixed_memory(const struct snapshot *snapshot, const struct guest_state *guest,
				nodemask nodes)
{
	double here = nodes_sum(guest->resident_bytes, nodes);

	NODES_FOREACH(node, guest->memory_fixed ? nodes_all(snapshot) : 0) {
		if (guest->resident_bytes[node] > 2 * here)
			return true;
	}
	return false;
}

enum obstacle placement_around(const struct thresholds *limits, const struct snapshot *snapshot,
			       const struct guest_state *guest, int home, struct seat *seat)
{
	struct seat found = { NODE_BIT(home), home };

	*seat = (struct seat){ 0 };
	if (!holds(limits, snapshot, guest, found.nodes) &&
	    !(snapshot->nodes[home].cpus && is_wide(limits, snapshot, guest) &&
	      grow(limits, snapshot, guest, &found)))
		return OBSTACLE_SIZE;
	if (leaves_fixed_memory(snapshot, guest, found.nodes))
		return OBSTACLE_FIXED_MEMORY;
	*seat = found;
	return OBSTACLE_NONE;
}

int placement_nearest_with_cpus(const struct topology *topology, int node)
{
	const unsigned int *distances = topology->nodes[node].distances;
	int best = -1;

	if (!cpuset_is_empty(&topology->nodes[node].cpus))
		return node;
	for (int other = 0; other < topology->node_count; other++) {
		if (!cpuset_is_empty(&topology->nodes[other].cpus) &&
		    (best < 0 || distances[other] < distances[best]))
			best = other;
	}
	return best < 0 ? node : best;
}

double placement_local_pps(const struct snapshot *snapshot, const struct guest_state *guest,
			   nodemask nodes)
{
	double weighted = 0, cpus = 0;

	NODES_FOREACH(node, nodes) {
		weighted += guest->nic_pps[node] * snapshot->nodes[node].cpus;
		cpus += snapshot->nodes[node].cpus;
	}
	return weighted / MAX(cpus, 1);
}

double placement_closeness(const struct snapshot *snapshot, const struct guest_state *guest,
			   int node)
{
	double weighted = 0, pps = 0;

	for (int nic = 0; nic < snapshot->node_count; nic++) {
		const unsigned int *distances = snapshot->nodes[nic].distances;

		if (guest->nic_pps[nic] <= 0)
			continue;
		weighted += guest->nic_pps[nic] * MIN((double)distances[nic] / distances[node], 1);
		pps += guest->nic_pps[nic];
	}
	return pps > 0 ? weighted / pps : 1;
}

double placement_memory_share(const struct snapshot *snapshot, const struct guest_state *guest,
			      nodemask nodes)
{
	double total = nodes_sum(guest->resident_bytes, nodes_all(snapshot));

	return total > 0 ? nodes_sum(guest->resident_bytes, nodes) / total : 0;
}

double placement_score(const struct thresholds *limits, const struct snapshot *snapshot,
		       const struct guest_state *guest, struct seat seat)
{
	double share = placement_memory_share(snapshot, guest, seat.nodes);

	return MAX(share, limits->share_floor) * placement_closeness(snapshot, guest, seat.home);
}
