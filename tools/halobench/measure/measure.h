/* SPDX-License-Identifier: BSD-2-Clause */
/* Times several ways to do a job in interleaved rounds, so that noise falls on all alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

#define MEASURE_BURST 64
#define MEASURE_MAX_ROUNDS 99

/* Does the job once, checks every answer, and returns nonzero if any was wrong. */
typedef size_t measure_pass(const void *context);

struct contender {
	const char *name;
	measure_pass *pass;
	const void *context;
	size_t operations; /* in one pass */

	double samples_ns[MEASURE_MAX_ROUNDS];
	double ns; /* the result: the median time of one operation */
};

/* This thread's CPU time. By the wall clock, another program's time slice would swamp a pass. */
uint64_t measure_now_ns(void);

/* Each timed pass follows an untimed one, which warms the caches. Fails on a wrong answer. */
int measure(struct contender *contenders, size_t count, unsigned int rounds, struct error *error);

/* Rewrites one line on stderr if that is a terminal. NULL clears it. */
PRINTF(1, 2) void measure_progress(const char *format, ...);
