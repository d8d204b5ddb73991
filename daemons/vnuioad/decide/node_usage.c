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

nodemask nodes_all(const struct snapshot *snapshot)
{
	return snapshot->node_count == NODES_MAX ? ~(nodemask)0
						 : NODE_BIT(snapshot->node_count) - 1;
}

double node_usage_pool_limit(const struct thresholds *limits, unsigned int pool)
{
	return pool ? 1 : limits->memory_limit;
}

struct usage node_usage_claim(const struct snapshot *snapshot, const struct guest_state *guest,
			      nodemask nodes, int node)
{
	struct usage claim = { guest->total_cores, guest->memory_bytes };
	const struct node_state *here = &snapshot->nodes[node];

	if (!(nodes & NODE_BIT(node)))
		return (struct usage){ 0, guest->memory_fixed ? guest->resident_bytes[node] : 0 };
	if (nodes != NODE_BIT(node)) {
		double cpus = 0, bytes = 0;

		NODES_FOREACH(other, nodes) {
			cpus += snapshot->nodes[other].cpus;
			bytes += snapshot->nodes[other].capacity_bytes[guest->pool];
		}
		claim.cores *= here->cpus / MAX(cpus, 1);
		claim.bytes *= here->capacity_bytes[guest->pool] / MAX(bytes, 1);
	}
	claim.bytes = MAX(guest->memory_fixed ? 0 : claim.bytes, guest->resident_bytes[node]);
	return claim;
}

struct usage node_usage_footprint(const struct snapshot *snapshot, const struct guest_state *guest,
				  int node)
{
	nodemask promised = guest->bound ?: guest->seat.nodes ?: guest->reserved;
	struct usage footprint = { guest->cores[node], guest->resident_bytes[node] };

	if (promised & NODE_BIT(node))
		footprint.bytes = node_usage_claim(snapshot, guest, promised, node).bytes;
	if (guest->seat.nodes)
		footprint.cores = node_usage_claim(snapshot, guest, guest->seat.nodes, node).cores;
	return footprint;
}

void node_usage_add(struct node_usage *ledger, int node, unsigned int pool, struct usage usage)
{
	ledger->cores[node] += usage.cores;
	ledger->bytes[node][pool] += usage.bytes;
}

void node_usage_init(struct node_usage *ledger, const struct thresholds *limits,
		     const struct snapshot *snapshot)
{
	double other_cores[NODES_MAX];

	*ledger = (struct node_usage){ .limits = limits, .snapshot = snapshot };
	NODES_FOREACH(node, nodes_all(snapshot)) {
		other_cores[node] = snapshot->nodes[node].busy_cores;
		memcpy(ledger->bytes[node], snapshot->nodes[node].used_bytes,
		       sizeof(ledger->bytes[node]));
	}
	for (size_t i = 0; i < snapshot->guest_count; i++) {
		const struct guest_state *guest = &snapshot->guests[i];

		NODES_FOREACH(node, nodes_all(snapshot)) {
			struct usage footprint = node_usage_footprint(snapshot, guest, node);

			footprint.bytes -= guest->resident_bytes[node];
			node_usage_add(ledger, node, guest->pool, footprint);
			other_cores[node] -= guest->cores[node];
		}
	}
	NODES_FOREACH(node, nodes_all(snapshot))
		ledger->cores[node] += MAX(other_cores[node], 0);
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

enum obstacle node_usage_check(const struct node_usage *ledger, int node, unsigned int pool,
			       struct usage extra, double *share)
{
	const struct node_state *state = &ledger->snapshot->nodes[node];

	if (exceeds(ledger->cores[node] + extra.cores, state->cpus, ledger->limits->cpu_limit, 1e-6,
		    share))
		return OBSTACLE_CPU;
	if (exceeds(ledger->bytes[node][pool] + extra.bytes, state->capacity_bytes[pool],
		    node_usage_pool_limit(ledger->limits, pool), 64, share))
		return OBSTACLE_MEMORY;
	return OBSTACLE_NONE;
}

static struct usage move_cost(const struct node_usage *ledger, const struct guest_state *guest,
			      nodemask nodes, int node)
{
	struct usage claim = node_usage_claim(ledger->snapshot, guest, nodes, node);
	struct usage now = node_usage_footprint(ledger->snapshot, guest, node);

	/* What was only promised to a guest is free when it leaves; its pages take longer. */
	claim.bytes = MAX(claim.bytes, guest->resident_bytes[node]);
	return (struct usage){ claim.cores - now.cores, claim.bytes - now.bytes };
}

enum obstacle node_usage_check_move(const struct node_usage *ledger,
				    const struct guest_state *guest, nodemask nodes, double *share)
{
	NODES_FOREACH(node, nodes) {
		enum obstacle obstacle = node_usage_check(
			ledger, node, guest->pool, move_cost(ledger, guest, nodes, node), share);

		if (obstacle)
			return obstacle;
	}
	return OBSTACLE_NONE;
}

nodemask node_usage_lacking_memory(const struct node_usage *ledger, const struct guest_state *guest,
				   nodemask nodes)
{
	nodemask lacking = 0;

	NODES_FOREACH(node, nodes) {
		struct usage memory = { -ledger->cores[node],
					move_cost(ledger, guest, nodes, node).bytes };

		lacking |= node_usage_check(ledger, node, guest->pool, memory, NULL)
				   ? NODE_BIT(node)
				   : 0;
	}
	return lacking;
}

static void book_move(struct node_usage *ledger, struct move move, int sign)
{
	for (int node = 0; node < ledger->snapshot->node_count; node++) {
		struct usage cost = move_cost(ledger, move.guest, move.nodes, node);

		node_usage_add(ledger, node, move.guest->pool,
			       (struct usage){ sign * cost.cores, sign * cost.bytes });
	}
}

void node_usage_move(struct node_usage *ledger, const struct guest_state *guest, nodemask nodes)
{
	book_move(ledger, (struct move){ guest, nodes }, 1);
}

static bool arrives_within_limits(const struct node_usage *ledger, struct move move)
{
	NODES_FOREACH(node, move.nodes) {
		if (node_usage_check(ledger, node, move.guest->pool, (struct usage){ 0 }, NULL))
			return false;
	}
	return true;
}

size_t node_usage_trade(struct node_usage *ledger, struct move *moves, size_t count)
{
	for (size_t i = 0; i < count; i++)
		book_move(ledger, moves[i], 1);
	for (size_t before = 0; before != count;) {
		size_t first = before = count;

		for (size_t i = count; i-- > 0;) {
			if (arrives_within_limits(ledger, moves[i]))
				moves[--first] = moves[i];
			else
				book_move(ledger, moves[i], -1);
		}
		count -= first;
		memmove(moves, moves + first, count * sizeof(*moves));
	}
	return count;
}

bool node_usage_is_overloaded(const struct node_usage *ledger, int node)
{
	return exceeds(ledger->cores[node], ledger->snapshot->nodes[node].cpus,
		       ledger->limits->cpu_overload, 1e-6, NULL);
}

bool node_usage_memory_fits(const struct node_usage *ledger, nodemask nodes, unsigned int pool)
{
	double used = 0, capacity = 0;

	NODES_FOREACH(node, nodes) {
		used += ledger->bytes[node][pool];
		capacity += ledger->snapshot->nodes[node].capacity_bytes[pool];
	}
	return !exceeds(used, capacity, node_usage_pool_limit(ledger->limits, pool), 64, NULL);
}
