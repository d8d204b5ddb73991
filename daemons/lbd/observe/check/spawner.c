// SPDX-License-Identifier: BSD-2-Clause
#include "observe/check/spawner.h"

#include "common/daemon/privilege.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pwd.h>
#include <signal.h>
#include <stdbool.h>
#include <stdnoreturn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define NOBODY 65534
#define READY_WAIT_MS 30000
#define REQUESTS_FD (STDERR_FILENO + 1)
#define GONE "the process that starts the programs of checks has ended: restart lbd"

struct spawner {
	pid_t pid;
	int requests;
	bool greeted;
	struct error fault; /* empty if there is none */
};

/* A message of one byte that carries a descriptor. It points into itself. */
struct parcel {
	struct msghdr message;
	struct iovec data;
	char byte;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct cmsghdr *parcel_init(struct parcel *parcel)
{
	*parcel = (struct parcel){ .message = { .msg_iov = &parcel->data,
						.msg_iovlen = 1,
						.msg_control = parcel->control,
						.msg_controllen = sizeof(parcel->control) },
				   .data = { &parcel->byte, 1 } };
	return (struct cmsghdr *)parcel->control;
}

/* With lbd's own user, a program could signal lbd, read its secrets and use its control socket. */
static int change_user(struct error *error)
{
	const struct passwd *entry = getpwnam(SPAWNER_USER) ?: getpwnam("nobody");
	uid_t uid = entry ? entry->pw_uid : NOBODY;
	gid_t gid = entry ? entry->pw_gid : NOBODY;
	const char *name = entry ? entry->pw_name : "nobody";
	uid_t own = geteuid();

	if (!uid || !gid)
		return error_set(error, EPERM, "the user %s has root's id or group", name);
	if (uid == own)
		return error_set(error, EPERM, "programs run as %s, so lbd needs another user",
				 name);
	if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(own, uid, own) < 0)
		return error_errno(error, errno,
				   "cannot become %s (start lbd with CAP_SETUID and CAP_SETGID)",
				   name);
	return 0;
}

static int confine(struct error *error)
{
	int null =
		open("/dev/null", O_RDWR); /* NOLINT(android-cloexec-open): programs inherit it */

	for (int fd = 0; fd < REQUESTS_FD; fd++) {
		if (null < 0 || dup2(null, fd) < 0)
			return error_errno(error, errno, "cannot open /dev/null");
	}
	closefrom(REQUESTS_FD + 1);
	setsid();
	prctl(PR_SET_NAME, "lbd-checks", 0, 0, 0);
	if (change_user(error) < 0)
		return -EPERM;
	/* Its memory is a copy of lbd's, with the secrets of the config. */
	prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
	return privilege_keep_only(0, error);
}

/* Returns false when lbd has gone. */
static bool serve_one(void)
{
	struct parcel parcel;
	const struct cmsghdr *header = parcel_init(&parcel);
	int channel;

	if (recvmsg(REQUESTS_FD, &parcel.message, MSG_CMSG_CLOEXEC) <= 0)
		return false;
	if (header->cmsg_type != SCM_RIGHTS || header->cmsg_len != CMSG_LEN(sizeof(channel)))
		return true;
	memcpy(&channel, CMSG_DATA(header), sizeof(channel));
	if (fork() == 0) {
		close(REQUESTS_FD);
		supervisor_run(channel);
		_exit(EXIT_SUCCESS);
	}
	close(channel);
	return true;
}

static noreturn void serve(int requests)
{
	struct error fault = { "" };

	if (dup2(requests, REQUESTS_FD) < 0)
		_exit(EXIT_FAILURE);

	int result = confine(&fault);

	signal(SIGCHLD, SIG_IGN);
	send(REQUESTS_FD, &fault, sizeof(fault), MSG_NOSIGNAL);
	while (result == 0 && serve_one())
		continue;
	_exit(EXIT_SUCCESS);
}

/* The child keeps every signal blocked: one that is meant for lbd may be sent to all of its name.
 */
static int fork_spawner(struct spawner *spawner)
{
	sigset_t all, before;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_negative(errno);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	spawner->pid = fork();
	if (spawner->pid == 0) {
		close(ends[0]);
		serve(ends[1]);
	}

	int result = spawner->pid < 0 ? error_negative(errno) : 0;

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	close(ends[1]);
	spawner->requests = ends[0];
	return result;
}

struct spawner *spawner_start(void)
{
	struct spawner *spawner = malloc(sizeof(*spawner));

	if (!spawner)
		return NULL;
	*spawner = (struct spawner){ .requests = -1 };

	int result = fork_spawner(spawner);

	if (result < 0)
		error_format_errno(&spawner->fault, result, "cannot start a process");
	spawner->greeted = result < 0;
	return spawner;
}

void spawner_free(struct spawner *spawner)
{
	if (!spawner)
		return;
	close_cleanup(&spawner->requests);
	if (spawner->pid > 0 && kill(spawner->pid, SIGKILL) == 0)
		waitpid(spawner->pid, NULL, 0);
	free(spawner);
}

int spawner_check(struct spawner *spawner, struct error *error)
{
	struct pollfd requests = { spawner->requests, .events = POLLIN };

	if (!spawner->greeted && poll(&requests, 1, READY_WAIT_MS) <= 0)
		return error_set(error, ETIMEDOUT, "the look-up of the user %s has not ended",
				 SPAWNER_USER);
	if (!spawner->greeted)
		recv(spawner->requests, &spawner->fault, sizeof(spawner->fault), MSG_DONTWAIT);
	spawner->greeted = true;
	if (*spawner->fault.text)
		return error_set(error, EPERM, "%s", spawner->fault.text);
	return poll(&requests, 1, 0) > 0 ? error_set(error, EPIPE, GONE) : 0;
}

static int hand_over(struct spawner *spawner, int channel)
{
	struct parcel parcel;
	struct cmsghdr *header = parcel_init(&parcel);

	header->cmsg_len = CMSG_LEN(sizeof(channel));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &channel, sizeof(channel));
	if (sendmsg(spawner->requests, &parcel.message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
		return 0;
	return errno == ECONNRESET ? -EPIPE : error_negative(errno);
}

int spawner_run(struct spawner *spawner, const struct run_request *request)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return error_negative(errno);

	CLEANUP(close) int ours = ends[0];
	CLEANUP(close) int theirs = ends[1];

	if (send(ours, request, sizeof(*request), MSG_NOSIGNAL) < 0)
		return error_negative(errno);
	return hand_over(spawner, theirs) ?: TAKE_FD(ours);
}
