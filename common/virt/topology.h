/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A machine's NUMA nodes, CPUs and NICs, from ROOT/sys. Node ids may be sparse, and a node may lack
 * CPUs or memory. `root` is "" for this machine.
 */
#pragma once

#include "common/virt/cpuset.h"

#include <net/if.h>

#define TOPOLOGY_NODES_MAX 64
#define TOPOLOGY_NICS_MAX 1024

struct topology_node {
	int id;
	struct cpuset cpus; /* online ones */
	uint64_t memory_bytes;
	uint64_t socket, cache; /* a bit for each index in `nodes` that shares its socket, or L3 */
	unsigned int distances[TOPOLOGY_NODES_MAX]; /* by index in `nodes`; 10 is local */
};

struct topology_nic {
	char name[IF_NAMESIZE];
	int node; /* an id, or -1 if the firmware does not say */
};

struct topology {
	struct topology_node nodes[TOPOLOGY_NODES_MAX]; /* by rising id */
	int node_count;
	struct cpuset online, isolated;
	int16_t core_of[CPUSET_MAX]; /* the least CPU among an online CPU's SMT siblings */
	struct topology_nic nics[TOPOLOGY_NICS_MAX]; /* by name */
	int nic_count;
};

/* The caller frees the result. A kernel without NUMA gives one node. */
struct topology *topology_read(const char *root, struct error *error);

/* Indexes in `nodes`, or -1. */
int topology_index_of_id(const struct topology *topology, int id);
int topology_index_of_cpu(const struct topology *topology, int cpu);

/* The online CPUs on the same cores as `cpus`. */
struct cpuset topology_cores(const struct topology *topology, const struct cpuset *cpus);

/* The number of cores that `cpus` are on. */
int topology_count_cores(const struct topology *topology, const struct cpuset *cpus);

/* The node id of a link's device: -1 if unknown, -ENODEV if the link is virtual. */
int topology_link_node(const char *root, const char *name);
