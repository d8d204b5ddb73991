/* SPDX-License-Identifier: BSD-2-Clause */
/* Replaces a file in one step, so that a reader or a crash finds the old one or the new. */
#pragma once

#include "support/error.h"
#include "support/json.h"

#include <limits.h>
#include <stdbool.h>

/* Starts zeroed. */
struct draft {
	char target[PATH_MAX];
	char path[PATH_MAX + 8];
	FILE *file;
	bool sole; /* set by a writer that holds a lock, to take the place of a killed one's draft
		    */
};

#define DRAFT __attribute__((cleanup(draft_discard))) struct draft

/*
 * Opens `file` beside `path`, or beside what it links to, with the same owner and mode. Reads the
 * umask, so no other thread may be making files.
 */
int draft_open(struct draft *draft, const char *path, struct error *error);
/* For what cannot be replaced, such as a pipe or a device. */
int draft_open_in_place(struct draft *draft, const char *path, struct error *error);
/* Opens a draft and puts all of `value` on the disk, so that only the renaming is left to fail. */
int draft_write_json(struct draft *draft, const char *path, const json_t *value, size_t flags,
		     struct error *error);

int draft_publish(struct draft *draft, struct error *error);
/* Removes a draft that was not published. */
void draft_discard(struct draft *draft);
