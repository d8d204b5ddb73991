// SPDX-License-Identifier: BSD-2-Clause
#include "trial.h"

#include "decide/policy.h"

/* The second at which the load before the bursts is bounded. */
#define CALM_S (TRIAL_BURSTS_S - 1)

/* A packet is local if the thread that handles it and its page are both on the NIC's node. */
static double local_pps(const struct snapshot *host)
{
	double pps = 0;

	ARRAY_FOREACH(guest, host->guests, host->guest_count) {
		double resident = 0;

		for (int node = 0; node < host->node_count; node++)
			resident += guest->resident_bytes[node];
		for (int node = 0; node < host->node_count; node++)
			pps += guest->nic_pps[node] * guest->cores[node] / guest->total_cores *
			       guest->resident_bytes[node] / resident;
	}
	return pps;
}

/* How full a node is once the decisions are carried out, with guests at their most memory. */
static void judge_fill(const struct simulator *simulator, int node, bool count_cpu,
		       struct trial_result *result)
{
	const struct snapshot *truth = &simulator->truth;
	double cores = simulator->other_cores[node], bytes = simulator->other_bytes[node];

	for (size_t i = 0; i < truth->guest_count; i++) {
		const struct guest_state *guest = &truth->guests[i];
		const struct decision *decision = &simulator->decisions[i];
		bool moves = decision->action == ACTION_MOVE || decision->action == ACTION_RELEASE;
		bool here = (moves ? decision->target : guest->placement).nodes == NODE_BIT(node);

		cores += here ? simulator->demands[i].cores : 0;
		bytes += here ? guest->memory_bytes : guest->resident_bytes[node];
	}
	if (count_cpu)
		result->fullest_cpu = MAX(result->fullest_cpu, cores / truth->nodes[node].cores);
	result->overfills += bytes > 0.8001 * truth->nodes[node].capacity_bytes[0];
}

static void judge_actions(const struct simulator *simulator, int second,
			  struct trial_result *result)
{
	for (size_t i = 0; i < simulator->truth.guest_count; i++) {
		const struct decision *decision = &simulator->decisions[i];

		if (!decision->action)
			continue;
		result->late_moves += second > TRIAL_SETTLED_S;
		result->settled_s = MAX(second - TRIAL_STEADY_S, 0);
		if (decision->action == ACTION_MOVE || decision->action == ACTION_BIND)
			judge_fill(simulator, decision->target.home,
				   decision->action == ACTION_MOVE, result);
	}
}

static void add_moved_bytes(const struct snapshot *host, double (*before)[NODES_MAX],
			    struct trial_result *result)
{
	for (size_t i = 0; i < host->guest_count; i++) {
		for (int node = 0; node < host->node_count; node++) {
			result->moved_bytes +=
				MAX(before[i][node] - host->guests[i].resident_bytes[node], 0);
			before[i][node] = host->guests[i].resident_bytes[node];
		}
	}
}

static void run_placer(const struct scenario *scenario, enum placer_kind kind, struct trial *trial)
{
	static typeof(policy_decide) *const placers[] = { trial_no_daemon, trial_static,
							  trial_greedy, policy_decide };
	CLEANUP(simulator_free)
	struct simulator *simulator = simulator_new(scenario, &policy_defaults);
	struct trial_result *result = &trial->results[kind];
	double wanted[TRIAL_GUESTS_MAX][2] = { 0 }, resident[TRIAL_GUESTS_MAX][NODES_MAX] = { 0 };

	if (!simulator)
		abort();
	simulator->decide = placers[kind];
	for (int second = 1; second <= TRIAL_END_S; second++) {
		/* The last change of load is still part of the first span. */
		int span = second > TRIAL_STEADY_S + 60;

		if (simulator_step(simulator) < 0)
			abort();
		judge_actions(simulator, second, result);
		add_moved_bytes(&simulator->truth, resident, result);
		result->local_pps = local_pps(&simulator->truth);
		result->mean_local_pps += result->local_pps / TRIAL_END_S;
		for (size_t i = 0; i < scenario->guest_count; i++) {
			wanted[i][span] += simulator->demands[i].cores;
			result->waits[i][span] +=
				simulator->demands[i].cores * simulator->demands[i].wait;
		}
		if (kind == PLACER_NONE && (second == CALM_S || second == TRIAL_END_S)) {
			trial->best_pps = MAX(trial_bound(simulator), result->local_pps);
			trial->mean_best_pps +=
				trial->best_pps / TRIAL_END_S *
				(span ? TRIAL_END_S - TRIAL_STEADY_S : TRIAL_STEADY_S);
		}
	}
	for (size_t i = 0; i < scenario->guest_count; i++) {
		for (int span = 0; span < 2; span++) {
			result->waits[i][span] /= wanted[i][span];
			result->harm = MAX(result->harm,
					   result->waits[i][span] -
						   trial->results[PLACER_NONE].waits[i][span]);
		}
	}
}

struct trial trial_run(unsigned int seed, double noise, bool with_peers)
{
	CLEANUP(scenario_free) struct scenario *scenario = trial_scenario(seed, 0, 0, noise);
	struct trial trial = { 0 };

	for (int kind = 0; kind < PLACER_COUNT; kind++) {
		if (with_peers || kind == PLACER_NONE || kind == PLACER_VNUIOAD)
			run_placer(scenario, kind, &trial);
	}
	/* The search leaves out quiet guests that happen to be local, so a run may beat it. */
	trial.best_pps = MAX(trial.best_pps, trial.results[PLACER_VNUIOAD].local_pps);
	return trial;
}
