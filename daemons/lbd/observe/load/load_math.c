// SPDX-License-Identifier: BSD-2-Clause
#include "observe/load/load_math.h"

#include <math.h>

#define LOOP_GAIN 0.8 /* under 1, which is the limit with readings a whole poll late */
#define MAX_STEP 0.6
#define BELIEF_STEP 0.9
#define BELIEF_READINGS 3
#define NOISE 0.04 /* a smaller gap between reading and share has no side */
#define ARRIVED 0.001
#define ECHO 0.25 /* a reading that comes back by this part of the gap answers to the weight */
#define MAX_CAUTION 16
#define CAUTION_DECAY 0.998

enum load_ticks_change load_ticks_compare(const struct load_ticks *before,
					  const struct load_ticks *after, double *idle_share)
{
	uint64_t all = 0;
	bool was_zero = true;

	for (int i = 0; i < LOAD_TICK_COUNT; i++) {
		uint32_t delta = after->count[i] - before->count[i];

		was_zero = was_zero && !before->count[i];
		/* On the BSDs, Solaris and AIX, system time is a sum of kernel time and others. */
		if (i == LOAD_TICK_SYSTEM && after->count[LOAD_TICK_KERNEL])
			continue;
		if (delta <= INT32_MAX)
			all += delta;
		else if (i != LOAD_TICK_WAIT) /* Linux lets iowait run backwards */
			return LOAD_TICKS_RESTARTED;
	}
	if (!all)
		return LOAD_TICKS_SAME;
	/* A new snmpd says 0 at first, and the step from there is the mean since boot. */
	if (was_zero)
		return LOAD_TICKS_RESTARTED;
	*idle_share = (double)(after->count[LOAD_TICK_IDLE] - before->count[LOAD_TICK_IDLE]) / all;
	return LOAD_TICKS_MOVED;
}

static void update_caution(struct load_smoother *smoother, double gap)
{
	if (smoother->probation && gap * smoother->side < -NOISE) {
		smoother->caution = fmin(smoother->caution * 2, MAX_CAUTION);
		smoother->probation = 0;
		return;
	}
	smoother->caution = fmax(smoother->caution * CAUTION_DECAY, 1);
	if (smoother->probation)
		smoother->probation--;
}

static uint32_t readings_needed(const struct load_smoother *smoother)
{
	return (uint32_t)(BELIEF_READINGS * smoother->caution);
}

static void update_run(struct load_smoother *smoother, double reading, double gap)
{
	/* A run that is believed goes on to the end: near the floor, a small gap is a large ratio.
	 */
	if (fabs(gap) <= (smoother->run < readings_needed(smoother) ? NOISE : ARRIVED)) {
		smoother->run = 0;
		return;
	}

	int side = gap > 0 ? 1 : -1;
	double retreat = (smoother->farthest - reading) * side;

	if (side != smoother->side || retreat > ECHO * fabs(gap)) {
		smoother->run = 0;
		if (fabs(gap) <= NOISE)
			return;
	}
	if (!smoother->run || retreat < 0)
		smoother->farthest = reading;
	smoother->side = side;
	smoother->run++;
}

void load_smoother_add(struct load_smoother *smoother, double free_share)
{
	double reading = fmin(fmax(free_share, LOAD_FLOOR), 1);
	double share = smoother->share;
	double gap = reading - share;

	if (smoother->caution < 1) {
		*smoother = (struct load_smoother){ .share = reading, .caution = 1 };
		return;
	}
	update_caution(smoother, gap);
	update_run(smoother, reading, gap);

	uint32_t needed = readings_needed(smoother);
	double step = fmin(LOOP_GAIN * share / fmax(1 - share, LOAD_FLOOR), MAX_STEP);

	if (smoother->run >= needed) {
		smoother->share += BELIEF_STEP * gap;
		if (fabs(gap) > NOISE)
			smoother->probation = needed + 1;
	} else {
		smoother->share += step / sqrt(smoother->caution) * gap;
	}
}
