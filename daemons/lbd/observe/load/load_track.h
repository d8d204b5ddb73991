/* SPDX-License-Identifier: BSD-2-Clause */
/* What the polls of one agent add up to: its value, its state and the reason. Pure. */
#pragma once

#include "observe/load/load.h"
#include "observe/load/load_math.h"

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
