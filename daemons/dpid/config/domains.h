/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the list of domains: the one that is built in, then the user's. */
#pragma once

#include "observe/inspect.h"
#include "observe/naming.h"

#define DOMAINS_MAX_BYTES (16 << 20)
/* In place of a file: not even the built-in list. */
#define DOMAINS_NONE "none"

/*
 * `path` is NULL, DOMAINS_NONE, or the name of the user's file, and `text` is what that holds.
 * Afterwards the inspector knows the list's applications, and rules can name them.
 */
struct domains *domains_new(const struct inspector *inspector, const char *path, const char *text,
			    struct error *error);
