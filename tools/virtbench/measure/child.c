// SPDX-License-Identifier: BSD-2-Clause
#include "measure/child.h"

#include "measure/interrupt.h"
#include "common/text.h"
#include "common/config/units.h"
#include "common/virt/threads.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define POLL_MS 200
#define READ_BYTES 65536
/* Minutes of what a sender in the background prints while nothing reads it. */
#define PIPE_BYTES (256 << 10)
#define EXIT_CANNOT_RUN 127
#define QUOTED_MAX 300

enum {
	OUT,
	ERR,
	STREAMS
};

struct stream {
	int fd;
	char *text;
	size_t length;
};

struct child {
	pid_t pid; /* 0 once reaped */
	struct stream streams[STREAMS];
};

void output_clear(struct output *output)
{
	free(output->out);
	free(output->err);
	*output = (struct output){ 0 };
}

int output_failure(const struct output *output, struct error *error)
{
	const char *text = text_trim(output->err);
	const char *line = strcasestr(text, "error") ?: text + strlen(text);

	if (!*text)
		return error_set(error, EIO, "it exited with status %d", output->status);
	while (line > text && line[-1] != '\n')
		line--;
	return error_set(error, EIO, "%.*s", (int)MIN(strcspn(line, "\r\n"), QUOTED_MAX), line);
}

_Noreturn static void become(const char *const *argv, int cpu, const int *fds)
{
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	struct cpuset cpus = { 0 };

	cpuset_add(&cpus, cpu);
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_DFL);
	dup2(nothing, STDIN_FILENO);
	dup2(fds[OUT], STDOUT_FILENO);
	dup2(fds[ERR], STDERR_FILENO);
	if (cpu != ANY_CPU && thread_set_cpus(0, &cpus) < 0) {
		dprintf(STDERR_FILENO, "cannot run on CPU %d: %m\n", cpu);
		_exit(EXIT_CANNOT_RUN);
	}
	execvp(argv[0], (char *const *)argv);
	dprintf(STDERR_FILENO, "cannot run %s: %m\n", argv[0]);
	_exit(EXIT_CANNOT_RUN);
}

/* Returns the end to write to. */
static int open_stream(struct stream *stream)
{
	int ends[2];

	stream->fd = -1;
	stream->text = strdup("");
	if (!stream->text || pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
	stream->fd = ends[0];
	return ends[1];
}

struct child *child_start(const char *const *argv, int cpu, struct error *error)
{
	struct child *child = calloc(1, sizeof(*child));

	if (!child) {
		error_format(error, "out of memory");
		return NULL;
	}

	CLEANUP(close) int out = open_stream(&child->streams[OUT]);
	CLEANUP(close) int err = open_stream(&child->streams[ERR]);
	pid_t pid = out < 0 || err < 0 ? -1 : fork();

	if (pid < 0) {
		error_format_errno(error, errno, "cannot start %s", argv[0]);
		child_free(child);
		return NULL;
	}
	if (pid == 0)
		become(argv, cpu, (int[]){ out, err });
	setpgid(pid, pid);
	child->pid = pid;
	return child;
}

static int reap(struct child *child)
{
	int status = 0;

	kill(-child->pid, SIGKILL);
	waitpid(child->pid, &status, 0);
	child->pid = 0;
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void child_free(struct child *child)
{
	if (!child)
		return;
	if (child->pid)
		reap(child);
	for (int i = 0; i < STREAMS; i++) {
		close_cleanup(&child->streams[i].fd);
		free(child->streams[i].text);
	}
	free(child);
}

void child_kill(struct child *child)
{
	if (child->pid)
		kill(child->pid, SIGKILL);
}

static int read_stream(struct stream *stream, struct error *error)
{
	char *text = realloc(stream->text, stream->length + READ_BYTES + 1);

	if (!text)
		return error_no_memory(error);
	stream->text = text;

	ssize_t count = read(stream->fd, text + stream->length, READ_BYTES);

	if (count <= 0) {
		close(TAKE_FD(stream->fd));
		return 0;
	}
	stream->length += count;
	text[stream->length] = '\0';
	if (stream->length > OUTPUT_MAX_BYTES)
		return error_set(error, EFBIG, "it printed more than %d MiB",
				 OUTPUT_MAX_BYTES >> 20);
	return 0;
}

static bool streams_open(const struct child *child)
{
	return child->streams[OUT].fd >= 0 || child->streams[ERR].fd >= 0;
}

/* Leaves it unreaped, so that its id still names its process group. */
static bool has_exited(const struct child *child)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

/*
 * Reads what there is, and returns 1 when no more will come. The end of the pipes is not enough to
 * wait for: an SSH master connection keeps them open after the program has gone.
 */
static int pump(struct child *child, uint64_t start_ns, uint64_t timeout_ns, struct error *error)
{
	struct pollfd fds[STREAMS] = { { .fd = child->streams[OUT].fd, .events = POLLIN },
				       { .fd = child->streams[ERR].fd, .events = POLLIN } };
	bool exited = has_exited(child);
	int ready = poll(fds, STREAMS, exited ? 0 : streams_open(child) ? POLL_MS : 1);
	int result = interrupt_check(error);

	for (int i = 0; result == 0 && i < STREAMS; i++) {
		if (fds[i].revents)
			result = read_stream(&child->streams[i], error);
	}
	if (result < 0)
		return result;
	if (exited)
		return ready == 0;
	if (units_now_ns() - start_ns > timeout_ns)
		return error_set(error, ETIMEDOUT, "no answer in %s",
				 units_duration(timeout_ns).text);
	return 0;
}

static void collect(struct child *child, struct output *output)
{
	output->status = reap(child);
	output->out = TAKE(child->streams[OUT].text);
	output->err = TAKE(child->streams[ERR].text);
}

int child_wait_for_text(struct child *child, const char *text, uint64_t timeout_ns,
			struct error *error)
{
	uint64_t start_ns = units_now_ns();
	OUTPUT output = { 0 };
	int result = 0;

	while (result == 0) {
		if (strstr(child->streams[OUT].text, text))
			return 0;
		result = pump(child, start_ns, timeout_ns, error);
	}
	if (result < 0)
		return result;
	collect(child, &output);
	return output_failure(&output, error);
}

int child_finish(struct child *child, uint64_t timeout_ns, struct output *output,
		 struct error *error)
{
	uint64_t start_ns = units_now_ns();
	int result = 0;

	while (result == 0)
		result = pump(child, start_ns, timeout_ns, error);
	if (result < 0)
		return result;
	collect(child, output);
	return 0;
}
