/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Warnings and remarks, kept until the end of a run. Only the first few of each kind are shown, so
 * that a fault in a generated file does not print 50,000 lines.
 */
#pragma once

#include "common/log.h"

#define DIAGNOSTICS_KINDS 64
#define DIAGNOSTICS_SHOWN 5
#define NOTE_SIZE 400
#define NOTE_TOPIC_SIZE 64

struct note_kind {
	const char *format;
	char topic[NOTE_TOPIC_SIZE];
	enum log_level level;
	size_t count;
	char shown[DIAGNOSTICS_SHOWN][NOTE_SIZE];
};

/* Starts zeroed. */
struct diagnostics {
	struct note_kind kinds[DIAGNOSTICS_KINDS];
};

/* Notes with the same level, topic and words in `format`, which must last, are of one kind. */
PRINTF(4, 5)
void diagnostics_add(struct diagnostics *diagnostics, enum log_level level, const char *topic,
		     const char *format, ...);
#define diagnostics_warn_of(diagnostics, topic, ...) \
	diagnostics_add(diagnostics, LOG_LEVEL_WARNING, topic, __VA_ARGS__)
#define diagnostics_warn(diagnostics, ...) diagnostics_warn_of(diagnostics, "", __VA_ARGS__)
#define diagnostics_remark(diagnostics, ...) \
	diagnostics_add(diagnostics, LOG_LEVEL_INFO, "", __VA_ARGS__)

/* Logs them, but for those that `said` has too. `said` may be NULL. */
void diagnostics_log(const struct diagnostics *diagnostics, const struct diagnostics *said);
