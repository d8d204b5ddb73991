/* SPDX-License-Identifier: BSD-2-Clause */
/* Brings one interface from how it was observed to a layout. An empty layout removes all of ours.
 */
#pragma once

#include "host.h"

bool converge_is_needed(const struct device *device, const struct layout *wanted);

/* Finds what would stand in the way, and changes nothing. */
int converge_check(const struct host *host, const struct device *device,
		   const struct layout *wanted, bool force, struct error *error);

/* Stops at the first failure. Whatever the outcome, only `device->present` stays as observed. */
int converge(struct rtnl *rtnl, struct device *device, const struct layout *wanted,
	     struct error *error);
