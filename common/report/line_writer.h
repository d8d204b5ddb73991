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

#define LINE_WRITER_LINE_MAX_BYTES PIPE_BUF

struct line_writer {
	pthread_mutex_t lock;
	int fd;
	bool impatient, hurried;
	int trouble; /* why the last write failed, or 0; -EAGAIN if it gave up on the reader */
	uint64_t repaid_ns; /* when a hurried sink has all its patience again */
	uint64_t lost_lines;
	size_t waiting_bytes;
	char waiting[LINE_WRITER_LINE_MAX_BYTES];
};

#define LINE_WRITER_INITIALIZER(descriptor) .lock = PTHREAD_MUTEX_INITIALIZER, .fd = (descriptor)

/* Gives up on a reader that takes nothing for two seconds, until it does. Call before threads. */
void line_writer_never_stall(struct line_writer *sink);
/* Such a sink, while hurried, also waits for a slow reader no more than 1% of the time. */
void line_writer_hurry(struct line_writer *sink, bool hurried);

/* Returns whether there was room for the line, which may wait until the next flush. */
bool line_writer_add(struct line_writer *sink, const char *line, size_t bytes);
/* Returns the trouble. What could not be written waits on. */
int line_writer_flush(struct line_writer *sink);
/* Flushes for the last time, and counts the rest as lost. */
int line_writer_finish(struct line_writer *sink);

/* These two never wait. */
uint64_t line_writer_lost_lines(const struct line_writer *sink);
int line_writer_trouble(const struct line_writer *sink);
