/* SPDX-License-Identifier: BSD-2-Clause */
/* `tcshape apply --watch`: keeps the limits in step with the file and with the network. */
#pragma once

#include "config/config.h"

/* Returns the exit status. `config_path` may be NULL, as for config_load(). */
int watch_run(const char *path, const char *config_path, const struct shape_flags *flags,
	      bool force);
