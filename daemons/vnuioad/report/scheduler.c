// SPDX-License-Identifier: BSD-2-Clause
#include "report/scheduler.h"

#include "decide/node_usage.h"

/* What a guest could not take off a node, for lack of room in its range, others take next time. */
#define BALANCING_PASSES 8

/* While it runs, a guest's `cores` are its runnable threads on each node. */
struct scheduler {
	struct snapshot *host;
	double load[NODES_MAX], tied[NODES_MAX];
};

static nodemask allowed_nodes(const struct snapshot *host, const struct guest_state *guest)
{
	nodemask nodes = 0;

	NODES_FOREACH(node, guest->placement.nodes ?: nodes_all(host))
		nodes |= node_usage_cores_for(host, guest, NODE_BIT(node)) ? NODE_BIT(node) : 0;
	return nodes;
}

static bool is_tied(const struct snapshot *host, const struct guest_state *guest)
{
	return guest->skip || __builtin_popcountll(allowed_nodes(host, guest)) < 2;
}

static void start_at_home(struct scheduler *scheduler, struct guest_state *guest,
			  const struct cpu_demand *demand)
{
	const struct snapshot *host = scheduler->host;
	nodemask nodes = allowed_nodes(host, guest);
	bool tied = is_tied(host, guest);

	if (!guest->placement.nodes && demand->runs_on >= 0 && nodes & NODE_BIT(demand->runs_on))
		nodes = NODE_BIT(demand->runs_on);

	double each = demand->cores / MAX(nodes_cores(host, nodes), 1);

	NODES_FOREACH(node, nodes_all(host)) {
		guest->cores[node] = nodes & NODE_BIT(node) ? each * host->nodes[node].cores : 0;
		scheduler->load[node] += guest->cores[node];
		scheduler->tied[node] += tied ? guest->cores[node] : 0;
	}
}

/* The threads a core to which balancing brings the nodes that tied load leaves room on. */
static double balanced_level(const struct scheduler *scheduler)
{
	const struct snapshot *host = scheduler->host;
	nodemask open = nodes_all(host), before;
	double level;

	do {
		before = open;
		level = (nodes_sum(scheduler->load, nodes_all(host)) -
			 nodes_sum(scheduler->tied, nodes_all(host) & ~open)) /
			MAX(nodes_cores(host, open), 1);
		NODES_FOREACH(node, before) {
			if (scheduler->tied[node] > level * host->nodes[node].cores)
				open &= ~NODE_BIT(node);
		}
	} while (open && open != before);
	return MAX(level, 1);
}

/* Moves up to `cores` of a guest's threads off a node, to others in proportion to their room. */
static void spill(struct scheduler *scheduler, struct guest_state *guest, int from, double cores,
		  double level)
{
	const struct snapshot *host = scheduler->host;
	nodemask nodes = allowed_nodes(host, guest) & ~NODE_BIT(from);
	double room[NODES_MAX], all = 0;

	NODES_FOREACH(node, nodes) {
		room[node] = MAX(level * host->nodes[node].cores - scheduler->load[node], 0);
		all += room[node];
	}
	cores = MIN(cores, all);
	NODES_FOREACH(node, cores > 0 ? nodes : 0) {
		guest->cores[node] += cores * room[node] / all;
		scheduler->load[node] += cores * room[node] / all;
	}
	guest->cores[from] -= cores;
	scheduler->load[from] -= cores;
}

static void balance(struct scheduler *scheduler)
{
	struct snapshot *host = scheduler->host;
	double level = balanced_level(scheduler);

	NODES_FOREACH(node, nodes_all(host)) {
		double excess = scheduler->load[node] - level * host->nodes[node].cores;
		double movable = scheduler->load[node] - scheduler->tied[node];

		if (excess < 1e-9 || movable <= 0)
			continue;
		ARRAY_FOREACH(guest, host->guests, host->guest_count) {
			if (guest->cores[node] > 0 && !is_tied(host, guest))
				spill(scheduler, guest, node,
				      guest->cores[node] * MIN(excess / movable, 1), level);
		}
	}
}

static void share_node(struct scheduler *scheduler, int index, struct cpu_demand *demands)
{
	struct snapshot *host = scheduler->host;
	struct node_state *node = &host->nodes[index];
	double load = scheduler->load[index], running = MIN(load, node->cpus);
	double work =
		MIN(running, node->cores) + SCHEDULER_SMT_GAIN * MAX(running - node->cores, 0);

	node->busy_cores = running;
	for (size_t i = 0; load > 0 && i < host->guest_count; i++) {
		struct guest_state *guest = &host->guests[i];
		double runnable = guest->cores[index];

		if (runnable <= 0)
			continue;
		guest->cores[index] = runnable * running / load;
		guest->total_cores += guest->cores[index];
		guest->waiting_cores += runnable - guest->cores[index];
		demands[i].wait += runnable / demands[i].cores * (1 - work / load);
	}
}

void scheduler_run(struct snapshot *host, const double *other_cores, struct cpu_demand *demands)
{
	struct scheduler scheduler = { .host = host };

	NODES_FOREACH(node, nodes_all(host))
		scheduler.load[node] = scheduler.tied[node] = other_cores[node];
	for (size_t i = 0; i < host->guest_count; i++) {
		host->guests[i].total_cores = host->guests[i].waiting_cores = demands[i].wait = 0;
		start_at_home(&scheduler, &host->guests[i], &demands[i]);
	}
	for (int pass = 0; pass < BALANCING_PASSES; pass++)
		balance(&scheduler);
	NODES_FOREACH(node, nodes_all(host))
		share_node(&scheduler, node, demands);
}
