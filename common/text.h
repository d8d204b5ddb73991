/* SPDX-License-Identifier: BSD-2-Clause */
/* Text as people save and type it, and text that others sent. libunistring reads the UTF-8. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stddef.h>

/*
 * Reads a UTF-8 file of at most max_bytes as a string that the caller frees, with no byte order
 * mark and "\n" for every line end. Refuses any other file with the command that converts it.
 */
char *text_read_file(const char *path, size_t max_bytes, struct error *error);
/* The same, but keeps bytes that are not UTF-8. It still refuses a zero byte, and so UTF-16. */
char *text_read_file_leniently(const char *path, size_t max_bytes, struct error *error);

/* The bytes of blanks at the start. Blanks include no-break spaces and those of no width. */
size_t text_span_blank(const char *text);
/* Cuts blanks from both ends, in place, and returns the new start. */
char *text_trim(char *text);
/* Cuts the next word out, and moves past the blanks after it. Returns "" at the end. */
char *text_cut_word(char **text);
/* Whether it is among words that single spaces separate, whatever its letter case. */
bool text_has_word(const char *words, const char *word);
/* Lowers ASCII letters, in place. */
char *text_lower(char *text);

/*
 * If *text starts with a quote, cuts out what it encloses, moves past the closing one, and returns
 * 1. Returns 0 if there is no quote, -EINVAL if it is not closed, and -EILSEQ if it is a curly one.
 */
int text_take_quoted(char **text, char **inside);

/* The bytes at the start that text_make_printable() would keep. */
size_t text_span_printable(const char *text);
/* Replaces control characters and invalid UTF-8 by '?', in place, for a terminal or a log. */
void text_make_printable(char *text);
/* Replaces invalid UTF-8 alone. */
void text_make_utf8(char *text);
/* Writes the text as one word that a POSIX shell takes literally. */
void text_shell_quote(FILE *out, const char *text);

/* Finds what a mistyped word meant: set `word`, offer each candidate, then read `best`. */
struct text_suggestion {
	const char *word;
	const char *best; /* NULL if no candidate was near */
	size_t distance;
};

void text_suggest(struct text_suggestion *suggestion, const char *candidate);

/* Appends to the string in a buffer of `size` bytes, cutting what does not fit. */
PRINTF(3, 4) void text_append(char *buffer, size_t size, const char *format, ...);
