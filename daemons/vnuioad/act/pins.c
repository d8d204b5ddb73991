// SPDX-License-Identifier: BSD-2-Clause
#include "act/act.h"

#include <math.h>

static struct cpuset cpus_of(const struct host *host, const struct definition *definition,
			     nodemask nodes)
{
	struct cpuset cpus = { 0 };

	NODES_FOREACH(node, nodes)
		cpuset_or(&cpus, &host->topology->nodes[node].cpus);
	cpuset_and(&cpus, &host->usable);
	cpuset_and(&cpus, &definition->range);
	return cpus;
}

void pins_choose_cells(const struct host *host, struct placement placement,
		       const struct definition *definition, int *nodes)
{
	const unsigned int *distances = host->topology->nodes[placement.home].distances;
	int spare[NODES_MAX] = { 0 }, taken[NODES_MAX] = { 0 };
	nodemask candidates = 0;

	NODES_FOREACH(node, placement.nodes) {
		struct cpuset cpus = cpus_of(host, definition, NODE_BIT(node));

		spare[node] = cpuset_count(&cpus);
		candidates |= spare[node] ? NODE_BIT(node) : 0;
	}

	/* A guest may be wide for its memory's sake, so no node takes more than its share. */
	int count = MAX(__builtin_popcountll(candidates), 1);
	int most = ((int)definition->cell_count + count - 1) / count;

	for (unsigned int cell = 0; cell < definition->cell_count; cell++) {
		int vcpus = cpuset_count(&definition->cells[cell]), best = -1;

		NODES_FOREACH(node, candidates) {
			if (spare[node] >= vcpus && taken[node] < most &&
			    (best < 0 || distances[node] < distances[best]))
				best = node;
		}
		nodes[cell] = best;
		if (best >= 0) {
			spare[best] -= vcpus;
			taken[best]++;
		}
	}
}

/* The last cores of the node, the same for every guest, so that no vCPU shares them. */
static struct cpuset emulator_cores(const struct topology *topology, const struct cpuset *home,
				    double share)
{
	struct cpuset cores = { 0 }, cpus = { 0 };

	CPUSET_FOREACH(cpu, home)
		cpuset_add(&cores, topology->core_of[cpu]);
	for (int extra = cpuset_count(&cores) - MAX(lround(share * cpuset_count(&cores)), 1);
	     extra > 0; extra--)
		cpuset_remove(&cores, cpuset_next(&cores, 0));
	CPUSET_FOREACH(cpu, home) {
		if (cpuset_has(&cores, topology->core_of[cpu]))
			cpuset_add(&cpus, cpu);
	}
	return cpus;
}

/* A vCPU whose cell fits no single node, or not its vCPU cores, may use the whole placement. */
static struct cpuset vcpu_cpus(const struct topology *topology, const struct definition *definition,
			       const int *cell_nodes, const struct cpuset *all, unsigned int vcpu)
{
	for (unsigned int cell = 0; definition->cell_count > 1 && cell < definition->cell_count;
	     cell++) {
		if (!cpuset_has(&definition->cells[cell], vcpu) || cell_nodes[cell] < 0)
			continue;

		struct cpuset cpus = topology->nodes[cell_nodes[cell]].cpus;

		cpuset_and(&cpus, all);
		if (cpuset_count(&cpus) >= cpuset_count(&definition->cells[cell]))
			return cpus;
	}
	return *all;
}

int pins_choose(const struct host *host, struct placement placement,
		const struct definition *definition, struct pinning *pinning, struct error *error)
{
	const struct topology *topology = host->topology;
	struct cpuset vcpus = cpus_of(host, definition, placement.nodes);
	struct cpuset others = cpus_of(host, definition, NODE_BIT(placement.home));
	int cell_nodes[DEFINITION_CELLS_MAX];

	if (cpuset_is_empty(&others))
		return error_set(error, ENOSPC, "node %d has no CPU left to use",
				 topology->nodes[placement.home].id);
	if (host->emulator_share > 0) {
		struct cpuset apart = emulator_cores(topology, &others, host->emulator_share);

		if (cpuset_count(&vcpus) - cpuset_count(&apart) >= (int)definition->vcpus) {
			cpuset_subtract(&vcpus, &apart);
			others = apart;
		}
	}
	pins_choose_cells(host, placement, definition, cell_nodes);
	ARRAY_FOREACH(pin, definition->pinning.pins, definition->pinning.count) {
		struct cpuset cpus = pin->kind == PIN_VCPU ? vcpu_cpus(topology, definition,
								       cell_nodes, &vcpus, pin->id)
							   : others;

		if (pinning_set(pinning, pin->kind, pin->id, &cpus) < 0)
			return error_no_memory(error);
	}
	return 0;
}
