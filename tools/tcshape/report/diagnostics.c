// SPDX-License-Identifier: BSD-2-Clause
#include "report/diagnostics.h"

#include <stdarg.h>
#include <stdbool.h>
#include <string.h>

void diagnostics_add(struct diagnostics *diagnostics, enum log_level level, const char *topic,
		     const char *format, ...)
{
	struct note_kind *kind = diagnostics->kinds;
	va_list arguments;

	while (kind->format &&
	       (kind->level != level || strcmp(kind->format, format) != 0 ||
		strncmp(kind->topic, topic, NOTE_TOPIC_SIZE - 1) != 0) &&
	       kind < &diagnostics->kinds[DIAGNOSTICS_KINDS - 1])
		kind++;
	kind->format = format;
	kind->level = level;
	snprintf(kind->topic, sizeof(kind->topic), "%s", topic);
	if (kind->count++ >= DIAGNOSTICS_SHOWN)
		return;
	va_start(arguments, format);
	vsnprintf(kind->shown[kind->count - 1], NOTE_SIZE, format, arguments);
	va_end(arguments);
}

static bool contains(const struct diagnostics *diagnostics, const char *text)
{
	for (size_t kind = 0; diagnostics && kind < DIAGNOSTICS_KINDS; kind++)
		for (size_t i = 0; i < DIAGNOSTICS_SHOWN; i++)
			if (strcmp(diagnostics->kinds[kind].shown[i], text) == 0)
				return true;
	return false;
}

static void log_kind(const struct note_kind *kind, const struct diagnostics *said)
{
	bool logged = false;

	for (size_t i = 0; i < MIN(kind->count, DIAGNOSTICS_SHOWN); i++) {
		if (contains(said, kind->shown[i]))
			continue;
		log_message(kind->level, "%s", kind->shown[i]);
		logged = true;
	}
	if (logged && kind->count > DIAGNOSTICS_SHOWN)
		log_message(kind->level, "and %zu more like that", kind->count - DIAGNOSTICS_SHOWN);
}

void diagnostics_log(const struct diagnostics *diagnostics, const struct diagnostics *said)
{
	for (size_t i = 0; i < DIAGNOSTICS_KINDS; i++)
		log_kind(&diagnostics->kinds[i], said);
}
