/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes a JSON line for each logged flow that has ended: see bpf/lb/log.h. */
#pragma once

#include "act/registry.h"

/* Starts zeroed. */
struct flow_log {
	FILE *file;	   /* NULL for standard output */
	uint64_t unlogged; /* as last warned of */
	bool failing;
};

/* Makes room for the tallies if some service keeps a log, and opens the file anew. */
int flow_log_configure(struct flow_log *log, const struct config *config, struct tables *tables,
		       struct error *error);
void flow_log_close(struct flow_log *log);

/* Writes what is queued. Call it before a backend's record is freed. */
void flow_log_drain(struct flow_log *log, const struct registry *registry);
