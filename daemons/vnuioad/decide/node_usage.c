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

unsigned int nodes_cpus(const struct snapshot *snapshot, nodemask nodes)
{
	unsigned int cpus = 0;

	NODES_FOREACH(node, nodes)
		cpus += snapshot->nodes[node].cpus;
	return cpus;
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

struct demand node_usage_claim(const struct snapshot *snapshot, const struct guest_state *guest,
			       nodemask nodes, int node)
{
	struct demand claim = { guest->total_cores, guest->memory_bytes };
	const struct node_state *here = &snapshot->nodes[node];

	if (!(nodes & NODE_BIT(node)))
		return (struct demand){ 0, guest->memory_fixed ? guest->resident_bytes[node] : 0 };
	if (nodes != NODE_BIT(node)) {
		claim.cores *= here->cpus / fmax(nodes_cpus(snapshot, nodes), 1);
		claim.bytes *= here->capacity_bytes[guest->pool] /
			       fmax(nodes_capacity(snapshot, nodes, guest->pool), 1);
	}
	claim.bytes = MAX(guest->memory_fixed ? 0 : claim.bytes, guest->resident_bytes[node]);
	return claim;
}

struct demand node_usage_footprint(const struct snapshot *snapshot, const struct guest_state *guest,
				   int node)
{
	nodemask promised = guest->bound ?: guest->placement.nodes ?: guest->reserved;
	struct demand footprint = { guest->cores[node], guest->resident_bytes[node] };

	if (promised & NODE_BIT(node))
		footprint.bytes = node_usage_claim(snapshot, guest, promised, node).bytes;
	if (guest->placement.nodes)
		footprint.cores =
			node_usage_claim(snapshot, guest, guest->placement.nodes, node).cores;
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
	double other_cores[NODES_MAX];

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
	NODES_FOREACH(node, nodes_all(snapshot))
		usage->cores[node] += MAX(other_cores[node], 0);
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

	if (exceeds(usage->cores[node] + extra.cores, state->cpus,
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

nodemask node_usage_overloaded(const struct node_usage *usage)
{
	nodemask overloaded = 0;

	NODES_FOREACH(node, nodes_all(usage->snapshot)) {
		if (exceeds(usage->cores[node], usage->snapshot->nodes[node].cpus,
			    usage->snapshot->limits->cpu_overload, 1e-6, NULL))
			overloaded |= NODE_BIT(node);
	}
	return overloaded;
}

bool node_usage_memory_fits(const struct node_usage *usage, nodemask nodes, unsigned int pool)
{
	return !exceeds(nodes_sum(usage->bytes[pool], nodes),
			nodes_capacity(usage->snapshot, nodes, pool),
			node_usage_pool_limit(usage->snapshot->limits, pool), 64, NULL);
}
