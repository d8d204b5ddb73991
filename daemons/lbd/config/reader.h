/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads lb.conf and the files that it includes, and gives each service the keys of [defaults]. */
#pragma once

#include "config/keys.h"

#define CONFIG_FILES_MAX 16384 /* that are included */
#define CONFIG_INCLUDE_DEPTH_MAX 8

/* `text` is that of the file at config->path. After a failure the config is partly filled. */
int reader_fill(struct config *config, const char *text, struct error *error);

/* Whether the service has its value of this key from [defaults]. */
bool reader_is_inherited(const struct service_config *service, const char *key);
