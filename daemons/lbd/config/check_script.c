// SPDX-License-Identifier: BSD-2-Clause
#include "config/check_script.h"

#include "common/text.h"

#include <ctype.h>

/* Reads what follows a backslash, and moves past it. Returns the byte, or -1. */
static int take_escape(const char **text)
{
	static const char letters[] = "rnt0\\\"' #;", bytes[] = "\r\n\t\0\\\"' #;";
	const char *at = *text, *letter = *at ? strchr(letters, *at) : NULL;

	/* In C, "\012" would be a line feed. */
	if (at[0] == '0' && isdigit((unsigned char)at[1]))
		return -1;
	if (letter) {
		*text += 1;
		return bytes[letter - letters];
	}
	if (at[0] != 'x' || !isxdigit((unsigned char)at[1]) || !isxdigit((unsigned char)at[2]))
		return -1;
	*text += 3;
	return (int)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16);
}

/* Returns the length. */
static int unescape(const char *text, uint8_t bytes[CHECK_STEP_MAX_BYTES], struct error *error)
{
	int length = 0;

	for (const char *at = text; *at;) {
		int byte = (unsigned char)*at++;

		if (byte == '\\' && (byte = take_escape(&at)) < 0)
			return error_set(
				error, EINVAL,
				"the backslash at byte %td starts no escape; known: \\r, \\n, \\t, \\0, \\\\, and \\x with two hexadecimal digits",
				at - text);
		if (length == CHECK_STEP_MAX_BYTES)
			return error_set(error, E2BIG, "longer than the limit of %d bytes",
					 CHECK_STEP_MAX_BYTES);
		bytes[length++] = byte;
	}
	return length ?: error_set(error, EINVAL, "no value");
}

int check_script_add(struct check_script **script, bool expect, const char *text,
		     struct error *error)
{
	uint8_t bytes[CHECK_STEP_MAX_BYTES];
	int length = unescape(text, bytes, error);

	if (length < 0)
		return length;
	if (!*script) {
		*script = error_calloc(sizeof(**script), error);
		if (!*script)
			return -ENOMEM;
		(*script)->references = 1;
	}
	if ((*script)->count == CHECK_STEPS_MAX)
		return error_set(error, E2BIG, "more than the limit of %d steps", CHECK_STEPS_MAX);

	uint8_t *copy = error_calloc(length, error);

	if (!copy)
		return -ENOMEM;
	(*script)->steps[(*script)->count++] =
		(struct check_step){ expect, length, memcpy(copy, bytes, length) };
	return 0;
}

void check_script_retain(struct check_script *script)
{
	if (script)
		script->references++;
}

void check_script_release(struct check_script *script)
{
	if (!script || --script->references)
		return;
	for (size_t i = 0; i < script->count; i++)
		free(script->steps[i].bytes);
	free(script);
}

bool check_script_has(const struct check_script *script, bool expect)
{
	for (size_t i = 0; script && i < script->count; i++) {
		if (script->steps[i].expect == expect)
			return true;
	}
	return false;
}

bool check_script_equal(const struct check_script *a, const struct check_script *b)
{
	if (!a || !b)
		return a == b;
	if (a->count != b->count)
		return false;
	for (size_t i = 0; i < a->count; i++) {
		const struct check_step *left = &a->steps[i], *right = &b->steps[i];

		if (left->expect != right->expect || left->length != right->length ||
		    memcmp(left->bytes, right->bytes, left->length) != 0)
			return false;
	}
	return true;
}

struct escaped_text check_script_escape(const void *bytes, size_t length)
{
	static const char special[] = "\r\n\t\\\"", letters[] = "rnt\\\"";
	struct escaped_text out = { "" };
	size_t size = sizeof(out.text), i;

	for (i = 0; i < length && strlen(out.text) + sizeof("\\xff...") <= size; i++) {
		uint8_t byte = ((const uint8_t *)bytes)[i];
		const char *found = byte ? strchr(special, byte) : NULL;

		if (found)
			text_append(out.text, size, "\\%c", letters[found - special]);
		else if (byte < ' ' || byte > '~')
			text_append(out.text, size, "\\x%02x", byte);
		else
			text_append(out.text, size, "%c", byte);
	}
	if (i < length)
		text_append(out.text, size, "...");
	return out;
}
