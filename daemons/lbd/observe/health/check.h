/* SPDX-License-Identifier: BSD-2-Clause */
/* One health check, from connect() to its result. */
#pragma once

#include "observe/health/health.h"
#include "observe/probe_scheduler.h"

struct check;
struct ssl_ctx_st;

enum check_outcome {
	CHECK_PASSED,
	CHECK_FAILED,
	CHECK_SKIPPED, /* this host was short of something */
};

struct check_result {
	enum check_outcome outcome;
	uint64_t duration_ns;
	char error[HEALTH_ERROR_SIZE];
};

/* Called once, from the event loop. It must free the check, which holds the result. */
typedef void check_done_fn(void *arg, const struct check_result *result);

/* The options are finished, and outlive the check. NULL without memory. */
struct check *check_start(struct event_base *base, struct ssl_ctx_st *tls,
			  const struct endpoint *peer, const struct health_options *options,
			  check_done_fn *done, void *arg);

/* Also cancels one that is under way. */
void check_free(struct check *check);
