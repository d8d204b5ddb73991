// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/line_writer.h"

#include "common/config/units.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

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
		writer->error = 0;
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

/* A pipe that polls as writable takes PIPE_BUF bytes without waiting. */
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
	writer->error = result;
	return result;
}

static bool has_room(const struct line_writer *writer, size_t bytes)
{
	return bytes <= sizeof(writer->waiting) - writer->waiting_bytes;
}

void line_writer_add(struct line_writer *writer, const char *line, size_t bytes)
{
	pthread_mutex_lock(&writer->lock);
	if (!has_room(writer, bytes))
		flush_locked(writer);
	if (has_room(writer, bytes)) {
		memcpy(writer->waiting + writer->waiting_bytes, line, bytes);
		writer->waiting_bytes += bytes;
	} else {
		writer->lost_lines++;
	}
	pthread_mutex_unlock(&writer->lock);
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

	while (writer->waiting_bytes)
		writer->lost_lines += writer->waiting[--writer->waiting_bytes] == '\n';
	pthread_mutex_unlock(&writer->lock);
	return result;
}
