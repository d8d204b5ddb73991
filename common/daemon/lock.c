// SPDX-License-Identifier: BSD-2-Clause
/*
 * The lock is the name of an abstract socket. That belongs to the network namespace, whatever /run
 * an instance sees, and it ends with the process.
 */
#include "common/daemon/daemon.h"

#include <sys/un.h>

/* Any user can take the name, so it counts only in the hands of root or of our own user. */
static bool holder_counts(const struct sockaddr_un *name)
{
	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct ucred holder;
	socklen_t size = sizeof(holder);

	return connect(fd, (const struct sockaddr *)name, sizeof(*name)) == 0 &&
	       getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &holder, &size) == 0 &&
	       (holder.uid == 0 || holder.uid == geteuid());
}

int daemon_lock(const char *program, struct error *error)
{
	CLEANUP(close) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "vnfkit/%s", program);

	int result = bind(fd, (const struct sockaddr *)&name, sizeof(name));

	if (result < 0 && errno == EADDRINUSE) {
		if (holder_counts(&name))
			return error_set(
				error, EBUSY,
				"another %s is already running in this network namespace: stop it first, or change its file and run \"%s reload\"",
				program, program);
		log_warning("a stranger holds the socket @vnfkit/%s, so a second %s goes unnoticed",
			    program, program);
		/* Given no name, the kernel makes one up. */
		result = bind(fd, (const struct sockaddr *)&name, sizeof(name.sun_family));
	}
	if (result < 0 || listen(fd, SOMAXCONN) < 0)
		return error_errno(error, errno, "cannot take the lock");
	return TAKE_FD(fd);
}
