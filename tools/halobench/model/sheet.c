// SPDX-License-Identifier: BSD-2-Clause
#include "sheet.h"

#include "support/columns.h"
#include "support/text.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <stdarg.h>

double *sheet_add_row(struct sheet *sheet, const char *format, ...)
{
	va_list arguments;

	assert(sheet->row_count < SHEET_MAX_ROWS);

	struct sheet_row *row = &sheet->rows[sheet->row_count++];

	va_start(arguments, format);
	vsnprintf(row->label, sizeof(row->label), format, arguments);
	va_end(arguments);
	return row->cells;
}

const char *sheet_kind(const struct sheet *sheet)
{
	return sheet->form->from_paper ? "input from the paper" : "modelled";
}

int sheet_print(const struct sheet *sheet, FILE *out)
{
	const struct sheet_form *form = sheet->form;
	char headings[512] = "";

	for (const char *letter = form->rows; *letter; letter++)
		text_append(headings, sizeof(headings), "%c", toupper(*letter));
	for (const struct sheet_column *column = form->columns; column->key; column++)
		text_append(headings, sizeof(headings), "|>%s", column->heading);

	CLEANUP(columns_free) struct columns *table = columns_new(headings);

	for (size_t r = 0; r < sheet->row_count; r++) {
		const struct sheet_row *row = &sheet->rows[r];

		columns_add(table, "%s", row->label);
		for (size_t c = 0; form->columns[c].key; c++) {
			if (isnan(row->cells[c]))
				columns_add(table, "-");
			else
				columns_add(table, "%.*f", form->columns[c].decimals,
					    row->cells[c]);
		}
	}
	fprintf(out, "%s (%s)\n%s\n\n", form->title, sheet_kind(sheet), form->note);
	return columns_print(table, out);
}

json_t *json_figure(double value)
{
	if (!isfinite(value))
		return json_null();
	return value == rint(value) ? json_integer(value) : json_real(value);
}

json_t *sheet_json(const struct sheet *sheet)
{
	const struct sheet_form *form = sheet->form;
	json_t *rows = json_array();

	for (size_t r = 0; r < sheet->row_count; r++) {
		json_t *row = json_pack("{ss}", "label", sheet->rows[r].label);

		for (size_t c = 0; form->columns[c].key; c++)
			json_object_set_new(row, form->columns[c].key,
					    json_figure(sheet->rows[r].cells[c]));
		json_array_append_new(rows, row);
	}
	return json_pack("{ss ss so}", "title", form->title, "kind", sheet_kind(sheet), "rows",
			 rows);
}
