/* SPDX-License-Identifier: BSD-2-Clause */
/* A program on this host, in a process group of its own, that does not outlive virtbench. */
#pragma once

#include "common/error.h"

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define OUTPUT_MAX_BYTES (4 << 20)
#define ANY_CPU (-1)

/* What a command printed, which may be anything at all. Zero it to start. */
struct output {
	char *out;
	char *err;
	int status; /* as a shell gives it: 128 + N after signal N */
};

void output_clear(struct output *output);

/* As an error: the line of stderr that says "error", or else its last, or else the status. */
int output_failure(const struct output *output, struct error *error);

/* Zero it to start. */
struct child {
	pid_t pid; /* 0 once it is reaped, and its pipes are closed */
	struct pollfd pipes[2];
	size_t lengths[2];
	struct output output; /* so far */
};

/* Kills what still runs. */
void child_clear(struct child *child);

int child_start(struct child *child, const char *const *argv, int cpu, struct error *error);

/*
 * Waits until it ends, or with `text` until it prints that; to end first is then -EIO. Fails with
 * -ETIMEDOUT after timeout_ns, and with -EINTR on an interrupt.
 */
int child_wait(struct child *child, const char *text, uint64_t timeout_ns, struct error *error);
