// SPDX-License-Identifier: BSD-2-Clause
#include "common/sysfs.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

/* A path that is too long becomes "", which no call finds. */
#define FORMAT_PATH(path, format)                                        \
	do {                                                             \
		va_list args;                                            \
		va_start(args, format);                                  \
		if (vsnprintf(path, PATH_MAX, format, args) >= PATH_MAX) \
			(path)[0] = '\0';                                \
		va_end(args);                                            \
	} while (0)

static int read_path(const char *path, char *buffer, size_t size)
{
	CLEANUP(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t length = fd < 0 ? -1 : read(fd, buffer, size - 1);

	buffer[MAX(length, 0)] = '\0';
	if (length < 0)
		return error_negative(errno);
	length = strlen(buffer);
	if (length && buffer[length - 1] == '\n')
		buffer[length - 1] = '\0';
	return 0;
}

int sysfs_read(char *buffer, size_t size, const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return read_path(path, buffer, size);
}

long long sysfs_number(long long fallback, const char *format, ...)
{
	char path[PATH_MAX], text[32], *end;

	FORMAT_PATH(path, format);
	if (read_path(path, text, sizeof(text)) < 0)
		return fallback;

	long long number = strtoll(text, &end, 10);

	return end == text ? fallback : number;
}

DIR *sysfs_open_folder(const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return opendir(path);
}

FILE *sysfs_open(const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return fopen(path, "re");
}

uint64_t sysfs_kib_after(const char *text, const char *key)
{
	const char *at = strstr(text, key);
	unsigned long long kib = at ? strtoull(at + strlen(key), NULL, 10) : 0;

	return kib <= SYSFS_KIB_MAX ? 1024 * kib : 0;
}

long sysfs_numbered(const char *text, const char *prefix, const char *suffix)
{
	size_t length = strlen(prefix);
	char *end;

	if (strncmp(text, prefix, length) != 0 || !isdigit((unsigned char)text[length]))
		return -1;

	long number = strtol(text + length, &end, 10);
	bool ends_well = *suffix ? strncmp(end, suffix, strlen(suffix)) == 0 : !*end;

	return ends_well && number <= INT_MAX ? number : -1;
}
