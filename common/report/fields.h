/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One table describes a report. It makes the report's JSON from a struct, and from that JSON it
 * makes columns for people, and metrics (metrics.h). A table ends with an empty row.
 */
#pragma once

#include "common/report/columns.h"
#include "common/report/json.h"

#include <stdbool.h>
#include <stddef.h>

enum field_type {
	FIELD_COMPUTED, /* the caller of fields_to_json() supplies it */
	FIELD_BOOL,
	FIELD_INT,
	FIELD_U32,
	FIELD_U64,
	FIELD_REAL, /* as json_rounded() gives it */
	FIELD_TEXT, /* an array of char; null if it is empty */
};

/* The source of a row's value. The member's type selects the conversion; a pointer is refused. */
#define FIELD_FROM(record, member)                                                      \
	.offset = offsetof(record, member), .type = _Generic(&((record *)NULL)->member, \
						    bool *: FIELD_BOOL,                 \
						    int *: FIELD_INT,                   \
						    unsigned int *: FIELD_U32,          \
						    unsigned long *: FIELD_U64,         \
						    unsigned long long *: FIELD_U64,    \
						    double *: FIELD_REAL,               \
						    char(*)[]: FIELD_TEXT)

/* Writes `value`, which is a member of `object`, for people. */
typedef void field_format(FILE *out, const json_t *value, const json_t *object);

struct field {
	const char *key; /* of the JSON member */
	/*
	 * The family's name after "vnfkit_PROGRAM_": a counter if it ends in "_total", else a
	 * gauge. A number or a truth value gives a sample, and null gives none. A string gives a 1,
	 * with the string as `label`. An object gives a sample for each member, with its name as
	 * `label`.
	 */
	const char *metric, *help;
	/* Without `metric`, this field's text labels the metrics of the rows that follow it. */
	const char *label;
	const char *label_value; /* a fixed one */
	double scale;		 /* to the metric's unit, unless it is 0 */
	bool omit_zero;
	bool presence; /* the sample is 0 for null, and 1 for anything else */
	bool required; /* if it is null, the rows that follow give no metrics */

	const char *column;   /* its heading, as columns_new() takes it */
	field_format *format; /* NULL writes a string or a whole number as it is */

	/*
	 * The table of an object, or of an array's objects. Without `key`, more rows for this
	 * object. `column` then replaces the first heading of that table, and `label` holds `key`.
	 */
	const struct field *fields;
	size_t offset;
	enum field_type type;
};

field_format field_plain, field_bytes, field_rate, field_seconds;

/* Adds the members that come from `record` to `object`, and returns that. */
json_t *fields_to_json(const struct field *fields, const void *record, json_t *object);

/* A table with the fields' headings. A nested table has columns only if its row has `column`. */
struct columns *fields_columns(const struct field *fields);
void fields_add_row(struct columns *columns, const struct field *fields, const json_t *object);
/* Prints a table with a row for each object of the array. Fails as columns_print() does. */
int fields_print(const struct field *fields, const json_t *array, FILE *out);
