// SPDX-License-Identifier: BSD-2-Clause
#include "observe/load/load_track.h"

#include "common/config/units.h"

#include <math.h>

/* snmpd refreshes its counters every 5 s, so quicker polls often find them unchanged. */
#define FROZEN_NS (15 * NS_PER_S)

#define VIEW_CURE "add .1.3.6.1.4.1.2021 and .1.3.6.1.2.1.25.3.3 to its view in snmpd.conf"

const char *load_state_name(enum load_state state)
{
	static const char *const names[] = { "waiting", "fresh", "stale", "silent" };

	return names[state];
}

const char *load_source_name(enum load_source source)
{
	static const char *const names[] = { "none", "counters", "hrProcessorLoad", "loadavg" };

	return names[source];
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
