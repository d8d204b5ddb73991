/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Reads and removes limits in the first stored format. That kept rates and counters in an HTB class
 * for each peer: on the interface for egress, and on the IFB for ingress.
 */
#pragma once

#include "bpf/tcshape/shape.h"
#include "common/net/netlink.h"

#include <stdint.h>

#define FORMAT1_ROOT_HANDLE 0x76660000U

/* The values of its maps `classes` and `gates`. Its other maps are as they are now. */
struct format1_class {
	uint64_t limit[SHAPE_DIRECTIONS][3]; /* each starts with the cost */
	uint64_t naming;
	char name[SHAPE_NAME_SIZE];
};

struct format1_gate {
	uint64_t lock, cost, drained_ns, last_ns, empty_ns, drops, dropped_ns, catch_up_ns;
};

/* Where to put what the HTB of one direction holds. The arrays are indexed as the maps are. */
struct format1_reading {
	enum shape_direction direction;
	uint32_t class_count;
	struct shape_class *classes; /* gets the rates */
	struct shape_gate *gates;    /* has the counters added */
};

int format1_read(struct netlink *netlink, int ifindex, struct format1_reading *reading,
		 struct error *error);
int format1_remove(struct netlink *netlink, int ifindex, struct error *error);
