// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/columns.h"

#include "common/text.h"

#include <stdarg.h>
#include <string.h>
#include <uniwidth.h>

#define COLUMNS_MAX 24

struct columns {
	size_t count;
	bool to_right[COLUMNS_MAX];
	FILE *stream;
	char *cells; /* each follows a NUL */
	size_t bytes;
};

struct columns *columns_new(const char *headings)
{
	CLEANUP(free) struct columns *columns = calloc(1, sizeof(*columns));

	if (!columns || !(columns->stream = open_memstream(&columns->cells, &columns->bytes)))
		return NULL;
	for (const char *at = headings; *at && columns->count < COLUMNS_MAX;) {
		bool to_right = *at == '>';
		int length = strcspn(at + to_right, "|");

		columns->to_right[columns->count++] = to_right;
		columns_add(columns, "%.*s", length, at + to_right);
		at += to_right + length;
		at += *at == '|';
	}
	return TAKE(columns);
}

void columns_free(struct columns *columns)
{
	if (!columns)
		return;
	fclose(columns->stream);
	free(columns->cells);
	free(columns);
}

FILE *columns_next(struct columns *columns)
{
	fputc('\0', columns->stream);
	return columns->stream;
}

void columns_add(struct columns *columns, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	if (columns)
		vfprintf(columns_next(columns), format, args);
	va_end(args);
}

int columns_print(const struct columns *columns, FILE *out)
{
	int widths[COLUMNS_MAX] = {};
	int owed = 0; /* spaces, held back so that no line ends in them */
	size_t column = 0;

	if (!columns || fflush(columns->stream) || ferror(columns->stream))
		return -ENOMEM;

	const char *end = columns->cells + columns->bytes;

	for (char *cell = columns->cells + 1; cell <= end; cell += strlen(cell) + 1) {
		text_make_printable(cell);
		widths[column] = MAX(widths[column], u8_strwidth((const uint8_t *)cell, "UTF-8"));
		column = (column + 1) % columns->count;
	}
	column = 0;
	for (const char *cell = columns->cells + 1; cell <= end; cell += strlen(cell) + 1) {
		int padding = widths[column] - u8_strwidth((const uint8_t *)cell, "UTF-8");

		owed += columns->to_right[column] ? padding : 0;
		if (*cell) {
			fprintf(out, "%*s%s", owed, "", cell);
			owed = 0;
		}
		owed += (columns->to_right[column] ? 0 : padding) + 2;
		if (++column == columns->count || cell + strlen(cell) == end) {
			fputc('\n', out);
			column = owed = 0;
		}
	}
	return 0;
}
