/* SPDX-License-Identifier: BSD-2-Clause */
/* A snapshot of all that tcshape has set up in this network namespace, read from the kernel. */
#pragma once

#include "datapath.h"
#include "htb.h"

/* An interface, shaped or not. */
struct device {
	const struct link *link;
	bool gone;			    /* only its IFB is left, and `link` is that IFB */
	struct htb trees[SHAPE_DIRECTIONS]; /* on the IFB (index 0 if there is none), and its own */
	struct filters filters;
	struct datapath *datapath; /* NULL without filters */
	struct layout present;
};

struct host {
	struct rtnl *rtnl;
	struct links links;
	struct device *devices;
	size_t count;
};

enum host_depth {
	HOST_OUTLINE, /* enough to remove everything: no maps, no classes */
	HOST_DETAIL,
};

struct host *host_observe(enum host_depth depth, struct error *error);
void host_free(struct host *host);
DEFINE_CLEANUP(struct host *, host_free)

/* NULL if there is none. */
struct device *host_device(const struct host *host, int index);

/* Whether anything on it, or serving it, is ours. */
bool device_is_touched(const struct device *device);

/* Waits for other runs to finish. Returns a descriptor, which holds the lock until it is closed. */
int host_lock(struct error *error);
