// SPDX-License-Identifier: BSD-2-Clause
#include "report/simulator.h"

#include "decide/policy.h"
#include "decide/placement.h"
#include "common/config/units.h"

#include <string.h>

struct simulator *simulator_new(const struct scenario *scenario, const struct thresholds *limits)
{
	CLEANUP(simulator_free) struct simulator *simulator = calloc(1, sizeof(*simulator));
	size_t count = scenario->guest_count;

	if (!simulator)
		return NULL;
	*simulator = (struct simulator){
		.scenario = scenario,
		.decide = policy_decide,
		.demands = calloc(count + 1, sizeof(struct cpu_demand)),
		.seen = scenario->machine,
		.truth = scenario->machine,
		.decisions = calloc(count + 1, sizeof(struct decision)),
		.nic_pps = calloc(count + 1, sizeof(*simulator->nic_pps)),
		.random = { 1, scenario->seed, scenario->seed >> 16 },
	};
	simulator->seen.guests = calloc(count + 1, sizeof(struct guest_state));
	simulator->truth.guests = calloc(count + 1, sizeof(struct guest_state));
	if (!simulator->decisions || !simulator->demands || !simulator->nic_pps ||
	    !simulator->seen.guests || !simulator->truth.guests)
		return NULL;
	simulator->seen.limits = simulator->truth.limits = limits;
	simulator->seen.guest_count = simulator->truth.guest_count = count;
	for (size_t i = 0; i < count; i++) {
		simulator->seen.guests[i] = simulator->truth.guests[i] = scenario->guests[i].start;
		simulator->demands[i].runs_on = scenario->guests[i].runs_on;
	}
	return TAKE(simulator);
}

void simulator_free(struct simulator *simulator)
{
	if (!simulator)
		return;
	free(simulator->seen.guests);
	free(simulator->truth.guests);
	free(simulator->decisions);
	free(simulator->demands);
	free(simulator->nic_pps);
	free(simulator);
}

/* Any later action ends a move of pages that is under way. */
static void carry_out(const struct thresholds *limits, struct guest_state *guest,
		      const struct decision *decision)
{
	if (decision->action == ACTION_NONE)
		return;
	if (decision->action == ACTION_MOVE || decision->action == ACTION_RELEASE)
		guest->placement = decision->target;
	guest->moving_memory = decision->action == ACTION_BIND;
	guest->bound_by_us = guest->acting = guest->moving_memory && limits->memory == MEMORY_BIND;
	guest->bound = guest->bound_by_us ? guest->placement.nodes : 0;
}

static void move_memory(const struct snapshot *truth, struct guest_state *guest)
{
	nodemask nodes = guest->placement.nodes;
	double budget = SIMULATOR_BYTES_PER_S, capacity = nodes_capacity(truth, nodes, guest->pool);

	NODES_FOREACH(node, nodes_all(truth) & ~nodes) {
		double taken = MIN(budget, guest->resident_bytes[node]);

		guest->resident_bytes[node] -= taken;
		budget -= taken;
	}
	NODES_FOREACH(node, nodes)
		guest->resident_bytes[node] += (SIMULATOR_BYTES_PER_S - budget) *
					       truth->nodes[node].capacity_bytes[guest->pool] /
					       MAX(capacity, 1);
	if (budget > 0)
		guest->acting = guest->moving_memory = false;
}

/* The kernel keeps a guest that is let go where most of its memory is. */
static void follow_memory(const struct snapshot *truth, const struct guest_state *guest,
			  struct cpu_demand *demand)
{
	NODES_FOREACH(node, nodes_all(truth)) {
		if (truth->nodes[node].cpus &&
		    placement_memory_share(truth, guest, NODE_BIT(node)) > 0.5)
			demand->runs_on = node;
	}
}

static void set_traffic(struct simulator *simulator, struct change *change)
{
	struct guest_state *guest = &simulator->truth.guests[change->guest];
	double growth = change->value - simulator->nic_pps[change->guest][change->nic];

	simulator->nic_pps[change->guest][change->nic] = change->value;
	guest->pps += growth;
	if (change->node >= 0)
		guest->nic_pps[change->node] += growth;
}

static void apply_changes(struct simulator *simulator)
{
	const struct scenario *scenario = simulator->scenario;

	for (; simulator->next_change < scenario->change_count; simulator->next_change++) {
		struct change *change = &scenario->changes[simulator->next_change];

		if (change->at_ns >= simulator->elapsed_ns)
			return;
		if (change->kind == CHANGE_TRAFFIC)
			set_traffic(simulator, change);
		else if (change->kind == CHANGE_CPU)
			simulator->demands[change->guest].cores = change->value;
		else if (change->kind == CHANGE_OTHER_CPU)
			simulator->other_cores[change->node] = change->value;
		else
			simulator->other_bytes[change->node] = change->value;
	}
}

static void fill_nodes(struct simulator *simulator)
{
	struct snapshot *truth = &simulator->truth;

	for (int node = 0; node < truth->node_count; node++) {
		double *used_bytes = truth->nodes[node].used_bytes;

		memset(used_bytes, 0, sizeof(truth->nodes[node].used_bytes));
		used_bytes[0] = simulator->other_bytes[node];
		ARRAY_FOREACH(guest, truth->guests, truth->guest_count)
			used_bytes[guest->pool] += guest->resident_bytes[node];
	}
}

static double jitter(struct simulator *simulator)
{
	return 1 + simulator->scenario->noise * (2 * erand48(simulator->random) - 1);
}

static void observe_guest(struct simulator *simulator, size_t index, uint64_t second)
{
	const struct guest_state *truth = &simulator->truth.guests[index];
	struct guest_state *seen = &simulator->seen.guests[index];
	double traffic = jitter(simulator), load = jitter(simulator);

	seen->placement = truth->placement;
	seen->bound = truth->bound;
	seen->bound_by_us = truth->bound_by_us;
	seen->acting = truth->acting;
	seen->moving_memory = truth->moving_memory;
	seen->history = simulator->decisions[index].history;
	policy_smooth(&seen->pps, traffic * truth->pps, second);
	seen->latest_cores = load * truth->total_cores;
	seen->latest_waiting = load * truth->waiting_cores;
	policy_smooth(&seen->total_cores, seen->latest_cores, second);
	policy_smooth(&seen->waiting_cores, seen->latest_waiting, second);
	for (int node = 0; node < simulator->truth.node_count; node++) {
		policy_smooth(&seen->nic_pps[node], traffic * truth->nic_pps[node], second);
		policy_smooth(&seen->cores[node], load * truth->cores[node], second);
		simulator->seen.nodes[node].latest_cores += (load - 1) * truth->cores[node];
		/* The daemon reads where the pages are only once they have all moved. */
		if (!truth->moving_memory)
			seen->resident_bytes[node] = truth->resident_bytes[node];
	}
}

static void observe(struct simulator *simulator, uint64_t second)
{
	ARRAY_FOREACH(seen, simulator->seen.nodes, simulator->seen.node_count)
		seen->latest_cores = 0;
	for (size_t i = 0; i < simulator->truth.guest_count; i++)
		observe_guest(simulator, i, second);
	for (int node = 0; node < simulator->truth.node_count; node++) {
		struct node_state *seen = &simulator->seen.nodes[node];

		seen->latest_cores += simulator->truth.nodes[node].busy_cores;
		policy_smooth(&seen->busy_cores, seen->latest_cores, second);
		memcpy(seen->used_bytes, simulator->truth.nodes[node].used_bytes,
		       sizeof(seen->used_bytes));
	}
}

int simulator_step(struct simulator *simulator)
{
	for (size_t i = 0; i < simulator->truth.guest_count; i++) {
		struct guest_state *guest = &simulator->truth.guests[i];

		carry_out(simulator->truth.limits, guest, &simulator->decisions[i]);
		if (simulator->decisions[i].action == ACTION_RELEASE)
			follow_memory(&simulator->truth, guest, &simulator->demands[i]);
		if (guest->moving_memory)
			move_memory(&simulator->truth, guest);
	}
	simulator->elapsed_ns += NS_PER_S;
	apply_changes(simulator);
	fill_nodes(simulator);
	scheduler_run(&simulator->truth, simulator->other_cores, simulator->demands);
	observe(simulator, simulator->elapsed_ns / NS_PER_S);
	return simulator->decide(&simulator->seen, simulator->elapsed_ns, simulator->decisions);
}

double simulator_local_pps(const struct simulator *simulator)
{
	const struct snapshot *truth = &simulator->truth;
	double pps = 0;

	ARRAY_FOREACH(guest, truth->guests, truth->guest_count)
		pps += placement_local_pps(truth, guest, guest->placement.nodes);
	return pps;
}
