// SPDX-License-Identifier: BSD-2-Clause
#include "common/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#define WORD_MAX 64
#define BOM "\ufeff"

/* The length of the UTF-8 sequence at `text`, or 0 if it is not one. */
static size_t utf8_decode(const char *bytes, uint32_t *code)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *text = (const unsigned char *)bytes;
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

/* All but C0, DEL, C1, and the marks that reorder or break a line. */
static bool is_printable(uint32_t code)
{
	return code >= 0x20 && (code < 0x7f || code >= 0xa0) && (code < 0x2028 || code > 0x202e) &&
	       (code < 0x2066 || code > 0x2069);
}

static bool is_blank(uint32_t code)
{
	return code == ' ' || (code >= '\t' && code <= '\r') || code == 0xa0 ||
	       (code >= 0x2000 && code <= 0x200b) || code == 0x202f || code == 0x2060 ||
	       code == 0x3000 || code == 0xfeff;
}

/* The bytes of UTF-8 at the start whose characters pass the test, if there is one. */
static size_t span(const char *text, bool (*test)(uint32_t code))
{
	size_t at = 0, length;
	uint32_t code;

	while (text[at] && (length = utf8_decode(text + at, &code)) && (!test || test(code)))
		at += length;
	return at;
}

/* The encoding is a guess for the user to confirm, so the command keeps the original. */
static void refuse_encoding(const char *path, const char *text, size_t size, struct error *error)
{
	const char *encoding = !*text		     ? "UTF-16BE"
			       : strlen(text) < size ? "UTF-16"
						     : "WINDOWS-1252";
	char word[sizeof(error->text)] = "";
	FILE *out = fmemopen(word, sizeof(word) - 1, "w");
	size_t line = 1;

	if (out) {
		text_shell_quote(out, path);
		fclose(out);
	}
	for (size_t at = span(text, NULL); at--;)
		line += text[at] == '\n';
	error_format(
		error,
		"%s:%zu: not UTF-8 text; if it is %s, convert it with: cp -p %s %s.orig && iconv -f %s -t UTF-8 %s.orig >%s",
		path, line, encoding, word, word, encoding, word, word);
}

/* Pipes have no size to ask for, so read until the end or the limit. */
static int read_all(FILE *file, size_t max_bytes, char **text, size_t *size)
{
	for (size_t room = 4096;; room *= 2) {
		char *grown = realloc(*text, room + 1);

		if (!grown)
			return -ENOMEM;
		*text = grown;
		*size += fread(*text + *size, 1, room - *size, file);
		grown[*size] = '\0';
		if (ferror(file))
			return error_negative(errno);
		if (*size > max_bytes)
			return -EFBIG;
		if (*size < room)
			return 0;
	}
}

static char *drop_bom_and_returns(char *text)
{
	const char *from = text;
	char *to = text;

	while (strncmp(from, BOM, strlen(BOM)) == 0)
		from += strlen(BOM);
	for (; *from; from++) {
		if (*from != '\r')
			*to++ = *from;
		else if (from[1] != '\n')
			*to++ = '\n';
	}
	*to = '\0';
	return text;
}

char *text_read_file(const char *path, size_t max_bytes, struct error *error)
{
	CLEANUP(fclose) FILE *file = fopen(path, "re");
	CLEANUP(free) char *text = NULL;
	size_t size = 0;
	int result = file ? read_all(file, max_bytes, &text, &size) : error_negative(errno);

	if (result == -EFBIG)
		error_format(error, "%s: larger than the limit of %zu bytes", path, max_bytes);
	else if (result < 0)
		error_format_errno(error, result, "cannot read %s", path);
	else if (span(text, NULL) < size)
		refuse_encoding(path, text, size, error);
	else
		return drop_bom_and_returns(TAKE(text));
	return NULL;
}

size_t text_span_blank(const char *text)
{
	return span(text, is_blank);
}

char *text_trim(char *text)
{
	char *start = text + text_span_blank(text), *end = start;

	for (char *at = start; *at; at += text_span_blank(at))
		end = ++at;
	*end = '\0';
	return start;
}

char *text_cut_word(char **text)
{
	char *word = *text + text_span_blank(*text), *end = word;

	while (*end && !text_span_blank(end))
		end++;
	*text = end + text_span_blank(end);
	*end = '\0';
	return word;
}

int text_take_quoted(char **text, char **inside)
{
	char *start = *text;
	uint32_t code;

	if (utf8_decode(start, &code) && (code == 0xab || (code >= 0x2018 && code <= 0x201f)))
		return -EILSEQ;
	if (*start != '"' && *start != '\'')
		return 0;

	char *end = strchr(start + 1, *start);

	if (!end)
		return -EINVAL;
	*end = '\0';
	*inside = start + 1;
	*text = end + 1;
	return 1;
}

char *text_lower(char *text)
{
	for (char *at = text; *at; at++)
		*at = tolower((unsigned char)*at);
	return text;
}

size_t text_span_printable(const char *text)
{
	return span(text, is_printable);
}

void text_make_printable(char *text)
{
	while (*(text += span(text, is_printable)))
		*text = '?';
}

void text_make_utf8(char *text)
{
	while (*(text += span(text, NULL)))
		*text = '?';
}

void text_shell_quote(FILE *out, const char *text)
{
	fputc('\'', out);
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\''", out);
		else
			fputc(*text, out);
	}
	fputc('\'', out);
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
