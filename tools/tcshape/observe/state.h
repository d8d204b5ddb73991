/* SPDX-License-Identifier: BSD-2-Clause */
/* A snapshot of all that tcshape has set up in this network namespace, read from the kernel. */
#pragma once

#include "act/datapath.h"
#include "act/htb.h"

/* An interface, shaped or not. */
struct device {
	const struct link *link;
	bool can_shape;			    /* its packets start with an Ethernet or an IP header */
	bool gone;			    /* only its IFB is left, and `link` is that IFB */
	struct htb trees[SHAPE_DIRECTIONS]; /* on the IFB (index 0 if there is none), and its own */
	struct filters filters;
	struct datapath *datapath; /* NULL without filters */
	const struct plan *present;
};

struct state {
	struct netlink *netlink;
	struct links links;
	struct device *devices;
	size_t count;
	bool misplaced; /* as in struct filters, on any device */
};

enum state_depth {
	STATE_OUTLINE, /* no maps, no classes */
	STATE_REMAINS, /* the same, with tcx programs that came along from another namespace */
	STATE_DETAIL,
};

struct state *state_observe(enum state_depth depth, struct error *error);
void state_free(struct state *state);
DEFINE_CLEANUP(struct state *, state_free)

/* NULL if there is none. */
struct device *state_device(const struct state *state, int ifindex);

/* Whether anything on it, or serving it, is ours. */
bool device_is_touched(const struct device *device);

/* Checks privileges, and waits for other runs. Returns a descriptor, which holds the lock. */
int state_lock(struct error *error);
