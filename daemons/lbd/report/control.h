/* SPDX-License-Identifier: BSD-2-Clause */
/* What lbd answers on its control socket. Tables and metrics are made from its status. */
#pragma once

#include "act/balancer.h"

/* Of a backend, a service or the whole balancer. */
struct status_counts {
	uint64_t active;
	struct lb_stats stats;
	uint64_t drops[LB_DROP_COUNT];
};

extern const struct field status_fields[], status_backend_fields[], status_count_fields[],
	status_health_fields[], status_load_fields[];

struct service *control_find_service(const struct balancer *balancer, const char *name,
				     struct error *error);

typedef json_t *command_fn(void *balancer, const json_t *request, struct error *error);

command_fn control_check, control_flows, control_kill;

json_t *status_report(void *balancer);
json_t *status_of_backend(const struct backend *backend);
