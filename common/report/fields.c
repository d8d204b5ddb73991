// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/fields.h"

#include "common/config/units.h"
#include "common/text.h"

void field_plain(FILE *out, const json_t *value, UNUSED const json_t *object)
{
	if (json_is_integer(value))
		fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
	else if (json_is_real(value))
		fprintf(out, "%.0f", json_number_value(value));
	else
		fputs(json_string_value(value) ?: "", out);
}

void field_bytes(FILE *out, const json_t *value, UNUSED const json_t *object)
{
	fputs(units_bytes(json_integer_value(value)).text, out);
}

void field_rate(FILE *out, const json_t *value, UNUSED const json_t *object)
{
	fputs(units_rate(json_integer_value(value)).text, out);
}

void field_seconds(FILE *out, const json_t *value, UNUSED const json_t *object)
{
	fputs(units_duration(json_integer_value(value) * NS_PER_S).text, out);
}

static json_t *read_member(enum field_type type, const void *member)
{
	switch (type) {
	case FIELD_BOOL:
		return json_boolean(*(const bool *)member);
	case FIELD_INT:
		return json_integer(*(const int *)member);
	case FIELD_U32:
		return json_integer(*(const uint32_t *)member);
	case FIELD_U64:
		return json_integer(*(const uint64_t *)member);
	case FIELD_REAL:
		return json_rounded(*(const double *)member);
	default:
		return json_text(*(const char *)member ? member : NULL);
	}
}

json_t *fields_to_json(const struct field *fields, const void *record, json_t *object)
{
	for (const struct field *field = fields; field->key || field->fields; field++) {
		if (field->type != FIELD_COMPUTED)
			json_object_set_new_nocheck(
				object, field->key,
				read_member(field->type, (const char *)record + field->offset));
	}
	return object;
}

static void add_headings(char *text, size_t size, const struct field *fields, const char *first)
{
	for (const struct field *field = fields; field->key || field->fields; field++) {
		if (field->column && field->fields)
			add_headings(text, size, field->fields, field->column);
		else if (field->column)
			text_append(text, size, "%s|", TAKE(first) ?: field->column);
	}
}

void fields_add_row(struct columns *columns, const struct field *fields, const json_t *object)
{
	for (const struct field *field = fields; columns && (field->key || field->fields);
	     field++) {
		const json_t *value = field->key ? json_object_get(object, field->key) : object;

		if (field->column && field->fields)
			fields_add_row(columns, field->fields, value);
		else if (field->column)
			(field->format ?: field_plain)(columns_next(columns), value, object);
	}
}

struct columns *fields_columns(const struct field *fields)
{
	char headings[512] = "";

	add_headings(headings, sizeof(headings), fields, NULL);
	return columns_new(headings);
}

int fields_print(const struct field *fields, const json_t *array, FILE *out)
{
	CLEANUP(columns_free) struct columns *columns = fields_columns(fields);

	for (size_t i = 0; i < json_array_size(array); i++)
		fields_add_row(columns, fields, json_array_get(array, i));
	return columns_print(columns, out);
}
