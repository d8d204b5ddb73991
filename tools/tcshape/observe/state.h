/* SPDX-License-Identifier: BSD-2-Clause */
/* A snapshot of all that tcshape has set up in this network namespace, read from the kernel. */
#pragma once

#include "act/datapath.h"

/* An interface, shaped or not. */
struct device {
	const struct link *link;
	bool can_shape; /* its packets start with an Ethernet or an IP header */
	bool gone;	/* only helpers are left, and `link` is one of them */
	struct netlink *netlink;
	struct link helpers[HELPER_COUNT];     /* with the index 0 where there is none */
	uint32_t root_handle, ifb_root_handle; /* 0 for a qdisc that the kernel chose */
	bool has_ingress_qdisc; /* the legacy one, which cannot hold egress filters */
	bool has_clsact;
	bool wheel_is_sound;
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

/* All gates of a device that has a datapath, indexed as in shape.h, for the caller to free. */
struct shape_gate *device_read_gates(const struct device *device, struct error *error);

/* Checks privileges, and waits for other runs. Returns a descriptor, which holds the lock. */
int state_lock(struct error *error);
