/* SPDX-License-Identifier: BSD-2-Clause */
/* All that is slow to learn about one domain, read at one time. Any thread. */
#pragma once

#include "observe/undo_record.h"
#include "observe/definition.h"
#include "observe/host.h"
#include "common/virt/threads.h"

enum owner {
	OWNER_NOBODY,
	OWNER_US,
	OWNER_OTHER,
};

struct domain_info {
	struct definition definition;
	struct undo_record record;
	pid_t pid; /* 0 unless it runs */
	struct threads threads;

	enum skip_reason skip;
	struct error problem; /* for SKIP_UNREADABLE */
	bool unpinnable;      /* that is the only problem */
	enum owner pins, binding;
	struct placement placement;
	bool drifted; /* our pins are not all in force */
	nodemask bound;
	struct cpuset claimed;	      /* the cores that someone else has pinned it to */
	struct cpuset claimed_narrow; /* the same, without pins that cover a whole node */

	double resident_bytes[NODES_MAX], faults[NODES_MAX];
	uint64_t cost_ns; /* the CPU time that reading all this took */
};

/* Of a running domain. Returns -ENOENT if it has stopped. */
int domain_info_read(const struct host *host, virDomainPtr domain, struct domain_info **info,
		     struct error *error);
/* Of a <domain> that is not running. A NULL one fails, and leaves the error as it is.
 */
struct domain_info *domain_info_from_xml(const struct host *host, const xmlNode *domain,
					 struct error *error);
void domain_info_free(struct domain_info *info);
DEFINE_CLEANUP(struct domain_info *, domain_info_free)

/* The CPUs that a pinning gives a thread, or NULL. */
const struct cpuset *domain_info_pin_of(const struct pinning *pinning, const struct thread *thread);

/* pages.c: where its memory is, and where its vCPUs fault on it. Arrays are by node index. */
/*
 * Adds up a numa_maps file: huge pages alone, or else anonymous and shared memory, but not the
 * program's own files. Reading it walks the page tables, which takes milliseconds.
 */
void pages_read_resident(FILE *numa_maps, const struct topology *topology, bool huge,
			 double *bytes);
/* Adds a thread's recent NUMA hinting faults, from its `sched` file. */
void pages_read_faults(FILE *sched, const struct topology *topology, double *faults);
/* The kernel's counts fade only as new faults come, so they outlast memory that has left a node. */
void pages_forget_stale_faults(const double *resident_bytes, double *faults);
