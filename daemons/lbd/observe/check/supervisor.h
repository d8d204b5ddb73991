/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Runs one check's program, in a process that exists for this alone. It reads a request from its
 * channel and writes one result. When the program exits, prints too much or runs too long, or the
 * channel is closed, it ends the program and every process that descends from it.
 */
#pragma once

#include "config/check_command.h"

#include <stdint.h>

#define RUN_OUTPUT_MAX_BYTES 65536

struct run_request {
	uint64_t timeout_ns;
	struct check_words arguments, environment;
};

enum run_end {
	RUN_NOT_STARTED, /* `code` is an errno */
	RUN_EXITED,	 /* `code` is a wait status */
	RUN_TOO_LONG,
	RUN_TOO_LOUD,
};

struct run_result {
	enum run_end end;
	int code;
	uint32_t printed; /* bytes, on standard output and error */
	char output[128]; /* the first of them */
};

/* The program gets the caller's effective user as its only one. */
void supervisor_run(int channel);
