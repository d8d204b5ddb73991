/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * nDPI's own files of protocols and categories. nDPI skips or misreads a line that is not exactly
 * as it likes, so they are checked and written afresh here.
 */
#pragma once

#include "support/error.h"

/* Clean text, or NULL. The owner frees it. */
struct definitions {
	char *protocols;
	char *categories;
};

int definitions_read_protocols(const char *path, char **text, struct error *error);
int definitions_read_categories(const char *path, char **text, struct error *error);
