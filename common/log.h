/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One line on stderr for each message, as "PROGRAM: warning: text", or with a syslog priority under
 * journald. Control characters are replaced, so foreign text can be logged as it is. Any thread.
 */
#pragma once

#include "common/error.h"

/* The values are syslog's. */
enum log_level {
	LOG_LEVEL_ERROR = 3,
	LOG_LEVEL_WARNING = 4,
	LOG_LEVEL_INFO = 6,
};

/* From now on, messages that nobody reads are dropped and counted. Call it before any thread
 * starts. */
void log_never_stall(void);

PRINTF(2, 3) void log_message(enum log_level level, const char *format, ...);

#define log_error(...) log_message(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_message(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_message(LOG_LEVEL_INFO, __VA_ARGS__)

/*
 * Hides libbpf's messages unless VNFKIT_DEBUG is set in the environment: it also warns of failures
 * that we expect, or word better.
 */
void log_quieten_libbpf(void);

/*
 * Logs a lasting fault when it begins, changes or ends, and not each time that it is met. `last`
 * remembers it, and starts empty. `now` is NULL or empty if all is well.
 */
void log_fault(struct error *last, const struct error *now);

/* Logs the error and returns EXIT_FAILURE. */
int log_failure(const struct error *error);
