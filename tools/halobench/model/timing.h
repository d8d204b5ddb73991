/* SPDX-License-Identifier: BSD-2-Clause */
/* How long each way of classifying takes a hardware thread, given the lines that it reads. */
#pragma once

#include "model/machine.h"

enum method {
	METHOD_SOFTWARE,
	METHOD_BLOCKING,
	METHOD_NONBLOCKING,
	METHOD_TCAM,
	METHOD_SRAM_TCAM,
	METHOD_BULK, /* vnf_table_lookup_bulk(); for workloads of one table */
};

/* Where a thread's cycles went. Only the software and blocking methods account for them all. */
struct spent {
	double compute;
	double data;
	double locking;
	double dispatch;
};

struct thread {
	struct machine *machine;
	struct core *core;
	const struct thread *sibling; /* shares the core's issue slots and caches, or NULL */
	double now;
	double instructions;
	struct spent spent;
};

/* Runs instructions whose loads hit the L1 cache. */
void thread_execute(struct thread *thread, double instructions);
/* Loads a line, with `overlap` misses in flight at once. Returns whether it missed the L1 cache. */
bool thread_load(struct thread *thread, uint32_t line, enum level level, double overlap);

/* How many packets the method takes at a time, at most PARAMS_MAX_BATCH. */
unsigned int method_batch(const struct params *params, enum method method);
/* Classifies one batch, and advances the thread's clock. */
void thread_classify(struct thread *thread, enum method method, const struct workload *workload,
		     const struct packet *packets);
