/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What decides the services' backends besides the file: DNS, and the commands' edits. Both outlast
 * a reload. They are also kept in a file beside the control socket, for an lbd that takes the
 * datapath over.
 */
#pragma once

#include "act/pool_plan.h"

/* Starts zeroed. */
struct pool {
	struct resolver *resolver;
	json_t *edits, *names; /* of the plan in force */
	bool pending;	       /* likewise */
	bool stale;	       /* a new plan may differ */
	char *state_path;
	json_t *saved; /* what that file holds, or NULL if unknown */
	struct error save_fault;
};

/*
 * If it `takes_over`, reads what the earlier lbd saved. Waits a little for names that have no
 * answer yet, so that most services serve once lbd is ready.
 */
int pool_start(struct pool *pool, const struct config *config, bool takes_over,
	       struct error *error);
/* `keeps` leaves the saved state for the next lbd. */
void pool_stop(struct pool *pool, bool keeps);

/* The sources of a plan that goes on with the edits in force. */
struct pool_sources pool_sources(const struct pool *pool, const struct registry *registry);

/* Logs who joins and who leaves, by a plan that has been swapped into the config. */
void pool_log_changes(const struct pool_plan *plan, const struct config *config);
/* Once a plan, made with these edits, is in force. */
void pool_accept(struct pool *pool, const struct pool_plan *plan, const json_t *edits);
