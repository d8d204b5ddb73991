// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/json.h"

#include "common/text.h"

#include <math.h>
#include <string.h>

#define FILE_MAX_VALUES 1500000

json_t *json_text(const char *text)
{
	if (!text)
		return json_null();

	CLEANUP(free) char *copy = strdup(text);

	if (!copy)
		return NULL;
	text_make_utf8(copy);
	return json_string_nocheck(copy);
}

json_t *json_rounded(double value)
{
	return isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

int json_print(const json_t *value, FILE *out)
{
	/* Escaping all but ASCII keeps C1 controls away from a terminal. */
	size_t flags =
		JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10);

	if (!value)
		return -ENOMEM;
	return json_dumpf(value, out, flags) < 0 || fputc('\n', out) == EOF ? -EIO : 0;
}

/*
 * Parsed, a value can take a hundred times the room of its text, and jansson has no limit on that.
 * An empty list counts twice.
 */
static size_t count_values(const char *text)
{
	bool quoted = false;
	size_t count = 0;

	for (; *text; text++) {
		if (quoted && *text == '\\' && text[1])
			text++;
		else if (*text == '"')
			quoted = !quoted;
		else
			count += !quoted && (*text == ',' || *text == '[' || *text == '{');
	}
	return count;
}

json_t *json_read_file(const char *path, size_t max_bytes, struct error *duplicate,
		       struct error *error)
{
	CLEANUP(free) char *text = text_read_file(path, max_bytes, error);
	json_error_t fault;

	if (!text)
		return NULL;
	if (count_values(text) > FILE_MAX_VALUES)
		return error_null(error, "%s: too many values: the limit is %d", path,
				  FILE_MAX_VALUES);

	json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &fault);

	if (!root && duplicate && json_error_code(&fault) == json_error_duplicate_key) {
		error_format(duplicate, "%s:%d: %s: the last one wins", path, fault.line,
			     fault.text);
		root = json_loads(text, 0, &fault);
	}
	if (!root)
		error_format(error, "%s:%d:%d: not valid JSON: %s%s", path, fault.line,
			     fault.column, fault.text,
			     json_error_code(&fault) == json_error_numeric_overflow
				     ? "; put a number that large in quotes"
				     : "");
	return root;
}

const char *json_key_as_typed(const json_t *object, const char *key)
{
	size_t length = strlen(key);
	const char *typed;
	json_t *value;

	if (json_object_get(object, key))
		return key;
	json_object_foreach((json_t *)object, typed, value) {
		const char *word = typed + text_span_blank(typed);

		if (strncasecmp(word, key, length) == 0 &&
		    !word[length + text_span_blank(word + length)])
			return typed;
	}
	return key;
}

json_t *json_member(const json_t *object, const char *key)
{
	return json_object_get(object, json_key_as_typed(object, key));
}

double json_typed_number(const json_t *value)
{
	json_auto_t *inside = json_loads(json_string_value(value) ?: "", JSON_DECODE_ANY, NULL);

	value = inside ?: value;
	return json_is_number(value) ? json_number_value(value) : NAN;
}

const char *json_get_text(const json_t *object, const char *key)
{
	return json_string_value(json_member(object, key)) ?: "";
}

uint64_t json_get_uint(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

double json_get_number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

bool json_get_bool(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}
