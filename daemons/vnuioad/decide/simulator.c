// SPDX-License-Identifier: BSD-2-Clause
#include "decide/simulator.h"

#include "decide/policy.h"
#include "decide/placement.h"
#include "common/config/units.h"

/* A guest's traffic on one NIC. */
struct flow {
	struct flow *next; /* of the same guest */
	int nic;
	double pps;
};

struct simulator *simulator_new(const struct scenario *scenario, const struct thresholds *limits)
{
	CLEANUP(simulator_free) struct simulator *simulator = calloc(1, sizeof(*simulator));
	size_t count = scenario->guest_count;

	if (!simulator)
		return NULL;
	*simulator = (struct simulator){
		.scenario = scenario,
		.limits = limits,
		.seen = scenario->host,
		.truth = scenario->host,
		.verdicts = calloc(count + 1, sizeof(struct verdict)),
		.flows = calloc(scenario->change_count + 1, sizeof(struct flow)),
		.first_flows = calloc(count + 1, sizeof(struct flow *)),
		.random = { 1, scenario->seed, scenario->seed >> 16 },
	};
	simulator->seen.guests = calloc(count + 1, sizeof(struct guest_state));
	simulator->truth.guests = calloc(count + 1, sizeof(struct guest_state));
	if (!simulator->verdicts || !simulator->flows || !simulator->first_flows ||
	    !simulator->seen.guests || !simulator->truth.guests)
		return NULL;
	simulator->seen.guest_count = simulator->truth.guest_count = count;
	for (size_t i = 0; i < count; i++)
		simulator->seen.guests[i] = simulator->truth.guests[i] = scenario->guests[i].start;
	return TAKE(simulator);
}

void simulator_free(struct simulator *simulator)
{
	if (!simulator)
		return;
	free(simulator->seen.guests);
	free(simulator->truth.guests);
	free(simulator->verdicts);
	free(simulator->flows);
	free(simulator->first_flows);
	free(simulator);
}

static void carry_out(struct guest_state *guest, const struct verdict *verdict)
{
	if (verdict->action == ACTION_NONE)
		return;
	if (verdict->action == ACTION_MOVE || verdict->action == ACTION_RELEASE)
		guest->seat = verdict->target;
	guest->bound_by_us = guest->acting = guest->moving_memory = verdict->action == ACTION_BIND;
	guest->bound = guest->bound_by_us ? guest->seat.nodes : 0;
}

static void move_memory(struct simulator *simulator, struct guest_state *guest)
{
	const struct snapshot *truth = &simulator->truth;
	double budget = SIMULATOR_BYTES_PER_S, capacity = 0;

	NODES_FOREACH(node, nodes_all(truth) & ~guest->bound) {
		double taken = MIN(budget, guest->resident_bytes[node]);

		guest->resident_bytes[node] -= taken;
		budget -= taken;
	}
	NODES_FOREACH(node, guest->bound)
		capacity += truth->nodes[node].capacity_bytes[guest->pool];
	NODES_FOREACH(node, guest->bound)
		guest->resident_bytes[node] += (SIMULATOR_BYTES_PER_S - budget) *
					       truth->nodes[node].capacity_bytes[guest->pool] /
					       MAX(capacity, 1);
	if (budget <= 0)
		return;
	guest->acting = guest->moving_memory = false;
	if (simulator->limits->memory == MEMORY_MOVE) {
		guest->bound = 0;
		guest->bound_by_us = false;
	}
}

static void set_traffic(struct simulator *simulator, struct change *change)
{
	struct guest_state *guest = &simulator->truth.guests[change->guest];
	struct flow *flow = simulator->first_flows[change->guest];

	while (flow && flow->nic != change->nic)
		flow = flow->next;
	if (!flow) {
		flow = &simulator->flows[simulator->flow_count++];
		*flow = (struct flow){ simulator->first_flows[change->guest], change->nic, 0 };
		simulator->first_flows[change->guest] = flow;
	}

	double growth = change->value - flow->pps;

	flow->pps = change->value;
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
			simulator->truth.guests[change->guest].total_cores = change->value;
		else if (change->kind == CHANGE_OTHER_CPU)
			simulator->other_cores[change->node] = change->value;
		else
			simulator->other_bytes[change->node] = change->value;
	}
}

static void load_nodes(struct simulator *simulator)
{
	struct snapshot *truth = &simulator->truth;

	for (int node = 0; node < truth->node_count; node++) {
		struct node_state *state = &truth->nodes[node];

		state->busy_cores = simulator->other_cores[node];
		for (int pool = 0; pool < POOLS_MAX; pool++)
			state->used_bytes[pool] = pool ? 0 : simulator->other_bytes[node];
	}
	for (size_t i = 0; i < truth->guest_count; i++) {
		struct guest_state *guest = &truth->guests[i];
		int runs_on = simulator->scenario->guests[i].runs_on;
		nodemask roams = runs_on < 0 ? nodes_all(truth) : NODE_BIT(runs_on);

		for (int node = 0; node < truth->node_count; node++) {
			struct node_state *state = &truth->nodes[node];

			guest->cores[node] =
				node_usage_claim(truth, guest, guest->seat.nodes ?: roams, node)
					.cores;
			state->busy_cores += guest->cores[node];
			state->used_bytes[guest->pool] += guest->resident_bytes[node];
		}
	}
}

static double jitter(struct simulator *simulator)
{
	return 1 + simulator->scenario->noise * (2 * erand48(simulator->random) - 1);
}

/* Like the daemon, it takes the first sample as it is. */
static void fold(const struct simulator *simulator, double *average, double sample)
{
	if (simulator->elapsed_ns == NS_PER_S)
		*average = sample;
	policy_smooth(average, sample);
}

static void observe_guest(struct simulator *simulator, size_t index, double *busy_cores)
{
	const struct guest_state *truth = &simulator->truth.guests[index];
	struct guest_state *seen = &simulator->seen.guests[index];
	double traffic = jitter(simulator), load = jitter(simulator);

	seen->seat = truth->seat;
	seen->bound = truth->bound;
	seen->bound_by_us = truth->bound_by_us;
	seen->acting = truth->acting;
	seen->moving_memory = truth->moving_memory;
	seen->history = simulator->verdicts[index].history;
	fold(simulator, &seen->pps, traffic * truth->pps);
	fold(simulator, &seen->total_cores, load * truth->total_cores);
	for (int node = 0; node < simulator->truth.node_count; node++) {
		fold(simulator, &seen->nic_pps[node], traffic * truth->nic_pps[node]);
		fold(simulator, &seen->cores[node], load * truth->cores[node]);
		busy_cores[node] += load * truth->cores[node];
		/* The daemon reads where the pages are only once they have all moved. */
		if (!truth->moving_memory)
			seen->resident_bytes[node] = truth->resident_bytes[node];
	}
}

static void observe(struct simulator *simulator)
{
	double busy_cores[NODES_MAX] = { 0 };

	for (size_t i = 0; i < simulator->truth.guest_count; i++)
		observe_guest(simulator, i, busy_cores);
	for (int node = 0; node < simulator->truth.node_count; node++) {
		struct node_state *seen = &simulator->seen.nodes[node];

		seen->latest_cores = busy_cores[node] + simulator->other_cores[node];
		fold(simulator, &seen->busy_cores, seen->latest_cores);
		for (int pool = 0; pool < POOLS_MAX; pool++)
			seen->used_bytes[pool] = simulator->truth.nodes[node].used_bytes[pool];
	}
}

int simulator_step(struct simulator *simulator)
{
	for (size_t i = 0; i < simulator->truth.guest_count; i++) {
		struct guest_state *guest = &simulator->truth.guests[i];

		carry_out(guest, &simulator->verdicts[i]);
		if (guest->moving_memory)
			move_memory(simulator, guest);
	}
	simulator->elapsed_ns += NS_PER_S;
	apply_changes(simulator);
	load_nodes(simulator);
	observe(simulator);
	return policy_decide(simulator->limits, &simulator->seen, simulator->elapsed_ns,
			     simulator->verdicts);
}

double simulator_local_pps(const struct simulator *simulator)
{
	const struct snapshot *truth = &simulator->truth;
	double pps = 0;

	for (size_t i = 0; i < truth->guest_count; i++)
		pps += placement_local_pps(truth, &truth->guests[i], truth->guests[i].seat.nodes);
	return pps;
}

double simulator_total_pps(const struct simulator *simulator)
{
	double pps = 0;

	for (size_t i = 0; i < simulator->truth.guest_count; i++)
		pps += simulator->truth.guests[i].pps;
	return pps;
}
