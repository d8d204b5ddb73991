// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/columns.h"

#include "common/text.h"

#include <stdarg.h>
#include <string.h>

#define COLUMNS_MAX 24

struct columns {
	size_t count;
	size_t widths[COLUMNS_MAX];
	bool to_right[COLUMNS_MAX];
	char **cells;
	size_t cell_count, cell_room;
	bool failed;
};

struct columns *columns_new(const char *headings)
{
	struct columns *columns = calloc(1, sizeof(*columns));

	for (const char *at = headings; columns && *at && columns->count < COLUMNS_MAX;) {
		bool to_right = *at == '>';
		int length = strcspn(at + to_right, "|");

		columns->to_right[columns->count++] = to_right;
		columns_add(columns, "%.*s", length, at + to_right);
		at += to_right + length;
		at += *at == '|';
	}
	return columns;
}

void columns_free(struct columns *columns)
{
	if (!columns)
		return;
	for (size_t i = 0; i < columns->cell_count; i++)
		free(columns->cells[i]);
	free(columns->cells);
	free(columns);
}

static size_t character_count(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += (*text & 0xc0) != 0x80;
	return count;
}

static bool make_room(struct columns *columns)
{
	if (columns->cell_count < columns->cell_room)
		return true;

	size_t room = 2 * columns->cell_room + COLUMNS_MAX;
	char **cells = reallocarray(columns->cells, room, sizeof(*cells));

	if (!cells)
		return false;
	columns->cells = cells;
	columns->cell_room = room;
	return true;
}

void columns_add(struct columns *columns, const char *format, ...)
{
	va_list args;
	char *cell;

	if (!columns || columns->failed)
		return;
	va_start(args, format);
	columns->failed = !make_room(columns) || vasprintf(&cell, format, args) < 0;
	va_end(args);
	if (columns->failed)
		return;

	size_t *width = &columns->widths[columns->cell_count % columns->count];

	text_make_printable(cell);
	*width = MAX(*width, character_count(cell));
	columns->cells[columns->cell_count++] = cell;
}

int columns_print(const struct columns *columns, FILE *out)
{
	int owed = 0; /* spaces, held back so that no line ends in them */

	if (!columns || columns->failed)
		return -ENOMEM;
	for (size_t i = 0; i < columns->cell_count; i++) {
		size_t column = i % columns->count;
		const char *cell = columns->cells[i];
		int padding = columns->widths[column] - character_count(cell);

		owed += columns->to_right[column] ? padding : 0;
		if (*cell) {
			fprintf(out, "%*s%s", owed, "", cell);
			owed = 0;
		}
		owed += (columns->to_right[column] ? 0 : padding) + 2;
		if (column == columns->count - 1 || i == columns->cell_count - 1) {
			fputc('\n', out);
			owed = 0;
		}
	}
	return 0;
}
