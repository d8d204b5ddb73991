/* SPDX-License-Identifier: BSD-2-Clause */
/* Ties the health checks and SNMP polls to the registry's backends, and logs what they find. */
#pragma once

#include "act/registry.h"
#include "observe/health.h"
#include "observe/snmp/probe.h"

struct backend_probes {
	struct health *health;
	struct load *load; /* made when the first service asks for it */
	struct event_base *base;
};

/* Starts, changes and stops probes to match the config in force. They keep what they have found. */
int backend_probes_sync(struct backend_probes *probes, struct registry *registry);
void backend_probes_clear(struct backend_probes *probes, struct registry *registry);

/* 0 if there is no figure. */
double backend_probes_free_cores(const struct backend *backend);
/* What to assume of a backend of this service that has no figure. */
double backend_probes_neutral_capacity(const struct service *service);

/* Logs which backends have gone down or come up. Call it once that is in force. */
void backend_probes_report(struct registry *registry);
