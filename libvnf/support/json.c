// SPDX-License-Identifier: BSD-2-Clause
#include "support/json.h"

#include "support/text.h"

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

int json_print(const json_t *value, FILE *out)
{
	/* Escaping all but ASCII keeps C1 controls away from a terminal. */
	size_t flags =
		JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(10);

	if (!value)
		return -ENOMEM;
	return json_dumpf(value, out, flags) < 0 || fputc('\n', out) == EOF ? -EIO : 0;
}

const char *json_get_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

uint64_t json_get_uint(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}
