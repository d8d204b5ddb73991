/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * From the polls of one SNMP agent to a steady number of free cores, with its state. Pure.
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

#include "config/config.h"

#define LOAD_REASON_SIZE 192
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

enum load_state {
	LOAD_WAITING, /* no reading yet: neutral */
	LOAD_FRESH,
	LOAD_STALE,  /* the agent gives no readings; the last one is kept */
	LOAD_SILENT, /* it has given none for `stale_ns`: neutral */
};

enum load_source {
	LOAD_SOURCE_NONE,
	LOAD_SOURCE_COUNTERS,
	LOAD_SOURCE_PROCESSORS,
	LOAD_SOURCE_LOADAVG,
};

struct load_status {
	enum load_state state;
	enum load_source source;
	uint32_t cores;	   /* 0 until known */
	double free_cores; /* smoothed, at least 5% of the cores; 0 while waiting or silent */
	double reading;	   /* the free cores last read, as they were */
	uint64_t polls;	   /* that have ended */
	uint64_t failures; /* polls without a usable answer */
	/* Why there is no new reading, or empty. Holds no secret and no text from the network. */
	char reason[LOAD_REASON_SIZE];
};

extern const char *const load_state_names[], *const load_source_names[];

/*
 * The free cores to assume for a backend that is waiting or silent: the mean of those among the
 * service's `count` backends that have a value, or 1 if none has. NULL entries are passed over.
 */
double load_neutral(const struct load_status *const *statuses, size_t count);

/* What one poll found. */
struct load_sample {
	uint32_t cores; /* 0 if the agent does not say */
	bool has_uptime;
	uint32_t uptime_cs;
	bool has_ticks;
	struct load_ticks ticks;
	bool has_loadavg;
	double loadavg;
	uint32_t processors;	    /* rows of hrProcessorLoad */
	uint32_t processor_percent; /* their sum */
};

/* Starts zeroed. */
struct load_track {
	struct load_status status;
	struct load_smoother smoother;
	bool has_basis;
	struct load_ticks basis;
	uint32_t uptime_cs;
	uint64_t moved_ns; /* when the counters last changed */
	bool frozen;	   /* they stand still, so polls should read hrProcessorLoad too */
	bool failing;
	uint64_t failing_since_ns;
};

/* The options are finished. */
void load_track_sample(struct load_track *track, const struct load_options *options,
		       const struct load_sample *sample, uint64_t now_ns);
void load_track_failure(struct load_track *track, const struct load_options *options,
			const char *reason, uint64_t now_ns);

/* Gives a track that is still waiting a stale value. */
void load_track_seed(struct load_track *track, double free_cores);

/* Makes a track that is still waiting go on from another, whose agent was asked another way. */
void load_track_inherit(struct load_track *track, const struct load_track *earlier);
