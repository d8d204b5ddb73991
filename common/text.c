// SPDX-License-Identifier: BSD-2-Clause
#include "common/text.h"

#include <ctype.h>
#include <iconv.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#define WORD_MAX 64

/* Without a byte order mark, UTF-16 shows in the zero half of its first character. */
static const char *utf16_encoding(const unsigned char *data, size_t size)
{
	if (size < 2)
		return NULL;
	if ((data[0] == 0xff && data[1] == 0xfe) || (data[0] && !data[1]))
		return "UTF-16LE";
	if ((data[0] == 0xfe && data[1] == 0xff) || (!data[0] && data[1]))
		return "UTF-16BE";
	return NULL;
}

static ssize_t convert(const char *encoding, const void *data, size_t size, char *out, size_t room)
{
	iconv_t converter = iconv_open("UTF-8", encoding);
	char *from = (char *)data, *to = out;

	if (converter == (iconv_t)-1)
		return -1;

	size_t result = iconv(converter, &from, &size, &to, &room);

	iconv_close(converter);
	return result == (size_t)-1 ? -1 : to - out;
}

/* The length of the UTF-8 sequence at `text`, or 0 if it is not one. */
static size_t utf8_decode(const unsigned char *text, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = __builtin_clz(~((uint32_t)text[0] << 24));

	*code = text[0];
	if (length == 0)
		return 1;
	if (length == 1 || length > 4)
		return 0;
	*code &= 0x7f >> length;
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

/* What a word processor or a web page has for a space. */
static bool is_odd_space(uint32_t code)
{
	return code == '\f' || code == '\v' || code == 0xa0 || (code >= 0x2000 && code <= 0x200a) ||
	       code == 0x202f || code == 0x3000;
}

/* A byte order mark stands in the middle of two files that were joined. */
static bool is_invisible(uint32_t code)
{
	return code == 0xfeff || code == 0x200b || code == 0x2060;
}

static void normalise(char *text)
{
	for (const char *from = text; *from;) {
		uint32_t code;
		size_t length = utf8_decode((const unsigned char *)from, &code);

		if (!length) {
			*text++ = *from++;
		} else if (code == '\r') {
			*text++ = '\n';
			length += from[1] == '\n';
		} else if (is_odd_space(code)) {
			*text++ = ' ';
		} else if (!is_invisible(code)) {
			memmove(text, from, length);
			text += length;
		}
		from += length;
	}
	*text = '\0';
}

char *text_decode(const void *data, size_t size, struct error *error)
{
	const char *encoding = utf16_encoding(data, size);
	size_t room = encoding ? size * 2 : size;
	CLEANUP(free) char *text = calloc(1, room + 1);
	ssize_t length = size;

	if (!text) {
		error_format(error, "out of memory");
		return NULL;
	}
	if (encoding)
		length = convert(encoding, data, size, text, room);
	else if (size)
		memcpy(text, data, size);
	if (length < 0 || memchr(text, '\0', length)) {
		error_format(error, "not text: save it as UTF-8");
		return NULL;
	}
	normalise(text);
	return TAKE(text);
}

/* Pipes and /proc have no size to ask for, so read until the end or the limit. */
static int read_all(FILE *file, size_t max_bytes, char **data, size_t *size)
{
	for (size_t room = 4096;; room *= 2) {
		char *grown = realloc(*data, room);

		if (!grown)
			return -ENOMEM;
		*data = grown;
		*size += fread(*data + *size, 1, room - *size, file);
		if (ferror(file))
			return error_negative(errno);
		if (*size > max_bytes)
			return -EFBIG;
		if (*size < room)
			return 0;
	}
}

char *text_read_file(const char *path, size_t max_bytes, struct error *error)
{
	CLEANUP(fclose) FILE *file = fopen(path, "re");
	CLEANUP(free) char *data = NULL;
	size_t size = 0;
	int result = file ? read_all(file, max_bytes, &data, &size) : error_negative(errno);

	if (result == -EFBIG) {
		error_format(error, "%s: larger than the limit of %zu bytes", path, max_bytes);
		return NULL;
	}
	if (result < 0) {
		error_format_errno(error, result, "cannot read %s", path);
		return NULL;
	}

	char *text = text_decode(data, size, error);

	if (!text)
		error_format_prefix(error, "%s", path);
	return text;
}

int text_take_quoted(char **text, char **inside)
{
	static const char *const pairs[][2] = {
		{ "\"", "\"" }, { "'", "'" }, { "“", "”" },
		{ "‘", "’" },	{ "„", "“" }, { "«", "»" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		size_t length = strlen(pairs[i][0]);

		if (strncmp(*text, pairs[i][0], length) != 0)
			continue;

		char *end = strstr(*text + length, pairs[i][1]);

		if (!end)
			return -EINVAL;
		*end = '\0';
		*inside = *text + length;
		*text = end + strlen(pairs[i][1]);
		return 1;
	}
	return 0;
}

char *text_trim(char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
		*--end = '\0';
	return text;
}

/* C0, DEL, C1, and the marks that reorder or break a line. */
static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

char *text_lower(char *text)
{
	for (char *at = text; *at; at++)
		*at = tolower((unsigned char)*at);
	return text;
}

static size_t span(const char *text, bool controls_too)
{
	size_t at = 0;

	for (size_t length; text[at]; at += length) {
		uint32_t code;

		length = utf8_decode((const unsigned char *)text + at, &code);
		if (!length || (!controls_too && is_control(code)))
			break;
	}
	return at;
}

size_t text_span_printable(const char *text)
{
	return span(text, false);
}

bool text_is_utf8(const char *text)
{
	return !text[span(text, true)];
}

void text_make_printable(char *text)
{
	while (*(text += span(text, false)))
		*text = '?';
}

void text_make_utf8(char *text)
{
	while (*(text += span(text, true)))
		*text = '?';
}

static size_t edit_distance(const char *a, const char *b)
{
	size_t a_length = strnlen(a, WORD_MAX), b_length = strnlen(b, WORD_MAX);
	size_t row[WORD_MAX + 1];

	for (size_t j = 0; j <= b_length; j++)
		row[j] = j;
	for (size_t i = 0; i < a_length; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < b_length; j++) {
			bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
			size_t best = MIN(MIN(row[j], row[j + 1]) + 1, diagonal + differ);

			diagonal = row[j + 1];
			row[j + 1] = best;
		}
	}
	return row[b_length];
}

void text_suggest(struct text_suggestion *suggestion, const char *candidate)
{
	size_t distance = edit_distance(suggestion->word, candidate);
	size_t longer = MAX(strnlen(suggestion->word, WORD_MAX), strnlen(candidate, WORD_MAX));

	if (distance > (longer + 1) / 2 || (suggestion->best && distance >= suggestion->distance))
		return;
	suggestion->best = candidate;
	suggestion->distance = distance;
}

void text_append(char *buffer, size_t size, const char *format, ...)
{
	size_t used = strlen(buffer);
	va_list args;

	va_start(args, format);
	vsnprintf(buffer + used, size - used, format, args);
	va_end(args);
}
