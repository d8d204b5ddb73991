/* SPDX-License-Identifier: BSD-2-Clause */
/* Threads for what may block, so that the event loop never does. */
#pragma once

#include "common/error.h"

#include <event2/event.h>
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
	struct task *next;
	void (*work)(struct task *task); /* on a worker */
	void (*done)(struct task *task); /* in the event loop; frees the task */
	bool cancelled;			 /* `done` must then only free it */
};

struct workers;

struct workers *workers_new(struct event_base *base, struct error *error);
/* Waits for the tasks that are running. All that remain are cancelled. */
void workers_free(struct workers *workers);

void workers_submit(struct workers *workers, enum lane lane, struct task *task);
/* Hands the loop a task that has no work. From any thread. */
void workers_post(struct workers *workers, struct task *task);
