// SPDX-License-Identifier: BSD-2-Clause
#include "analyse/results.h"

#include "common/text.h"

#include <assert.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#define FACT_MAX 256

struct results results_new(enum run_kind kind)
{
	return (struct results){ kind, .host = json_object(), .guest = json_object(),
				 .notes = json_array(), .commands = json_array() };
}

void results_clear(struct results *results)
{
	json_decref(results->host);
	json_decref(results->guest);
	json_decref(results->notes);
	json_decref(results->commands);
}

static void copy_printable(char *to, size_t size, const char *from)
{
	snprintf(to, size, "%s", from);
	text_make_printable(to);
}

struct row *results_add_row(struct results *results, const char *id, const char *title,
			    const char *unit)
{
	assert(results->row_count < ROWS_MAX);

	struct row *row = &results->rows[results->row_count++];

	copy_printable(row->id, sizeof(row->id), id);
	copy_printable(row->title, sizeof(row->title), title);
	copy_printable(row->unit, sizeof(row->unit), unit);
	return row;
}

const struct row *results_find(const struct results *results, const char *id)
{
	ARRAY_FOREACH(row, results->rows, results->row_count) {
		if (strcmp(row->id, id) == 0)
			return row;
	}
	return NULL;
}

bool results_have_samples(const struct results *results)
{
	for (size_t i = 0; i < results->row_count; i++) {
		if (results->rows[i].host.count)
			return true;
	}
	return false;
}

bool results_are_emulated(const struct results *results)
{
	return strcmp(json_get_text(results->guest, "accelerator"), "tcg") == 0;
}

struct estimate row_ratio(const struct row *row)
{
	return stats_paired_ratio(&row->guest, &row->host, STATS_CONFIDENCE);
}

struct series row_scores(const struct row *row)
{
	struct series scores = { 0 };

	for (size_t i = 0; i < MIN(row->host.count, row->guest.count); i++)
		series_add(&scores, sqrt(row->host.values[i] * row->guest.values[i]));
	return scores;
}

struct estimate row_score(const struct row *row)
{
	struct series scores = row_scores(row);

	return stats_mean(&scores);
}

void facts_set(json_t *facts, const char *key, const char *text)
{
	char copy[FACT_MAX];

	copy_printable(copy, sizeof(copy), text ?: "");

	const char *trimmed = text_trim(copy);

	if (*trimmed)
		json_object_set_new(facts, key, json_text(trimmed));
}

void lines_add(json_t *lines, const char *format, ...)
{
	va_list args;
	char *line;

	va_start(args, format);
	if (vasprintf(&line, format, args) >= 0) {
		text_make_printable(line);
		json_array_append_new(lines, json_text(line));
		free(line);
	}
	va_end(args);
}
