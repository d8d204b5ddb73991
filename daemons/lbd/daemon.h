/* SPDX-License-Identifier: BSD-2-Clause */
/* How lbd starts, reloads and stops. */
#pragma once

#include "act/balancer.h"

/* As struct daemon_type has them. */
int balancer_start(void *balancer, struct daemon *daemon, struct error *error);
int balancer_reload(void *balancer, struct error *error);
int balancer_stop(void *balancer, enum daemon_end end, struct error *error);

/* Removes what an lbd that is no longer running left. Returns the exit status. */
int balancer_detach(void);
