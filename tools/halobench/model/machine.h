/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The modelled processor: private caches, the sliced last-level cache (LLC), DRAM channels, and one
 * HALO engine beside each slice. Times are in core cycles; addresses are line numbers.
 */
#pragma once

#include "model/params.h"
#include "model/workload.h"

#define CALENDAR_TURNS 1024

/* Set-associative, with LRU replacement. It holds line numbers and no data. */
struct cache {
	uint32_t sets;
	uint32_t ways;
	uint32_t *lines; /* each set from most to least recently used; line 0 means empty */
};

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
	struct core cores[PARAMS_MAX_CORES];
	struct slice *slices;
	struct calendar *channels;
	uint64_t llc_reads, dram_reads; /* the second are among the first */
	enum level forced;		/* where table data is, whatever the caches hold */
};

/* At least one set. The caller frees `lines`. */
struct cache cache_new(uint64_t lines, uint32_t ways);
/* Returns whether `line` was present. It is present afterwards. */
bool cache_touch(struct cache *cache, uint32_t line);

/* An idle machine with empty caches. `params` must outlive it. */
struct machine *machine_new(const struct params *params, unsigned int cores);
void machine_free(struct machine *machine);
DEFINE_CLEANUP(struct machine *, machine_free)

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
