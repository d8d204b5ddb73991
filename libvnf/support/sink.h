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
	bool impatient; /* gives up on a reader that takes nothing for two seconds, until it does */
	int trouble;	/* why the last write failed, or 0; -EAGAIN for such a reader */
	uint64_t lost_lines;
	size_t waiting_bytes;
	char waiting[SINK_LINE_MAX_BYTES];
};

#define SINK_INITIALIZER(descriptor) .lock = PTHREAD_MUTEX_INITIALIZER, .fd = (descriptor)

/* Returns whether there was room for the line, which may wait until the next flush. */
bool sink_add(struct sink *sink, const char *line, size_t bytes);
/* Returns the trouble. What could not be written waits on. */
int sink_flush(struct sink *sink);
/* Flushes for the last time, and counts the rest as lost. */
int sink_finish(struct sink *sink);

/* These two never wait. */
uint64_t sink_lost_lines(const struct sink *sink);
int sink_trouble(const struct sink *sink);
