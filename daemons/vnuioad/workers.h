/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads for what may block, so that the event loop never does. They last as long as the process.
 */
#pragma once

#include "common/error.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Each has threads of its own: a long memory move delays neither reading nor other actions. */
enum lane {
	LANE_READ,
	LANE_ACT,
	LANE_MEMORY,
	LANE_COUNT,
};

/* The first member of a larger struct. */
struct task {
	void (*work)(struct task *task); /* on a worker */
	void (*done)(struct task *task); /* in the event loop */
	bool cancelled;			 /* `done` must then only clean up */
};

/* Pointers to tasks go out through a pipe for each lane, and come back through another. */
struct workers {
	struct queue {
		struct workers *workers;
		int fds[2];
	} waiting[LANE_COUNT], finished;
	size_t task_count;
	atomic_bool stopping;
};

/* Of a zeroed one. Returns a descriptor. Whenever that is readable, call workers_finish_one(). */
int workers_start(struct workers *workers, struct error *error);
void workers_finish_one(struct workers *workers);
/* Waits for the tasks that are running. All that remain are cancelled. */
void workers_stop(struct workers *workers);

/* Returns false, and never calls `done`, if thousands of tasks are waiting already. */
bool workers_submit(struct workers *workers, enum lane lane, struct task *task);
