/* SPDX-License-Identifier: BSD-2-Clause */
/* config_files/config.json, in which the SCIONLab limiter keeps what -p and -b were given. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "common/error.h"

#define LEGACY_FOLDER "config_files"
#define LEGACY_PATH LEGACY_FOLDER "/config.json"

struct legacy {
	char path[PATH_MAX];
	uint64_t default_bps; /* 0 for none */
};

/* Fails if no path has been stored. */
int legacy_load(struct legacy *legacy, struct error *error);

/* Stores whichever is not NULL, and keeps the rest of the file. */
int legacy_store(const char *path, const uint64_t *default_bps, struct error *error);
