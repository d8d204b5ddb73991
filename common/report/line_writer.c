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

#define MAX_WAIT_MS 2000
#define REST_PER_WAIT 100

/* A terminal that polls as writable may take only part of a write, and then block. */
void line_writer_never_stall(struct line_writer *writer)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", writer->fd);
	if (!writer->never_stalls && isatty(writer->fd)) {
		int ours = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

		writer->fd = ours < 0 ? writer->fd : ours;
	}
	writer->never_stalls = true;
}

void line_writer_ration_waits(struct line_writer *writer, bool rationed)
{
	pthread_mutex_lock(&writer->lock);
	/* The reader may only have been slow. */
	if (writer->rationed && !rationed && writer->error == -EAGAIN)
		__atomic_store_n(&writer->error, 0, __ATOMIC_RELAXED);
	writer->rationed = rationed;
	pthread_mutex_unlock(&writer->lock);
}

/* Returns as poll() does. */
static int await_reader(struct line_writer *writer)
{
	struct pollfd reader = { .fd = writer->fd, .events = POLLOUT };
	int ready = poll(&reader, 1, writer->never_stalls ? 0 : -1);

	if (ready || writer->error == -EAGAIN)
		return ready;
	if (!writer->rationed)
		return poll(&reader, 1, MAX_WAIT_MS);

	uint64_t start_ns = units_now_ns(), ration_full_ns = MAX(writer->ration_full_ns, start_ns);
	uint64_t spent_ms = (ration_full_ns - start_ns) / REST_PER_WAIT / NS_PER_MS;

	if (spent_ms >= MAX_WAIT_MS)
		return 0;
	ready = poll(&reader, 1, MAX_WAIT_MS - (int)spent_ms);
	writer->ration_full_ns = ration_full_ns + (units_now_ns() - start_ns) * REST_PER_WAIT;
	return ready;
}

/*
 * O_NONBLOCK would reach everyone who shares the descriptor. A pipe that polls as writable takes
 * PIPE_BUF bytes without waiting.
 */
static int write_some(struct line_writer *writer)
{
	int ready = await_reader(writer);

	if (!ready)
		return -EAGAIN;

	ssize_t written =
		ready < 0 ? -1 : write(writer->fd, writer->waiting, writer->waiting_bytes);

	if (written < 0)
		return errno == EINTR || errno == EAGAIN ? 0 : -errno;
	writer->waiting_bytes -= written;
	memmove(writer->waiting, writer->waiting + written, writer->waiting_bytes);
	return 0;
}

static int flush_locked(struct line_writer *writer)
{
	sigset_t broken_pipe, before;
	int result = 0;

	if (!writer->waiting_bytes)
		return 0;
	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
	while (writer->waiting_bytes && !result)
		result = write_some(writer);
	if (result == -EPIPE)
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){});
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	__atomic_store_n(&writer->error, result, __ATOMIC_RELAXED);
	return result;
}

static bool has_room(const struct line_writer *writer, size_t bytes)
{
	return bytes <= sizeof(writer->waiting) - writer->waiting_bytes;
}

bool line_writer_add(struct line_writer *writer, const char *line, size_t bytes)
{
	pthread_mutex_lock(&writer->lock);
	if (!has_room(writer, bytes))
		flush_locked(writer);

	bool fits = has_room(writer, bytes);

	if (fits) {
		memcpy(writer->waiting + writer->waiting_bytes, line, bytes);
		writer->waiting_bytes += bytes;
	}
	__atomic_fetch_add(&writer->lost_lines, !fits, __ATOMIC_RELAXED);
	pthread_mutex_unlock(&writer->lock);
	return fits;
}

int line_writer_flush(struct line_writer *writer)
{
	pthread_mutex_lock(&writer->lock);

	int result = flush_locked(writer);

	pthread_mutex_unlock(&writer->lock);
	return result;
}

int line_writer_finish(struct line_writer *writer)
{
	pthread_mutex_lock(&writer->lock);

	int result = flush_locked(writer);

	for (; writer->waiting_bytes; writer->waiting_bytes--)
		__atomic_fetch_add(&writer->lost_lines,
				   writer->waiting[writer->waiting_bytes - 1] == '\n',
				   __ATOMIC_RELAXED);
	pthread_mutex_unlock(&writer->lock);
	return result;
}

uint64_t line_writer_lost_lines(const struct line_writer *writer)
{
	return __atomic_load_n(&writer->lost_lines, __ATOMIC_RELAXED);
}

int line_writer_error(const struct line_writer *writer)
{
	return __atomic_load_n(&writer->error, __ATOMIC_RELAXED);
}
