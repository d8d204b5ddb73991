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

/* Their context is the struct balancer. */
extern const struct daemon_command control_commands[];
json_t *status_report(void *balancer);
json_t *status_of_backend(const struct backend *backend);
