// SPDX-License-Identifier: BSD-2-Clause
#include "trial.h"

#include "decide/policy.h"
#include "common/config/units.h"

#include <math.h>

#define GIB 0x1p30
#define CHANGE_S 120
#define WATCH_S 180
#define SEARCH_MAX 300000

struct maker {
	struct scenario *scenario;
	unsigned short random[3];
	int nics[2], nic_count;
	double free_bytes[NODES_MAX];
	double size; /* of a guest, relative to a node */
};

static double uniform(struct maker *maker, double low, double high)
{
	return low + (high - low) * erand48(maker->random);
}

static int below(struct maker *maker, int count)
{
	return (int)uniform(maker, 0, count);
}

static void change(struct maker *maker, int at_s, struct change what)
{
	struct scenario *scenario = maker->scenario;

	what.at_ns = at_s * NS_PER_S;
	if (!array_append(&scenario->changes, &scenario->change_count, sizeof(what)))
		abort();
	scenario->changes[scenario->change_count - 1] = what;
}

static void make_nodes(struct maker *maker, int count)
{
	struct snapshot *host = &maker->scenario->machine;
	unsigned int cpus = 8 << below(maker, 3);

	host->node_count = count;
	for (int n = 0; n < count; n++) {
		double bytes = 4 * GIB * cpus, other = uniform(maker, 0.02, 0.3) * bytes;

		host->nodes[n] =
			(struct node_state){ .id = n, .cpus = cpus, .capacity_bytes = { bytes } };
		for (int m = 0; m < count; m++)
			host->nodes[n].distances[m] = 10 + 6 * MIN(abs(n - m), count - abs(n - m));
		maker->free_bytes[n] = 0.88 * bytes - other;
		change(maker, 0,
		       (struct change){ .kind = CHANGE_OTHER_MEMORY, .node = n, .value = other });
		change(maker, 0,
		       (struct change){ .kind = CHANGE_OTHER_CPU,
					.node = n,
					.value = uniform(maker, 0, 0.3) * cpus });
	}
	maker->nic_count = 1 + below(maker, 2);
	for (int i = 0; i < maker->nic_count; i++)
		maker->nics[i] = below(maker, count);
}

static void make_traffic(struct maker *maker, size_t guest, int at_s)
{
	bool quiet = below(maker, 5) == 0, both = below(maker, 6) == 0;
	int used = below(maker, maker->nic_count);

	for (int nic = 0; nic < maker->nic_count; nic++) {
		double pps = quiet ? uniform(maker, 0, 100) : pow(10, uniform(maker, 3.3, 5.7));

		change(maker, at_s,
		       (struct change){ 0, CHANGE_TRAFFIC, guest, maker->nics[nic], nic,
					.value = nic == used || both ? round(pps) : 0 });
	}
}

static void make_guest(struct maker *maker)
{
	const struct snapshot *host = &maker->scenario->machine;
	double cpus = host->nodes[0].cpus * maker->size;
	double bytes = uniform(maker, 0.2, 1.6) * 4 * GIB * cpus;
	double touched = uniform(maker, 0.4, 1) * bytes;
	int node = below(maker, host->node_count);

	for (int tries = 0; maker->free_bytes[node] < touched;
	     node = (node + 1) % host->node_count) {
		if (++tries > host->node_count)
			return;
	}

	size_t index = maker->scenario->guest_count;
	struct scenario_guest *guest = array_append(&maker->scenario->guests,
						    &maker->scenario->guest_count, sizeof(*guest));

	if (!guest)
		abort();
	maker->free_bytes[node] -= touched;
	guest->runs_on = node;
	guest->start.vcpus = ceil(uniform(maker, 0.5, 2) * cpus);
	guest->start.memory_bytes = bytes;
	guest->start.resident_bytes[node] = touched;
	change(maker, 0,
	       (struct change){ .kind = CHANGE_CPU,
				.guest = index,
				.value = uniform(maker, 0.1, 1) *
					 MIN(guest->start.vcpus, 1.5 * cpus) });
	make_traffic(maker, index, 0);
	if (below(maker, 3) == 0)
		make_traffic(maker, index, CHANGE_S);
}

struct scenario *trial_scenario(unsigned int seed, int nodes, int guests, double noise)
{
	struct maker maker = { calloc(1, sizeof(struct scenario)),
			       .random = { seed * 40503, seed, seed * 2654435761U >> 16 } };

	if (!maker.scenario)
		abort();
	maker.scenario->noise = noise;
	maker.scenario->seed = seed;
	make_nodes(&maker, nodes);
	guests = guests ?: 3 + below(&maker, below(&maker, 3) ? 8 : 40);
	maker.size = MIN(0.25, uniform(&maker, 0.25, 0.7) * nodes / guests);
	for (int i = 0; i < guests; i++)
		make_guest(&maker);
	scenario_sort(maker.scenario);
	return maker.scenario;
}

/* What a node holds if each guest i sits on placements[i], or where that is -1, stays where it
 * began. */
static bool holds(const struct simulator *simulator, const int *placements, int node)
{
	const struct node_state *state = &simulator->truth.nodes[node];
	double cores = simulator->other_cores[node], bytes = simulator->other_bytes[node];

	for (size_t i = 0; i < simulator->truth.guest_count; i++) {
		const struct scenario_guest *guest = &simulator->scenario->guests[i];

		if (placements[i] == node || (placements[i] < 0 && guest->runs_on == node))
			cores += simulator->truth.guests[i].total_cores;
		if (placements[i] == node)
			bytes += guest->start.memory_bytes;
		else if (placements[i] < 0)
			bytes += guest->start.resident_bytes[node];
	}
	return cores <= 0.8 * state->cpus && bytes <= 0.8 * state->capacity_bytes[0];
}

/* Tries every node, and none, for every I/O-intensive guest. */
static void search(const struct simulator *simulator, int *placements, size_t at, double pps,
		   double *best)
{
	const struct snapshot *truth = &simulator->truth;

	if (at == truth->guest_count) {
		for (size_t i = 0; i < at && pps > *best; i++) {
			if (placements[i] >= 0 && !holds(simulator, placements, placements[i]))
				return;
		}
		*best = MAX(*best, pps);
		return;
	}

	const struct guest_state *guest = &truth->guests[at];

	for (placements[at] = guest->pps > 500 ? truth->node_count - 1 : -1; placements[at] >= -1;
	     placements[at]--)
		search(simulator, placements, at + 1,
		       pps + (placements[at] < 0 ? 0 : guest->nic_pps[placements[at]]), best);
}

static void find_best(const struct simulator *simulator, struct trial *trial)
{
	int placements[64];
	double size = 1;

	for (size_t i = 0; i < simulator->truth.guest_count; i++)
		size *= simulator->truth.guests[i].pps > 500 ? simulator->truth.node_count + 1 : 1;
	trial->searched = size <= SEARCH_MAX;
	if (trial->searched)
		search(simulator, placements, 0, 0, &trial->best_pps);
}

/* Whether a node is past a limit once the decisions are carried out and its guests use all they
 * may.
 */
static bool is_overfilled(const struct simulator *simulator, int node, bool count_cpu)
{
	const struct snapshot *truth = &simulator->truth;
	double cores = simulator->other_cores[node], bytes = simulator->other_bytes[node];

	for (size_t i = 0; i < truth->guest_count; i++) {
		const struct guest_state *guest = &truth->guests[i];
		const struct decision *decision = &simulator->decisions[i];
		nodemask placement =
			(decision->action == ACTION_MOVE ? decision->target : guest->placement)
				.nodes;

		cores += !placement		       ? guest->cores[node]
			 : placement == NODE_BIT(node) ? guest->total_cores
						       : 0;
		bytes += placement == NODE_BIT(node) ? guest->memory_bytes
						     : guest->resident_bytes[node];
	}
	/* Noise hides that much of the true CPU load from any policy. */
	return (count_cpu &&
		cores * (1 - simulator->scenario->noise) > 0.8001 * truth->nodes[node].cpus) ||
	       bytes > 0.8001 * truth->nodes[node].capacity_bytes[0];
}

static void judge_step(const struct simulator *simulator, int second, struct trial *trial)
{
	for (size_t i = 0; i < simulator->truth.guest_count; i++) {
		const struct decision *decision = &simulator->decisions[i];

		if (!decision->action)
			continue;
		trial->moves++;
		trial->late_moves += second > CHANGE_S + TRIAL_SETTLE_S;
		trial->settled_s = MAX(second - CHANGE_S, 0);
		if (decision->action == ACTION_MOVE || decision->action == ACTION_BIND)
			trial->overfills += is_overfilled(simulator, decision->target.home,
							  decision->action == ACTION_MOVE);
	}
}

struct trial trial_run(unsigned int seed, double noise)
{
	struct thresholds limits = policy_defaults;
	CLEANUP(scenario_free)
	struct scenario *scenario = trial_scenario(seed, 2 + seed % 7, 0, noise);
	CLEANUP(simulator_free) struct simulator *simulator = simulator_new(scenario, &limits);
	struct trial trial = { 0 };

	/* Guests that fall quiet are let go while the host settles, rather than ten minutes on. */
	limits.release_ns = 60 * NS_PER_S;
	for (int second = 1; second <= CHANGE_S + TRIAL_SETTLE_S + WATCH_S; second++) {
		if (!simulator || simulator_step(simulator) < 0)
			abort();
		judge_step(simulator, second, &trial);
	}
	trial.local_pps = simulator_local_pps(simulator);
	find_best(simulator, &trial);
	return trial;
}
