/* SPDX-License-Identifier: BSD-2-Clause */
/* The backends that a config's services are to have, from its lines, the edits and DNS. */
#pragma once

#include "act/registry.h"
#include "observe/resolver.h"

/* How long a service keeps backends that have left, if it would else have none that is ready. */
#define POOL_HANDOVER_NS (5 * NS_PER_S)

struct pool_sources {
	struct resolver *resolver;
	const struct registry *registry;     /* what is in force; NULL at the start */
	const json_t *edits, *earlier_edits; /* to apply, and as the config's backends have them */
	const struct service_config *abrupt; /* keeps none that has left; or NULL */
	uint64_t now_ns;
};

struct pool_change {
	size_t service; /* its index */
	struct backend_list backends;
};

/* Starts zeroed. */
struct pool_plan {
	struct pool_change *changes; /* for the services whose backends differ */
	size_t change_count;
	json_t *edits; /* those that still hold */
	json_t *names; /* for each line that is a name: service, name, addresses, pending, fault */
	bool pending;  /* some name has yet to be looked up */
	bool handing_over; /* some backend stays only until others are ready */
};

/* Changes nothing, but has the resolver follow the names. Clear the plan, also after a failure. */
int pool_plan_make(struct pool_plan *plan, const struct config *config,
		   const struct pool_sources *sources, struct error *error);
void pool_plan_clear(struct pool_plan *plan);

/* Exchanges the config's backends for the plan's. A second call undoes that. */
void pool_plan_swap(struct pool_plan *plan, struct config *config);
