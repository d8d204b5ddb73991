/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * From CPU counters to a steady share of free CPU. Pure.
 *
 * Weights follow free cores, and free cores follow weights. If the free share of a backend is f,
 * a change of its weight comes back with the opposite sign and up to (1 - f) / f times the size,
 * one or two polls later. So no fixed smoothing factor is both quick when there is room and stable
 * when there is none. The smoother has three rules instead:
 *
 *  1. Step towards each reading by a factor in inverse proportion to that gain.
 *  2. If three readings in a row stay where they are although the weight has moved, they are not
 *     our own echo: believe them.
 *  3. If the readings then swing to the other side, that was wrong: trim the steps and double the
 *     readings that rule 2 needs. This caution wears off slowly.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The least free share. It keeps some traffic on a full backend, and the weights above zero. */
#define LOAD_FLOOR 0.05

/* Guest time is left out, since it is part of user time. */
enum load_tick {
	LOAD_TICK_USER,
	LOAD_TICK_NICE,
	LOAD_TICK_SYSTEM,
	LOAD_TICK_IDLE,
	LOAD_TICK_WAIT,
	LOAD_TICK_KERNEL,
	LOAD_TICK_INTERRUPT,
	LOAD_TICK_SOFTIRQ,
	LOAD_TICK_STEAL,
	LOAD_TICK_COUNT,
};

struct load_ticks {
	uint32_t count[LOAD_TICK_COUNT];
};

enum load_ticks_change {
	LOAD_TICKS_MOVED,
	LOAD_TICKS_SAME,
	LOAD_TICKS_RESTARTED, /* the earlier counters are no basis for the later */
};

/* Sets the idle share between two samples if the counters moved. They wrap at 2^32. */
enum load_ticks_change load_ticks_compare(const struct load_ticks *before,
					  const struct load_ticks *after, double *idle_share);

/* Starts zeroed, and takes its first reading as it is. */
struct load_smoother {
	double share;	    /* from LOAD_FLOOR to 1 */
	double caution;	    /* 1 or more once started */
	double farthest;    /* of the readings in the run */
	int side;	    /* of the share, on which the last distant reading lay: -1 or 1 */
	uint32_t run;	    /* readings in a row that stayed on that side */
	uint32_t probation; /* readings left in which a swing counts against the last belief */
};

void load_smoother_add(struct load_smoother *smoother, double free_share);
