// SPDX-License-Identifier: BSD-2-Clause
#include "report/report.h"

#include "common/report/columns.h"
#include "common/text.h"

#include <string.h>

#define LINE_COLUMNS 100

/* Breaks lines between words, and indents all but the first. */
static void print_wrapped(FILE *out, const char *text)
{
	while (strlen(text) > LINE_COLUMNS) {
		const char *gap = memrchr(text, ' ', LINE_COLUMNS - 2) ?: strchr(text, ' ');

		if (!gap)
			break;
		fprintf(out, "%.*s\n  ", (int)(gap - text), text);
		text = gap + 1;
	}
	fprintf(out, "%s\n", text);
}

static void print_paragraph(FILE *out, const json_t *lines, bool wrap)
{
	for (size_t i = 0; i < json_array_size(lines); i++) {
		const char *line = json_string_value(json_array_get(lines, i));

		fputs(i ? "" : "\n", out);
		if (wrap)
			print_wrapped(out, line);
		else
			fprintf(out, "%s\n", line);
	}
}

static void print_facts(FILE *out, const char *heading, json_t *facts)
{
	char line[4096];
	const char *key, *separator = " ";
	json_t *value;

	snprintf(line, sizeof(line), "%s:", heading);
	json_object_foreach(facts, key, value) {
		text_append(line, sizeof(line), "%s%s %s", separator, key,
			    json_string_value(value));
		separator = "; ";
	}
	text_make_printable(line);
	print_wrapped(out, line);
}

int terminal_print(const struct report *report, FILE *out)
{
	CLEANUP(columns_free) struct columns *table = columns_new(report->headings);
	const char *heading;
	json_t *facts;

	fprintf(out, "%s\n\n", report->title);
	json_object_foreach(report->facts, heading, facts)
		print_facts(out, heading, facts);
	print_paragraph(out, report->warnings, true);
	fputc('\n', out);
	for (size_t i = 0; i < json_array_size(report->cells); i++)
		columns_add(table, "%s", json_string_value(json_array_get(report->cells, i)));

	int result = columns_print(table, out);

	print_paragraph(out, report->notes, true);
	print_paragraph(out, report->findings, true);
	print_paragraph(out, report->commands, false);
	return result;
}
