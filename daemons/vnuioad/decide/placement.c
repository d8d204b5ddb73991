// SPDX-License-Identifier: BSD-2-Clause
#include "decide/placement.h"

#include "common/config/units.h"

/*
 * Round estimates of CPU time, by which a move is judged. A packet that is handled far from its NIC
 * takes some ten remote cache misses. Moving a page copies it, and faults it in again.
 */
#define REMOTE_PACKET_S 1e-6
#define MOVED_BYTE_S (1 / 0x1p30)
/* The share of its time that a thread loses, at the least, when it runs far from its memory. */
#define REMOTE_THREAD_SHARE 0.01

double placement_pps(const struct guest_state *guest)
{
	return steady_value(&guest->history.pps, guest->pps);
}

bool placement_is_busy(const struct thresholds *limits, const struct guest_state *guest)
{
	return placement_pps(guest) > limits->busy_pps;
}

bool placement_has_cpus(const struct snapshot *snapshot, const struct guest_state *guest,
			nodemask nodes)
{
	unsigned int cores = node_usage_cores_for(snapshot, guest, nodes), whole = 0;

	NODES_FOREACH(node, nodes)
		whole += snapshot->nodes[node].cores + snapshot->nodes[node].pinned_cores;
	/* What pins or a mask leave over must also have a core for the guest's other threads. */
	return cores >= guest->vcpus + (cores < whole);
}

/* Firmware often gives all other nodes one distance, whatever they share. */
static double extra_distance(const struct snapshot *snapshot, int from, int to)
{
	const struct node_state *node = &snapshot->nodes[from];
	double extra = MAX((double)node->distances[to] - node->distances[from], from != to);

	if (node->cache & NODE_BIT(to))
		return extra / 8;
	return node->socket & NODE_BIT(to) ? extra / 4 : extra;
}

static bool has_memory(const struct snapshot *snapshot, const struct guest_state *guest,
		       nodemask nodes)
{
	double limit = node_usage_pool_limit(snapshot->limits, guest->pool);

	return nodes_capacity(snapshot, nodes, guest->pool) * limit >= guest->memory_bytes;
}

static bool holds(const struct snapshot *snapshot, const struct guest_state *guest, nodemask nodes)
{
	return placement_has_cpus(snapshot, guest, nodes) && has_memory(snapshot, guest, nodes);
}

static bool is_wide(const struct snapshot *snapshot, const struct guest_state *guest)
{
	for (int node = 0; node < snapshot->node_count; node++) {
		if (holds(snapshot, guest, NODE_BIT(node)))
			return false;
	}
	return true;
}

/* Memory without CPUs is a GPU's or an expander's, and serves only a node that has none itself. */
static int nearest_helper(const struct snapshot *snapshot, const struct guest_state *guest,
			  struct placement placement)
{
	bool needs_cpus = !placement_has_cpus(snapshot, guest, placement.nodes);
	bool needs_memory = !has_memory(snapshot, guest, placement.nodes);
	const struct node_state *home = &snapshot->nodes[placement.home];
	int best = -1;

	NODES_FOREACH(node, nodes_all(snapshot) & ~placement.nodes) {
		bool lends_cpus = node_usage_cores_for(snapshot, guest, NODE_BIT(node));
		const struct node_state *other = &snapshot->nodes[node];
		bool lends_memory = other->capacity_bytes[guest->pool] > 0 &&
				    (other->cpus || home->capacity_bytes[0] == 0);

		if (((needs_cpus && lends_cpus) || (needs_memory && lends_memory)) &&
		    (best < 0 || extra_distance(snapshot, placement.home, node) <
					 extra_distance(snapshot, placement.home, best)))
			best = node;
	}
	return best;
}

static bool grow(const struct snapshot *snapshot, const struct guest_state *guest,
		 struct placement *placement)
{
	while (!holds(snapshot, guest, placement->nodes)) {
		int node = nearest_helper(snapshot, guest, *placement);

		if (node < 0)
			return false;
		placement->nodes |= NODE_BIT(node);
	}
	/* Pinning a guest to every CPU would gain nothing. */
	return node_usage_cores_for(snapshot, guest, nodes_all(snapshot) & ~placement->nodes) > 0;
}

/* vCPUs that leave memory which cannot follow make every access remote, and DMA no nearer. */
static bool leaves_fixed_memory(const struct snapshot *snapshot, const struct guest_state *guest,
				nodemask nodes)
{
	double here = nodes_sum(guest->resident_bytes, nodes);

	NODES_FOREACH(node,
		      guest->memory_fixed || guest->memory_refused ? nodes_all(snapshot) : 0) {
		if (guest->resident_bytes[node] > 2 * here)
			return true;
	}
	return false;
}

enum obstacle placement_around(const struct snapshot *snapshot, const struct guest_state *guest,
			       int home, struct placement *placement)
{
	struct placement found = { NODE_BIT(home), home };
	unsigned int cores = node_usage_cores_for(snapshot, guest, found.nodes);
	bool is_partial = cores < snapshot->nodes[home].cores + snapshot->nodes[home].pinned_cores;

	*placement = (struct placement){ 0 };
	if (!holds(snapshot, guest, found.nodes) &&
	    !(cores && is_wide(snapshot, guest) && grow(snapshot, guest, &found)))
		return is_partial && !placement_has_cpus(snapshot, guest, NODE_BIT(home))
			       ? OBSTACLE_LEFTOVERS
			       : OBSTACLE_SIZE;
	if (leaves_fixed_memory(snapshot, guest, found.nodes))
		return OBSTACLE_FIXED_MEMORY;
	*placement = found;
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
	double weighted = 0;

	NODES_FOREACH(node, nodes)
		weighted += guest->nic_pps[node] *
			    node_usage_cores_for(snapshot, guest, NODE_BIT(node));
	return weighted / (node_usage_cores_for(snapshot, guest, nodes) ?: 1);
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

double placement_nearness(const struct snapshot *snapshot, const struct guest_state *guest,
			  int node)
{
	double weighted = 0, pps = 0;

	for (int nic = 0; nic < snapshot->node_count; nic++) {
		double farthest = 0;

		if (guest->nic_pps[nic] <= 0)
			continue;
		NODES_FOREACH(other, nodes_all(snapshot)) {
			if (snapshot->nodes[other].cpus || snapshot->nodes[other].pinned_cores)
				farthest = MAX(farthest, extra_distance(snapshot, nic, other));
		}
		if (farthest > 0)
			weighted += guest->nic_pps[nic] *
				    MAX(1 - extra_distance(snapshot, nic, node) / farthest, 0);
		pps += guest->nic_pps[nic];
	}
	return pps > 0 ? weighted / pps : 0;
}

double placement_price_pps(const struct snapshot *snapshot, const struct guest_state *guest,
			   nodemask from)
{
	const struct thresholds *limits = snapshot->limits;

	if (!limits->payback_ns || limits->memory == MEMORY_OFF || guest->memory_fixed)
		return 0;
	return nodes_sum(guest->resident_bytes, from & nodes_all(snapshot)) * MOVED_BYTE_S /
	       (REMOTE_PACKET_S * limits->payback_ns / NS_PER_S);
}

double placement_push_price_pps(const struct snapshot *snapshot, double cores)
{
	return snapshot->limits->payback_ns ? cores * REMOTE_THREAD_SHARE / REMOTE_PACKET_S : 0;
}

uint64_t placement_move_ns(const struct snapshot *snapshot, const struct guest_state *guest,
			   nodemask from)
{
	return placement_price_pps(snapshot, guest, from) * REMOTE_PACKET_S *
	       snapshot->limits->payback_ns;
}

double placement_memory_share(const struct snapshot *snapshot, const struct guest_state *guest,
			      nodemask nodes)
{
	double total = nodes_sum(guest->resident_bytes, nodes_all(snapshot));

	return total > 0 ? nodes_sum(guest->resident_bytes, nodes & nodes_all(snapshot)) / total
			 : 0;
}
