/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Replaces a file in one step, so that a reader or a crash finds the old one or the new. Unlike
 * GLib's g_file_set_contents(), it keeps the file's owner, mode and links to it, and lets the
 * caller change the host between the writing and the renaming.
 */
#pragma once

#include "common/error.h"
#include "common/report/json.h"

#include <limits.h>
#include <stdbool.h>

/* Starts zeroed. */
struct atomic_file {
	char target[PATH_MAX];
	char path[PATH_MAX + 8];
	FILE *file;
	bool sole; /* set by a writer that holds a lock, to replace a killed one's draft */
};

/*
 * Opens `file` beside `path`, or beside what it links to, with the same owner and mode. Reads the
 * umask, so no other thread may be making files.
 */
int atomic_file_open(struct atomic_file *draft, const char *path, struct error *error);
/* For what cannot be replaced, such as a pipe or a device. */
int atomic_file_open_in_place(struct atomic_file *draft, const char *path, struct error *error);
/* Opens a draft and puts all of `value` on the disk, so that only the renaming is left to fail. */
int atomic_file_write_json(struct atomic_file *draft, const char *path, const json_t *value,
			   size_t flags, struct error *error);

int atomic_file_publish(struct atomic_file *draft, struct error *error);
/* Removes a draft that was not published. */
void atomic_file_discard(struct atomic_file *draft);
