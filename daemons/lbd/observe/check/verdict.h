/* SPDX-License-Identifier: BSD-2-Clause */
/* How one exchange with a backend came out. The first verdict stands. */
#pragma once

#include "common/macro.h"

#include <stdint.h>

#define CHECK_REASON_SIZE 256

enum check_outcome {
	CHECK_UNDECIDED,
	CHECK_PASSED,
	CHECK_FAILED,
	CHECK_UNANSWERED,
	CHECK_SKIPPED, /* this host was short of something */
};

struct check_verdict {
	enum check_outcome outcome;
	int error; /* the errno behind it, or 0 */
	uint64_t at_ns;
	char reason[CHECK_REASON_SIZE]; /* printable ASCII; empty if it passed */
};

void check_pass(struct check_verdict *verdict);
PRINTF(3, 4)
void check_decide(struct check_verdict *verdict, enum check_outcome outcome, const char *format,
		  ...);
void check_decide_errno(struct check_verdict *verdict, const char *action, int error);
/* Takes back a pass that rested on no answer, for the refusal that came after it. */
void check_reopen(struct check_verdict *verdict);
