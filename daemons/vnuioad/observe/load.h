/* SPDX-License-Identifier: BSD-2-Clause */
/* Each node's CPU load and memory, from ROOT/proc and ROOT/sys. */
#pragma once

#include "decide/model.h"

/* Starts zeroed. */
struct load {
	uint64_t busy_ticks[CPUSET_MAX], all_ticks[CPUSET_MAX];
	uint64_t page_bytes[POOLS_MAX]; /* of each pool of huge pages; 0 if unused */
	uint64_t default_page_bytes;
	unsigned int samples;
};

/* Sets the snapshot's nodes, counting only the `usable` CPUs. Their load needs a second call. */
void load_sample(struct load *load, const char *root, const struct topology *topology,
		 const struct cpuset *usable, struct snapshot *snapshot);

/* The pool of a size of huge page, 0 being the default size. One that the host lacks is empty. */
unsigned int load_pool(const struct load *load, uint64_t page_bytes);

/* The CPUs that guests may share: online, not isolated, and within `allowed` unless that is empty.
 */
struct cpuset load_shared_cpus(const char *root, const struct topology *topology,
			       const struct cpuset *allowed);
