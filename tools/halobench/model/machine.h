/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The modelled processor: private caches, the sliced last-level cache (LLC), DRAM channels, and one
 * HALO engine beside each slice. Times are in core cycles; addresses are line numbers.
 */
#pragma once

#include "model/cache.h"
#include "model/params.h"

#define CALENDAR_TURNS 1024

/* A unit that serves one request a turn. Turns may be booked out of order. */
struct calendar {
	uint64_t booked[CALENDAR_TURNS];
};

enum level {
	LEVEL_ANY,
	LEVEL_LLC,
	LEVEL_DRAM,
};

struct core {
	struct cache l1;
	struct cache l2;
};

struct slice {
	struct calendar port;
	struct calendar hash_unit;
	struct cache metadata;
	double scoreboard[PARAMS_MAX_SLOTS]; /* when each entry is free again */
};

struct machine {
	const struct params *params;
	struct cache llc;
	struct core *cores;
	unsigned int core_count;
	struct slice *slices;
	struct calendar *channels;
	enum level forced; /* where table data is, whatever the caches hold */
};

/* An idle machine with empty caches, or NULL without memory. `params` must outlive it. */
struct machine *machine_new(const struct params *params, unsigned int cores);
void machine_free(struct machine *machine);

/* The slice that a line lives in. The distributor picks a table's engine with it too. */
struct slice *machine_slice(const struct machine *machine, uint32_t line);

/* Returns when a unit that takes a request every `period` cycles accepts one made at `now`. */
double calendar_book(struct calendar *calendar, double now, double period);

/* The slot of `free_at` that is free first. */
double *earliest_slot(double *free_at, unsigned int count);

/* Each returns when the line arrives. Pass `level` as LEVEL_ANY to let the caches decide. */
double machine_core_read(struct machine *machine, struct core *core, uint32_t line,
			 enum level level, double now);
double machine_engine_read(struct machine *machine, uint32_t line, enum level level, double now);
