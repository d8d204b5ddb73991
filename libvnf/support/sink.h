/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lines for a descriptor whose reader may stall or go, or whose disk may fill. A line arrives whole
 * or is counted as lost, and SIGPIPE is never raised. Any thread.
 */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SINK_LINE_MAX_BYTES PIPE_BUF

struct sink {
	pthread_mutex_t lock;
	int fd;
	bool impatient, hurried;
	int trouble; /* why the last write failed, or 0; -EAGAIN if it gave up on the reader */
	uint64_t repaid_ns; /* when a hurried sink has all its patience again */
	uint64_t lost_lines;
	size_t waiting_bytes;
	char waiting[SINK_LINE_MAX_BYTES];
};

#define SINK_INITIALIZER(descriptor) .lock = PTHREAD_MUTEX_INITIALIZER, .fd = (descriptor)

/* Gives up on a reader that takes nothing for two seconds, until it does. Call before threads. */
void sink_never_stall(struct sink *sink);
/* Such a sink, while hurried, also waits for a slow reader no more than 1% of the time. */
void sink_hurry(struct sink *sink, bool hurried);

/* Returns whether there was room for the line, which may wait until the next flush. */
bool sink_add(struct sink *sink, const char *line, size_t bytes);
/* Returns the trouble. What could not be written waits on. */
int sink_flush(struct sink *sink);
/* Flushes for the last time, and counts the rest as lost. */
int sink_finish(struct sink *sink);

/* These two never wait. */
uint64_t sink_lost_lines(const struct sink *sink);
int sink_trouble(const struct sink *sink);
