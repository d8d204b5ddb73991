/* SPDX-License-Identifier: BSD-2-Clause */
/* The small files of /sys and /proc, sysctls too. Each function takes its path as a printf format.
 */
#pragma once

#include "common/error.h"

#include <dirent.h>
#include <stdint.h>

#define SYSFS_KIB_MAX (1ULL << 50)

DEFINE_CLEANUP(DIR *, closedir)

/* Reads the start of a file as a string without its last newline. Returns a negative errno or 0. */
PRINTF(3, 4) int sysfs_read(char *buffer, size_t size, const char *format, ...);
/* The number in a file, or `fallback`. */
PRINTF(2, 3) long long sysfs_number(long long fallback, const char *format, ...);
PRINTF(1, 2) DIR *sysfs_open_folder(const char *format, ...);
PRINTF(1, 2) FILE *sysfs_open(const char *format, ...);

/* In bytes, the size that follows `key`, as in meminfo. 0 if it is absent or beyond all machines.
 */
uint64_t sysfs_kib_after(const char *text, const char *key);

/* N if `text` is PREFIX, a number N, and then starts with SUFFIX ("" for the end); else -1. */
long sysfs_numbered(const char *text, const char *prefix, const char *suffix);
