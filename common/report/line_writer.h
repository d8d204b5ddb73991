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
	bool never_stalls, rationed;
	int error; /* why the last write failed, or 0; -EAGAIN if it gave up on the reader */
	uint64_t ration_full_ns; /* when a rationed writer may wait its longest again */
	uint64_t lost_lines;
	size_t waiting_bytes;
	char waiting[LINE_WRITER_LINE_MAX_BYTES];
};

#define LINE_WRITER_INITIALIZER(descriptor) .lock = PTHREAD_MUTEX_INITIALIZER, .fd = (descriptor)

/* Gives up on a reader that takes nothing for two seconds, until it does. Call before threads. */
void line_writer_never_stall(struct line_writer *writer);
/* Such a writer, while rationed, also waits for a slow reader no more than 1% of the time. */
void line_writer_ration_waits(struct line_writer *writer, bool rationed);

/* Returns whether there was room for the line, which may wait until the next flush. */
bool line_writer_add(struct line_writer *writer, const char *line, size_t bytes);
/* Returns the error. What could not be written waits on. */
int line_writer_flush(struct line_writer *writer);
/* Flushes for the last time, and counts the rest as lost. */
int line_writer_finish(struct line_writer *writer);

/* These two never wait. */
uint64_t line_writer_lost_lines(const struct line_writer *writer);
int line_writer_error(const struct line_writer *writer);
