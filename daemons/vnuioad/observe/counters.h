/* SPDX-License-Identifier: BSD-2-Clause */
/* Local and remote DRAM accesses of vCPU threads, from the CPU's counters. One thread only. */
#pragma once

#include "decide/model.h"
#include "common/virt/threads.h"

struct event_pair {
	const char *local, *remote; /* in libpfm4's syntax */
};

/* By CPU, with the kernel's generic events last. Ends with an empty one. */
extern const struct event_pair counter_events[];

struct counter_kind;
struct counters;

/* Encodes a pair so that it counts in guest mode too. The caller frees the result. */
struct counter_kind *counter_kind_encode(struct event_pair pair, struct error *error);
/* The pair that is `given`, or else the first in the table, provided that it opens on this host. */
struct counter_kind *counter_kind_find(struct event_pair given, struct error *error);
const char *counter_kind_name(const struct counter_kind *kind);
/* For checking an encoding. */
const struct perf_event_attr *counter_kind_attributes(const struct counter_kind *kind, bool remote);

/* Counts on each of the vCPU threads; NULL unless all could be opened. */
struct counters *counters_open(const struct counter_kind *kind, const struct threads *threads);
void counters_close(struct counters *counters);
DEFINE_CLEANUP(struct counters *, counters_close)

/* The accesses since the last call. */
struct accesses counters_read(struct counters *counters);
