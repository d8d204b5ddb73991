// SPDX-License-Identifier: BSD-2-Clause
#include "common/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <unictype.h>
#include <unistr.h>

#define WORD_MAX 64
#define BOM "\ufeff"

/* All but control characters, and the marks that reorder or break a line. */
static bool is_printable(ucs4_t code)
{
	return !uc_is_cntrl(code) && (code < 0x202a || code > 0x202e) &&
	       (code < 0x2066 || code > 0x2069);
}

static bool is_blank(ucs4_t code)
{
	return uc_is_property_white_space(code) || code == 0x200b || code == 0x2060 ||
	       code == 0xfeff;
}

/* The bytes of UTF-8 at the start whose characters pass the test, if there is one. */
static size_t span(const char *text, bool (*test)(ucs4_t code))
{
	const uint8_t *at = (const uint8_t *)text, *next;
	ucs4_t code;

	while ((next = u8_next(&code, at)) && (!test || test(code)))
		at = next;
	return (const char *)at - text;
}

/* Nothing is decoded by a guess. The user confirms this one, and the command keeps the original. */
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

static char *read_file(const char *path, size_t max_bytes, bool strict, struct error *error)
{
	CLEANUP(fclose) FILE *file = fopen(path, "re");
	struct stat status;

	if (!file || fstat(fileno(file), &status) < 0)
		return error_null_errno(error, errno, "cannot read %s", path);

	/* A pipe has no size. The byte beyond the limit shows that there is more. */
	size_t room = MIN((size_t)status.st_size ?: max_bytes, max_bytes) + 1;
	CLEANUP(free) char *text = calloc(1, room + 1);
	size_t size = text ? fread(text, 1, room, file) : 0;

	if (!text || ferror(file))
		error_format_errno(error, errno, "cannot read %s", path);
	else if (size > max_bytes)
		error_format(error, "%s: larger than the limit of %zu bytes", path, max_bytes);
	else if (size == room)
		error_format(error, "%s grew while it was read", path);
	else if ((strict ? span(text, NULL) : strlen(text)) < size)
		refuse_encoding(path, text, size, error);
	else
		return drop_bom_and_returns(TAKE(text));
	return NULL;
}

char *text_read_file(const char *path, size_t max_bytes, struct error *error)
{
	return read_file(path, max_bytes, true, error);
}

char *text_read_file_leniently(const char *path, size_t max_bytes, struct error *error)
{
	return read_file(path, max_bytes, false, error);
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
	ucs4_t code;

	if (u8_next(&code, (uint8_t *)start) &&
	    (code == 0xab || (code >= 0x2018 && code <= 0x201f)))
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

bool text_has_word(const char *words, const char *word)
{
	for (size_t length; *words; words += length + !!words[length]) {
		length = strcspn(words, " ");
		if (strncasecmp(words, word, length) == 0 && !word[length])
			return true;
	}
	return false;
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
