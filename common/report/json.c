// SPDX-License-Identifier: BSD-2-Clause
#include "common/report/json.h"

#include "common/text.h"

#include <math.h>
#include <string.h>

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
