/* SPDX-License-Identifier: BSD-2-Clause */
/* Local and remote DRAM accesses of vCPU threads, from the CPU's counters. One thread only. */
#pragma once

#include "decide/model.h"
#include "common/virt/threads.h"

#include <perfmon/perf_event.h>

struct event_pair {
	const char *local, *remote; /* in libpfm4's syntax */
};

/* By CPU, with the kernel's generic events last. Ends with an empty one. */
extern const struct event_pair counter_events[];

/* For a CPU that is newer than the distributions' libpfm4, by a /proc/cpuinfo. Else an empty one.
 */
struct event_pair counter_events_by_model(const char *cpuinfo);

struct counter_kind {
	struct perf_event_attr local, remote;
	char name[256];
};

struct counters;

/* Encodes a pair so that it counts in guest mode too. */
int counter_kind_encode(struct event_pair pair, struct counter_kind *kind, struct error *error);
/* The pair that is `given`, or else the first in the table, provided that it opens on this host. */
int counter_kind_find(struct event_pair given, struct counter_kind *kind, struct error *error);

/* Counts on each of the vCPU threads; NULL, with errno set, unless all could be opened. */
struct counters *counters_open(struct counter_kind kind, const struct threads *threads);
void counters_close(struct counters *counters);
DEFINE_CLEANUP(struct counters *, counters_close)

/* The accesses since the last call. */
struct accesses counters_read(struct counters *counters);
