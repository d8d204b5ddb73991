/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Warnings and remarks, kept until the end of a run. Only the first few of each kind are shown, so
 * that a fault in a generated file does not print 50,000 lines.
 */
#pragma once

#include <stdint.h>

#include "support/log.h"

#define NOTES_KINDS 24
#define NOTES_SHOWN 5
#define NOTE_SIZE 400

struct note_kind {
	const char *format;
	enum log_level level;
	size_t count;
	char shown[NOTES_SHOWN][NOTE_SIZE];
};

/* Starts zeroed. */
struct notes {
	struct note_kind kinds[NOTES_KINDS];
};

/* Notes with the same format are of one kind. */
PRINTF(3, 4) void notes_add(struct notes *notes, enum log_level level, const char *format, ...);
#define notes_warn(notes, ...) notes_add(notes, LOG_LEVEL_WARNING, __VA_ARGS__)
#define notes_remark(notes, ...) notes_add(notes, LOG_LEVEL_INFO, __VA_ARGS__)

/* Logs them, but for those that `said` has too. `said` may be NULL. */
void notes_log(const struct notes *notes, const struct notes *said);
