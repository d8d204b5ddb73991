/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A failure in words, carried up to the one place that reports it. A function that takes a
 * struct error fills it exactly when it returns a negative errno or NULL, and does not log.
 */
#pragma once

#include "common/macro.h"

#include <errno.h>
#include <string.h>

struct error {
	char text[1024];
};

/* "TEXT: cause", or "TEXT" if `cause` is NULL. */
PRINTF(3, 4) void error_compose(struct error *error, const char *cause, const char *format, ...);

#define error_format(error, ...) error_compose(error, NULL, __VA_ARGS__)
#define error_format_errno(error, code, ...) error_compose(error, strerror(abs(code)), __VA_ARGS__)
#define error_format_prefix(error, ...) error_compose(error, (error)->text, __VA_ARGS__)

/* For a function that returns a pointer: `return error_null(...)`. */
#define error_null(error, ...) (error_format(error, __VA_ARGS__), NULL)
#define error_null_errno(error, code, ...) (error_format_errno(error, code, __VA_ARGS__), NULL)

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
