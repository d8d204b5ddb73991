// SPDX-License-Identifier: BSD-2-Clause
#include "measure/child.h"

#include "measure/interrupt.h"
#include "common/text.h"
#include "common/config/units.h"
#include "common/virt/threads.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define POLL_MS 200
/* Minutes of what a sender in the background prints while nothing reads it. */
#define PIPE_BYTES (256 << 10)
#define EXIT_CANNOT_RUN 127
#define QUOTED_MAX 300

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

_Noreturn static void become(const char *const *argv, int cpu, int out, int err)
{
	int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	struct cpuset cpus = { 0 };

	cpuset_add(&cpus, cpu);
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_DFL);
	dup2(nothing, STDIN_FILENO);
	dup2(out, STDOUT_FILENO);
	dup2(err, STDERR_FILENO);
	if (cpu != ANY_CPU && thread_set_cpus(0, &cpus) < 0) {
		dprintf(STDERR_FILENO, "cannot run on CPU %d: %m\n", cpu);
		_exit(EXIT_CANNOT_RUN);
	}
	execvp(argv[0], (char *const *)argv);
	dprintf(STDERR_FILENO, "cannot run %s: %m\n", argv[0]);
	_exit(EXIT_CANNOT_RUN);
}

static void close_pipe_cleanup(int (*ends)[2])
{
	close_cleanup(&(*ends)[0]);
	close_cleanup(&(*ends)[1]);
}

int child_start(struct child *child, const char *const *argv, int cpu, struct error *error)
{
	CLEANUP(close_pipe) int out[2] = { -1, -1 }, err[2] = { -1, -1 };
	struct output *output = &child->output;

	/* Room for a byte too many. Only the pages that are written to cost anything. */
	*output = (struct output){ malloc(OUTPUT_MAX_BYTES + 2), malloc(OUTPUT_MAX_BYTES + 2), 0 };
	if (!output->out || !output->err || pipe2(out, O_CLOEXEC) < 0 || pipe2(err, O_CLOEXEC) < 0)
		return error_errno(error, errno, "cannot start %s", argv[0]);
	*output->out = *output->err = '\0';
	fcntl(out[0], F_SETPIPE_SZ, PIPE_BYTES);
	fcntl(err[0], F_SETPIPE_SZ, PIPE_BYTES);

	pid_t pid = fork();

	if (pid < 0)
		return error_errno(error, errno, "cannot start %s", argv[0]);
	if (pid == 0)
		become(argv, cpu, out[1], err[1]);
	setpgid(pid, pid);
	child->pid = pid;
	child->pipes[0] = (struct pollfd){ .fd = TAKE_FD(out[0]), .events = POLLIN };
	child->pipes[1] = (struct pollfd){ .fd = TAKE_FD(err[0]), .events = POLLIN };
	return 0;
}

static void reap(struct child *child)
{
	int status = 0;

	kill(-child->pid, SIGKILL);
	waitpid(child->pid, &status, 0);
	close_cleanup(&child->pipes[0].fd);
	close_cleanup(&child->pipes[1].fd);
	child->pid = 0;
	child->output.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void child_clear(struct child *child)
{
	if (child->pid)
		reap(child);
	output_clear(&child->output);
}

/* Waits a little for more output, and takes it. Returns whether there was news of either pipe. */
static bool read_pipes(struct child *child, int wait_ms)
{
	bool news = poll(child->pipes, 2, wait_ms) > 0;

	for (int i = 0; news && i < 2; i++) {
		char *end = (i ? child->output.err : child->output.out) + child->lengths[i];

		if (!child->pipes[i].revents)
			continue;

		ssize_t count =
			read(child->pipes[i].fd, end, OUTPUT_MAX_BYTES + 1 - child->lengths[i]);

		if (count <= 0)
			close(TAKE_FD(child->pipes[i].fd));
		child->lengths[i] += MAX(count, 0);
		end[MAX(count, 0)] = '\0';
	}
	return news;
}

/* Leaves it unreaped, so that its id still names its process group. */
static bool has_exited(const struct child *child)
{
	siginfo_t info = { 0 };

	return waitid(P_PID, child->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

/* The end of the pipes is not enough to wait for: an SSH master connection keeps them open. */
int child_wait(struct child *child, const char *text, uint64_t timeout_ns, struct error *error)
{
	uint64_t end_ns = units_now_ns() + timeout_ns;

	while (!text || !strstr(child->output.out, text)) {
		bool exited = has_exited(child),
		     open = child->pipes[0].fd >= 0 || child->pipes[1].fd >= 0;
		bool news = read_pipes(child, exited ? 0 : open ? POLL_MS : 1);

		if (interrupt_check(error) < 0)
			return -EINTR;
		if (MAX(child->lengths[0], child->lengths[1]) > OUTPUT_MAX_BYTES)
			return error_set(error, EFBIG, "it printed more than %d MiB",
					 OUTPUT_MAX_BYTES >> 20);
		if (exited && !news) {
			reap(child);
			return text ? output_failure(&child->output, error) : 0;
		}
		if (!exited && units_now_ns() > end_ns)
			return error_set(error, ETIMEDOUT, "no answer in %s",
					 units_duration(timeout_ns).text);
	}
	return 0;
}
