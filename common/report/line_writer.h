/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Lines for a descriptor whose reader may stall or go, or whose disk may fill. A line arrives whole
 * or is counted as lost, and SIGPIPE is never raised. Any thread.
 *
 * O_NONBLOCK is not set, because it would reach the shell and everyone else who shares the
 * descriptor. An evbuffer needs an event loop, which workers and the tools lack. Either would lose
 * lines to a reader that only pauses, where this waits a little first.
 */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#define LINE_WRITER_LINE_MAX_BYTES PIPE_BUF

struct line_writer {
	pthread_mutex_t lock;
	int fd;
	bool never_stalls, rationed;
	uint64_t ration_full_ns; /* when a rationed writer may wait its longest again */
	size_t waiting_bytes;
	char waiting[LINE_WRITER_LINE_MAX_BYTES];

	/* Anyone may read these two, without the lock. */
	_Atomic int
		error; /* why the last write failed, or 0; -EAGAIN if it gave up on the reader */
	_Atomic uint64_t lost_lines;
};

#define LINE_WRITER_INITIALIZER(descriptor) .lock = PTHREAD_MUTEX_INITIALIZER, .fd = (descriptor)

/* Gives up on a reader that takes nothing for two seconds, until it does. Call before threads. */
void line_writer_never_stall(struct line_writer *writer);
/* Such a writer, while rationed, also waits for a slow reader no more than 1% of the time. */
void line_writer_ration_waits(struct line_writer *writer, bool rationed);

/* The line may wait until the next flush. */
void line_writer_add(struct line_writer *writer, const char *line, size_t bytes);
/* Returns the error. What could not be written waits on. */
int line_writer_flush(struct line_writer *writer);
/* Flushes for the last time, and counts the rest as lost. */
int line_writer_finish(struct line_writer *writer);
