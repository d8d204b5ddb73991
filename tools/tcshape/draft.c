// SPDX-License-Identifier: BSD-2-Clause
#include "draft.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static int copy_permissions(const char *from, int fd)
{
	struct stat old;

	if (stat(from, &old))
		return fchmod(fd, 0644);
	/* Only root may give a file away; anyone else's draft stays their own. */
	if (fchown(fd, old.st_uid, old.st_gid) && errno != EPERM)
		return -1;
	return fchmod(fd, old.st_mode & 0777);
}

int draft_write(struct draft *draft, const char *path, const json_t *value, struct error *error)
{
	if (!realpath(path, draft->target))
		snprintf(draft->target, sizeof(draft->target), "%s", path);
	snprintf(draft->path, sizeof(draft->path), "%.*s.XXXXXX", PATH_MAX, draft->target);

	CLEANUP(close) int fd = mkostemp(draft->path, O_CLOEXEC);

	if (fd < 0) {
		draft->path[0] = '\0';
		return error_errno(error, errno, "cannot make a new file beside %s", path);
	}

	CLEANUP(fclose) FILE *file = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");

	if (!file || copy_permissions(draft->target, fileno(file)) ||
	    json_dumpf(value, file, JSON_INDENT(4) | JSON_REAL_PRECISION(15)) ||
	    fputc('\n', file) < 0 || fflush(file) || fsync(fileno(file)))
		return error_errno(error, errno, "cannot write a new %s", path);
	return 0;
}

int draft_publish(struct draft *draft, struct error *error)
{
	if (rename(draft->path, draft->target))
		return error_errno(error, errno, "cannot replace %s", draft->target);
	draft->path[0] = '\0';
	return 0;
}

void draft_discard(struct draft *draft)
{
	if (draft->path[0])
		unlink(draft->path);
}
