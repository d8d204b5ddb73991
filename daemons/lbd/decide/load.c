// SPDX-License-Identifier: BSD-2-Clause
#include "decide/load.h"

#include "common/config/units.h"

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

/* snmpd refreshes its counters every 5 s, so quicker polls often find them unchanged. */
#define FROZEN_NS (15 * NS_PER_S)

#define VIEW_CURE "add .1.3.6.1.4.1.2021 and .1.3.6.1.2.1.25.3.3 to its view in snmpd.conf"

const char *const load_state_names[] = { "waiting", "fresh", "stale", "silent" };
const char *const load_source_names[] = { "none", "counters", "hrProcessorLoad", "loadavg" };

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

static bool has_value(const struct load_status *status)
{
	return status->state == LOAD_FRESH || status->state == LOAD_STALE;
}

double load_neutral(const struct load_status *const *statuses, size_t count)
{
	double sum = 0;
	size_t known = 0;

	for (size_t i = 0; i < count; i++) {
		if (statuses[i] && has_value(statuses[i])) {
			sum += statuses[i]->free_cores;
			known++;
		}
	}
	return known ? sum / known : 1;
}

static void set_reason(struct load_track *track, const char *reason)
{
	snprintf(track->status.reason, sizeof(track->status.reason), "%s", reason);
}

static void take_reading(struct load_track *track, enum load_source source, uint32_t cores,
			 double free_share)
{
	struct load_status *status = &track->status;

	load_smoother_add(&track->smoother, free_share);
	track->failing = false;
	status->state = LOAD_FRESH;
	status->source = source;
	status->cores = cores;
	status->reading = cores * fmax(free_share, 0);
	status->free_cores = cores * track->smoother.share;
	set_reason(track, "");
}

static void take_failure(struct load_track *track, const struct load_options *options,
			 const char *reason, uint64_t now_ns)
{
	struct load_status *status = &track->status;

	status->failures++;
	set_reason(track, reason);
	if (!track->failing) {
		track->failing = true;
		track->failing_since_ns = now_ns;
	}
	if (status->state == LOAD_FRESH)
		status->state = LOAD_STALE;
	if (now_ns - track->failing_since_ns < options->stale_ns)
		return;
	status->state = LOAD_SILENT;
	status->free_cores = 0;
	track->smoother = (struct load_smoother){ 0 };
}

/* Returns whether the counters gave an idle share. */
static bool follow_counters(struct load_track *track, const struct load_sample *sample,
			    uint64_t now_ns, double *idle_share)
{
	bool restarted = sample->has_uptime && sample->uptime_cs < track->uptime_cs;
	enum load_ticks_change change = LOAD_TICKS_RESTARTED;

	if (track->has_basis && !restarted)
		change = load_ticks_compare(&track->basis, &sample->ticks, idle_share);
	if (change != LOAD_TICKS_SAME)
		track->moved_ns = now_ns;
	track->frozen = now_ns - track->moved_ns >= FROZEN_NS;
	track->has_basis = true;
	track->basis = sample->ticks;
	track->uptime_cs = sample->uptime_cs;
	return change == LOAD_TICKS_MOVED;
}

/* These two return why the sample is of no use, or NULL. */
static const char *take_cpu(struct load_track *track, const struct load_sample *sample,
			    uint32_t cores, uint64_t now_ns)
{
	double idle_share = 0;

	if (sample->has_ticks && cores) {
		if (follow_counters(track, sample, now_ns, &idle_share)) {
			take_reading(track, LOAD_SOURCE_COUNTERS, cores, idle_share);
			return NULL;
		}
		if (!track->frozen) {
			if (track->status.state != LOAD_FRESH)
				set_reason(track, "waiting for the CPU counters to move");
			return NULL;
		}
	}
	if (sample->processors) {
		take_reading(track, LOAD_SOURCE_PROCESSORS, sample->processors,
			     1 - sample->processor_percent / (100.0 * sample->processors));
		return NULL;
	}
	if (!sample->has_ticks)
		return "the agent exposes no CPU object; " VIEW_CURE;
	return cores ? "the agent's CPU counters stand still"
		     : "the agent exposes no number of CPUs; " VIEW_CURE;
}

static const char *take_loadavg(struct load_track *track, const struct load_sample *sample,
				uint32_t cores)
{
	if (!sample->has_loadavg)
		return "the agent exposes no load average; " VIEW_CURE;
	if (!cores)
		return "the agent exposes no number of CPUs; " VIEW_CURE;
	take_reading(track, LOAD_SOURCE_LOADAVG, cores, 1 - sample->loadavg / cores);
	return NULL;
}

void load_track_sample(struct load_track *track, const struct load_options *options,
		       const struct load_sample *sample, uint64_t now_ns)
{
	uint32_t cores = sample->cores ?: sample->processors;
	const char *reason = options->measure == LOAD_MEASURE_LOADAVG
				     ? take_loadavg(track, sample, cores)
				     : take_cpu(track, sample, cores, now_ns);

	track->status.polls++;
	if (reason)
		take_failure(track, options, reason, now_ns);
}

void load_track_failure(struct load_track *track, const struct load_options *options,
			const char *reason, uint64_t now_ns)
{
	track->status.polls++;
	take_failure(track, options, reason, now_ns);
	/* The mean over a long silence says little of the present. */
	if (track->status.state == LOAD_SILENT)
		track->has_basis = false;
}

void load_track_seed(struct load_track *track, double free_cores)
{
	if (track->status.state != LOAD_WAITING || !isfinite(free_cores) || free_cores <= 0)
		return;
	track->status.state = LOAD_STALE;
	track->status.free_cores = free_cores;
	set_reason(track, "kept from before the restart");
}

void load_track_inherit(struct load_track *track, const struct load_track *earlier)
{
	if (track->status.state != LOAD_WAITING)
		return;
	*track = *earlier;
	track->has_basis = false;
	track->frozen = false;
}
