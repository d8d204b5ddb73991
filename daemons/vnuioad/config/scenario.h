/* SPDX-License-Identifier: BSD-2-Clause */
/* A host, its guests, and how their load changes in time. The file format is in
 * vnuioad-scenario(5). */
#pragma once

#include "decide/model.h"

#define SCENARIO_VERSION 1
#define SCENARIO_GUESTS_MAX 10000
#define SCENARIO_NAME_MAX 256

enum change_kind {
	CHANGE_TRAFFIC,	     /* packets a second of a guest, on the NICs of a node (-1: unknown) */
	CHANGE_CPU,	     /* cores that a guest uses */
	CHANGE_OTHER_CPU,    /* cores that other work uses on a node */
	CHANGE_OTHER_MEMORY, /* bytes that other work uses on a node */
};

struct change {
	uint64_t at_ns;
	enum change_kind kind;
	size_t guest;
	int node;
	int nic; /* tells apart the NICs of one node */
	double value;
	size_t order; /* for scenario_sort() */
};

struct scenario_guest {
	char name[SCENARIO_NAME_MAX];
	struct guest_state
		start; /* its size, skip reason, placement, binding and resident memory */
	int runs_on;   /* while it has no placement; -1 for all nodes alike */
};

struct scenario {
	struct snapshot machine; /* the nodes' sizes and distances; no guests */
	struct scenario_guest *guests;
	size_t guest_count;
	struct change *changes; /* by time */
	size_t change_count;
	uint64_t duration_ns;
	double noise; /* each sample is off by up to this share */
	uint32_t seed;
};

/* Takes the machine from the file if it lists nodes and `root` is NULL, else from ROOT/sys. */
struct scenario *scenario_load(const char *path, const char *root, struct error *error);
void scenario_free(struct scenario *scenario);
DEFINE_CLEANUP(struct scenario *, scenario_free)

/* Puts the changes in order of time; those of one time keep their order. */
void scenario_sort(struct scenario *scenario);
