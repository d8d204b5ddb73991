// SPDX-License-Identifier: BSD-2-Clause
#include "lock.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/file.h>
#include <sys/stat.h>

#define LOCK_FOLDER "/run/vnfkit"

struct lock {
	int fd;
	char path[64];
};

/* Returns 1 if the last holder removed the file after we opened it. */
static int try_lock(struct lock *lock, struct error *error)
{
	CLEANUP(close) int fd = open(lock->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	struct stat status;

	if (fd < 0)
		return error_errno(error, errno, "cannot open %s", lock->path);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0)
		return error_set(
			error, EBUSY,
			"another lbd is already running on this host's interfaces: stop it first, or change its file and run \"lbd reload\"");
	if (fstat(fd, &status) == 0 && !status.st_nlink)
		return 1;
	lock->fd = TAKE_FD(fd);
	return 0;
}

static int take(struct lock *lock, struct error *error)
{
	struct stat namespace;
	int result;

	if (stat("/proc/self/ns/net", &namespace) < 0)
		return error_errno(error, errno, "cannot tell the network namespace");
	if (mkdir(LOCK_FOLDER, 0755) < 0 && errno != EEXIST)
		return error_errno(error, errno, "cannot make " LOCK_FOLDER);
	snprintf(lock->path, sizeof(lock->path), LOCK_FOLDER "/lbd.net-%llu.lock",
		 (unsigned long long)namespace.st_ino);
	while ((result = try_lock(lock, error)) > 0)
		;
	return result;
}

struct lock *lock_take(struct error *error)
{
	CLEANUP(free) struct lock *lock = calloc(1, sizeof(*lock));
	int result = lock ? take(lock, error) : error_no_memory(error);

	return result < 0 ? NULL : TAKE(lock);
}

void lock_release(struct lock *lock)
{
	if (!lock)
		return;
	unlink(lock->path);
	close(lock->fd);
	free(lock);
}
