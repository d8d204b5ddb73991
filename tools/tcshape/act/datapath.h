/* SPDX-License-Identifier: BSD-2-Clause */
/* The eBPF programs of one interface and their maps, with a copy of what the maps hold. */
#pragma once

#include "act/filters.h"
#include "decide/plan.h"

enum datapath_map {
	MAP_SETTINGS,
	MAP_CLASSES,
	MAP_GATES,
	MAP_EXACT,
	MAP_PREFIXES,
	/* These are not in the first format. */
	MAP_SLOTS,
	MAP_CARRIED,
	MAP_COUNT,
};

struct datapath {
	int maps[MAP_COUNT];
	uint32_t capacity[MAP_COUNT];
	bool whole; /* every filter is in its place, and uses these maps */

	/* Only of one that datapath_load() made. */
	struct tcshape_bpf *skeleton;
	int programs[FILTER_COUNT];

	struct shape_settings settings;
	struct shape_class *classes; /* capacity[MAP_CLASSES] of them */
	struct plan held;
};

/* Opens the maps of the filters in force. Leaves *datapath NULL if there are none. */
int datapath_adopt(const struct filters *filters, struct datapath **datapath, struct error *error);

/*
 * Loads new programs with empty maps, roomy enough for the plan. They share the state of the wheel
 * with `old`, which may be NULL.
 */
struct datapath *datapath_load(const struct link *link, const struct link helpers[HELPER_COUNT],
			       const struct plan *plan, const struct datapath *old,
			       struct error *error);
void datapath_free(struct datapath *datapath);
DEFINE_CLEANUP(struct datapath *, datapath_free)

/* Whether it can go on serving: else it is damaged, outgrown, or of another release. */
bool datapath_serves(const struct datapath *datapath, const struct plan *plan,
		     const struct link helpers[HELPER_COUNT]);
bool datapath_holds(const struct datapath *datapath, const struct plan *plan);

/* Writes what differs from the copy, which is stale afterwards. Returns a negative errno. */
int datapath_write(struct datapath *datapath, const struct plan *plan,
		   const struct link helpers[HELPER_COUNT]);

/* All gates, indexed as in shape.h, for the caller to free. NULL with errno set on failure. */
struct shape_gate *datapath_read_gates(const struct datapath *datapath);

/*
 * Carry over what `gates` has for each class of `present` that stays: the backlog before the heir's
 * programs run, and the counters at any time. Each returns a negative errno.
 */
int datapath_inherit_backlog(const struct datapath *heir, const struct shape_gate *gates,
			     const struct plan *present, const struct plan *plan);
int datapath_inherit_counters(const struct datapath *heir, const struct shape_gate *gates,
			      const struct plan *present, const struct plan *plan);
