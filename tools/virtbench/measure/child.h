/* SPDX-License-Identifier: BSD-2-Clause */
/* A program on this host, in a process group of its own, that does not outlive virtbench. */
#pragma once

#include "common/error.h"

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
#define OUTPUT __attribute__((cleanup(output_clear))) struct output

/* As an error: the line of stderr that says "error", or else its last, or else the status. */
int output_failure(const struct output *output, struct error *error);

struct child;

struct child *child_start(const char *const *argv, int cpu, struct error *error);
/* Kills what still runs. */
void child_free(struct child *child);
DEFINE_CLEANUP(struct child *, child_free)

/* What it has printed can still be collected. */
void child_kill(struct child *child);

/* These fail with -ETIMEDOUT after timeout_ns, and with -EINTR on an interrupt. */
int child_wait_for_text(struct child *child, const char *text, uint64_t timeout_ns,
			struct error *error);
int child_finish(struct child *child, uint64_t timeout_ns, struct output *output,
		 struct error *error);
