/* SPDX-License-Identifier: BSD-2-Clause */
/* Which placements of host and guest a matrix tries. A pure function of the machine's shape. */
#pragma once

#include "measure/child.h"
#include "common/virt/topology.h"

/* Up to this many CPUs, every pair is tried; above, one pair of each kind. */
#define FULL_GRID_CPUS 4
#define LAYOUTS_MAX (FULL_GRID_CPUS * FULL_GRID_CPUS + 4)

enum layout_kind {
	LAYOUT_SAME_CORE,
	LAYOUT_SIBLING,
	LAYOUT_SAME_NODE,
	LAYOUT_OTHER_NODE,
	LAYOUT_UNPINNED,
	LAYOUT_AS_FOUND,
	LAYOUT_MIXED, /* these two give the guest the same CPUs */
	LAYOUT_APART,
};

/* I/O and vhost threads go with the emulator. Both sets are empty for LAYOUT_AS_FOUND. */
struct placement {
	struct cpuset vcpus;
	struct cpuset emulator;
};

struct layout {
	enum layout_kind kind;
	int host_cpu; /* each may be ANY_CPU */
	int guest_cpu;
	struct placement measured;
	struct placement recommended; /* wider, where several vCPUs were measured on one CPU */
};

struct layout_request {
	const struct topology *topology;
	struct cpuset usable; /* at least two online CPUs */
	struct cpuset unpinned;
	int current_cpu; /* where the guest runs, and so where its memory is likely to be */
	int vcpu_count;
	bool is_pinned;
};

/* Fills up to LAYOUTS_MAX layouts, and returns their number. */
size_t layouts_plan(const struct layout_request *request, struct layout *layouts);

extern const struct layout_kind_name {
	const char *id, *title;
} layout_kinds[];

struct layout_name {
	char id[64];
	char title[128];
};

struct layout_name layout_name(const struct layout *layout);

/* Whether it has a place in the grid of host CPU by guest CPU. */
static inline bool layout_is_cell(const struct layout *layout)
{
	return layout->kind <= LAYOUT_UNPINNED;
}
