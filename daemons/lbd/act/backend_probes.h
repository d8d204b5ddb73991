/* SPDX-License-Identifier: BSD-2-Clause */
/* Ties the health checks and SNMP polls to the registry's backends, and logs what they find. */
#pragma once

#include "act/registry.h"
#include "observe/health.h"
#include "observe/network.h"
#include "observe/snmp/probe.h"

struct backend_probes {
	struct health *health;
	struct load *load; /* made when the first service asks for it */
	struct spawner *spawner;
	struct event_base *base;
};

/*
 * Refuses a config whose checks cannot be made. The first call starts the process for their
 * programs, and must come before lbd gives up its privileges. Finish ends it, after any clear.
 */
int backend_probes_prepare(struct backend_probes *probes, const struct config *config,
			   struct error *error);
void backend_probes_finish(struct backend_probes *probes);

/* Starts, changes and stops probes to match the config in force. They keep what they have found. */
int backend_probes_sync(struct backend_probes *probes, struct registry *registry);
void backend_probes_clear(struct backend_probes *probes, struct registry *registry);

/* Has the checks take the way that traffic takes. After a sync, and for each new network. */
void backend_probes_set_paths(struct registry *registry, const struct config *config,
			      const struct network *network);

/*
 * Makes the first check of each new backend, and waits a little for the results, so that a start or
 * a reload leaves no service without a backend. A check that takes longer begins again afterwards.
 */
void backend_probes_prove(struct backend_probes *probes, struct registry *registry,
			  const struct config *config, const struct network *network);

/* 0 if there is no figure. */
double backend_probes_free_cores(const struct backend *backend);
/* What to assume of a backend of this service that has no figure. */
double backend_probes_neutral_capacity(const struct service *service);

/* Logs which backends have gone down or come up. Call it once that is in force. */
void backend_probes_report(struct registry *registry);
