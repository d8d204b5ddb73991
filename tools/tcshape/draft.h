/* SPDX-License-Identifier: BSD-2-Clause */
/* Replaces a JSON file in one step, so that a reader or a crash finds the old one or the new. */
#pragma once

#include <limits.h>

#include "support/error.h"
#include "support/json.h"

/* Starts zeroed. */
struct draft {
	char target[PATH_MAX];
	char path[PATH_MAX + 8];
};

/* Writes a file beside `path`, or beside what it links to, with the same owner and mode. */
int draft_write(struct draft *draft, const char *path, const json_t *value, struct error *error);
int draft_publish(struct draft *draft, struct error *error);
/* Removes a draft that was not published. */
void draft_discard(struct draft *draft);
