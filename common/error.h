/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A failure in words, carried up to the one place that reports it. A function that takes a
 * struct error fills it exactly when it returns a negative errno or NULL, and does not log.
 */
#pragma once

#include "common/macro.h"

#include <errno.h>

struct error {
	char text[1024];
};

PRINTF(2, 3) void error_format(struct error *error, const char *format, ...);
PRINTF(3, 4) void error_format_errno(struct error *error, int code, const char *format, ...);
PRINTF(2, 3) void error_format_prefix(struct error *error, const char *format, ...);

/* Zeroed memory, or NULL with the error set. */
void *error_calloc(size_t bytes, struct error *error);

/* Each yields a negative errno, for `return error_set(...)`. `code` may have either sign. */
UNUSED static inline int error_negative(int code)
{
	if (code < 0)
		return code;
	return code > 0 ? -code : -EIO;
}

/* "TEXT" */
#define error_set(error, code, ...) (error_format(error, __VA_ARGS__), error_negative(code))
/* "TEXT: strerror(code)" */
#define error_errno(error, code, ...)                          \
	({                                                     \
		int code_ = error_negative(code);              \
		error_format_errno(error, code_, __VA_ARGS__); \
		code_;                                         \
	})
/* "TEXT: what the error said so far" */
#define error_prefix(error, code, ...) \
	(error_format_prefix(error, __VA_ARGS__), error_negative(code))
#define error_no_memory(error) error_set(error, ENOMEM, "out of memory")
