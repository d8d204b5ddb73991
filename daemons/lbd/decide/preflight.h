/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a config can work on this host, and what to change if it cannot. Pure. */
#pragma once

#include "observe/network.h"
#include "common/log.h"

int preflight_check(const struct config *config, const struct network *network,
		    struct error *error);

/* Part of that, for a network that has changed. */
int preflight_check_loopback(const struct network *network, struct error *error);

typedef PRINTF(2, 3) void preflight_say_fn(enum log_level level, const char *format, ...);

/* Says what may work, but often does not. */
void preflight_warn(const struct config *config, const struct network *network,
		    preflight_say_fn *say);
