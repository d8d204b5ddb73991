// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/line_writer.h"

#include "common/config/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_MS 2000
#define REST_PER_WAIT 100

/* A terminal that polls as writable may take only part of a write, and then block. */
void line_writer_never_stall(struct line_writer *sink)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", sink->fd);
	if (!sink->impatient && isatty(sink->fd)) {
		int ours = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

		sink->fd = ours < 0 ? sink->fd : ours;
	}
	sink->impatient = true;
}

void line_writer_hurry(struct line_writer *sink, bool hurried)
{
	pthread_mutex_lock(&sink->lock);
	/* The reader may only have been slow. */
	if (sink->hurried && !hurried && sink->trouble == -EAGAIN)
		__atomic_store_n(&sink->trouble, 0, __ATOMIC_RELAXED);
	sink->hurried = hurried;
	pthread_mutex_unlock(&sink->lock);
}

/* Returns as poll() does. */
static int await_reader(struct line_writer *sink)
{
	struct pollfd reader = { .fd = sink->fd, .events = POLLOUT };
	int ready = poll(&reader, 1, sink->impatient ? 0 : -1);

	if (ready || sink->trouble == -EAGAIN)
		return ready;
	if (!sink->hurried)
		return poll(&reader, 1, PATIENCE_MS);

	uint64_t start_ns = units_now_ns(), repaid_ns = MAX(sink->repaid_ns, start_ns);
	uint64_t spent_ms = (repaid_ns - start_ns) / REST_PER_WAIT / NS_PER_MS;

	if (spent_ms >= PATIENCE_MS)
		return 0;
	ready = poll(&reader, 1, PATIENCE_MS - (int)spent_ms);
	sink->repaid_ns = repaid_ns + (units_now_ns() - start_ns) * REST_PER_WAIT;
	return ready;
}

/*
 * O_NONBLOCK would reach everyone who shares the descriptor. A pipe that polls as writable takes
 * PIPE_BUF bytes without waiting.
 */
static int write_some(struct line_writer *sink)
{
	int ready = await_reader(sink);

	if (!ready)
		return -EAGAIN;

	ssize_t written = ready < 0 ? -1 : write(sink->fd, sink->waiting, sink->waiting_bytes);

	if (written < 0)
		return errno == EINTR || errno == EAGAIN ? 0 : -errno;
	sink->waiting_bytes -= written;
	memmove(sink->waiting, sink->waiting + written, sink->waiting_bytes);
	return 0;
}

static int flush_locked(struct line_writer *sink)
{
	sigset_t broken_pipe, before;
	int result = 0;

	if (!sink->waiting_bytes)
		return 0;
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
	while (sink->waiting_bytes && !result)
		result = write_some(sink);
	if (result == -EPIPE)
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){});
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	__atomic_store_n(&sink->trouble, result, __ATOMIC_RELAXED);
	return result;
}

static bool has_room(const struct line_writer *sink, size_t bytes)
{
	return bytes <= sizeof(sink->waiting) - sink->waiting_bytes;
}

bool line_writer_add(struct line_writer *sink, const char *line, size_t bytes)
{
	pthread_mutex_lock(&sink->lock);
	if (!has_room(sink, bytes))
		flush_locked(sink);

	bool fits = has_room(sink, bytes);

	if (fits) {
		memcpy(sink->waiting + sink->waiting_bytes, line, bytes);
		sink->waiting_bytes += bytes;
	}
	__atomic_fetch_add(&sink->lost_lines, !fits, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&sink->lock);
	return fits;
}

int line_writer_flush(struct line_writer *sink)
{
	pthread_mutex_lock(&sink->lock);

	int result = flush_locked(sink);

	pthread_mutex_unlock(&sink->lock);
	return result;
}

int line_writer_finish(struct line_writer *sink)
{
	pthread_mutex_lock(&sink->lock);

	int result = flush_locked(sink);

	for (; sink->waiting_bytes; sink->waiting_bytes--)
		__atomic_fetch_add(&sink->lost_lines,
				   sink->waiting[sink->waiting_bytes - 1] == '\n',
				   __ATOMIC_RELAXED);
	pthread_mutex_unlock(&sink->lock);
	return result;
}

uint64_t line_writer_lost_lines(const struct line_writer *sink)
{
	return __atomic_load_n(&sink->lost_lines, __ATOMIC_RELAXED);
}

int line_writer_trouble(const struct line_writer *sink)
{
	return __atomic_load_n(&sink->trouble, __ATOMIC_RELAXED);
}
