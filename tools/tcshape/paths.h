/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the kernel by which interfaces it would send to an address. Errors are as in rtnl.h. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/tcshape/shape.h"
#include "rtnl.h"

#define PATHS_MAX 64

struct paths {
	int indexes[PATHS_MAX]; /* distinct; several for a multipath route */
	size_t count;		/* 0 if there is no route */
	bool by_default;
	bool local; /* the address is this host's own */
};

/* The route to an address, or to the first address of a prefix. */
int paths_by_route(struct rtnl *rtnl, const struct shape_key *key, struct paths *paths);

/* The interfaces on which an address is a known neighbour. */
int paths_by_neighbour(struct rtnl *rtnl, const struct shape_key *key, struct paths *paths);

/* IPv4's default route, or else IPv6's. */
int paths_by_default(struct rtnl *rtnl, struct paths *paths);

void paths_add(struct paths *paths, int index);
bool paths_has(const struct paths *paths, int index);
