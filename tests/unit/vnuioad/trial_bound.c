// SPDX-License-Identifier: BSD-2-Clause
/*
 * A branch-and-bound search over which guests sit on which NIC's node. It knows the true load,
 * keeps no room for bursts, pays nothing for moves, and may split the memory of the guests that it
 * evicts over all the other nodes. It keeps to memory_limit on a node that memory enters, and never
 * moves the memory of a quiet guest.
 */
#include "trial.h"

#include <math.h>

enum {
	CPU,
	MEMORY,
	RESOURCES
};

struct candidate {
	const struct guest_state *guest;
	double needs[RESOURCES], resident;
	int home; /* of its memory */
};

struct sack {
	int node;
	double room[RESOURCES];
	double resident; /* of the candidates that were there, and that it has not taken */
	int newcomers;
	int by_density[RESOURCES][TRIAL_GUESTS_MAX];
};

struct search {
	struct candidate candidates[TRIAL_GUESTS_MAX]; /* the busiest first */
	struct sack sacks[2];
	int count, sack_count;
	double spare_bytes; /* on the other nodes */
	double best;
};

/* The most that the candidates from `at` on could add to a sack, if they could be cut. */
static double most_for(const struct search *search, const struct sack *sack, int at)
{
	double most = INFINITY;

	for (int resource = 0; resource < RESOURCES; resource++) {
		double room = MAX(sack->room[resource], 0), pps = 0;

		if (resource == MEMORY && !sack->newcomers)
			break;
		for (int i = 0; i < search->count && room > 0; i++) {
			int index = sack->by_density[resource][i];
			const struct candidate *candidate = &search->candidates[index];

			if (index < at)
				continue;
			pps += candidate->guest->nic_pps[sack->node] *
			       MIN(room / candidate->needs[resource], 1);
			room -= candidate->needs[resource];
		}
		most = MIN(most, pps);
	}
	return most;
}

static bool evicted_memory_fits(const struct search *search, double freed_bytes)
{
	double spare = search->spare_bytes + freed_bytes;

	ARRAY_FOREACH(sack, search->sacks, search->sack_count) {
		double room = sack->room[MEMORY] - sack->resident;

		spare += sack->newcomers ? room : MAX(room, 0);
	}
	return spare >= 0;
}

/* Returns the memory that the candidate frees on nodes that have no NIC. */
static double take(struct search *search, const struct candidate *candidate, struct sack *sack,
		   int sign)
{
	double freed = candidate->resident;

	for (int resource = 0; resource < RESOURCES; resource++)
		sack->room[resource] -= sign * candidate->needs[resource];
	sack->newcomers += sign * (candidate->home != sack->node);
	ARRAY_FOREACH(home, search->sacks, search->sack_count) {
		if (home->node == candidate->home) {
			home->resident -= sign * candidate->resident;
			freed = 0;
		}
	}
	return freed;
}

static void branch(struct search *search, int at, double pps, double freed_bytes)
{
	double most = pps;

	if (pps > search->best && evicted_memory_fits(search, freed_bytes))
		search->best = pps;
	ARRAY_FOREACH(sack, search->sacks, search->sack_count)
		most += most_for(search, sack, at);
	if (at == search->count || most <= search->best * 1.0001)
		return;

	const struct candidate *candidate = &search->candidates[at];

	ARRAY_FOREACH(sack, search->sacks, search->sack_count) {
		double local = candidate->guest->nic_pps[sack->node];
		double freed = take(search, candidate, sack, 1);

		if (local > 0 && sack->room[CPU] >= 0 &&
		    (!sack->newcomers || sack->room[MEMORY] >= 0))
			branch(search, at + 1, pps + local, freed_bytes + freed);
		take(search, candidate, sack, -1);
	}
	branch(search, at + 1, pps, freed_bytes);
}

static int compare_candidates(const void *first, const void *second)
{
	const struct candidate *a = first, *b = second;

	return (a->guest->pps < b->guest->pps) - (a->guest->pps > b->guest->pps);
}

static int compare_densities(const void *first, const void *second, void *densities)
{
	double a = ((double *)densities)[*(const int *)first];
	double b = ((double *)densities)[*(const int *)second];

	return (a < b) - (a > b);
}

/* The most threads that a node can run with no more than that share of their work waiting. */
static double most_load(const struct node_state *node, double wait)
{
	double work = node->cores + SCHEDULER_SMT_GAIN * (node->cpus - node->cores);

	if (work / (1 - wait) >= node->cpus)
		return work / (1 - wait);
	return node->cores * (1 - SCHEDULER_SMT_GAIN) / (1 - wait - SCHEDULER_SMT_GAIN);
}

static void add_sack(struct search *search, const struct simulator *simulator, int node,
		     double free_bytes)
{
	struct sack *sack = &search->sacks[search->sack_count++];
	double densities[TRIAL_GUESTS_MAX], wait = 0;

	for (size_t i = 0; i < simulator->truth.guest_count; i++)
		wait = MAX(wait, simulator->demands[i].wait);
	*sack = (struct sack){ .node = node };
	ARRAY_FOREACH(candidate, search->candidates, search->count)
		sack->resident += candidate->guest->resident_bytes[node];
	sack->room[CPU] = most_load(&simulator->truth.nodes[node], wait + TRIAL_WAIT_RULE) -
			  simulator->other_cores[node];
	sack->room[MEMORY] = free_bytes + sack->resident;
	for (int resource = 0; resource < RESOURCES; resource++) {
		for (int i = 0; i < search->count; i++) {
			sack->by_density[resource][i] = i;
			densities[i] = search->candidates[i].guest->nic_pps[node] /
				       search->candidates[i].needs[resource];
		}
		qsort_r(sack->by_density[resource], search->count, sizeof(int), compare_densities,
			densities);
	}
}

double trial_bound(const struct simulator *simulator)
{
	const struct snapshot *host = &simulator->truth;
	struct search search = { 0 };
	nodemask nic_nodes = 0;

	for (size_t i = 0; i < host->guest_count; i++) {
		const struct guest_state *guest = &host->guests[i];
		int home = simulator->scenario->guests[i].runs_on;

		if (guest->pps <= host->limits->busy_pps)
			continue;
		search.candidates[search.count++] =
			(struct candidate){ guest,
					    { simulator->demands[i].cores, guest->memory_bytes },
					    guest->resident_bytes[home],
					    home };
		for (int node = 0; node < host->node_count; node++)
			nic_nodes |= guest->nic_pps[node] > 0 ? NODE_BIT(node) : 0;
	}
	qsort(search.candidates, search.count, sizeof(*search.candidates), compare_candidates);
	for (int node = 0; node < host->node_count; node++) {
		const struct node_state *state = &host->nodes[node];
		double free_bytes = host->limits->memory_limit * state->capacity_bytes[0] -
				    state->used_bytes[0];

		if (nic_nodes & NODE_BIT(node))
			add_sack(&search, simulator, node, free_bytes);
		else
			search.spare_bytes += MAX(free_bytes, 0);
	}
	branch(&search, 0, 0, 0);
	return search.best;
}
