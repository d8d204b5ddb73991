// SPDX-License-Identifier: BSD-2-Clause
#include "observe/check/supervisor.h"

#include "common/config/units.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdnoreturn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define EXIT_CANNOT_RUN 127

DEFINE_CLEANUP(DIR *, closedir)

static void point_at(struct check_words *words, char *pointers[CHECK_COMMAND_MAX_BYTES + 1])
{
	char *end = words->text + MIN(words->length, sizeof(words->text));

	words->text[sizeof(words->text) - 1] = '\0';
	for (char *word = words->text; word < end; word += strlen(word) + 1)
		*pointers++ = word;
	*pointers = NULL;
}

/* Undoes what a daemon sets and a program does not expect. */
static void reset_process(void)
{
	struct rlimit files;
	sigset_t none;

	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = MIN(files.rlim_cur, FD_SETSIZE);
		setrlimit(RLIMIT_NOFILE, &files);
	}
}

static noreturn void run_program(struct run_request *request, int output)
{
	char *arguments[CHECK_COMMAND_MAX_BYTES + 1], *environment[CHECK_COMMAND_MAX_BYTES + 1];
	uid_t user = geteuid();

	point_at(&request->arguments, arguments);
	point_at(&request->environment, environment);
	if (dup2(output, STDOUT_FILENO) < 0 || dup2(output, STDERR_FILENO) < 0 || !arguments[0])
		_exit(EXIT_CANNOT_RUN);
	closefrom(STDERR_FILENO + 1);
	reset_process();
	if (setsid() >= 0 && setresuid(user, user, user) == 0 && chdir("/") == 0)
		execve(arguments[0], arguments, environment);

	int error = errno;

	dprintf(STDERR_FILENO, "cannot run it as user %u: %s%s", user, strerror(error),
		error == ENOEXEC || error == ENOENT ? "; is its #! line right, and without a CR?"
						    : "");
	_exit(EXIT_CANNOT_RUN);
}

/* Returns what read() does. */
static ssize_t read_output(int output, struct run_result *result)
{
	char piece[4096];
	ssize_t length = read(output, piece, sizeof(piece));

	if (length > 0 && result->printed < sizeof(result->output))
		memcpy(result->output + result->printed, piece,
		       MIN((size_t)length, sizeof(result->output) - result->printed));
	result->printed += MAX(length, 0);
	return length;
}

static enum run_end watch(pid_t program, int output, int channel, uint64_t timeout_ns,
			  struct run_result *result)
{
	CLEANUP(close) int exit_fd = (int)syscall(SYS_pidfd_open, program, 0);
	struct pollfd fds[] = { { exit_fd, .events = POLLIN },
				{ output, .events = POLLIN },
				{ channel, .events = POLLIN } };
	uint64_t end_ns = units_now_ns() + timeout_ns;

	while (exit_fd >= 0 && result->printed <= RUN_OUTPUT_MAX_BYTES) {
		uint64_t now_ns = units_now_ns();

		if (now_ns >= end_ns || fds[2].revents)
			return RUN_TOO_LONG;
		if (poll(fds, ARRAY_SIZE(fds), (int)((end_ns - now_ns) / NS_PER_MS) + 1) < 0)
			break;
		/* A pipe holds a bounded amount, and what it holds was printed before the exit. */
		if (fds[1].revents && read_output(output, result) <= 0)
			fds[1].fd = -1;
		else if (!fds[1].revents && fds[0].revents)
			return RUN_EXITED;
	}
	result->code = errno;
	return result->printed > RUN_OUTPUT_MAX_BYTES ? RUN_TOO_LOUD : RUN_NOT_STARTED;
}

/* Returns whether it found any. */
static bool end_children(void)
{
	CLEANUP(closedir) DIR *processes = opendir("/proc");
	bool found = false;

	for (const struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		/* This succeeds only for a child, whose id stays its own until we have waited. */
		if (pid > 0 &&
		    waitid(P_PID, pid, &(siginfo_t){}, WEXITED | WNOHANG | WNOWAIT) == 0 &&
		    kill(pid, SIGKILL) == 0)
			found |= waitpid(pid, NULL, 0) == pid;
	}
	return found;
}

/* Returns the program's wait status. Its orphans are ours, also those that left its group. */
static int end_all(pid_t program)
{
	int status = 0;

	kill(program, SIGKILL);
	kill(-program, SIGKILL);
	waitpid(program, &status, 0);
	while (waitpid(-program, NULL, 0) > 0)
		continue;
	for (pid_t ended; (ended = waitpid(-1, NULL, WNOHANG)) >= 0;) {
		if (!ended && !end_children())
			break;
	}
	return status;
}

static struct run_result supervise(struct run_request *request, int channel)
{
	struct run_result result = {};
	int output[2];
	pid_t program = pipe2(output, O_CLOEXEC) < 0 ? -1 : fork();

	if (program < 0)
		return (struct run_result){ RUN_NOT_STARTED, .code = errno };
	if (program == 0)
		run_program(request, output[1]);
	close(output[1]);
	result.end = watch(program, output[0], channel, request->timeout_ns, &result);

	int status = end_all(program);

	if (result.end == RUN_EXITED)
		result.code = status;
	return result;
}

void supervisor_run(int channel)
{
	struct run_request request;

	signal(SIGCHLD, SIG_DFL);
	prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
	if (recv(channel, &request, sizeof(request), 0) != sizeof(request))
		return;

	struct run_result result = supervise(&request, channel);

	send(channel, &result, sizeof(result), MSG_NOSIGNAL);
}
