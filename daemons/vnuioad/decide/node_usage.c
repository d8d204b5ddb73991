// SPDX-License-Identifier: BSD-2-Clause
#include "decide/node_usage.h"

#include <math.h>
#include <string.h>

double nodes_sum(const double *values, nodemask nodes)
{
	double sum = 0;

	NODES_FOREACH(node, nodes)
		sum += values[node];
	return sum;
}

unsigned int nodes_cores(const struct snapshot *snapshot, nodemask nodes)
{
	unsigned int cores = 0;

	NODES_FOREACH(node, nodes)
		cores += snapshot->nodes[node].cores;
	return cores;
}

double nodes_capacity(const struct snapshot *snapshot, nodemask nodes, unsigned int pool)
{
	double bytes = 0;

	NODES_FOREACH(node, nodes)
		bytes += snapshot->nodes[node].capacity_bytes[pool];
	return bytes;
}

nodemask nodes_all(const struct snapshot *snapshot)
{
	return snapshot->node_count == NODES_MAX ? ~(nodemask)0
						 : NODE_BIT(snapshot->node_count) - 1;
}

double node_usage_pool_limit(const struct thresholds *limits, unsigned int pool)
{
	return pool ? 1 : limits->memory_limit;
}

unsigned int node_usage_cores_for(const struct snapshot *snapshot, const struct guest_state *guest,
				  nodemask nodes)
{
	unsigned int cores = 0;

	NODES_FOREACH(node, nodes)
		cores += guest->ranged ? guest->range_cores[node] : snapshot->nodes[node].cores;
	return cores;
}

bool node_usage_can_roam(const struct snapshot *snapshot, const struct guest_state *guest)
{
	NODES_FOREACH(node, guest->ranged ? nodes_all(snapshot) : 0) {
		if (snapshot->nodes[node].cores && !guest->range_cores[node])
			return false;
	}
	return !guest->skip && !guest->memory_fixed;
}

double node_usage_weight(const struct snapshot *snapshot, const struct guest_state *guest,
			 nodemask nodes, int node)
{
	if (!nodes)
		return node_usage_can_roam(snapshot, guest) || guest->total_cores <= 0
			       ? 0
			       : guest->cores[node] / guest->total_cores;
	if (!(nodes & NODE_BIT(node)) || !node_usage_cores_for(snapshot, guest, NODE_BIT(node)))
		return 0;
	/* A guest whose range has half of a node's cores fills them twice as fast. */
	return (double)snapshot->nodes[node].cores / node_usage_cores_for(snapshot, guest, nodes);
}

/* Steady load may fill a node to cpu_limit, and bursts the whole of it. */
static double reserved_cores(const struct thresholds *limits, const struct guest_state *guest)
{
	double peak = limits->burst_share > 0 ? guest->history.peak_cores : 0;
	double burst = MAX(peak, limits->burst_share * guest->vcpus);

	return MAX(steady_value(&guest->history.cores, guest->total_cores + guest->waiting_cores),
		   burst * limits->cpu_limit);
}

struct demand node_usage_claim(const struct snapshot *snapshot, const struct guest_state *guest,
			       nodemask nodes, int node)
{
	double weight = node_usage_weight(snapshot, guest, nodes, node);
	double bytes = guest->memory_fixed ? 0 : guest->memory_bytes;

	if (!nodes)
		return (struct demand){ weight * guest->total_cores, guest->resident_bytes[node] };
	if (!(nodes & NODE_BIT(node)))
		return (struct demand){ 0, guest->memory_fixed ? guest->resident_bytes[node] : 0 };
	if (nodes != NODE_BIT(node))
		bytes *= snapshot->nodes[node].capacity_bytes[guest->pool] /
			 fmax(nodes_capacity(snapshot, nodes, guest->pool), 1);
	return (struct demand){ weight * reserved_cores(snapshot->limits, guest),
				MAX(bytes, guest->resident_bytes[node]) };
}

struct demand node_usage_footprint(const struct snapshot *snapshot, const struct guest_state *guest,
				   int node)
{
	nodemask promised = guest->bound ?: guest->placement.nodes ?: guest->reserved;
	struct demand footprint = node_usage_claim(snapshot, guest, guest->placement.nodes, node);

	if (!(promised & NODE_BIT(node)))
		footprint.bytes = guest->resident_bytes[node];
	else if (promised != guest->placement.nodes)
		footprint.bytes = node_usage_claim(snapshot, guest, promised, node).bytes;
	return footprint;
}

void node_usage_add(struct node_usage *usage, int node, unsigned int pool, struct demand demand,
		    int sign)
{
	usage->cores[node] += sign * demand.cores;
	usage->bytes[pool][node] += sign * demand.bytes;
}

void node_usage_init(struct node_usage *usage, const struct snapshot *snapshot)
{
	double *other_cores = usage->other_cores;

	*usage = (struct node_usage){ .snapshot = snapshot };
	NODES_FOREACH(node, nodes_all(snapshot)) {
		other_cores[node] = snapshot->nodes[node].busy_cores;
		for (int pool = 0; pool < POOLS_MAX; pool++)
			usage->bytes[pool][node] = snapshot->nodes[node].used_bytes[pool];
	}
	ARRAY_FOREACH(guest, snapshot->guests, snapshot->guest_count) {
		NODES_FOREACH(node, nodes_all(snapshot)) {
			struct demand footprint = node_usage_footprint(snapshot, guest, node);

			footprint.bytes -= guest->resident_bytes[node];
			node_usage_add(usage, node, guest->pool, footprint, 1);
			other_cores[node] -= guest->cores[node];
		}
	}
	NODES_FOREACH(node, nodes_all(snapshot)) {
		other_cores[node] = MAX(other_cores[node], 0);
		usage->cores[node] += other_cores[node];
	}
}

/* Sums of doubles are not exact, so a node that is filled just to its limit needs some slack. */
static bool exceeds(double used, double capacity, double limit, double slack, double *share)
{
	if (used <= capacity * limit + slack)
		return false;
	if (share)
		*share = capacity > 0 ? used / capacity : INFINITY;
	return true;
}

enum obstacle node_usage_check(const struct node_usage *usage, int node, unsigned int pool,
			       struct demand extra, double *share)
{
	const struct node_state *state = &usage->snapshot->nodes[node];

	if (exceeds(usage->cores[node] + extra.cores, state->cores,
		    usage->snapshot->limits->cpu_limit, 1e-6, share))
		return OBSTACLE_CPU;
	if (exceeds(usage->bytes[pool][node] + extra.bytes, state->capacity_bytes[pool],
		    node_usage_pool_limit(usage->snapshot->limits, pool), 64, share))
		return OBSTACLE_MEMORY;
	return OBSTACLE_NONE;
}

static struct demand move_cost(const struct node_usage *usage, struct move move, int node)
{
	struct demand claim = node_usage_claim(usage->snapshot, move.guest, move.nodes, node);
	struct demand now = node_usage_footprint(usage->snapshot, move.guest, node);

	/* What was only promised to a guest is free when it leaves; its pages take longer. */
	claim.bytes = MAX(claim.bytes, move.guest->resident_bytes[node]);
	return (struct demand){ claim.cores - now.cores, claim.bytes - now.bytes };
}

bool node_usage_has_room(const struct node_usage *usage, struct move move)
{
	NODES_FOREACH(node, move.nodes) {
		if (node_usage_check(usage, node, move.guest->pool, move_cost(usage, move, node),
				     NULL))
			return false;
	}
	return true;
}

nodemask node_usage_lacking_memory(const struct node_usage *usage, struct move move)
{
	nodemask lacking = 0;

	NODES_FOREACH(node, move.nodes) {
		struct demand memory = { -usage->cores[node], move_cost(usage, move, node).bytes };

		if (node_usage_check(usage, node, move.guest->pool, memory, NULL))
			lacking |= NODE_BIT(node);
	}
	return lacking;
}

void node_usage_move(struct node_usage *usage, struct move move, int sign)
{
	NODES_FOREACH(node, nodes_all(usage->snapshot))
		node_usage_add(usage, node, move.guest->pool, move_cost(usage, move, node), sign);
}

static bool arrives_within_limits(const struct node_usage *usage, struct move move)
{
	NODES_FOREACH(node, move.nodes) {
		if (node_usage_check(usage, node, move.guest->pool, (struct demand){ 0 }, NULL))
			return false;
	}
	return true;
}

size_t node_usage_trade(struct node_usage *usage, struct move *moves, size_t count)
{
	for (size_t i = 0; i < count; i++)
		node_usage_move(usage, moves[i], 1);
	for (size_t before = 0; before != count;) {
		size_t first = before = count;

		for (size_t i = count; i-- > 0;) {
			if (arrives_within_limits(usage, moves[i]))
				moves[--first] = moves[i];
			else
				node_usage_move(usage, moves[i], -1);
		}
		count -= first;
		memmove(moves, moves + first, count * sizeof(*moves));
	}
	return count;
}

bool node_usage_memory_fits(const struct node_usage *usage, nodemask nodes, unsigned int pool)
{
	return !exceeds(nodes_sum(usage->bytes[pool], nodes),
			nodes_capacity(usage->snapshot, nodes, pool),
			node_usage_pool_limit(usage->snapshot->limits, pool), 64, NULL);
}
