/* SPDX-License-Identifier: BSD-2-Clause */
/* One experiment's results: labelled rows of numbers, shown as a table, as JSON or as a plot. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

#define SHEET_MAX_COLUMNS 10
#define SHEET_MAX_ROWS 96

struct sheet_column {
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

struct sheet_form {
	const char *key;
	const char *title;
	const char *note;
	const char *rows; /* what the labels are */
	bool from_paper;  /* the numbers are inputs, not results */
	bool json_only;
	enum plot_kind plot;
	const char *plot_unit;
	struct sheet_column columns[SHEET_MAX_COLUMNS + 1]; /* ends with one that has no key */
};

struct sheet {
	const struct sheet_form *form;
	size_t row_count;
	struct sheet_row {
		char label[64];
		double cells[SHEET_MAX_COLUMNS]; /* NAN where there is no figure */
	} rows[SHEET_MAX_ROWS];
};

/* Returns the new row's cells. */
__attribute__((format(printf, 2, 3))) double *sheet_add_row(struct sheet *sheet, const char *format,
							    ...);

/* What kind of figure the sheet holds: "modelled" or "input from the paper". */
const char *sheet_kind(const struct sheet *sheet);

/* Returns 0 or -ENOMEM. */
int sheet_print(const struct sheet *sheet, FILE *out);
json_t *sheet_json(const struct sheet *sheet);
/* JSON's null for NAN. */
json_t *json_figure(double value);
/* Writes an SVG document. Labels and titles are the program's own, and need no escaping. */
void sheet_plot(const struct sheet *sheet, FILE *out);
