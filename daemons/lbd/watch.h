/* SPDX-License-Identifier: BSD-2-Clause */
/* Ties the health checks and SNMP polls to the pool's backends, and logs what they find. */
#pragma once

#include "pool.h"

struct event_base;

struct watch {
	struct health *health;
	struct load *load; /* made when the first service asks for it */
	struct event_base *base;
};

/* Starts, changes and stops probes to match the config in force. They keep what they have found. */
int watch_sync(struct watch *watch, struct pool *pool);
/* Stops all. `pool` may be NULL. */
void watch_clear(struct watch *watch, struct pool *pool);

/* 0 if there is no figure. */
double watch_free_cores(const struct backend *backend);
/* What to assume of a backend of this service that has no figure. */
double watch_neutral_capacity(const struct service *service);

/* Logs which backends have gone down or come up. Call it once that is in force. */
void watch_report(struct pool *pool);

/* Logs what the counters say is going wrong, once for each spell of it. */
void watch_counters(struct pool *pool);
