/* SPDX-License-Identifier: BSD-2-Clause */
/* One experiment's results: labelled rows of numbers, shown as a table, as JSON or as a plot. */
#pragma once

#include "common/macro.h"
#include "common/report/json.h"

#include <stdint.h>

#define RESULT_MAX_COLUMNS 10
#define RESULT_MAX_ROWS 96

struct result_column {
	const char *key; /* in JSON */
	const char *heading;
	int decimals;
	const char *series; /* its name in the plot, or NULL if it is not plotted */
};

enum plot_kind {
	PLOT_NONE,
	PLOT_LINES,
	PLOT_BARS,
	PLOT_STACKS,
};

struct result_form {
	const char *key;
	const char *title;
	const char *note;
	const char *rows; /* what the labels are */
	bool from_paper;  /* the numbers are inputs, not results */
	bool json_only;
	enum plot_kind plot;
	const char *plot_unit;
	struct result_column columns[RESULT_MAX_COLUMNS + 1]; /* ends with one that has no key */
};

struct result_table {
	const struct result_form *form;
	size_t row_count;
	struct result_row {
		char label[64];
		double cells[RESULT_MAX_COLUMNS]; /* NAN where there is no figure */
	} rows[RESULT_MAX_ROWS];
};

/* Returns the new row's cells. */
PRINTF(2, 3) double *result_table_add_row(struct result_table *table, const char *format, ...);
/* The same for a label such as "NAT, 10K". */
double *result_table_add_counted(struct result_table *table, const char *name, uint32_t count);

/* What kind of figure the table holds: "modelled" or "input from the paper". */
const char *result_table_kind(const struct result_table *table);

/* Returns 0 or -ENOMEM. */
int result_table_print(const struct result_table *table, FILE *out);
json_t *result_table_json(const struct result_table *table);
/* JSON's null for NAN. */
json_t *json_figure(double value);
/* Writes an SVG document. Labels and titles are the program's own, and need no escaping. */
void result_table_plot(const struct result_table *table, FILE *out);
