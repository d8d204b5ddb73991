// SPDX-License-Identifier: BSD-2-Clause
#include "notes.h"

#include <stdbool.h>
#include <stdarg.h>
#include <string.h>

void notes_add(struct notes *notes, enum log_level level, const char *format, ...)
{
	struct note_kind *kind = notes->kinds;
	va_list arguments;

	while (kind->format && kind->format != format && kind < &notes->kinds[NOTES_KINDS - 1])
		kind++;
	kind->format = format;
	kind->level = level;
	if (kind->count++ >= NOTES_SHOWN)
		return;
	va_start(arguments, format);
	vsnprintf(kind->shown[kind->count - 1], NOTE_SIZE, format, arguments);
	va_end(arguments);
}

static bool contains(const struct notes *notes, const char *text)
{
	for (size_t kind = 0; notes && kind < NOTES_KINDS; kind++)
		for (size_t i = 0; i < NOTES_SHOWN; i++)
			if (strcmp(notes->kinds[kind].shown[i], text) == 0)
				return true;
	return false;
}

static void log_kind(const struct note_kind *kind, const struct notes *said)
{
	bool logged = false;

	for (size_t i = 0; i < MIN(kind->count, NOTES_SHOWN); i++) {
		if (contains(said, kind->shown[i]))
			continue;
		log_message(kind->level, "%s", kind->shown[i]);
		logged = true;
	}
	if (logged && kind->count > NOTES_SHOWN)
		log_message(kind->level, "and %zu more like that", kind->count - NOTES_SHOWN);
}

void notes_log(const struct notes *notes, const struct notes *said)
{
	for (size_t i = 0; i < NOTES_KINDS; i++)
		log_kind(&notes->kinds[i], said);
}
