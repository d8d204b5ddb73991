/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the kernel by which interfaces it would send to an address. Errors are as in rtnl.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/tcshape/shape.h"
#include "act/rtnl.h"

#define ROUTES_MAX 64

struct routes {
	int indexes[ROUTES_MAX]; /* distinct; several for a multipath route */
	size_t count;		 /* 0 if there is no route */
	bool by_default;
	bool local; /* the address is this host's own */
};

/* The route to an address, or to the first address of a prefix. */
int routes_by_route(struct rtnl *rtnl, const struct shape_key *key, struct routes *routes);

/* The interfaces on which an address is a known neighbour. */
int routes_by_neighbour(struct rtnl *rtnl, const struct shape_key *key, struct routes *routes);

/* IPv4's default route, or else IPv6's. */
int routes_by_default(struct rtnl *rtnl, struct routes *routes);

void routes_add(struct routes *routes, int index);
bool routes_has(const struct routes *routes, int index);
