/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a config can work on this host, and what to change if it cannot. Pure. */
#pragma once

#include "observe/network.h"
#include "common/log.h"

/* What would cost every service. */
int preflight_check(const struct config *config, const struct network *network,
		    struct error *error);

/* What costs one backend. */
int preflight_check_backend(const struct service_config *service,
			    const struct backend_config *backend, const struct path *path,
			    const struct network *network, struct error *error);

/* Part of preflight_check(), for a network that has changed. */
int preflight_check_loopback(const struct network *network, struct error *error);

typedef PRINTF(2, 3) void preflight_say_fn(enum log_level level, const char *format, ...);

/* Says what may work, but often does not. */
void preflight_warn(const struct config *config, const struct network *network,
		    preflight_say_fn *say);
