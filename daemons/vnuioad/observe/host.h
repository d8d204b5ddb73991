/* SPDX-License-Identifier: BSD-2-Clause */
/* The host's nodes, with their CPU load and memory, from ROOT/proc and ROOT/sys. */
#pragma once

#include "config/config.h"

/* The host, as a worker thread may see it: nothing here changes under it. */
struct host {
	const char *root;
	const struct topology *topology;
	struct cpuset shared;  /* a thread that may use all of these CPUs is not pinned */
	struct cpuset usable;  /* those, less the ones that guests have pinned */
	double emulator_share; /* of a node's cores, kept for all but vCPU threads; 0 for none */
};

/* Between node indexes and kernel ids. Ids that the host lacks are left out. */
nodemask host_nodes(const struct host *host, const struct cpuset *ids);
struct cpuset host_ids(const struct host *host, nodemask nodes);
nodemask host_nodes_with_memory(const struct host *host);
/* Whether a mask has online CPUs on several nodes: a range to place within, not a claim. */
bool host_is_range(const struct host *host, const struct cpuset *mask);
/* Sets the guest's `ranged` and `range_cores` from its owner's mask. An empty one is no mask. */
void host_set_range(const struct host *host, const struct cpuset *mask, struct guest_state *guest);
/* Sets all but `root` and `topology`, as if no guest had pinned anything. */
void host_configure(struct host *host, const struct config *config);

/* Starts zeroed. */
struct load {
	uint64_t busy_ticks[CPUSET_MAX], all_ticks[CPUSET_MAX];
	uint64_t page_bytes[POOLS_MAX]; /* of each pool of huge pages; 0 if unused */
	uint64_t default_page_bytes;
	uint64_t samples;
};

/* Sets the snapshot's nodes, counting only the usable CPUs. Their load needs a second call. */
void load_sample(struct load *load, const struct host *host, struct snapshot *snapshot);

/* The pool of a size of huge page, 0 being the default size. One that the host lacks is empty. */
unsigned int load_pool(const struct load *load, uint64_t page_bytes);
