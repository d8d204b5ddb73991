/* SPDX-License-Identifier: BSD-2-Clause */
/* One health check, from connect() to its result. */
#pragma once

#include "health.h"
#include "peer.h"

struct attempt;
struct ssl_ctx_st;

enum attempt_outcome {
	ATTEMPT_PASSED,
	ATTEMPT_FAILED,
	ATTEMPT_SKIPPED, /* this host was short of something */
};

struct attempt_result {
	enum attempt_outcome outcome;
	uint64_t duration_us;
	char error[HEALTH_ERROR_SIZE];
};

/* Called once, from the event loop. It must free the attempt, which holds the result. */
typedef void attempt_done_fn(void *arg, const struct attempt_result *result);

/* The options have their defaults filled in, and outlive the attempt. NULL without memory. */
struct attempt *attempt_start(struct event_base *base, struct ssl_ctx_st *tls,
			      const union peer *peer, const struct health_options *options,
			      attempt_done_fn *done, void *arg);

/* Also cancels one that is under way. */
void attempt_free(struct attempt *attempt);
