/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads untrusted bytes. A read past the end gives nothing, and marks the cursor as overrun. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/macro.h"

struct cursor {
	const uint8_t *at;
	size_t left;
	bool overrun;
};

UNUSED static inline struct cursor cursor_of(const void *data, size_t bytes)
{
	return (struct cursor){ .at = data, .left = bytes };
}

/* Takes the next bytes as a cursor of their own, which is empty and overrun if they are missing. */
UNUSED static inline struct cursor cursor_take(struct cursor *cursor, uint64_t bytes)
{
	struct cursor part = cursor_of(cursor->at, bytes);

	if (cursor->overrun || bytes > cursor->left) {
		*cursor = (struct cursor){ .at = cursor->at, .overrun = true };
		return *cursor;
	}
	if (bytes) /* an empty cursor may be at NULL */
		cursor->at += bytes;
	cursor->left -= bytes;
	return part;
}

/* In network byte order; 0 if it is missing. */
UNUSED static inline uint64_t cursor_number(struct cursor *cursor, size_t bytes)
{
	struct cursor field = cursor_take(cursor, bytes);
	uint64_t value = 0;

	for (size_t i = 0; i < field.left; i++)
		value = value << 8 | field.at[i];
	return value;
}

/* A length, and that many bytes. */
UNUSED static inline struct cursor cursor_vector(struct cursor *cursor, size_t length_bytes)
{
	return cursor_take(cursor, cursor_number(cursor, length_bytes));
}
