/* SPDX-License-Identifier: BSD-2-Clause */
/* All that is slow to learn about one domain, read at one time. Any thread. */
#pragma once

#include "act/record.h"
#include "observe/definition.h"
#include "policy/model.h"
#include "support/virt/threads.h"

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

struct facts {
	struct definition definition;
	struct record record;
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
int facts_read(const struct site *site, virDomainPtr domain, struct facts **facts,
	       struct error *error);
/* Of a <domain> that is not running. */
struct facts *facts_from_xml(const struct site *site, const xmlNode *domain, struct error *error);
void facts_free(struct facts *facts);
DEFINE_CLEANUP(struct facts *, facts_free)

/* The CPUs that a pinning gives a thread, or NULL. */
const struct cpuset *facts_pin_of(const struct pinning *pinning, const struct thread *thread);

/* Between node indexes and kernel ids. Ids that the host lacks are left out. */
nodemask site_nodes(const struct site *site, const struct cpuset *ids);
struct cpuset site_ids(const struct site *site, nodemask nodes);
nodemask site_nodes_with_memory(const struct site *site);
