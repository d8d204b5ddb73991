/* SPDX-License-Identifier: BSD-2-Clause */
/* How the table of `lbd status` names a service. */
#pragma once

#include <jansson.h>

/* As "dns tcp,udp 10.9.9.9:53 +2 nat", with the number of its further listens. To be freed. */
char *status_service_title(const json_t *service);
