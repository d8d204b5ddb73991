/* SPDX-License-Identifier: BSD-2-Clause */
/* A service's `backend` lines. */
#pragma once

#include "config/keys.h"

extern const struct conf_key backend_keys[]; /* fill a struct service_config */

/* Whether the service can forward to a backend of this IP version. */
bool backends_may_be_of(const struct service_config *service, int family);

/* Once the service has all its keys. An error begins with the file and the line. */
int backends_finish(struct service_config *service, struct error *error);
