// SPDX-License-Identifier: BSD-2-Clause
#include "report/result_table.h"

#include "common/report/columns.h"
#include "common/text.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <stdarg.h>

double *result_table_add_row(struct result_table *table, const char *format, ...)
{
	va_list arguments;

	assert(table->row_count < RESULT_MAX_ROWS);

	struct result_row *row = &table->rows[table->row_count++];

	va_start(arguments, format);
	vsnprintf(row->label, sizeof(row->label), format, arguments);
	va_end(arguments);
	return row->cells;
}

double *result_table_add_counted(struct result_table *table, const char *name, uint32_t count)
{
	if (count >= 1000000)
		return result_table_add_row(table, "%s, %uM", name, count / 1000000);
	if (count >= 1000)
		return result_table_add_row(table, "%s, %uK", name, count / 1000);
	return result_table_add_row(table, "%s, %u", name, count);
}

const char *result_table_kind(const struct result_table *table)
{
	return table->form->from_paper ? "input from the paper" : "modelled";
}

int result_table_print(const struct result_table *table, FILE *out)
{
	const struct result_form *form = table->form;
	char headings[512] = "";

	for (const char *letter = form->rows; *letter; letter++)
		text_append(headings, sizeof(headings), "%c", toupper(*letter));
	for (const struct result_column *column = form->columns; column->key; column++)
		text_append(headings, sizeof(headings), "|>%s", column->heading);

	CLEANUP(columns_free) struct columns *columns = columns_new(headings);

	for (size_t r = 0; r < table->row_count; r++) {
		const struct result_row *row = &table->rows[r];

		columns_add(columns, "%s", row->label);
		for (size_t c = 0; form->columns[c].key; c++) {
			if (isnan(row->cells[c]))
				columns_add(columns, "-");
			else
				columns_add(columns, "%.*f", form->columns[c].decimals,
					    row->cells[c]);
		}
	}
	fprintf(out, "%s (%s)\n%s\n\n", form->title, result_table_kind(table), form->note);
	return columns_print(columns, out);
}

json_t *json_figure(double value)
{
	if (!isfinite(value))
		return json_null();
	return value == rint(value) ? json_integer(value) : json_real(value);
}

json_t *result_table_json(const struct result_table *table)
{
	const struct result_form *form = table->form;
	json_t *rows = json_array();

	for (size_t r = 0; r < table->row_count; r++) {
		json_t *row = json_pack("{ss}", "label", table->rows[r].label);

		for (size_t c = 0; form->columns[c].key; c++)
			json_object_set_new(row, form->columns[c].key,
					    json_figure(table->rows[r].cells[c]));
		json_array_append_new(rows, row);
	}
	return json_pack("{ss ss so}", "title", form->title, "kind", result_table_kind(table),
			 "rows", rows);
}
