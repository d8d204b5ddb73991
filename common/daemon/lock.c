// SPDX-License-Identifier: BSD-2-Clause
#include "common/daemon/lock.h"

#include "common/daemon/control.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

struct lock {
	const char *program;
	int fd;
	int name_fd; /* an abstract socket, which an instance with another /run sees too */
	char path[64];
};

static int refuse(const struct lock *lock, struct error *error)
{
	return error_set(
		error, EBUSY,
		"another %s is already running on this host's interfaces: stop it first, or change its file and run \"%s reload\"",
		lock->program, lock->program);
}

/* Any user can take the name, so it counts only in the hands of root. */
static int take_name(struct lock *lock, struct error *error)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	struct ucred holder;
	socklen_t size = sizeof(holder);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1, "vnfkit/%s", lock->program);
	lock->name_fd = fd;
	if (bind(fd, (const struct sockaddr *)&name, sizeof(name)) == 0)
		listen(fd, SOMAXCONN);
	else if (connect(fd, (const struct sockaddr *)&name, sizeof(name)) == 0 &&
		 getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &holder, &size) == 0 && holder.uid == 0)
		return refuse(lock, error);
	return 0;
}

/* Returns 1 if the last holder removed the file after we opened it. */
static int try_lock(struct lock *lock, struct error *error)
{
	CLEANUP(close) int fd = open(lock->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	struct stat status;

	if (fd < 0)
		return error_errno(error, errno, "cannot open %s", lock->path);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return refuse(lock, error);
	if (fstat(fd, &status) == 0 && !status.st_nlink)
		return 1;
	lock->fd = TAKE_FD(fd);
	return 0;
}

static int take(struct lock *lock, const char *program, struct error *error)
{
	struct stat namespace;
	int result;

	lock->program = program;
	if (stat("/proc/self/ns/net", &namespace) < 0)
		return error_errno(error, errno, "cannot tell the network namespace");
	if (mkdir(CONTROL_FOLDER, 0755) < 0 && errno != EEXIST)
		return error_errno(error, errno, "cannot make " CONTROL_FOLDER);
	snprintf(lock->path, sizeof(lock->path), CONTROL_FOLDER "/%s.net-%llu.lock", lock->program,
		 (unsigned long long)namespace.st_ino);
	while ((result = try_lock(lock, error)) > 0)
		;
	return result;
}

struct lock *lock_take(const char *program, struct error *error)
{
	CLEANUP(free) struct lock *lock = calloc(1, sizeof(*lock));
	int result = lock ? take(lock, program, error) : error_no_memory(error);

	if (result < 0)
		return NULL;
	if (take_name(lock, error) == 0)
		return TAKE(lock);
	lock_release(TAKE(lock));
	return NULL;
}

void lock_release(struct lock *lock)
{
	if (!lock)
		return;
	unlink(lock->path);
	close(lock->fd);
	close_cleanup(&lock->name_fd);
	free(lock);
}
