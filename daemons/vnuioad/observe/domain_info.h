/* SPDX-License-Identifier: BSD-2-Clause */
/* All that is slow to learn about one domain, read at one time. Any thread. */
#pragma once

#include "act/undo_record.h"
#include "observe/definition.h"
#include "decide/model.h"
#include "common/virt/threads.h"

/* The host, as a worker thread may see it: nothing here changes under it. */
struct site {
	const char *root;
	const struct topology *topology;
	struct cpuset shared; /* a thread that may use all of these CPUs is not pinned */
};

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

	enum hold hold;
	struct error problem; /* for HOLD_UNREADABLE */
	bool unpinnable;      /* that is the only problem */
	enum owner pins, binding;
	struct seat seat;
	bool drifted; /* our pins are not all in force */
	nodemask bound;
	struct cpuset claimed;	      /* the cores that someone else has pinned it to */
	struct cpuset claimed_narrow; /* the same, without pins that cover a whole node */

	double resident_bytes[NODES_MAX], faults[NODES_MAX];
	uint64_t cost_ns; /* the CPU time that reading all this took */
};

/* Of a running domain. Returns -ENOENT if it has stopped. */
int domain_info_read(const struct site *site, virDomainPtr domain, struct domain_info **facts,
		     struct error *error);
/* Of a <domain> that is not running. */
struct domain_info *domain_info_from_xml(const struct site *site, const xmlNode *domain,
					 struct error *error);
void domain_info_free(struct domain_info *facts);
DEFINE_CLEANUP(struct domain_info *, domain_info_free)

/* The CPUs that a pinning gives a thread, or NULL. */
const struct cpuset *domain_info_pin_of(const struct pinning *pinning, const struct thread *thread);

/* Between node indexes and kernel ids. Ids that the host lacks are left out. */
nodemask site_nodes(const struct site *site, const struct cpuset *ids);
struct cpuset site_ids(const struct site *site, nodemask nodes);
nodemask site_nodes_with_memory(const struct site *site);
