/* SPDX-License-Identifier: BSD-2-Clause */
/* All that is slow to learn about one guest, read at one time. Any thread. */
#pragma once

#include "observe/affinity_journal.h"
#include "observe/undo_record.h"
#include "observe/outline.h"
#include "observe/host.h"

enum owner {
	OWNER_NOBODY,
	OWNER_US,
	OWNER_OTHER,
};

/* Where a thread may run. */
struct thread_mask {
	struct thread thread;
	struct cpuset actual;
	struct cpuset original; /* what it would ask for without us */
	bool narrowed;		/* its cgroup has since shrunk, and cut or overridden our mask */
	bool ours; /* we set `actual`, or it inherited that from a thread that we set */
};

struct thread_masks {
	struct thread_mask *items;
	size_t count;
};

struct domain_info {
	struct definition definition;
	struct undo_record record; /* in its XML */
	pid_t pid;		   /* 0 unless it runs */
	struct process_key process;
	struct outline outline;
	struct threads threads;
	bool named_vcpus; /* else some of its vCPU threads may pass for the emulator's */
	struct affinity_journal journal;
	struct thread_masks masks;

	enum skip_reason skip;
	struct error problem; /* for SKIP_UNREADABLE */
	bool pinned;	      /* by someone else */
	bool pins_in_xml;     /* ours are, as the first release set them */
	enum owner binding;
	struct placement placement;
	nodemask bound;
	struct cpuset claimed;	      /* the cores that someone else has pinned it to */
	struct cpuset claimed_narrow; /* the same, without pins that cover a whole node */

	double resident_bytes[NODES_MAX], faults[NODES_MAX];
	uint64_t cost_ns; /* the CPU time that reading all this took */
};

/* A running guest: a libvirt domain, or without one the key of a QEMU process. */
struct subject {
	virDomainPtr domain;
	const char *process;
};

/* Returns -ENOENT if the guest has stopped. */
int domain_info_read(const struct host *host, struct subject subject, struct domain_info **info,
		     struct error *error);
/* Of a <domain> that is not running. A NULL one fails, and leaves the error as it is.
 */
struct domain_info *domain_info_from_xml(const struct host *host, const xmlNode *domain,
					 struct error *error);
void domain_info_free(struct domain_info *info);
DEFINE_CLEANUP(struct domain_info *, domain_info_free)

/* ownership.c: whose its pins and its memory binding are, and so whether it is left alone. */
/* By its definition alone. */
void ownership_from_definition(const struct host *host, struct domain_info *info);
/* Then also by what the kernel has. Fails only with -ENOMEM. */
int ownership_from_kernel(const struct host *host, struct domain_info *info);
/* Fills empty masks with those that `threads` of the guest have now. Fails only with -ENOMEM. */
int thread_masks_read(const struct host *host, const struct domain_info *info,
		      const struct threads *threads, struct thread_masks *masks);
void thread_masks_clear(struct thread_masks *masks);
/* The CPUs that a thread's cgroup allows, or else all that are online. */
struct cpuset thread_cgroup_cpus(const struct host *host, pid_t tid);
/* The CPUs that a pinning gives a thread: the emulator's, if it has no pin of its own. */
const struct cpuset *domain_info_pin_of(const struct pinning *pinning, const struct thread *thread);

/* pages.c: where its memory is, and where its vCPUs fault on it. Arrays are by node index. */
struct page_policy {
	bool present;
	nodemask bound; /* the nodes to which some of the memory is limited */
};

/*
 * Adds up a numa_maps file: huge pages alone, or else anonymous and shared memory, but not the
 * program's own files. Reading it walks the page tables, which takes milliseconds. Returns the
 * NUMA policy of that memory. A binding to all nodes `with_memory` is no limit.
 */
struct page_policy pages_read_resident(FILE *numa_maps, const struct topology *topology,
				       nodemask with_memory, bool huge, double *bytes);
/* Adds one line of it. Returns the size of its pages, or 0 if it is not such memory. */
size_t pages_add_mapping(const char *line, const struct topology *topology, bool huge,
			 double *bytes);
/* Adds a thread's recent NUMA hinting faults, from its `sched` file. */
void pages_read_faults(FILE *sched, const struct topology *topology, double *faults);
/* The kernel's counts fade only as new faults come, so they outlast memory that has left a node. */
void pages_forget_stale_faults(const double *resident_bytes, double *faults);
