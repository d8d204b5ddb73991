/* SPDX-License-Identifier: BSD-2-Clause */
/* What `lbd status --json` prints. The table and the metrics are both made from it. */
#pragma once

#include "daemon.h"
#include "common/report/json.h"

json_t *status_report(const struct balancer *balancer);
json_t *status_of_backend(const struct backend *backend);

/* Fails with the reason unless it can serve: every named service, or with no names, any. */
int status_check(const struct balancer *balancer, const json_t *names, struct error *error);

/* The service in force that has this name, in any letter case. */
struct service *status_find_service(const struct balancer *balancer, const char *name,
				    struct error *error);
