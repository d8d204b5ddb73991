/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * nDPI's own files of protocols and categories. nDPI skips or misreads a line that is not exactly
 * as it likes, so they are checked and written afresh here.
 */
#pragma once

#include "common/error.h"

/* Clean text, or NULL. The owner frees it. */
struct ndpi_files {
	char *protocols;
	char *categories;
};

int ndpi_files_read_protocols(const char *path, char **text, struct error *error);
int ndpi_files_read_categories(const char *path, char **text, struct error *error);
