/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Tables for people, in aligned columns. Cells are made printable, so they may hold foreign text.
 *
 * libsmartcols prints a name that is not ASCII as \xNN escapes in the C locale, which cron and many
 * ssh sessions have. It also takes four times the memory and twice the time for a long table.
 */
#pragma once

#include "common/macro.h"

struct columns;

/*
 * `headings` is separated by '|'. One that starts with '>' aligns its column to the right:
 * "NAME|>BYTES". Adding to a NULL table does nothing, and printing one fails.
 */
struct columns *columns_new(const char *headings);
void columns_free(struct columns *columns);
DEFINE_CLEANUP(struct columns *, columns_free)

/* Adds the next cell. Rows fill from left to right. */
PRINTF(2, 3) void columns_add(struct columns *columns, const char *format, ...);
/* Starts the next cell, whose text the caller then writes to the stream. Not for NULL. */
FILE *columns_next(struct columns *columns);

/* Returns -ENOMEM, having printed nothing, if a cell could not be stored. */
int columns_print(const struct columns *columns, FILE *out);
