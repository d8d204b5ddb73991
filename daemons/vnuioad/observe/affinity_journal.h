/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What vnuioad has done to the CPU affinity of a QEMU process, kept so that any later process can
 * undo it. It is a file, /run/vnfkit/vnuioad-PID-START.json, and never part of the guest:
 *
 *   {"version": 1, "nodes": "1", "home": 1, "applied": ["2-3"], "original": {"812": "0-7"}}
 *
 * "applied" has each mask that we may have set. "original" has, by thread id, the mask of the main
 * thread and of each thread whose own differed from that. This is a stored format.
 */
#pragma once

#include "observe/process.h"

struct original_mask {
	pid_t tid;
	struct cpuset cpus;
};

/* A zeroed one is absent. Nodes are kernel ids. */
struct affinity_journal {
	bool present;
	struct cpuset nodes;
	int home;
	struct cpuset *applied;
	size_t applied_count;
	struct original_mask *originals;
	size_t original_count;
};

void affinity_journal_clear(struct affinity_journal *journal);

/* Each takes the key of a process. Reading fills a zeroed one, and succeeds if there is no file. */
int affinity_journal_read(const char *key, struct affinity_journal *journal, struct error *error);
int affinity_journal_write(const char *key, const struct affinity_journal *journal,
			   struct error *error);
void affinity_journal_remove(const char *key);

/* Calls `found`, if given, for each journal of a running process. Removes all the others. */
void affinity_journals_list(void (*found)(void *context, const char *key), void *context);

/* These two fail only with -ENOMEM. */
int affinity_journal_add_applied(struct affinity_journal *journal, const struct cpuset *cpus);
int affinity_journal_add_original(struct affinity_journal *journal, pid_t tid,
				  const struct cpuset *cpus);
/* NULL if it has none for that thread. */
const struct cpuset *affinity_journal_original(const struct affinity_journal *journal, pid_t tid);
