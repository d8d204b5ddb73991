/* SPDX-License-Identifier: BSD-2-Clause */
/* The physical NICs behind a guest's port: a walk over the links, which touches nothing. */
#pragma once

#include "config/config.h"
#include "observe/definition.h"
#include "observe/links.h"

#define UPLINKS_MAX 16

struct uplink {
	char name[IF_NAMESIZE];
	int node;     /* an id, or -1 */
	double share; /* of the port's traffic */
};

struct uplinks {
	struct uplink items[UPLINKS_MAX];
	int count;
};

/* Several NICs share the port's traffic as they share their own. `override` may be NULL. */
struct uplinks uplinks_find(const struct links *links, const struct config *config,
			    const struct guest_config *override, const struct port *port);
