/* SPDX-License-Identifier: BSD-2-Clause */
/* Text as people save and type it, and text that others sent. */
#pragma once

#include "common/error.h"

#include <stdbool.h>
#include <stddef.h>

/*
 * Reads a file of at most max_bytes as a string that the caller frees, with no byte order mark and
 * "\n" for every line end. UTF-16 becomes UTF-8, a no-break or other odd space a plain one, and a
 * space of no width goes. Refuses binary data.
 */
char *text_read_file(const char *path, size_t max_bytes, struct error *error);
/* The same for bytes in memory. */
char *text_decode(const void *data, size_t size, struct error *error);

/* Cuts white space from both ends, in place, and returns the new start. */
char *text_trim(char *text);
/* Lowers ASCII letters, in place. */
char *text_lower(char *text);

/*
 * If *text starts with a quote, straight or curly, cuts out what it encloses, moves past the
 * closing one, and returns 1. Returns 0 if there is no quote, and -EINVAL if it is not closed.
 */
int text_take_quoted(char **text, char **inside);

bool text_is_utf8(const char *text);
/* The bytes at the start that text_make_printable() would keep. */
size_t text_span_printable(const char *text);
/* Replaces control characters and invalid UTF-8 by '?', in place, for a terminal or a log. */
void text_make_printable(char *text);
/* Replaces invalid UTF-8 alone. */
void text_make_utf8(char *text);

/* Finds what a mistyped word meant: set `word`, offer each candidate, then read `best`. */
struct text_suggestion {
	const char *word;
	const char *best; /* NULL if no candidate was near */
	size_t distance;
};

void text_suggest(struct text_suggestion *suggestion, const char *candidate);

/* Appends to the string in a buffer of `size` bytes, cutting what does not fit. */
PRINTF(3, 4) void text_append(char *buffer, size_t size, const char *format, ...);
