// SPDX-License-Identifier: BSD-2-Clause
#include "common/atomic_file.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

static int copy_permissions(const char *from, int fd)
{
	mode_t mask = umask(0);
	struct stat old;

	umask(mask);
	if (stat(from, &old))
		return fchmod(fd, 0666 & ~mask);
	/* Only root may give a file away; anyone else's draft stays their own. */
	if (fchown(fd, old.st_uid, old.st_gid) && errno != EPERM)
		return -1;
	return fchmod(fd, old.st_mode & 0777);
}

static int create(struct atomic_file *draft)
{
	snprintf(draft->path, sizeof(draft->path), "%.*s.%s", PATH_MAX, draft->target,
		 draft->sole ? "vnfnew" : "XXXXXX");
	if (!draft->sole)
		return mkostemp(draft->path, O_CLOEXEC);
	unlink(draft->path);
	return open(draft->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

int atomic_file_open(struct atomic_file *draft, const char *path, struct error *error)
{
	if (!realpath(path, draft->target))
		snprintf(draft->target, sizeof(draft->target), "%s", path);

	CLEANUP(close) int fd = create(draft);

	if (fd < 0) {
		draft->path[0] = '\0';
		return error_errno(error, errno, "cannot write a new file beside %s", path);
	}
	draft->file = copy_permissions(draft->target, fd) ? NULL : fdopen(fd, "w");
	if (!draft->file)
		return error_errno(error, errno, "cannot write %s", path);
	TAKE_FD(fd);
	return 0;
}

int atomic_file_open_in_place(struct atomic_file *draft, const char *path, struct error *error)
{
	snprintf(draft->target, sizeof(draft->target), "%s", path);
	draft->file = fopen(path, "we");
	return draft->file ? 0 : error_errno(error, errno, "cannot write %s", path);
}

static int close_file(struct atomic_file *draft, struct error *error)
{
	FILE *file = TAKE(draft->file);
	bool failed = fflush(file) || ferror(file) || (draft->path[0] && fsync(fileno(file)));

	if (fclose(file) || failed)
		return error_errno(error, errno ?: EIO, "cannot write %s", draft->target);
	return 0;
}

int atomic_file_write_json(struct atomic_file *draft, const char *path, const json_t *value,
			   size_t flags, struct error *error)
{
	int result = atomic_file_open(draft, path, error);

	if (result < 0)
		return result;
	if (json_dumpf(value, draft->file, flags) || fputc('\n', draft->file) < 0)
		return error_errno(error, errno ?: EIO, "cannot write %s", path);
	return close_file(draft, error);
}

int atomic_file_publish(struct atomic_file *draft, struct error *error)
{
	int result = draft->file ? close_file(draft, error) : 0;

	if (result < 0)
		return result;
	if (draft->path[0] && rename(draft->path, draft->target))
		return error_errno(error, errno, "cannot replace %s", draft->target);
	draft->path[0] = '\0';
	return 0;
}

void atomic_file_discard(struct atomic_file *draft)
{
	if (draft->file)
		fclose(TAKE(draft->file));
	if (draft->path[0])
		unlink(draft->path);
}
