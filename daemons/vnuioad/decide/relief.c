// SPDX-License-Identifier: BSD-2-Clause
#include "decide/relief.h"

#include "decide/placement.h"

/* Threads that wake often always wait a little, and a CPU that is half busy is not worth having. */
#define WAITING_CORES_MIN 0.1
#define IDLE_CPUS_MIN 0.5

/* The load that cannot leave a node, with the threads that wait. */
struct tied_load {
	double average, latest;
	bool waits; /* one of its guests does */
};

static double weight_on(const struct snapshot *snapshot, const struct guest_state *guest, int node)
{
	return node_usage_weight(snapshot, guest, guest->placement.nodes, node);
}

static double latest_demand(const struct guest_state *guest)
{
	return guest->latest_cores + guest->latest_waiting;
}

/* The average keeps out a blip, and the latest sample a wait that is over. */
static bool waits_needlessly(const struct snapshot *snapshot, const struct guest_state *guest,
			     int node)
{
	double waiting = MIN(guest->waiting_cores, guest->latest_waiting), idle = 0;

	if (waiting < WAITING_CORES_MIN ||
	    waiting <= snapshot->limits->wait_limit * (waiting + guest->total_cores))
		return false;
	NODES_FOREACH(other, nodes_all(snapshot) & ~guest->placement.nodes & ~NODE_BIT(node)) {
		const struct node_state *state = &snapshot->nodes[other];

		if (state->cpus - state->latest_cores >= IDLE_CPUS_MIN)
			idle += state->cpus - state->latest_cores;
	}
	return idle > 0;
}

static struct tied_load measure(const struct node_usage *usage, const enum relief *reliefs,
				int node)
{
	const struct snapshot *snapshot = usage->snapshot;
	struct tied_load load = { usage->other_cores[node], usage->other_cores[node], false };

	for (size_t i = 0; i < snapshot->guest_count; i++) {
		const struct guest_state *guest = &snapshot->guests[i];
		double weight = reliefs[i] ? 0 : weight_on(snapshot, guest, node);

		load.average += weight * (guest->total_cores + guest->waiting_cores);
		load.latest += weight * latest_demand(guest);
		load.waits |= weight > 0 && waits_needlessly(snapshot, guest, node);
	}
	return load;
}

static bool may_leave(const struct guest_state *guest, int node)
{
	return guest->placement.nodes & NODE_BIT(node) && !guest->skip;
}

/* The guest that loses the fewest local packets for each core that it frees, or -1. */
static ssize_t cheapest(const struct snapshot *snapshot, const enum relief *reliefs, int node)
{
	ssize_t best = -1;
	double least = 0;

	for (size_t i = 0; i < snapshot->guest_count; i++) {
		const struct guest_state *guest = &snapshot->guests[i];

		if (reliefs[i] || !may_leave(guest, node))
			continue;

		double loss = (placement_local_pps(snapshot, guest, guest->placement.nodes) + 1) /
			      (latest_demand(guest) + 1e-3);

		if (best < 0 || loss < least) {
			best = i;
			least = loss;
		}
	}
	return best;
}

static void shed(const struct snapshot *snapshot, enum relief *reliefs, int node, double excess)
{
	for (ssize_t i; excess > 0 && (i = cheapest(snapshot, reliefs, node)) >= 0;) {
		const struct guest_state *guest = &snapshot->guests[i];

		reliefs[i] = RELIEF_CROWDED;
		excess -= weight_on(snapshot, guest, node) * latest_demand(guest);
	}
}

static void free_stalled(const struct snapshot *snapshot, enum relief *reliefs, int node)
{
	for (size_t i = 0; i < snapshot->guest_count; i++) {
		const struct guest_state *guest = &snapshot->guests[i];

		if (!reliefs[i] && may_leave(guest, node) &&
		    waits_needlessly(snapshot, guest, node))
			reliefs[i] = RELIEF_STALLED;
	}
}

void relief_choose(const struct node_usage *usage, enum relief *reliefs)
{
	const struct snapshot *snapshot = usage->snapshot;
	const struct thresholds *limits = snapshot->limits;

	NODES_FOREACH(node, nodes_all(snapshot)) {
		struct tied_load load = measure(usage, reliefs, node);
		double cores = snapshot->nodes[node].cores;
		double excess = load.latest - limits->cpu_limit * cores;
		/* Siblings that share a core slow each other, and no run queue shows it. */
		bool overloaded = limits->cpu_overload < 1 &&
				  MIN(load.average, load.latest) > limits->cpu_overload * cores;

		if ((overloaded || load.waits) && excess > 0)
			shed(snapshot, reliefs, node, excess);
		else if (load.waits)
			free_stalled(snapshot, reliefs, node);
	}
}
